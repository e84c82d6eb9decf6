{{- define "slipway.ingress" }}
{{- /* Traefik and most others need no such help. */}}
{{- $nginx := dict "proxy-body-size" .bodySize "proxy-buffering" "off" "proxy-request-buffering" "off" "proxy-read-timeout" "3600" "proxy-send-timeout" "3600" }}
{{- $annotations := dict }}
{{- range $name, $value := $nginx }}
{{- $_ := set $annotations (print "nginx.ingress.kubernetes.io/" $name) $value }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "slipway.labels" .root | nindent 4 }}
  annotations: {{- mergeOverwrite $annotations (.own.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- with .root.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https:" .root.Values.url }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .own.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "slipway.name" .root }}, port: {name: http}}
{{- end }}

{{- if .Values.ingress.enabled }}
{{- $name := include "slipway.name" . }}
{{- include "slipway.ingress" (dict "root" . "name" $name "host" (include "slipway.host" .) "own" .Values.ingress "bodySize" "16m") }}
{{- with .Values.sites.domain }}
{{- include "slipway.ingress" (dict "root" $ "name" (print $name "-sites") "host" (print "*." .) "own" $.Values.sites "bodySize" "0") }}
{{- end }}
{{- end }}
