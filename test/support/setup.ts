import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SERVERS } from "../../scripts/services/servers.js";
import { Services } from "../../scripts/services/services.js";

export default async function setup({ provide }) {
  // Process tests run the built program.
  execFileSync("npm", ["run", "-s", "build"], { stdio: "inherit" });
  const root = mkdtempSync(join(tmpdir(), "harvester-test-"));
  const services = new Services(join(root, "servers"));
  const missing = {};
  const stop = async () => {
    await Promise.all(Object.keys(SERVERS).map((name) => services.down(name)));
    rmSync(root, { recursive: true, force: true });
  };

  for (const [name, { heavy, optional }] of Object.entries(SERVERS)) {
    try {
      if (!(process.env.SERVERS?.split(",").includes(name) ?? !optional)) throw new Error("SERVERS leaves it out");
      await (heavy ? services.install(name) : services.up(name));
    } catch (error) {
      missing[name] = error.message;
    }
  }
  const report = Object.entries(missing).map(([name, why]) => `Suites marked [${name}] cannot run: ${why}`);
  if (Object.keys(missing).some((name) => !SERVERS[name].optional) && process.env.CI === "true") {
    await stop();
    throw new Error(report.join("\n"));
  }
  provide("root", root);
  provide("settings", services.settings());
  provide("missing", Object.keys(missing));
  return async () => {
    await stop();
    for (const line of report) console.warn(line);
  };
}
