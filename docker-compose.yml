# The whole service on one machine, with a synthetic event stream. Ports are published on loopback only.
#
#   docker compose up --build               the dashboard is at http://127.0.0.1:8000
#   docker compose up --scale consumer=3    three replicas
#   docker compose run --rm tests           the test suite, against this Kafka and this Redis
name: thawrec

x-thawrec: &thawrec
  build:
    context: .
    target: service
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server-dependencies: &server-dependencies
  kafka: { condition: service_healthy }
  redis: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: dGhhd3JlYy1jb21wb3NlIQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,NETWORK://0.0.0.0:19092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,NETWORK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  # It has no container name and no host port, so that it can be scaled. Each replica locks its own state slot.
  consumer:
    <<: *thawrec
    command: [consume]
    restart: unless-stopped
    stop_grace_period: 1m # for the final checkpoint
    depends_on: *server-dependencies
    environment:
      THAWREC_KAFKA: kafka:19092
      THAWREC_REDIS: redis://redis:6379/0
      THAWREC_SCALE: 1 5
      THAWREC_STATE_DIR: /var/lib/thawrec
      THAWREC_STATE_SLOTS: "true"
      THAWREC_METRICS_HOST: 0.0.0.0 # for a Prometheus on this network
      THAWREC_METRICS_PORT: "9464"
      THAWREC_LOG_FORMAT: json
    volumes: ["state:/var/lib/thawrec"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  # Sends the synthetic data set at THAWREC_RATE events per second, and exits.
  producer:
    <<: *thawrec
    entrypoint: [sh, -c]
    command:
      - >-
        thawrec demo --write dataset && cd dataset &&
        exec thawrec produce --ratings ratings.jsonl --social social.jsonl --users users.jsonl --items items.jsonl
    depends_on:
      kafka: { condition: service_healthy }
    environment:
      THAWREC_KAFKA: kafka:19092
      THAWREC_RATE: ${THAWREC_RATE:-1000}

  serve:
    <<: *thawrec
    command: [serve]
    restart: unless-stopped
    depends_on:
      redis: { condition: service_healthy }
    environment:
      THAWREC_REDIS: redis://redis:6379/0
      THAWREC_HOST: 0.0.0.0
      THAWREC_PORT: "8000"
      THAWREC_TOKEN: ${THAWREC_TOKEN:-loopback-only} # set your own before you send real data or open the port
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 30s

  tests:
    profiles: [tests]
    build:
      context: .
      target: tests
    init: true
    shm_size: 512m # for Chromium
    depends_on: *server-dependencies
    environment:
      THAWREC_TEST_KAFKA: kafka:19092
      THAWREC_TEST_REDIS: redis://redis:6379/0

volumes:
  kafka:
  redis:
  state:
