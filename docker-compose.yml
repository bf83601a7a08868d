# Three nodes on 127.0.0.1:9324-9326. See docs/docker.md.
#
#   docker compose up --wait
#   export $(docker compose exec -T node1 cat /secrets/aws.env)

name: ferryq

x-container: &container
  image: ${FERRYQ_IMAGE:-ferryq:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  restart: unless-stopped
  depends_on:
    keygen:
      condition: service_completed_successfully
  environment:
    FERRYQ_PEERS: node1:9424,node2:9424,node3:9424
    FERRYQ_CLUSTER_SECRET_FILE: /secrets/cluster-secret
    FERRYQ_ACCESS_KEY_ID_FILE: /secrets/access-key-id
    FERRYQ_SECRET_ACCESS_KEY_FILE: /secrets/secret-access-key

services:
  # Builds the image that the nodes share, and makes the secret and key on first start.
  keygen:
    <<: *container
    build:
      context: .
      # Taken from the environment. The defaults are in the Dockerfile.
      args: [BUILDER_IMAGE, RUNTIME_IMAGE]
    entrypoint: [ferryq-secrets]
    network_mode: none
    healthcheck:
      disable: true
    volumes: ["secrets:/secrets"]

  node1:
    <<: *node
    ports: ["127.0.0.1:${NODE1_PORT:-9324}:9324"]
    volumes: ["node1:/data", "secrets:/secrets:ro"]

  node2:
    <<: *node
    ports: ["127.0.0.1:${NODE2_PORT:-9325}:9324"]
    volumes: ["node2:/data", "secrets:/secrets:ro"]

  node3:
    <<: *node
    ports: ["127.0.0.1:${NODE3_PORT:-9326}:9324"]
    volumes: ["node3:/data", "secrets:/secrets:ro"]

volumes:
  node1:
  node2:
  node3:
  secrets:
