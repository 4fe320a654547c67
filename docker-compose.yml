# Two servers, a worker, PostgreSQL and RabbitMQ, on the project in this folder.
# docs/guides/docker-compose.md says how to make the five secrets that this file needs.
name: lineage-sentinel

x-sentinel: &sentinel
  build:
    context: .
    args:
      EXTRAS: postgres,${EXTRAS:-sqlite}
  volumes:
    - ./sentinel.yml:/project/sentinel.yml:ro
    - ./expectations:/project/expectations:ro
    - ./routing:/project/routing:ro
    - ./backfill:/project/backfill:ro
  configs:
    - {source: connections, target: /project/sentinel.yaml}
  depends_on:
    store: {condition: service_healthy}
    broker: {condition: service_healthy}
  init: true
  cap_drop: [ALL]
  restart: unless-stopped

# Servers and workers both get these. Add the variables that your `warehouses` use.
x-connections: &connections
  PGPASSWORD: &store-password ${STORE_PASSWORD:?see docs/guides/docker-compose.md}
  BROKER_URL: amqp://sentinel:${BROKER_PASSWORD:?see docs/guides/docker-compose.md}@broker:5672//

x-server: &server
  <<: *sentinel
  command: [serve, --host, 0.0.0.0, --port, "5000", --db, &store "postgresql://sentinel@store:5432/sentinel"]
  # Only servers get these. Add the variables that your `receivers` use.
  environment:
    <<: *connections
    SEND_TOKEN: ${SEND_TOKEN:?see docs/guides/docker-compose.md}
    READ_TOKEN: ${READ_TOKEN:?see docs/guides/docker-compose.md}
    OPERATE_TOKEN: ${OPERATE_TOKEN:?see docs/guides/docker-compose.md}
  healthcheck:
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:5000/readyz', trust_env=False).raise_for_status()"]
    interval: 10s
    timeout: 10s
    start_period: 60s
  stop_grace_period: 30s # for requests and deliveries that are under way

services:
  server-1:
    <<: *server
    ports: ["127.0.0.1:5000:5000"]

  server-2:
    <<: *server
    ports: ["127.0.0.1:5001:5000"]

  worker:
    <<: *sentinel
    command: [worker, --health-file, /tmp/worker.alive, --db, *store]
    environment: *connections
    healthcheck:
      test: [CMD-SHELL, "find /tmp/worker.alive -newermt '-15 seconds' | grep -q ."]
      interval: 10s
      start_period: 60s

  store:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: sentinel
      POSTGRES_PASSWORD: *store-password
      POSTGRES_DB: sentinel
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a set-up server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, sentinel]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  broker:
    image: rabbitmq:4.1
    user: rabbitmq
    hostname: broker # it keeps its queues under this name
    environment:
      RABBITMQ_DEFAULT_USER: sentinel
      RABBITMQ_DEFAULT_PASS: ${BROKER_PASSWORD:?see docs/guides/docker-compose.md}
    ports: ["127.0.0.1:5672:5672"]
    volumes:
      - broker:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, --quiet, check_running]
      interval: 10s
      timeout: 10s
      start_period: 60s
    restart: unless-stopped

configs:
  # Read together with sentinel.yml, which must not set these two keys as well.
  connections:
    content: |
      broker: $${BROKER_URL}
      tokens:
        producers: {token: "$${SEND_TOKEN}", may: send}
        readers: {token: "$${READ_TOKEN}", may: read}
        on-call: {token: "$${OPERATE_TOKEN}", may: operate}

volumes:
  store:
  broker:
