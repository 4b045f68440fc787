import pMap from "p-map";
import { systemClock } from "../lib/clock.js";
import { openExisting } from "../outputs/read-stored.js";
import { deliveredUpTo } from "../publish/feedback.js";
import { bytesIn, recordsIn } from "../schema/stored/counts.js";
import type { Waiting } from "../schema/stored/events.js";
import type { Receipt } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { liveRun } from "../storage/log/lease.js";
import { currentRun } from "../storage/log/pipeline-state.js";
import { type TargetPosition, targetPositions } from "../storage/log/target-positions.js";
import type { ObjectStore } from "../storage/stores/store.js";

type TargetStatus = Pick<TargetPosition, "target" | "sent" | "rejected" | "failures" | "failure" | "last_rejected"> & {
  /** How many events the target has yet to receive. */
  backlog: number;
};

export interface PipelineStatus {
  pipeline: string;
  /** `interrupted` means that the last run died; the next one completes its work. */
  state: Receipt["state"] | "running" | "interrupted";
  /** Why a running pipeline is idle. */
  waiting?: Waiting;
  last_commit: number;
  last_success_at?: string;
  files: number;
  records: number;
  bytes: number;
  rejects: number;
  /** Log entries and receipts that RabbitMQ has not been told of. */
  feedback_backlog: number;
  targets: TargetStatus[];
  last_receipt?: Receipt;
}

export async function pipelineIds(store: ObjectStore): Promise<string[]> {
  const ifRun = async (id: string): Promise<string[]> => ((await store.stat(keys.entry(id, 1))) ? [id] : []);
  return (await pMap(await store.folders("state/"), ifRun, { concurrency: 16 })).flat();
}

export async function statusOf(store: ObjectStore, id: string): Promise<PipelineStatus> {
  return statusFrom(await openExisting(store, id));
}

/** For a log that has entries. */
export async function statusFrom(log: CommitLog): Promise<PipelineStatus> {
  const { store, id, state } = log;
  const sources = [...state.sources.values()];
  const files = sources.flatMap((source) => source.files);
  const fed = state.feed?.totals;
  const live = await liveRun(log, systemClock);
  return {
    pipeline: id,
    state: live ? "running" : currentRun(state) ? "interrupted" : state.lastReceipt!.state,
    waiting: live?.waiting,
    last_commit: state.lastCommit,
    last_success_at: state.lastSuccessAt,
    files: files.length + (fed?.files ?? 0),
    records: recordsIn(files) + (fed?.records ?? 0),
    bytes: bytesIn(files) + (fed?.bytes ?? 0),
    rejects: recordsIn(sources.flatMap(({ rejects }) => rejects)) + (fed?.rejects ?? 0),
    feedback_backlog:
      Math.max(0, state.head - (await deliveredUpTo(store, id))) + (await store.list(keys.outbox(id))).length,
    targets: (await targetPositions(store, id)).flatMap(({ entry, offset, passed, is_removed, ...told }) =>
      is_removed ? [] : { ...told, backlog: Math.max(0, state.lifetime.written - passed) },
    ),
    last_receipt: state.lastReceipt,
  };
}
