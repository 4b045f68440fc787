# The service, MinIO and RabbitMQ on one machine: `docker compose up`. For its token: docker compose exec harvester harvester token
# Ports are bound to loopback. Set STACK_PASSWORD before you open them to anyone else.
services:
  harvester:
    build: .
    command: [serve]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 60s
    environment:
      HARVESTER_HOST: 0.0.0.0
      HARVESTER_MINIO_PUBLIC_URL: http://localhost:9000
      HARVESTER_STORE: s3://harvester
      HARVESTER_MINIO_URL: http://minio:9000
      HARVESTER_MINIO_ACCESS_KEY: harvester
      HARVESTER_MINIO_SECRET_KEY: ${STACK_PASSWORD:-harvester-dev}
      HARVESTER_RABBITMQ_URL: amqp://harvester:${STACK_PASSWORD:-harvester-dev}@rabbitmq:5672
    depends_on:
      minio: { condition: service_healthy }
      rabbitmq: { condition: service_healthy }

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: [server, /data, --console-address, ":9001"]
    environment:
      MINIO_ROOT_USER: harvester
      MINIO_ROOT_PASSWORD: ${STACK_PASSWORD:-harvester-dev}
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["minio:/data"]
    healthcheck: { test: [CMD, mc, ready, local], interval: 5s, retries: 20 }

  rabbitmq:
    image: rabbitmq:4.2.5-management
    # RabbitMQ files its data under its host name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: harvester
      RABBITMQ_DEFAULT_PASS: ${STACK_PASSWORD:-harvester-dev}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      { test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity], interval: 5s, retries: 20 }

volumes:
  minio:
  rabbitmq:
