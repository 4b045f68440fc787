import type { Receipt } from "../schema/receipt.js";
import { keys } from "../storage/keys.js";
import { liveRun, systemClock } from "../storage/lease.js";
import { currentRun } from "../storage/pipeline-state.js";
import type { ObjectStore } from "../storage/store.js";
import { deliveredUpTo } from "./feedback.js";
import { currentFiles, openExisting } from "./stored.js";

export interface PipelineStatus {
  pipeline: string;
  /** `interrupted` means that the last run died; the next one completes its work. */
  state: Receipt["state"] | "running" | "interrupted";
  last_commit: number;
  last_success_at?: string;
  files: number;
  records: number;
  bytes: number;
  rejects: number;
  /** Log entries and receipts that RabbitMQ has not been told of. */
  feedback_backlog: number;
  last_receipt?: Receipt;
}

export async function pipelineIds(store: ObjectStore): Promise<string[]> {
  const ids: string[] = [];
  for (const id of await store.folders("state/")) if (await store.stat(keys.entry(id, 1))) ids.push(id);
  return ids;
}

export async function statusOf(store: ObjectStore, id: string): Promise<PipelineStatus> {
  const log = await openExisting(store, id);
  const { state } = log;
  const files = currentFiles(state);
  const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);
  const open = currentRun(state) && ((await liveRun(log, systemClock)) ? "running" : "interrupted");
  return {
    pipeline: id,
    state: open ?? state.lastReceipt!.state,
    last_commit: state.lastCommit,
    last_success_at: state.lastSuccessAt,
    files: files.length,
    records: sum(files.map(({ records }) => records)),
    bytes: sum(files.map(({ bytes }) => bytes)),
    rejects: sum([...state.sources.values()].flatMap(({ rejects }) => rejects.map(({ records }) => records))),
    feedback_backlog:
      Math.max(0, state.head - (await deliveredUpTo(store, id))) + (await store.list(keys.outbox(id))).length,
    last_receipt: state.lastReceipt,
  };
}
