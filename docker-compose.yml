# Your cluster:  podwake kubeconfig && docker compose up -d
# A sandbox:     docker compose --profile sandbox up -d
# docs/compose.md has the rest. Any PODWAKE_* setting that is not set here can go in .env.

x-image: &image
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local # It rotates, which the default does not.

x-environment: &environment
  PODWAKE_KAFKA: kafka:9092
  PODWAKE_DATABASE_URL: postgresql://podwake@postgres:5432/postgres
  PODWAKE_ENFORCE: ${PODWAKE_ENFORCE:-}
  PODWAKE_METRICS_ADDRESS: 0.0.0.0:9090
  PGPASSFILE: /secrets/pgpass
  # The first exists only while the sandbox runs, and then wins.
  KUBECONFIG: /sandbox/kubeconfig:/kube/config

x-client: &client
  <<: *image
  env_file: [{path: .env, required: false}]
  environment: *environment
  volumes: ["secrets:/secrets:ro"]

x-service: &service
  <<: *client
  restart: unless-stopped
  depends_on:
    migrate: &completed {condition: service_completed_successfully}
  healthcheck:
    # The image has no curl, and starting Python for each check would cost more than an idle service.
    # `docker inspect` shows the answer, which says why a service is not ready.
    test:
      - CMD
      - bash
      - -ec
      - |
        exec 3<>/dev/tcp/127.0.0.1/9090
        printf 'GET /readyz?exclude=enforcing HTTP/1.0\r\n\r\n' >&3
        read -r _ status _ <&3
        sed '1,/^\r$$/d' <&3
        [ "$$status" = 200 ]
    interval: 10s
    timeout: 5s
    start_period: 2m

x-cluster-service: &cluster-service
  <<: *service
  depends_on:
    migrate: *completed
    sandbox: {condition: service_healthy, required: false}
  networks: [default, cluster]
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes: ["secrets:/secrets:ro", "sandbox:/sandbox:ro", "./.podwake/kube:/kube:ro,z"]

services:
  ingest: {<<: *cluster-service, command: [run, ingest]}
  replica: {<<: *cluster-service, command: [run, replica]}
  node-cleanup: {<<: *cluster-service, command: [run, node-cleanup]}
  disruption: {<<: *cluster-service, command: [run, disruption]}
  workflow: {<<: *cluster-service, command: [run, workflow]}
  history: {<<: *service, command: [run, history]}

  console:
    <<: *service
    entrypoint: [sh, -ec]
    command: ["PODWAKE_CONSOLE_TOKEN=$$(cat /secrets/console) exec podwake run console"]
    environment:
      <<: *environment
      PODWAKE_CONSOLE_ADDRESS: 0.0.0.0:8080
    ports: ["127.0.0.1:${CONSOLE_PORT:-8080}:8080"]

  migrate:
    <<: *client
    command: [migrate]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}

  # Generates the database's password and the console's token, once.
  secrets:
    <<: *image
    network_mode: none
    volumes: ["secrets:/secrets"]
    entrypoint: [sh, -ec]
    command:
      - |
        cd /secrets
        for name in postgres console; do
          [ -s $$name ] || python -c 'import secrets; print(secrets.token_hex(16))' > $$name
        done
        echo "*:*:*:podwake:$$(cat postgres)" > pgpass
        chmod 600 console pgpass
        chmod 644 postgres

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    stop_grace_period: 1m
    logging: *logging
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 20s
      timeout: 20s
      start_period: 2m

  postgres:
    image: postgres:18.4
    user: postgres
    command: [postgres, --max_connections=300]
    restart: unless-stopped
    stop_grace_period: 1m
    shm_size: 256mb
    logging: *logging
    depends_on:
      secrets: *completed
    environment:
      POSTGRES_USER: podwake
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes: ["postgres:/var/lib/postgresql", "secrets:/secrets:ro"]
    healthcheck:
      # By TCP, since the server that sets up the data listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=podwake, --dbname=postgres]
      interval: 5s
      start_period: 1m

  sandbox:
    <<: *image
    profiles: [sandbox]
    command: [cluster, --data-dir=/sandbox, --bind=0.0.0.0, --host=sandbox, --port=6443]
    restart: unless-stopped
    environment:
      PODWAKE_ENFORCE: ${PODWAKE_ENFORCE:-}
      HOME: /sandbox
      KUBECONFIG: /sandbox/kubeconfig
      PATH: /sandbox/bin:/usr/local/bin:/usr/bin:/bin
    volumes: ["sandbox:/sandbox"]
    healthcheck:
      test: [CMD, kubectl, --kubeconfig=/sandbox/kubeconfig, get, --raw=/readyz]
      interval: 10s
      start_period: 15m # The first start downloads etcd and Kubernetes.

networks:
  # Apart from the default one, so that a local cluster's pods cannot reach Kafka or Postgres.
  # `podwake kubeconfig` sets these variables for a cluster that runs in Docker.
  cluster:
    name: ${CLUSTER_NETWORK:-${COMPOSE_PROJECT_NAME}_cluster}
    external: ${CLUSTER_NETWORK_EXISTS:-false}

volumes:
  kafka:
  postgres:
  sandbox:
  secrets:
