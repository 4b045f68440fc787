import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { freePorts } from "../../scripts/services/services.js";
import { MAIN } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld } from "../support/documents.js";
import { analystsPython } from "../support/python.js";
import { newWorld, scratchFile, scratchFolder, serverSettings, withServers } from "../support/world.js";

const BLOCK = /^```sh\n([^]*?)^```\n(?:```text\n([^]*?)^```)?/gm;

/**
 * Runs a guide's commands in one shell. Each `text` block must be among the output of the commands above it.
 * The project is built and the servers are up already, so `npm` does nothing here, and the ports are free ones.
 */
async function follow(name, env, morePrograms = {}) {
  const [folder, bin, [port, apiPort]] = [scratchFolder(), scratchFolder(), await freePorts(2)];
  for (const part of ["config", "test"]) symlinkSync(resolve(part), join(folder, part));
  const programs = { npm: "", npx: `shift; exec "${process.execPath}" "${MAIN}" "$@"`, ...morePrograms };
  for (const [program, body] of Object.entries(programs))
    chmodSync(scratchFile(program, `#!/bin/sh\n${body}\n`, bin), 0o755);
  const guide = readFileSync(`docs/guides/${name}.md`, "utf8")
    .replaceAll(":8080", `:${port}`)
    .replaceAll(":8750", `:${apiPort}`);
  const blocks = [
    ...guide
      .replace(
        "demo-api.js &\nsleep 1",
        `demo-api.js ${apiPort} &\nuntil curl -s 127.0.0.1:${apiPort}; do sleep 0.1; done`,
      )
      .matchAll(BLOCK),
  ];
  const shell = spawn("bash", ["-euc", blocks.map(([, commands]) => commands).join("echo @@@\n")], {
    ...{ cwd: folder, detached: true },
    env: { ...env, HARVESTER_PORT: String(port), PATH: `${bin}:${process.env.PATH}` },
  });
  // A failed command leaves what the guide has put into the background.
  const stopAll = () => spawn("bash", ["-c", `kill -KILL -- -${shell.pid}`]);
  onTestFinished(stopAll);
  const [stdout, stderr] = await Promise.all([
    text(shell.stdout),
    text(shell.stderr),
    once(shell, "exit").then(stopAll),
  ]);
  expect(shell.exitCode, stdout + stderr).toBe(0);
  const outputs = stdout.split("@@@\n");
  for (const [index, [, , shown = ""]] of blocks.entries())
    for (const line of shown.split("\n")) expect(outputs[index]).toContain(line);
}

test("the open-data guide works as written", () => follow("open-data", {}));

test("the operator's guide works as written", () => follow("operator", {}));

test("the analysts' guide works as written", () =>
  follow("analysts", {}, { python: `exec "${analystsPython()}" "$@"` }));

withServers(["minio", "kafka"], "the meters guide", () => {
  test("works as written", async () =>
    follow("meters", {
      ...(await newWorld("minio")).env,
      HARVESTER_KAFKA_BROKERS: serverSettings.HARVESTER_KAFKA_BROKERS,
    }));
});

withServers(DOCUMENT_SERVERS, "the archive guide", () => {
  test("works as written", async () => follow("archive", (await documentWorld()).env));
});
