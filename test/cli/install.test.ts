import { execFile } from "node:child_process";
import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startProcess } from "../support/service.js";
import { scratchFile, scratchFolder } from "../support/world.js";

// Settings of the npm that runs these tests must not leak into the ones started here.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|HARVESTER_|NODE_ENV)/.test(name)),
);
const run = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;

/** A copy of the project, since packing rebuilds dist/ while other tests run from it. */
function copyOfProject() {
  const copy = scratchFolder();
  const parts = [
    "src",
    "web",
    "scripts",
    "config",
    "docs",
    "package.json",
    "package-lock.json",
    "tsconfig.json",
    "tsconfig.build.json",
    ".gitignore",
  ];
  for (const part of parts) cpSync(part, join(copy, part), { recursive: true });
  return copy;
}

async function installAndRun(spec) {
  const app = scratchFolder();
  scratchFile("package.json", { name: "app", type: "module" }, app);
  await run(app, "npm", "install", "--prefer-offline", spec);
  const examples = "node_modules/harvester/config/examples";
  await run(app, "npx", "harvester", "run", `${examples}/file-csv.json`, `${examples}/data/readings.csv`);
  expect(JSON.parse(readFileSync(join(app, "harvester-data/harvest/meters/readings.csv.json"), "utf8"))).toHaveLength(
    24,
  );
  const main = join(app, "node_modules/.bin/harvester");
  const { url } = await startProcess("serve", {}, { main, cwd: app });
  const [, script] = /<script[^>]* src="(.*?)"/.exec(await (await fetch(url)).text());
  expect(await (await fetch(url + script)).text()).toContain("New pipeline");
  return app;
}

test("installed from npm pack, it runs the main job, serves the console and is a typed library", async () => {
  const project = copyOfProject();
  symlinkSync(resolve("node_modules"), join(project, "node_modules"));
  const tarball = (await run(project, "npm", "pack", "--silent")).trim().split("\n").at(-1);
  const app = await installAndRun(join(project, tarball));
  expect(existsSync(join(app, "node_modules/parquetjs-lite"))).toBe(false);

  const program = `import { type Config, type Receipt, runPipeline, validateConfig } from "harvester";
    const config: Config = { id: "meters", source: { type: "file", format: "csv" }, fields: ["kwh"] };
    // @ts-expect-error the formats are a closed list
    const wrong: Config = { id: "meters", source: { type: "file", format: "xlsx" } };
    const receipt: Receipt = await runPipeline(config);
    console.log(receipt.counts.written, validateConfig(wrong).ok);`;
  scratchFile("main.ts", program, app);
  const types = ["--typeRoots", resolve("node_modules/@types"), "--types", "node"];
  await run(
    app,
    resolve("node_modules/.bin/tsc"),
    "main.ts",
    "--strict",
    "--module",
    "nodenext",
    "--skipLibCheck",
    ...types,
  );
  expect(await run(app, process.execPath, "main.js")).toBe("24 false\n");
});

test("installed from a git URL, it runs the main job and serves the console", async () => {
  const project = copyOfProject();
  await run(project, "git", "init", "-q");
  await run(project, "git", "add", ".");
  await run(project, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Copy");
  await installAndRun(`git+file://${project}`);
});
