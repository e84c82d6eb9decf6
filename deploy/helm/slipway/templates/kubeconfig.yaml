{{- if .Values.cluster.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "slipway.name" . }}-kubeconfig
  namespace: {{ .Release.Namespace }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
data:
  in-cluster: |
    apiVersion: v1
    kind: Config
    current-context: own
    contexts: [{name: own, context: {cluster: own, user: own}}]
    clusters:
      - name: own
        cluster:
          server: {{ .Values.cluster.server | quote }}
          certificate-authority: /var/run/secrets/slipway/ca.crt
    users: [{name: own, user: {tokenFile: /var/run/secrets/slipway/token}}]
{{- end }}
