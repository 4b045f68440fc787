import { UsageError } from "../../lib/problem.js";
import { currentRejects, openExisting } from "../../outputs/read-stored.js";
import { retryRejects } from "../../pipeline/retry.js";
import { describePosition, type StoredReject } from "../../schema/stored/reject.js";
import { currentConfig, requireId, withStore } from "../inputs.js";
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
