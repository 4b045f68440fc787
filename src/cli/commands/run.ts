import { resolve } from "node:path";
import { UsageError } from "../../lib/problem.js";
import { runValidated } from "../../pipeline/run-pipeline.js";
import { runOnSchedule } from "../../pipeline/schedule.js";
import { isEndless } from "../../schema/config/config.js";
import { ConfigError, type Validation } from "../../schema/config/validate.js";
import { labelChangeOf } from "../../schema/documents/labels.js";
import { readSettings } from "../../schema/settings/settings.js";
import type { Receipt } from "../../schema/stored/receipt.js";
import { readConfig, withStore } from "../inputs.js";
import { exitStatusOf, showRun, watchRuns } from "../run-report.js";
import { namedPipeline } from "../stored-config.js";
import { EXIT, sayJson } from "../terminal.js";

export async function run(
  configFile: string,
  files: string[],
  { json, once, tag, field }: { json?: boolean; once?: boolean; tag?: string[]; field?: string[] },
): Promise<void> {
  const labels = labelChangeOf(tag, field);
  if (labels && files.length === 0) {
    const hint = "Name the files after the config. To change a stored document, use `harvester documents tag`.";
    throw new UsageError("USAGE", "--tag and --field are for the files that this command uploads", hint);
  }
  const stored = await withStore((store, settings) => namedPipeline(configFile, store, settings));
  const settings = stored?.settings ?? readSettings(process.env);
  const validation: Validation = stored ? { ok: true, config: stored.config } : await readConfig(configFile);
  const options = { settings, files, labels, configPath: stored ? stored.path : resolve(configFile) };
  const view = { json, store: settings.store, isEndless: validation.ok && isEndless(validation.config) };
  if (validation.ok && validation.config.schedule && !once) {
    const hooks = await watchRuns({ ...view, isRepeated: true });
    const onReceipt = (receipt: Receipt): void => {
      hooks.onReceipt(receipt);
      process.exitCode = exitStatusOf(receipt);
    };
    await runOnSchedule(validation.config, { ...options, ...hooks, onReceipt });
    if (hooks.signal.aborted) process.exitCode = EXIT.cancelled;
    return;
  }
  try {
    await showRun(view, (hooks) => runValidated(validation, { ...hooks, ...options }));
  } catch (error) {
    if (json && error instanceof ConfigError && error.receipt) sayJson(error.receipt);
    throw error;
  }
}
