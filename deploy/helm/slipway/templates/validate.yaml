{{- /* What values.schema.json cannot check, or cannot say clearly. Every problem is reported at once. */}}
{{- $problems := list }}
{{- $namespace := .Release.Namespace }}

{{- if not .Values.url }}
{{- $problems = append $problems "Set `url` to the address that people will use, such as https://slipway.example.org." }}
{{- else if not (regexMatch `^https?://[A-Za-z0-9.-]+(:[0-9]+)?/?$` .Values.url) }}
{{- $problems = append $problems (printf "`url` is %q. It must be a scheme and a host with no path, such as https://slipway.example.org." .Values.url) }}
{{- else }}
{{- $host := include "slipway.host" . }}
{{- if and .Values.ingress.enabled (regexMatch `^[0-9.]+$` $host) }}
{{- $problems = append $problems "An Ingress needs a DNS name in `url`. For an IP address, set `ingress.enabled` to false." }}
{{- end }}
{{- if and (hasPrefix "http:" .Values.url) (or .Values.ingress.tlsSecret .Values.sites.tlsSecret) }}
{{- $problems = append $problems "With a `tlsSecret`, `url` must start with https://." }}
{{- end }}
{{- with .Values.sites.domain }}
{{- if or (hasSuffix (print "." $host) (print "." .)) (hasSuffix (print "." .) $host) }}
{{- $problems = append $problems (printf "`sites.domain` overlaps with %s, so a job's page could set the portal's cookies. Use a domain of its own." $host) }}
{{- end }}
{{- end }}
{{- end }}

{{- if not .Values.image.repository }}
{{- $problems = append $problems "Set `image.repository` to where you have pushed the image that the Dockerfile builds." }}
{{- else if regexMatch `[:@][^/]*$` .Values.image.repository }}
{{- $problems = append $problems "`image.repository` ends in a tag or a digest. Move that to `image.tag` or `image.digest`." }}
{{- end }}

{{- if ne $namespace "slipway-system" }}
{{- if .Values.cluster.enabled }}
{{- $problems = append $problems (printf "To run jobs on this cluster, install into the namespace slipway-system, not %s. To run them only elsewhere, set `cluster.enabled` to false." $namespace) }}
{{- else if hasPrefix (print .Values.namespacePrefix "-") $namespace }}
{{- $problems = append $problems (printf "The namespace %s could become a team's, whose jobs could then read Slipway's Secrets. Choose one that does not start with %s-." $namespace .Values.namespacePrefix) }}
{{- end }}
{{- end }}

{{- if eq .Values.namespacePrefix "kube" }}
{{- $problems = append $problems "With this `namespacePrefix`, Slipway could write in kube-system. Choose one that no other namespace starts with." }}
{{- end }}

{{- if not (kindIs "invalid" .Values.cluster.price) }}
{{- if not (regexMatch `^[0-9]{1,6}(\.[0-9]{1,4})?$` (include "slipway.text" .Values.cluster.price)) }}
{{- $problems = append $problems "`cluster.price` may have at most six digits before the point, and four after it." }}
{{- end }}
{{- end }}

{{- range list "name" "instance" "component" }}
{{- if hasKey ($.Values.podLabels | default dict) (print "app.kubernetes.io/" .) }}
{{- $problems = append $problems (printf "Remove app.kubernetes.io/%s from `podLabels`: the chart selects its pods by it." .) }}
{{- end }}
{{- end }}

{{- if and .Values.cluster.enabled (not .Values.cluster.createAccess) .Values.serviceAccount.annotations }}
{{- $problems = append $problems "With `cluster.createAccess` off, the ServiceAccount is that of access.yaml. Move `serviceAccount.annotations` there." }}
{{- end }}

{{- $values := dict "SLIPWAY_URL" "url" "SLIPWAY_SITES_DOMAIN" "sites.domain" "SLIPWAY_NAMESPACE_PREFIX" "namespacePrefix" "SLIPWAY_KUBECONFIG_DIR" "kubeconfigs.existingSecret" }}
{{- $secrets := list "SLIPWAY_SECRET_KEY" "SLIPWAY_OLD_SECRET_KEYS" "DATABASE_URL" "REDIS_URL" "SLIPWAY_METRICS_TOKEN" "SLIPWAY_OIDC_CLIENT_SECRET" }}
{{- range $name, $_ := .Values.settings }}
{{- if hasKey $values $name }}
{{- $problems = append $problems (printf "In place of `settings.%s`, set `%s`." $name (get $values $name)) }}
{{- else if has $name $secrets }}
{{- $problems = append $problems (printf "Move `settings.%s` into the Secret %s." $name $.Values.existingSecret) }}
{{- end }}
{{- end }}

{{- /* Every namespace has this ConfigMap, so it is missing only where Helm sees no cluster, as in `helm template`. */}}
{{- if and .Values.checkSecrets (lookup "v1" "ConfigMap" $namespace "kube-root-ca.crt") }}
{{- $wanted := list }}
{{- range include "slipway.secretKeys" . | fromYaml }}
{{- $wanted = append $wanted . }}
{{- end }}
{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $wanted = append $wanted (dict "name" .Values.existingSecret "key" "SLIPWAY_METRICS_TOKEN") }}
{{- end }}
{{- if and .Release.IsInstall .Values.admin.username }}
{{- $hint := " It is the first admin's password. If the database has an admin, set `admin.username` to \"\"." }}
{{- $wanted = append $wanted (dict "name" .Values.admin.existingSecret "key" .Values.admin.key "hint" $hint) }}
{{- end }}
{{- range $wanted }}
{{- if not (dig "data" .key "" (lookup "v1" "Secret" $namespace .name)) }}
{{- $problems = append $problems (printf "The namespace %s needs a Secret %s with the key %s.%s" $namespace .name .key (get . "hint")) }}
{{- end }}
{{- end }}
{{- with .Values.kubeconfigs.existingSecret }}
{{- if not (lookup "v1" "Secret" $namespace .) }}
{{- $problems = append $problems (printf "The namespace %s needs the Secret %s, which `kubeconfigs.existingSecret` names." $namespace .) }}
{{- end }}
{{- end }}
{{- end }}

{{- with $problems }}
{{- fail (print "\n\n" (join "\n" .)) }}
{{- end }}
