image:
  # Required. `make image IMAGE=REPOSITORY:TAG PUSH=1` puts one there.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

database:
  # Required: a Secret with the postgres:// URL. Only the replicas get it.
  existingSecret: ""
  key: url

bucket:
  # Required: s3://BUCKET/PREFIX?region=REGION, or s3://BUCKET?endpoint=URL.
  url: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. With none, the service account needs a role.
  existingSecret: ""

keys:
  # A Secret of the files that `forkpen cluster import` or `forkpen cluster keys` wrote.
  # With none, an install makes RELEASE-keys if that is missing, and an uninstall leaves it.
  existingSecret: ""

serviceAccount:
  annotations: {}

# Previews are at PORT-SANDBOX.DOMAIN. Add :PORT if clients use another than the Ingress's or the Service's.
domain: ""

tls:
  # A kubernetes.io/tls Secret for the domain and *.DOMAIN. The replicas then take only https.
  existingSecret: ""

service:
  type: ClusterIP
  port: 7411
  annotations: {}

# For the domain and *.DOMAIN. Its controller must pass long streams and large bodies, unbuffered.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # A kubernetes.io/tls Secret, with which the controller ends TLS.
  tlsSecret: ""

# A node freezes its sandboxes once it has not reached Kubernetes for this long.
nodeLease: 40s
# It is given up once its lease has been over for this long.
lostAfter: 2m
# How often workspaces' disks and volumes are copied to the bucket.
saveInterval: 10m
# A sandbox that has slept for this long moves from its node to the bucket.
archiveAfter: 30m

# Any other flag of `forkpen serve --help`, for both roles, as in {log-format: json, upstream-ca: [/etc/ca/ca.pem]}.
# The template base is built on a node, from debian:trixie-slim. debian-image names another copy of that,
# and debian-mirror the mirror of its packages.
settings: {}
# These go to both roles too: files that settings name, and variables that come from Secrets.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []

replicas:
  count: 2
  # Settings that only the replicas get.
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  # The home, which is a cache of images and scratch for builds.
  emptyDir: {}
  # A budget for evictions. null makes none.
  maxUnavailable: 1
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # The default prefers a machine for each.
  affinity: {}

nodes:
  # Not used with autoscaling.
  count: 2
  # Settings that only the nodes get, such as max-sandboxes and pool-size.
  settings: {}
  # For all of a node's sandboxes. The memory is both the request and the limit. A build needs 3Gi.
  memory: 8Gi
  resources:
    requests: {cpu: "2"}
  # Hard disk quotas need loop devices, and so this. Without it, quotas are watched.
  privileged: false
  persistence:
    # Without it the home is an emptyDir, and a pod that is lost takes its sleeping sandboxes with it.
    enabled: true
    size: 100Gi
    storageClassName: ""
  # A node that is told to end first waits until all that it has is moved away. This bounds that.
  terminationGracePeriodSeconds: 1800
  maxUnavailable: 1
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Port 7412 is open only between the release's own pods. What pods may reach is left alone.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the API. With none, any may.
  apiFrom: []
  # Those that may read the nodes' /metrics, which takes no key. With none, none may.
  metricsFrom: []

# Adds nodes while creates wait, or while the nodes have more than sandboxesPerNode awake each.
# It needs an adapter for external metrics, and a Prometheus that reads each replica's /metrics
# with an API key as its bearer token. These are the rules for prometheus-adapter:
#
#   rules:
#     external:
#     - seriesQuery: forkpen_creates_queued
#       resources: {overrides: {namespace: {resource: namespace}}}
#       metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})
#     - seriesQuery: forkpen_sandboxes # every replica counts them all
#       resources: {overrides: {namespace: {resource: namespace}}}
#       metricsQuery: sum(max by (state) (<<.Series>>{<<.LabelMatchers>>}))
autoscaling:
  enabled: false
  minNodes: 2
  maxNodes: 10
  # Keep it below what a node holds, so that the rest have room for those of one that goes.
  sandboxesPerNode: 50
  # Labels that tell this release's series from another's in the namespace.
  matchLabels: {}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
      - {type: Pods, value: 1, periodSeconds: 60}
      - {type: Percent, value: 50, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
      - {type: Pods, value: 1, periodSeconds: 600}
