/** The tested versions of what the Dockerfile and the Compose files also name. A test keeps the two in step. */
export const VERSIONS = {
  kafka: "4.2.0",
  minio: "2025.01.20.14.49.07",
  mongo: "8.0.23",
  node: "24.16.0",
  rabbitmq: "4.2.5",
  search: "2.19.1",
  tika: "3.3.2",
};
