#!/bin/sh
# Prints a kubeconfig with the credential that access.yaml made, for the cluster that kubectl points to.
set -eu
kubectl -n slipway-system wait --for=jsonpath='{.data.token}' secret/slipway-token >/dev/null
current() { kubectl config view --minify --flatten -o "jsonpath={.clusters[0].cluster.$1}"; }
cat <<EOF
apiVersion: v1
kind: Config
current-context: slipway
contexts: [{name: slipway, context: {cluster: slipway, user: slipway}}]
clusters:
  - name: slipway
    cluster:
      server: $(current server)
      tls-server-name: "$(current tls-server-name)"
      certificate-authority-data: "$(current certificate-authority-data)"
users:
  - name: slipway
    user:
      token: $(kubectl -n slipway-system get secret slipway-token -o 'go-template={{.data.token | base64decode}}')
EOF
