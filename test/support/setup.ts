import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { chromiumPath } from "../../scripts/services/install.js";
import { SERVERS } from "../../scripts/services/servers.js";
import { Services } from "../../scripts/services/services.js";

/** The console's page is the last thing that a build writes. */
function isBuilt() {
  const timeOf = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const builtAt = timeOf("dist/web/index.html");
  const within = (folder) => [folder, ...readdirSync(folder, { recursive: true }).map((name) => join(folder, name))];
  const recipes = ["scripts/build.ts", "package-lock.json", "tsconfig.json", "tsconfig.build.json"];
  return [...within("src"), ...within("web"), ...recipes].every((path) => timeOf(path) < builtAt);
}

export default async function setup({ provide }) {
  // Process tests run the built program.
  const building = isBuilt() ? [0] : once(spawn("npm", ["run", "-s", "build"], { stdio: "inherit" }), "exit");
  const root = mkdtempSync(join(tmpdir(), "harvester-test-"));
  const services = new Services(join(root, "servers"), true);
  const missing = {};
  const stop = async () => {
    await Promise.all(Object.keys(SERVERS).map((name) => services.crash(name)));
    rmSync(root, { recursive: true, force: true });
  };

  async function prepare(name, how, optional) {
    try {
      if (!(process.env.SERVERS?.split(",").includes(name) ?? !optional)) throw new Error("SERVERS leaves it out");
      await how();
    } catch (error) {
      missing[name] = error.message;
    }
  }
  const start = ([name, { heavy, optional }]) =>
    prepare(name, () => (heavy ? services.install(name) : services.up(name)), optional);
  await pMap(Object.entries(SERVERS), start, { concurrency: 3 });
  await prepare("chromium", chromiumPath);
  const report = Object.entries(missing).map(([name, why]) => `Suites marked [${name}] cannot run: ${why}`);
  const [buildStatus] = await building;
  if (
    buildStatus !== 0 ||
    (Object.keys(missing).some((name) => !SERVERS[name]?.optional) && process.env.CI === "true")
  ) {
    await stop();
    throw new Error(buildStatus === 0 ? report.join("\n") : "The build failed");
  }
  provide("root", root);
  provide("settings", services.settings());
  provide("missing", Object.keys(missing));
  return async () => {
    await stop();
    for (const line of report) console.warn(line);
  };
}
