{{- define "slipway.webContainer" -}}
ports: [{name: http, containerPort: 8000}]
startupProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
livenessProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
{{- /* It goes on serving until the ingress controller has heard that it is leaving. */}}
lifecycle: {preStop: {sleep: {seconds: 5}}}
{{- end }}

{{- define "slipway.backgroundContainer" -}}
{{- $pulse := toJson (list "sh" "-c" "find /tmp/pulse -mmin -1 | grep -q .") -}}
readinessProbe: {exec: {command: {{ $pulse }}}, periodSeconds: 10, timeoutSeconds: 10}
{{- /* The pulse also stops while PostgreSQL or Redis is down. Restarts 11 minutes apart cause no crash-loop back-off. */}}
livenessProbe: {exec: {command: {{ $pulse }}}, periodSeconds: 60, timeoutSeconds: 10, failureThreshold: 12}
{{- end }}

{{- range $process := list "web" "worker" "beat" "watcher" }}
{{- $own := get $.Values $process }}
{{- $isWeb := eq $process "web" }}
{{- /* An empty host is every address, of IPv4 and IPv6. */}}
{{- $args := list "serve" $process (ternary "--host=" "--pulse=/tmp/pulse" $isWeb) }}
{{- $container := include (ternary "slipway.webContainer" "slipway.backgroundContainer" $isWeb) $ | fromYaml }}
{{- $selector := set (include "slipway.selector" $ | fromYaml) "app.kubernetes.io/component" $process }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "slipway.name" $ }}-{{ $process }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "slipway.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $process }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    {{- include "slipway.pod" (dict "root" $ "component" $process "args" $args "resources" $own.resources "container" $container) | nindent 4 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
{{- if gt (int $own.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "slipway.name" $ }}-{{ $process }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "slipway.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
