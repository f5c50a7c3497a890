# Small enough for one node with two cores.
store: {url: "s3://tamis/test", existingSecret: bucket}
tls: {enabled: true}
broker:
  replicas: 2
  drainSeconds: 5
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
server:
  replicas: 3
  drainSeconds: 10
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
  volume: {sizeGiB: 1}
