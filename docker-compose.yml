# Rioni on one Kafka broker and Postgres, for one machine: docker compose up --build --wait
# There is no authentication and one copy of each event, so only loopback reaches it.
name: rioni

services:
  rioni:
    build: .
    command: [serve]
    environment:
      RIONI_LISTEN: 0.0.0.0:8080
      RIONI_AUTH: none
      RIONI_DATABASE_URL: postgres://rioni:${POSTGRES_PASSWORD:-rioni}@postgres:5432/rioni
      RIONI_KAFKA_BROKERS: kafka:9092
      RIONI_KAFKA_REPLICATION_FACTOR: "1"
      RIONI_KAFKA_MIN_INSYNC_REPLICAS: "1"
    ports:
      - 127.0.0.1:${PORT_ON_HOST:-8080}:8080
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy
    healthcheck:
      # The image has no HTTP client, but it has bash.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8080 &&
          printf 'GET /ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n' >&3 &&
          head -n 1 <&3 | grep -q ' 200 '
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The sum of Rioni's default budgets: see "Memory" in docs/operations.md.
    mem_limit: 6g
    stop_grace_period: 45s
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 15s
      timeout: 15s
      retries: 5
      start_period: 60s
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: rioni
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-rioni}
      POSTGRES_DB: rioni
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on the socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rioni, --dbname=rioni]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s
    restart: unless-stopped

volumes:
  kafka:
  postgres:
