# No value here holds a secret. Each `secret` names a Secret in the release's namespace.

image:
  # Required. No image is published: build the Dockerfile, and push it where your cluster can pull it.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

auth:
  # Required: jwt, introspection, tokeninfo, tokens, or none to let everyone in who can reach the Service.
  mode: ""
  # For jwt and introspection: the OpenID provider, exactly as in its tokens' iss.
  issuer: ""
  # Required for jwt, and optional for introspection.
  audiences: []
  # For jwt, in place of discovery.
  jwksUrl: ""
  introspection:
    # In place of discovery.
    url: ""
    clientId: ""
    clientSecret: {secret: "", key: client-secret}
  tokeninfoUrl: ""
  # The provider's certificate authorities, if they are private.
  ca: {secret: "", key: ca.crt}
  # The file that `rioni token create --file` writes. Required for tokens, and optional beside a provider.
  tokens: {secret: "", key: tokens.json}
  # Administrators of the gateway, such as team:platform.
  admins: []
  auditSalt: {secret: "", key: audit-salt}

# embedded: one pod with a volume. kafka: any number of pods, on your Kafka and Postgres.
storage: embedded

# By default 1 for the embedded store, which allows no more, and 3 on Kafka.
replicas: null

embedded:
  size: 10Gi
  # By default, the cluster's.
  storageClass: ""

database:
  # The whole Secret is mounted at /etc/rioni/database, so the URL's sslrootcert can name another key.
  url: {secret: "", key: url}

kafka:
  # As HOST:PORT.
  brokers: []
  # Optional: librdkafka settings, one KEY=VALUE on each line. The whole Secret is mounted at /etc/rioni/kafka.
  options: {secret: "", key: options}
  # Always passed, because Rioni's own defaults fall when brokers are down.
  replicationFactor: 3
  minInsyncReplicas: 2
  # Optional: each key of this Secret is a secret that a registered storage can refer to by name.
  storageSecrets: {secret: ""}

# Optional: the keys that encrypt the secrets of webhooks, one on each line.
secretsKey: {secret: "", key: secrets-key}

# Optional: a Secret of type kubernetes.io/tls, with which the pods serve HTTPS.
tls: {secret: ""}

# One published batch. The ingress admits bodies of the same size.
maxBatchBytes: 67108864

# How long a connection may wait for a request. Keep it above the load balancer's: Google's is 600.
idleTimeoutSeconds: 75

# On Kafka: how long a stopping pod goes on serving, while it is taken out of the Service.
shutdownDelaySeconds: 5

log:
  # As in RIONI_LOG, such as rioni=debug.
  level: ""
  format: json

# Where to send spans, over OTLP/HTTP.
otlpEndpoint: ""

metrics:
  # Prometheus text without a token, on a port that only the headless Service lists.
  enabled: true
  port: 9464
  # Needs the Prometheus operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# For the Gateway API.
httpRoute:
  enabled: false
  # The Gateways, such as [{name: public, namespace: network}].
  parentRefs: []
  hostnames: []
  # Above the longest stream_timeout, 4,200 seconds. Empty for a controller that takes no timeouts here.
  timeout: 4500s
  annotations: {}

ingress:
  enabled: false
  # The chart's annotations are for ingress-nginx. Tell any other controller not to buffer or cut streams.
  className: ""
  host: ""
  tls: {secret: ""}
  # These override the chart's.
  annotations: {}

# On Kafka only.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

# On Kafka only.
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  cpuPercent: 70

# The limit is the sum of Rioni's default budgets on up to four cores: see "Memory" in docs/operations.md.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 6Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Any other flag of `rioni serve`, or its variable.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# By default, pods prefer different nodes.
topologySpreadConstraints: []
