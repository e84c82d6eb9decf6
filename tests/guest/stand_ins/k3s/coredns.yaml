# On the node's own network, which pods reach at their gateway. It answers only for the cluster's names.
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    cluster.local:53 {
        kubernetes cluster.local {
            kubeconfig /kubeconfig default
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      hostNetwork: true
      containers:
        - name: coredns
          image: slipway.test/coredns:1
          args: [-conf, /etc/coredns/Corefile]
          # Not by the pod's address, which stays the old one when Docker gives the node another.
          readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 53}, timeoutSeconds: 30}
          volumeMounts: [{name: config, mountPath: /etc/coredns}, {name: kubeconfig, mountPath: /kubeconfig}]
      volumes:
        - {name: config, configMap: {name: coredns}}
        - {name: kubeconfig, hostPath: {path: /var/lib/rancher/k3s/kubeconfig}}
