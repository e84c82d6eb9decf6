{{- if or (not .Values.cluster.enabled) .Values.cluster.createAccess }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "slipway.serviceAccount" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
