# Adds the servers for documents, and Kafka: docker compose -f compose.yaml -f compose.full.yaml up
# They have no sign-on, so none of their ports is published.
services:
  harvester:
    environment:
      HARVESTER_TIKA_URL: http://tika:9998
      HARVESTER_MONGO_URL: mongodb://mongo/harvester
      HARVESTER_ELASTICSEARCH_URL: http://search:9200
      HARVESTER_KAFKA_BROKERS: kafka:9092
    depends_on: [tika, mongo, search, kafka]

  tika:
    # The full image has Tesseract, with English, German and a few more languages.
    image: apache/tika:3.3.2.0-full

  mongo:
    image: mongo:8.0.23
    volumes: ["mongo:/data/db"]

  search:
    image: opensearchproject/opensearch:2.19.1
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
    volumes: ["search:/usr/share/opensearch/data"]

  kafka:
    image: apache/kafka:4.2.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

volumes:
  mongo:
  search:
  kafka:
