import { readFileSync } from "node:fs";
import semver from "semver";
import { expect, test } from "vitest";
import { VERSIONS } from "../scripts/services/versions.js";

const read = (path) => readFileSync(path, "utf8");

test("the Dockerfile and the Compose files name the versions that are tested", () => {
  const files = ["Dockerfile", "compose.yaml", "compose.full.yaml"].map(read).join("\n");
  const images = [...files.matchAll(/(?:^ARG BASE=|^ +image: )(\S+)/gm)].map(([, image]) => image);
  const [year, month, day, ...time] = VERSIONS.minio.split(".");
  expect(images).toEqual([
    `node:${VERSIONS.node}-bookworm-slim`,
    `quay.io/minio/minio:RELEASE.${year}-${month}-${day}T${time.join("-")}Z`,
    `rabbitmq:${VERSIONS.rabbitmq}-management`,
    `apache/tika:${VERSIONS.tika}.0-full`,
    `mongo:${VERSIONS.mongo}`,
    `opensearchproject/opensearch:${VERSIONS.search}`,
    `apache/kafka:${VERSIONS.kafka}`,
  ]);
});

test.each(["20.19.0", VERSIONS.node])("every locked package supports Node %s, so npm ci does not warn", (node) => {
  const { packages } = JSON.parse(read("package-lock.json"));
  const unfit = Object.entries(packages).filter(([, { engines }]) => !semver.satisfies(node, engines?.node ?? "*"));
  expect(unfit.map(([path]) => path)).toEqual([]);
});
