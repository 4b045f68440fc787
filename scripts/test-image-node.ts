// Runs the unit tests and the main job on the Node of the Docker image.
import { spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { condaPackages } from "./services/install.js";
import { VERSIONS } from "./services/versions.js";

if (process.arch === "x64") {
  const bin = join(condaPackages([`nodejs=${VERSIONS.node}`]), "bin");
  const env = { ...process.env, PATH: `${bin}${delimiter}${process.env.PATH}`, SERVERS: "minio,rabbitmq", CI: "" };
  const args = ["node_modules/vitest/vitest.mjs", "run", ".unit.test.", "test/cli/main-job"];
  process.exitCode = spawnSync(join(bin, "node"), args, { env, stdio: "inherit" }).status ?? 1;
} else {
  console.log(`NOT TESTED: Node ${VERSIONS.node} is installed on x86_64 only.`);
}
