{{/*
The pod of a process or a hook. It takes a dict:
  root, component, resources
  args         what follows `slipway manage`
  env          more variables
  annotations  more annotations
  container    more fields of the container
  standalone   true for a pod that runs before the release's other objects exist, and so can use none of them
*/}}
{{- define "slipway.pod" -}}
{{- $values := .root.Values -}}
{{- $ownCluster := and $values.cluster.enabled (not .standalone) -}}
{{- $kubeconfigs := and (or $values.cluster.enabled $values.kubeconfigs.existingSecret) (not .standalone) -}}
{{- $annotations := merge (dict) (.annotations | default dict) ($values.podAnnotations | default dict) -}}
{{- if $ownCluster }}
{{- $_ := set $annotations "checksum/kubeconfig" (sha256sum $values.cluster.server) }}
{{- end -}}
metadata:
  labels:
    {{- include "slipway.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
    {{- with $values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not .standalone }}
  serviceAccountName: {{ include "slipway.serviceAccount" .root }}
  {{- end }}
  automountServiceAccountToken: false
  {{- /* Or a Service named slipway would add variables that start with SLIPWAY_. */}}
  enableServiceLinks: false
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $values $field }}
  {{ $field }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- with $values.image }}
      image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.root.Chart.AppVersion }}{{ end }}"
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      command: [slipway, manage]
      args: {{ toJson .args }}
      envFrom:
        - secretRef: {name: {{ $values.existingSecret | quote }}}
        {{- with $values.extraEnvFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      env:
        - {name: HOME, value: /tmp}
        - {name: SLIPWAY_URL, value: {{ $values.url | lower | trimSuffix "/" | quote }}}
        - {name: SLIPWAY_NAMESPACE_PREFIX, value: {{ $values.namespacePrefix | quote }}}
        {{- with $values.sites.domain }}
        - {name: SLIPWAY_SITES_DOMAIN, value: {{ quote . }}}
        {{- end }}
        {{- range $name, $source := include "slipway.secretKeys" .root | fromYaml }}
        - {name: {{ $name }}, valueFrom: {secretKeyRef: {{ toJson $source }}}}
        {{- end }}
        {{- range $name, $value := $values.settings }}
        - {name: {{ $name }}, value: {{ include "slipway.text" $value | quote }}}
        {{- end }}
        {{- with concat (.env | default list) ($values.extraEnv | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      resources: {{- toYaml .resources | nindent 8 }}
      securityContext: {{- toYaml $values.securityContext | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- with .container }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $kubeconfigs }}
        - {name: kubeconfigs, mountPath: /etc/slipway/kubeconfigs, readOnly: true}
        {{- end }}
        {{- if $ownCluster }}
        - {name: token, mountPath: /var/run/secrets/slipway, readOnly: true}
        {{- end }}
        {{- with $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if $kubeconfigs }}
    - name: kubeconfigs
      projected:
        sources:
          {{- if $ownCluster }}
          - configMap: {name: {{ include "slipway.name" .root }}-kubeconfig}
          {{- end }}
          {{- with $values.kubeconfigs.existingSecret }}
          - secret: {name: {{ quote . }}}
          {{- end }}
    {{- end }}
    {{- if $ownCluster }}
    {{- /* The token that Kubernetes mounts by itself would stay valid for up to a year. */}}
    - name: token
      projected:
        sources:
          - serviceAccountToken: {path: token, expirationSeconds: 3600}
          - configMap: {name: kube-root-ca.crt}
    {{- end }}
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
