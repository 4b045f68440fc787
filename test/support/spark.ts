import { mkdirSync, existsSync, writeFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { Services } from "../../scripts/services/services.js";
import { until } from "./cli.js";
import { serverSettings } from "./world.js";

/** The settings of the suite's one cluster. The first file to ask starts it, and it ends with the other servers. */
export async function sharedSpark() {
  const sparkOf = (settings) => Object.fromEntries(Object.entries(settings).filter(([name]) => /_SPARK_/.test(name)));
  if (serverSettings.HARVESTER_SPARK_URL) return sparkOf(serverSettings);
  const services = new Services(join(inject("root"), "servers"), true);
  const lock = join(inject("root"), "spark-start");
  const outcome = join(lock, "outcome");
  const isFirst = mkdirSync(lock, { recursive: true }) !== undefined;
  if (isFirst) writeFileSync(outcome, await services.up("spark").then(() => "", String));
  await until(() => existsSync(outcome), "Spark to start");
  if (!services.isUp("spark")) throw new Error(`Spark is down. ${readFileSync(outcome, "utf8")}`);
  return sparkOf(services.settings());
}
