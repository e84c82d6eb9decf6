#!/bin/sh
# Stands in for `k3s server`: etcd, Kubernetes' own programs, containerd and CoreDNS, with k3s's ports and data folder.
# All share one admin key. There is no kube-proxy and no way out, so pods reach each other only by headless Services.
set -eu
[ "$1" = server ]
shift
for option; do
  case $option in
    --tls-san=*) san=${option#*=} ;;
    --node-name=*) node=${option#*=} ;;
    --node-label=*) label=${option#*=} ;;
    --write-kubeconfig=*) kubeconfig=${option#*=} ;;
    --disable=* | --disable-network-policy) ;;
    *) echo "The stand-in for k3s does not know $option." >&2; exit 2 ;;
  esac
done
cd /var/lib/rancher/k3s

if [ ! -e admin.pem ]; then
  request="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
  $request -subj /CN=k3s-ca -keyout ca.key -out ca.pem
  $request -subj /O=system:masters/CN=admin -keyout admin.key -out admin.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:false -addext "subjectAltName=DNS:$san,IP:127.0.0.1"
fi
cat >kubeconfig <<EOF
apiVersion: v1
kind: Config
current-context: default
contexts: [{name: default, context: {cluster: default, user: default}}]
clusters:
  - name: default
    cluster:
      server: https://127.0.0.1:6443
      certificate-authority-data: $(base64 -w0 ca.pem)
users:
  - name: default
    user:
      client-certificate-data: $(base64 -w0 admin.pem)
      client-key-data: $(base64 -w0 admin.key)
EOF
install -m 600 kubeconfig "$kubeconfig"

# cgroup v2 gives controllers only to the children of a cgroup that holds no process. k3s moves itself in the same way.
mkdir -p /sys/fs/cgroup/init
until sed 's/[a-z]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control; do
  xargs -rn1 </sys/fs/cgroup/cgroup.procs >/sys/fs/cgroup/init/cgroup.procs || true
done

keep() { while :; do "$@" >>"/var/log/$1.log" 2>&1 || echo "$1 ended. See /var/log/$1.log."; sleep 5; done & }
trap exit TERM
export GOGC=400
keep containerd --config=/etc/k3s/containerd.toml
keep etcd --data-dir=etcd --unsafe-no-fsync --heartbeat-interval=1000 --election-timeout=5000
keep kube-apiserver --etcd-servers=http://127.0.0.1:2379 --etcd-compaction-interval=0 --watch-cache=false \
  --etcd-healthcheck-timeout=1m --etcd-readycheck-timeout=1m --authorization-mode=RBAC --client-ca-file=ca.pem \
  --tls-cert-file=admin.pem --tls-private-key-file=admin.key --service-cluster-ip-range=10.43.0.0/16 \
  --service-account-key-file=admin.pem --service-account-signing-key-file=admin.key --service-account-issuer=k3s \
  --kubelet-preferred-address-types=InternalIP --kubelet-client-certificate=admin.pem --kubelet-client-key=admin.key
until ctr --namespace=k8s.io images check --quiet | grep -q coredns; do
  ctr --namespace=k8s.io images import /opt/pulled.tar || sleep 5
done
until kubectl --kubeconfig=kubeconfig get --raw=/readyz; do sleep 10; done
client="--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
keep kube-controller-manager $client --service-account-private-key-file=admin.key --root-ca-file=ca.pem \
  --node-monitor-grace-period=15m --controllers='*,-persistentvolume-attach-detach-controller'
keep kube-scheduler $client
keep kubelet --kubeconfig=kubeconfig --config=/etc/k3s/kubelet.yaml --hostname-override="$node" --node-labels="$label"
until kubectl --kubeconfig=kubeconfig apply --validate=false --filename=/etc/k3s/coredns.yaml; do sleep 10; done
wait
