#!/bin/sh
# Prints a kubeconfig with the credential that access.yaml made, for the cluster that kubectl points to.
set -eu
kubectl -n slipway-system wait --for=jsonpath='{.data.token}' secret/slipway-token >/dev/null
current() { kubectl config view --minify --flatten -o "jsonpath={.clusters[0].cluster.$1}"; }
# Apart from the text, where a kubectl that fails would only leave its value empty.
server=$(current server)
server_name=$(current tls-server-name)
authority=$(current certificate-authority-data)
token=$(kubectl -n slipway-system get secret slipway-token -o 'go-template={{.data.token | base64decode}}')
cat <<EOF
apiVersion: v1
kind: Config
current-context: slipway
contexts: [{name: slipway, context: {cluster: slipway, user: slipway}}]
clusters:
  - name: slipway
    cluster:
      server: $server
      tls-server-name: "$server_name"
      certificate-authority-data: "$authority"
users:
  - name: slipway
    user:
      token: $token
EOF
