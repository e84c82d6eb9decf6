apiVersion: v1
kind: Service
metadata:
  name: {{ include "slipway.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  ports: [{name: http, port: {{ .Values.service.port }}, targetPort: http}]
  selector:
    {{- include "slipway.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
{{- with .Values.networkPolicy.from }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "slipway.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "slipway.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "slipway.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
      from: {{- toYaml . | nindent 8 }}
{{- end }}
