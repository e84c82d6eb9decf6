{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "slipway.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (dict) (.labels | default dict) (include "slipway.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "slipway.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      {{- /* The label `cluster` is Slipway's name for one. */}}
      honorLabels: true
      authorization:
        credentials: {name: {{ $.Values.existingSecret | quote }}, key: SLIPWAY_METRICS_TOKEN}
      relabelings: [{action: replace, targetLabel: job, replacement: {{ include "slipway.scrapeJob" $ }}}]
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "slipway.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (dict) (.labels | default dict) (include "slipway.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | replace `job="slipway"` (printf "job=%q" (include "slipway.scrapeJob" $)) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "slipway.name" $ }}-dashboard
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (dict) (.labels | default dict) (include "slipway.labels" $ | fromYaml) | toYaml | nindent 4 }}
data:
  slipway.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
