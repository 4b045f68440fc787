import { existsSync } from "node:fs";
import { retryRejects } from "../../run/retry.js";
import { ConfigError, type LastConfig } from "../../run/run-pipeline.js";
import { currentRejects, openExisting } from "../../run/stored.js";
import type { Config } from "../../schema/config.js";
import { UsageError } from "../../schema/problem.js";
import { describePosition, type StoredReject } from "../../schema/reject.js";
import { validateConfig } from "../../schema/validate.js";
import { keys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/store.js";
import { requireConfig, requireId, withStore } from "../inputs.js";
import { showRun } from "../run-report.js";
import { emit, printable, warn } from "../terminal.js";

interface Options {
  retry?: boolean;
  config?: string;
  json?: boolean;
}

export function rejects(id: string, { retry, config: configFile, json }: Options): Promise<void> {
  if (configFile !== undefined && !retry)
    throw new UsageError("USAGE", "--config has no effect without --retry", "Add --retry.");
  return withStore(async (store, settings) => {
    await openExisting(store, requireId(id));
    if (retry) {
      const config = await currentConfig(store, id, configFile);
      return showRun({ json, store: settings.store }, (hooks) => retryRejects(config, { ...hooks, settings, store }));
    }
    let count = 0;
    for await (const batch of currentRejects(store, id)) {
      count += batch.length;
      await emit(batch.map((reject) => `${json ? JSON.stringify(reject) : describe(reject)}\n`).join(""));
    }
    if (count === 0) warn(`${id} has no rejects`);
  });
}

function describe({ source, position, reason, raw }: StoredReject): string {
  return printable(`${source} ${describePosition(position)}: ${reason}\n    ${raw.replaceAll("\n", "\n    ")}`);
}

/** The named file, else the file of the last run as it is now, else that run's config. */
async function currentConfig(store: ObjectStore, id: string, named: string | undefined): Promise<Config> {
  const last = await getRecord<LastConfig>(store, keys.config(id));
  const file = named ?? (last?.path !== undefined && existsSync(last.path) ? last.path : undefined);
  if (file !== undefined) {
    const config = await requireConfig(file);
    if (config.id === id) return config;
    throw new UsageError(
      "USAGE",
      `${file} is the config of ${config.id}, not of ${id}`,
      "Name the right one with --config.",
    );
  }
  if (!last?.config) {
    const message = `The config of ${id} is not kept in the store, since it may hold credentials`;
    throw new UsageError("USAGE", message, "Name its file with --config.");
  }
  const validation = validateConfig(last.config);
  if (!validation.ok) throw new ConfigError(validation.problems);
  return validation.config;
}
