apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
runtimeRequestTimeout: 15m
tlsCertFile: /var/lib/rancher/k3s/admin.pem
tlsPrivateKeyFile: /var/lib/rancher/k3s/admin.key
authentication: {x509: {clientCAFile: /var/lib/rancher/k3s/ca.pem}}
clusterDNS: [10.42.0.1]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
makeIPTablesUtilChains: false
# The first is as in k3s. The second keeps images, which could not be pulled again.
evictionHard: {imagefs.available: 5%, nodefs.available: 5%}
imageGCHighThresholdPercent: 100
