# A broker and two servers on one machine, with tables in a shared volume:
#
#   export TAMIS_TOKEN=$(openssl rand -hex 16) TAMIS_CLUSTER_SECRET=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build --wait
#
# To use a bucket instead, also export TAMIS_STORE and the AWS_ variables.
name: tamis

x-tamis: &tamis
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Servers that share the cache volume each claim a folder of their own in it.
  volumes: ["data:/data", "cache:/cache"]

x-environment: &environment
  TAMIS_STORE: ${TAMIS_STORE:-/data}
  TAMIS_CLUSTER_SECRET: ${TAMIS_CLUSTER_SECRET:?give it 16 or more random characters}
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT:
  AWS_ALLOW_HTTP:
  OTEL_EXPORTER_OTLP_ENDPOINT:

services:
  server:
    <<: *tamis
    command: [server, "--listen=0.0.0.0:7401"]
    environment:
      <<: *environment
      TAMIS_MEMORY_LIMIT: ${TAMIS_MEMORY_LIMIT:-2GiB}
    deploy: {replicas: 2}

  broker:
    <<: *tamis
    command: [broker, "--listen=0.0.0.0:7400", "--servers=server:7401", --tokens=/etc/tokens]
    environment:
      <<: *environment
      TAMIS_MEMORY_LIMIT: 1GiB
      TAMIS_TOKEN: ${TAMIS_TOKEN}
    configs: [{source: tokens, target: /etc/tokens}]
    ports: ["127.0.0.1:7400:7400"]
    depends_on: [server]
    healthcheck:
      test: [CMD, tamis, query, SHOW SERVERS]
      interval: 5s

configs:
  tokens:
    content: admin ${TAMIS_TOKEN:?give it 16 or more random characters} write

volumes:
  data:
  cache:
