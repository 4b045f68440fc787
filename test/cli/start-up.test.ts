import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { harvester } from "../support/cli.js";
import { scratchFile, scratchFolder } from "../support/world.js";

/** The project's dependencies that a command loads. */
async function packagesOf(...args) {
  const env = { HARVESTER_STORE: scratchFolder(), LOADED: scratchFile("loaded", "") };
  const { status } = await harvester(args, env, { nodeFlags: ["--import", resolve("test/support/list-modules.js")] });
  expect(status).toBe(0);
  const loaded = readFileSync(env.LOADED, "utf8");
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  return Object.keys(dependencies).filter((name) => loaded.includes(`/node_modules/${name}/`));
}

test("--help loads only the parser of the command line", async () => {
  expect(await packagesOf("--help")).toEqual(["commander"]);
});

test("a small CSV run on a folder loads no client", async () => {
  expect(await packagesOf("run", "config/examples/file-csv.json", "config/examples/data/readings.csv")).toEqual(
    "@sinclair/typebox ajv ajv-formats commander csv-parse fastest-levenshtein iconv-lite jsonc-parser p-map pino".split(
      " ",
    ),
  );
});
