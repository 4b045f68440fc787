import { latestRecords } from "../../inspect/latest/latest.js";
import { UsageError } from "../../lib/problem.js";
import { currentRecords, openExisting } from "../../outputs/read-stored.js";
import type { LastConfig } from "../../pipeline/last-config.js";
import { keys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { requireId, withStore } from "../inputs.js";
import { emit, warnNotice } from "../terminal.js";

interface CatOptions {
  after?: number;
  latest?: boolean;
  key?: string[];
}

export function cat(given: string, { after, latest, key }: CatOptions): Promise<void> {
  if (key && !latest) throw new UsageError("USAGE", "--key has no effect without --latest", "Add --latest.");
  if (latest && after !== undefined)
    throw new UsageError("USAGE", "--latest looks at all records, so it takes no --after", "Leave one of them out.");
  return withStore(async (store) => {
    const id = requireId(given);
    const records = latest
      ? latestRecords(store, id, key ?? (await configuredKey(store, id)), warnNotice)
      : currentRecords(store, id, after);
    for await (const lines of records) await emit(lines);
  });
}

/** That of the last run. */
async function configuredKey(store: ObjectStore, id: string): Promise<string[]> {
  await openExisting(store, id);
  const hint = 'Name the fields that identify a record with --key, or as "key" in the config, and run that.';
  const last = await getRecord<LastConfig>(store, keys.config(id));
  const key = last?.key ?? { unknown: "no run has stored its key" };
  if ("paths" in key) return key.paths;
  throw new UsageError("USAGE", `--latest cannot tell the records of ${id} apart: ${key.unknown}`, hint);
}
