import type { LogEntry } from "../../schema/stored/log.js";
import { emptyTally } from "../../schema/stored/receipt.js";

/** What a purge leaves of an earlier entry: which run made it and when, and a receipt's state and counts. */
export function emptiedEntry(entry: LogEntry): LogEntry {
  const { run_id, correlation_id, at } = entry;
  const stamp = { run_id, correlation_id, at };
  if (entry.type === "claim") return { ...entry, idle: undefined };
  if (entry.type !== "finish") return { type: "commit", ...stamp, changes: [], notices: [], errors: [] };
  const { pipeline, operation, state, started_at, finished_at, counts } = entry.receipt;
  const names = { pipeline, run_id, correlation_id: entry.receipt.correlation_id, operation };
  return { type: "finish", ...stamp, receipt: { ...names, state, started_at, finished_at, ...emptyTally(), counts } };
}
