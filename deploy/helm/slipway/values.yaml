# docs/helm.md explains these. Only `url` and `image.repository` have no default.

# The address that people use, such as https://slipway.example.org. The Ingress takes its host from here.
url: ""

image:
  # Built from the Dockerfile, and pushed to your registry.
  repository: ""
  # Empty for the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you have made. Each of its keys becomes a setting. It must have SLIPWAY_SECRET_KEY, and may have
# EMAIL_URL, SLIPWAY_OIDC_CLIENT_SECRET and any other.
existingSecret: slipway
# Where the two URLs are. An empty name means the Secret above.
database: {existingSecret: "", key: DATABASE_URL}
redis: {existingSecret: "", key: REDIS_URL}
# Stop at once if a Secret or a key is missing. Turn it off if they appear only once a pod starts.
checkSecrets: true

# The settings of docs/operating.md that are no secret, such as SLIPWAY_TIME_ZONE: Europe/Berlin.
settings: {}
# A team's namespace is <prefix>-<team>. Slipway may write in every namespace that starts with <prefix>-.
namespacePrefix: slipway

# The first admin, made only while there is none. An empty username makes none.
admin:
  username: admin
  email: ""
  existingSecret: slipway-admin
  key: password

# The cluster that the chart is installed in. To run jobs there, the release must be in the namespace slipway-system.
cluster:
  enabled: true
  # These three are used once, for an installation that has never had a cluster. Afterwards, edit it in the admin.
  name: local
  # onprem, eks, gke or aks.
  provider: onprem
  # Per GPU-hour, for the pools that are found. Without it, they take no job until an admin gives each a price.
  price: null
  server: https://kubernetes.default.svc
  # The ServiceAccount, roles and admission policy of deploy/access.yaml. Turn it off if that file has been applied.
  createAccess: true
  # The Pod Security levels that teams' namespaces may have. Add privileged only for a pool that needs it.
  podSecurityLevels: [baseline, restricted]

# A Secret whose keys are kubeconfigs of other clusters, for those that cannot be pasted into the admin.
kubeconfigs:
  existingSecret: ""

serviceAccount:
  # For a cloud identity, as for the bucket.
  annotations: {}

web:
  replicas: 2
  # With room for its two subprocesses for heavy requests. Add 300Mi for each further one.
  resources:
    requests: {cpu: 250m, memory: 768Mi}
    limits: {memory: 2Gi}
worker:
  replicas: 1
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 4Gi}
beat:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 256Mi}
    limits: {memory: 512Mi}
watcher:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
# The two Jobs, `migrate` and `bootstrap`.
hooks:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # After podAnnotations, as to keep out a service mesh's sidecar that would never end.
  podAnnotations: {}

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: true
  # Empty for the cluster's default class.
  className: ""
  # Empty for the controller's default certificate, or where a load balancer ends TLS.
  tlsSecret: ""
  # Added to those that let streams, WebSockets and uploads through ingress-nginx.
  annotations: {}

# The domain under which jobs' ports open in the browser, such as slipway-jobs.example. It gets a wildcard Ingress.
sites:
  domain: ""
  tlsSecret: ""
  annotations: {}

# The only peers that may reach `web`, which trusts X-Forwarded-For: your ingress controller and your Prometheus.
# Empty for no NetworkPolicy.
networkPolicy:
  from: []

monitoring:
  # The first two need the Prometheus Operator. The ServiceMonitor also needs SLIPWAY_METRICS_TOKEN in existingSecret.
  serviceMonitor: {enabled: false, labels: {}, interval: 30s}
  prometheusRule: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# All of the following go to every pod, the hooks' included.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
