import pMap from "p-map";
import { systemClock } from "../lib/clock.js";
import { openExisting } from "../outputs/read-stored.js";
import { feedbackBacklog } from "../publish/feedback.js";
import type { Totals } from "../schema/stored/checkpoint.js";
import type { Waiting } from "../schema/stored/events.js";
import type { Health } from "../schema/stored/health.js";
import type { Receipt } from "../schema/stored/receipt.js";
import type { Summary, TargetStatus } from "../schema/stored/summary.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { leaseOf } from "../storage/log/lease.js";
import { currentRun, hasRun } from "../storage/log/pipeline-state.js";
import { storedSummary, summaryOf } from "../storage/log/summary.js";
import { targetPositions } from "../storage/log/target-positions.js";
import { unclaimedFailureOf } from "../storage/log/unclaimed-failure.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { healthOf } from "./health.js";

/** A summary, and whether its run is alive. */
export interface LiveSummary extends Summary {
  /** `interrupted` means that the last run died; the next one completes its work. */
  state: Receipt["state"] | "running" | "interrupted";
  /** Why a running pipeline is idle. */
  waiting?: Waiting;
}

export interface PipelineStatus extends Totals, Pick<LiveSummary, "state" | "waiting"> {
  pipeline: string;
  health: Health;
  last_record_at?: string;
  last_commit: number;
  last_success_at?: string;
  /** Log entries and receipts that RabbitMQ has not been told of. */
  feedback_backlog: number;
  targets: TargetStatus[];
  last_receipt?: Receipt;
}

/** The ids that have a folder of state. One that has only been refused has no log. */
export async function idsWithState(store: ObjectStore): Promise<string[]> {
  return (await store.folders("state/")).filter((name) => !name.startsWith("."));
}

export async function pipelineIds(store: ObjectStore): Promise<string[]> {
  const ifRun = async (id: string): Promise<string[]> => (hasRun((await CommitLog.open(store, id)).state) ? [id] : []);
  return (await pMap(await idsWithState(store), ifRun, { concurrency: 16 })).flat();
}

export async function statusOf(store: ObjectStore, id: string): Promise<PipelineStatus> {
  const log = await openExisting(store, id);
  const summary = await summaryFrom(log);
  const { state, waiting, last_commit, last_success_at, totals, targets, entry } = summary;
  return {
    pipeline: id,
    state,
    health: healthOf({ ...summary, unclaimed_failure: await unclaimedFailureOf(store, id) }),
    waiting,
    last_commit,
    last_success_at,
    last_record_at: summary.signs.last_record_at,
    ...totals,
    feedback_backlog: await feedbackBacklog(store, id, entry),
    targets,
    last_receipt: log.state.lastReceipt,
  };
}

/** The exact summary of a log that has entries. */
export async function summaryFrom({ store, id, state }: CommitLog): Promise<LiveSummary> {
  const [positions, stored] = await Promise.all([
    targetPositions(store, id),
    currentRun(state) && storedSummary(store, id),
  ]);
  const fromLog = summaryOf(state, positions);
  // Empty polls are in the stored summary alone.
  const hasIdlePolls = stored?.idle !== undefined && stored.entry === fromLog.entry;
  const summary = hasIdlePolls ? { ...stored, targets: fromLog.targets } : fromLog;
  // Only the run itself knows that it has let go, or what holds it up.
  if (stored?.run && stored.run.number === summary.run?.number) summary.run = stored.run;
  const lease = summary.run && (await leaseOf(store, id, summary.run, systemClock));
  return withLiveness(summary, lease);
}

/** `live` is given if the summary's run is alive. */
export function withLiveness(summary: Summary, live: { waiting?: Waiting } | undefined): LiveSummary {
  if (!summary.run) return { ...summary, state: summary.last_run!.state };
  if (!live) return { ...summary, state: "interrupted" };
  const isWaiting = live.waiting !== undefined && Date.parse(live.waiting.until) > Date.now();
  return { ...summary, state: "running", waiting: isWaiting ? live.waiting : undefined };
}
