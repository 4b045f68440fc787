import { resolve } from "node:path";
import { ConfigError, runValidated } from "../../run/run-pipeline.js";
import { readSettings } from "../../schema/settings.js";
import { readConfig } from "../inputs.js";
import { showRun } from "../run-report.js";
import { sayJson } from "../terminal.js";

export async function run(configFile: string, files: string[], { json }: { json?: boolean }): Promise<void> {
  const settings = readSettings(process.env);
  const validation = await readConfig(configFile);
  try {
    await showRun({ json, store: settings.store }, (hooks) =>
      runValidated(validation, { ...hooks, settings, files, configPath: resolve(configFile) }),
    );
  } catch (error) {
    if (json && error instanceof ConfigError && error.receipt) sayJson(error.receipt);
    throw error;
  }
}
