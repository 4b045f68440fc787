import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { chromiumPath } from "../../scripts/services/install.js";
import { SERVERS } from "../../scripts/services/servers.js";
import { Services } from "../../scripts/services/services.js";
import { plural } from "../../src/lib/words.js";

/** The console's page is the last thing that a build writes. */
function isBuilt() {
  const timeOf = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const builtAt = timeOf("dist/web/index.html");
  const within = (folder) => [folder, ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name))];
  const scripts = ["build", "bundle", "bundle-plugins", "code-cache"].map((name) => `scripts/${name}.ts`);
  const recipes = [...scripts, "package-lock.json", "tsconfig.json", "tsconfig.build.json"];
  return [...within("src"), ...within("web"), ...recipes].every((path) => timeOf(path) < builtAt);
}

/** Starts the servers that `SERVERS` names, or all. Returns why each of the others cannot be had, by its name. */
async function startServers(services) {
  const missing = new Map();
  async function prepare(name, how, optional = false) {
    const isWanted = process.env.SERVERS?.split(",").includes(name) ?? !optional;
    try {
      if (isWanted) await how();
      else missing.set(name, "SERVERS does not name it");
    } catch (error) {
      missing.set(name, error.message);
    }
  }
  const start = ([name, { heavy, optional }]) =>
    prepare(name, () => (heavy ? services.install(name) : services.up(name)), optional);
  await pMap(Object.entries(SERVERS), start, { concurrency: 3 });
  await prepare("chromium", chromiumPath);
  return missing;
}

function explain(missing) {
  return [...missing].map(([name, why]) => `Suites marked [${name}] cannot run: ${why}`).join("\n");
}

/** Lists the suites that were skipped for want of a server. The last line sums them up, since a reason can be long. */
function reportSkipped(modules, missing) {
  const needs = (suite, name) => suite.name.includes(`[${name}]`);
  const suites = modules.flatMap((module) => [...module.children.allSuites()]);
  const skipped = suites.filter((suite) => [...missing.keys()].some((name) => needs(suite, name)));
  if (skipped.length === 0) return;
  const causes = new Map([...missing].filter(([name]) => skipped.some((suite) => needs(suite, name))));
  const names = [...causes.keys()].join(", ");
  for (const suite of skipped) console.log(`Skipped: ${suite.name}`);
  console.log(explain(causes));
  console.log(`\nNOT TESTED: ${plural(skipped.length, "suite")} did not run, for want of ${names}.`);
}

export default async function setup({ provide, vitest }) {
  // Process tests run the built program.
  const building = isBuilt() ? [0] : once(spawn("npm", ["run", "-s", "build"], { stdio: "inherit" }), "exit");
  const root = mkdtempSync(join(tmpdir(), "harvester-test-"));
  const services = new Services(join(root, "servers"), true);
  const stop = async () => {
    await Promise.all(Object.keys(SERVERS).map((name) => services.crash(name)));
    rmSync(root, { recursive: true, force: true });
  };

  const missing = await startServers(services);
  const [buildStatus] = await building;
  const lacksRequired = [...missing.keys()].some((name) => !SERVERS[name]?.optional);
  if (buildStatus !== 0 || (lacksRequired && process.env.CI === "true")) {
    await stop();
    throw new Error(buildStatus === 0 ? explain(missing) : "The build failed");
  }
  provide("root", root);
  provide("settings", services.settings());
  provide("missing", [...missing.keys()]);
  // Vitest calls this after it has printed its summary, so the skipped suites come last.
  return async () => {
    await stop();
    reportSkipped(vitest.state.getTestModules(), missing);
  };
}
