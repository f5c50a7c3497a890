# Give either store.url or trial.enabled. docs/deploy.md walks through the rest.

image:
  # No image is published: build deploy/Dockerfile and push it where your cluster can pull it.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

store:
  # s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH
  url: ""
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  existingSecret: ""

# One pod that runs a broker and two servers over a volume. It needs no bucket, and has no replica.
trial:
  enabled: false
  # Generates a table named events.
  demo: true
  # A volume that is not persistent loses its tables with the pod.
  volume: {persistent: true, sizeGiB: 10, storageClass: ""}
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}

broker:
  replicas: 2
  # Query threads are the CPU limit, or else the request, rounded up. Queries get 60% of the memory limit.
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  # A terminating broker keeps taking calls for this long, until every proxy has heard.
  drainSeconds: 10
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}
  # Any flag, as TAMIS_<FLAG>.
  env: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

server:
  replicas: 3
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}
  # A terminating server keeps working for this long. It must cover the time that the cluster's DNS
  # caches an answer, so that brokers learn of new servers before the old ones go.
  drainSeconds: 30
  autoscaling: {enabled: false, minReplicas: 3, maxReplicas: 12, cpuPercent: 70}
  # The cache takes 80% of it. One that is not persistent starts empty in each new pod.
  volume: {persistent: true, sizeGiB: 50, storageClass: ""}
  env: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Variables for every pod, such as AWS_REGION or OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
podAnnotations: {}
podLabels: {}

service:
  type: ClusterIP
  port: 7400
  annotations: {}

serviceAccount:
  # For a cloud identity in place of keys.
  annotations: {}

auth:
  # A Secret with the keys cluster-secret and tokens. By default one is generated, and kept on upgrade.
  existingSecret: ""

tls:
  # For clients and between pods.
  enabled: false
  # A Secret with tls.crt, tls.key and ca.crt. By default one is generated, and kept on upgrade.
  existingSecret: ""
  # A name in that certificate, which pods expect of each other. Defaults to SERVICE.NAMESPACE.svc.
  serverName: ""

networkPolicy:
  # Lets only this release's pods call its servers.
  enabled: true
  # NetworkPolicy peers that may call brokers, and scrape metrics. Empty means anyone.
  clients: []
  scrapers: []

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for an operator that selects by label.
  labels: {}
