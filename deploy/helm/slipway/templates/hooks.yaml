{{- define "slipway.hook" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "slipway.name" .root }}-{{ .component }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "slipway.labels" .root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .when }}
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 2
  {{- /* A day in which to read its log. */}}
  ttlSecondsAfterFinished: 86400
  template:
    {{- $hooks := .root.Values.hooks }}
    {{- include "slipway.pod" (merge (dict "resources" $hooks.resources "annotations" $hooks.podAnnotations) .) | nindent 4 }}
      restartPolicy: Never
{{- end }}

{{- include "slipway.hook" (dict "root" . "component" "migrate" "when" "pre-install,pre-upgrade" "args" (list "migrate") "standalone" true) }}

{{- $args := list }}
{{- $env := list }}
{{- with .Values.admin }}
{{- if .username }}
{{- $args = list (print "--admin=" .username) (print "--email=" (.email | default "")) }}
{{- /* Optional, so that the Secret can be deleted once the admin exists. */}}
{{- $password := dict "secretKeyRef" (dict "name" .existingSecret "key" .key "optional" true) }}
{{- $env = list (dict "name" "DJANGO_SUPERUSER_PASSWORD" "valueFrom" $password) }}
{{- end }}
{{- end }}
{{- with .Values.cluster }}
{{- if .enabled }}
{{- $args = concat $args (list (print "--cluster=" .name) (print "--provider=" .provider) "--kubeconfig=in-cluster") }}
{{- if not (kindIs "invalid" .price) }}
{{- $args = append $args (print "--price=" (include "slipway.text" .price)) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $args }}
{{- include "slipway.hook" (dict "root" . "component" "bootstrap" "when" "post-install,post-upgrade" "args" (prepend $args "bootstrap") "env" $env) }}
{{- end }}
