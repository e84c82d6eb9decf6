{{- define "slipway.name" -}}
{{- ternary .Release.Name (printf "%s-slipway" .Release.Name) (contains "slipway" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "slipway.selector" -}}
app.kubernetes.io/name: slipway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "slipway.labels" -}}
{{ include "slipway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Slipway binds its role in each team's namespace to slipway-system/slipway. */}}
{{- define "slipway.serviceAccount" -}}
{{- ternary "slipway" (include "slipway.name" .) .Values.cluster.enabled -}}
{{- end }}

{{- define "slipway.host" -}}
{{- (urlParse .Values.url).hostname | lower -}}
{{- end }}

{{/* The label `job` of this release's metrics. */}}
{{- define "slipway.scrapeJob" -}}
{{ .Release.Namespace }}/{{ include "slipway.name" . }}
{{- end }}

{{/* Helm reads every number as a float, and would print a million as 1e+06. */}}
{{- define "slipway.text" -}}
{{- ternary . (toJson .) (kindIs "string" .) -}}
{{- end }}

{{/* The Secrets' keys that every pod needs, by variable. */}}
{{- define "slipway.secretKeys" -}}
SLIPWAY_SECRET_KEY: {name: {{ .Values.existingSecret | quote }}, key: SLIPWAY_SECRET_KEY}
{{- range $variable, $source := dict "DATABASE_URL" .Values.database "REDIS_URL" .Values.redis }}
{{ $variable }}: {name: {{ $source.existingSecret | default $.Values.existingSecret | quote }}, key: {{ $source.key | quote }}}
{{- end }}
{{- end }}
