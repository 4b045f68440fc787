import { execFile } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { harvester } from "../support/cli.js";
import { scratchFile, scratchFolder } from "../support/world.js";

const CHUNKS = resolve("dist/chunks");

/** The project's dependencies that a command loads. */
async function packagesOf(...args) {
  const env = { HARVESTER_STORE: scratchFolder(), LOADED: scratchFile("loaded", "") };
  const { status } = await harvester(args, env, { nodeFlags: ["--import", resolve("test/support/list-modules.js")] });
  expect(status).toBe(0);
  const paths = readFileSync(env.LOADED, "utf8").split("\n");
  const builtFiles = paths.filter((path) => path.startsWith(CHUNKS));
  // The bundler names each module's path in a comment.
  const bundled = builtFiles.flatMap((path) => readFileSync(path, "utf8").match(/^\/\/ node_modules.*/gm) ?? []);
  const loaded = [...paths, ...bundled].join("\n");
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  return Object.keys(dependencies).filter((name) => loaded.includes(`node_modules/${name}/`));
}

test("--help loads only the parser of the command line", async () => {
  expect(await packagesOf("--help")).toEqual(["commander"]);
});

test("a small CSV run on a folder loads no client", async () => {
  expect(await packagesOf("run", "config/examples/file-csv.json", "config/examples/data/readings.csv")).toEqual(
    "@sinclair/typebox commander csv-parse fastest-levenshtein jsonc-parser p-limit p-map pino".split(" "),
  );
});

/** Runs `code` in a new process, with the built program's loader as `loader`, and returns what it prints. */
async function withLoader(code, chunks = CHUNKS) {
  const program = `const loader = require(${JSON.stringify(join(chunks, "load-chunk.cjs"))}); ${code}`;
  const { stdout } = await promisify(execFile)(process.execPath, ["-e", program], { env: {} });
  return stdout.trim();
}

test("every chunk loads, and so does every package that it needs", async () => {
  const programs = [
    "main.main.cjs",
    "main.runner.cjs",
    "thread.worker.cjs",
    "watchdog.watchdog.cjs",
    "sandbox.child.cjs",
    "executor.executor.cjs",
  ];
  const names = readdirSync(CHUNKS).filter((name) => name.endsWith(".cjs") && !programs.includes(name));
  const code = `console.log(${JSON.stringify(names)}.map((name) => loader.loadChunk("./" + name)).length)`;
  expect(await withLoader(code)).toBe(String(names.length));
});

test("V8 accepts the code cache that the build wrote", async () => {
  const code = `console.log(loader.compileChunk(${JSON.stringify(join(CHUNKS, "main.main.cjs"))}).cachedDataRejected)`;
  expect(await withLoader(code)).toBe("false");
});

test("a chunk that was edited after the build runs as edited, though its length is the same", async () => {
  const copy = scratchFolder();
  cpSync(CHUNKS, copy, { recursive: true });
  const chunk = join(copy, "main.ajv.cjs");
  writeFileSync(chunk, readFileSync(chunk, "utf8").replace("exports.loaded", "exports.edited"));
  expect(await withLoader('console.log(Object.keys(loader.loadChunk("./main.ajv.cjs")).join())', copy)).toBe("edited");
});
