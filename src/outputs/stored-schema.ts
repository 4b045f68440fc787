import { SchemaObserver } from "../formats/record-schema/observer.js";
import type { RecordSchema } from "../schema/stored/record-schema.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { totalsOf } from "../storage/log/pipeline-state.js";
import { dataFilesOf } from "../storage/log/stored-files.js";
import { decodeOutput } from "./output.js";
import { checkedBytes, noRecords } from "./read-stored.js";

/** The schema in the log, if it is that of the current records. Otherwise `readSchema` must find it. */
export function loggedSchema({ state }: Pick<CommitLog, "state">): RecordSchema | undefined {
  const stored = state.facts.schema;
  if (!stored) return totalsOf(state).records === 0 ? {} : undefined;
  return (stored.is_incomplete ?? stored.is_loose) ? undefined : stored.schema;
}

/** Finds the schema by reading every current record. */
export async function readSchema(log: CommitLog, signal?: AbortSignal): Promise<RecordSchema> {
  const observer = new SchemaObserver();
  for (const file of await dataFilesOf(log)) {
    if (file.content === "bytes") throw noRecords(log.id);
    for await (const lines of decodeOutput(checkedBytes(log.store, file), file)) {
      signal?.throwIfAborted();
      observer.observe(lines);
    }
  }
  return observer.schema;
}
