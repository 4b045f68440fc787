import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { harvester } from "../support/cli.js";
import { scratchFile, scratchFolder } from "../support/world.js";

/** The project's dependencies that a command loads. */
async function packagesOf(...args) {
  const env = { HARVESTER_STORE: scratchFolder(), LOADED: scratchFile("loaded", "") };
  const { status } = await harvester(args, env, { nodeFlags: ["--import", resolve("test/support/list-modules.js")] });
  expect(status).toBe(0);
  const paths = readFileSync(env.LOADED, "utf8").split("\n");
  const builtFiles = paths.filter((path) => path.startsWith(pathToFileURL("dist").href));
  // The bundler names each module's path in a comment.
  const bundled = builtFiles.flatMap((url) => readFileSync(new URL(url), "utf8").match(/^\/\/ node_modules.*/gm) ?? []);
  const loaded = [...paths, ...bundled].join("\n");
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  return Object.keys(dependencies).filter((name) => loaded.includes(`node_modules/${name}/`));
}

test("--help loads only the parser of the command line", async () => {
  expect(await packagesOf("--help")).toEqual(["commander"]);
});

test("a small CSV run on a folder loads no client", async () => {
  expect(await packagesOf("run", "config/examples/file-csv.json", "config/examples/data/readings.csv")).toEqual(
    "@sinclair/typebox commander csv-parse fastest-levenshtein jsonc-parser p-map pino".split(" "),
  );
});
