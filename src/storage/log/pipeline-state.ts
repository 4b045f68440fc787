import { bytesIn } from "../../schema/stored/counts.js";
import {
  type Change,
  type ClaimEntry,
  type CommitEntry,
  type LogEntry,
  type Pending,
  type PendingEntry,
  plainFile,
  removedKeysOf,
  shownFilesOf,
  type SourceRecord,
  type StagedFile,
  stagedFilesOf,
  type StoredInference,
} from "../../schema/stored/log.js";
import {
  addCounts,
  addToTally,
  type Counts,
  emptyTally,
  noCounts,
  type Receipt,
  type StoredFile,
  type Tally,
} from "../../schema/stored/receipt.js";

/** A run that has a claim and no receipt: it is still running, or it died. */
export interface OpenRun {
  /** The log entry number of the run's latest claim. */
  number: number;
  claim: ClaimEntry;
  started_at: string;
  tally: Tally;
  /** How often the run has claimed the pipeline since it last stored anything. */
  fruitlessClaims: number;
  /** Whether the run has committed a stream position, even if only for a poll with no new records. */
  advanced?: true;
}

/** A stream's files are only counted here, since their number is unbounded. The log has their keys. */
interface FeedState {
  position: Record<string, unknown>;
  memory?: StoredFile;
  /** The first commit whose files are still current. Those of earlier commits have been replaced. */
  since: number;
  totals: { files: number; records: number; bytes: number; rejects: number };
}

/** The result of replaying the log. Its size grows with the pipeline's uploads, not with its commits. */
export interface PipelineState {
  /** The number of the last entry. */
  head: number;
  lastClaim: number;
  lastCommit: number;
  openRuns: OpenRun[];
  /** Totals over all commits. `bytes` counts their data files. */
  lifetime: Counts & { bytes: number };
  /**
   * The files that the last commit adds and removes. Cleared once a later entry proves that they were promoted or
   * deleted.
   */
  unapplied?: { staged: StagedFile[]; removed: string[] };
  feed?: FeedState;
  /** Every scheduled time up to this one has had its run. */
  served?: string;
  /** The staged parts of unfinished source files and batches, by source name. */
  pending: Map<string, Pending>;
  sources: Map<string, SourceRecord>;
  /** Keys of deleted files. They are never reused, so that a displaced run's late delete cannot remove a newer file. */
  removedKeys: Set<string>;
  inference?: StoredInference;
  lastReceipt?: Receipt;
  lastSuccessAt?: string;
}

export function emptyState(): PipelineState {
  return {
    head: 0,
    lastClaim: 0,
    lastCommit: 0,
    openRuns: [],
    lifetime: { ...noCounts(), bytes: 0 },
    pending: new Map(),
    sources: new Map(),
    removedKeys: new Set(),
  };
}

export function applyEntry(state: PipelineState, entry: LogEntry): void {
  state.head++;
  if (entry.type === "pending" || entry.type === "commit") state.openRuns.at(-1)!.fruitlessClaims = 0;
  switch (entry.type) {
    case "claim":
      state.lastClaim = state.head;
      openRun(state, entry);
      break;
    case "pending":
      applyPending(state, entry);
      break;
    case "commit":
      applyCommit(state, entry);
      break;
    case "finish":
      if (ranToItsEnd(entry.receipt)) serve(state, runWithId(state, entry.run_id));
      state.openRuns = state.openRuns.filter((run) => run.claim.run_id !== entry.run_id);
      state.unapplied = undefined;
      state.lastReceipt = entry.receipt;
      if (entry.receipt.state === "completed") state.lastSuccessAt = entry.at;
  }
}

function openRun(state: PipelineState, claim: ClaimEntry): void {
  const earlier = runWithId(state, claim.run_id);
  const fruitlessClaims = (earlier?.fruitlessClaims ?? 0) + 1;
  const run = { started_at: claim.at, tally: emptyTally(), ...earlier, number: state.head, claim, fruitlessClaims };
  state.openRuns = [...state.openRuns.filter((other) => other !== earlier), run];
}

export function runWithId(state: PipelineState, runId: string): OpenRun | undefined {
  return state.openRuns.find(({ claim }) => claim.run_id === runId);
}

/** Marks the run's scheduled time as done. A run that starts late covers every scheduled time up to its start. */
function serve(state: PipelineState, run: OpenRun | undefined): void {
  if (run?.claim.due) state.served = [run.claim.due, run.claim.at].sort()[1];
}

function ranToItsEnd({ state, errors }: Receipt): boolean {
  return state !== "cancelled" && !errors.some(({ code }) => code === "RUN_INTERRUPTED");
}

function applyPending(state: PipelineState, entry: PendingEntry): void {
  state.unapplied = undefined;
  // Parts that were staged with no count of the records read may lack their beginning, so their source starts over.
  if (entry.read === undefined) return;
  const { type, run_id, correlation_id, at, continues, ...added } = entry;
  const earlier = continues ? state.pending.get(entry.source) : undefined;
  state.pending.set(entry.source, {
    ...added,
    parts: [...(earlier?.parts ?? []), ...added.parts],
    rejects: [...(earlier?.rejects ?? []), ...added.rejects],
    memos: added.memos && [...(earlier?.memos ?? []), ...added.memos],
  });
}

function applyCommit(state: PipelineState, entry: CommitEntry): void {
  const { changes, lessons: inference, advance, notices, errors } = entry;
  const run = state.openRuns.at(-1)!;
  state.lastCommit = state.head;
  state.unapplied = {
    staged: [...changes.flatMap(stagedFilesOf), ...(advance?.memory ? [advance.memory] : [])],
    removed: [...changes.flatMap(removedKeysOf), ...(advance?.forgets ? [advance.forgets] : [])],
  };
  for (const source of entry.releases ?? []) state.pending.delete(source);
  state.inference = inference ?? state.inference;
  addToTally(run.tally, { notices, errors });
  for (const change of changes) {
    addToTally(run.tally, { counts: change.counts, files: shownFilesOf(change) });
    addCounts(state.lifetime, change.counts);
    state.lifetime.bytes += bytesIn(change.files);
    if (change.feed) {
      addToFeed(feedOf(state), change, state.head);
      continue;
    }
    state.sources.set(change.source.name, change.source);
    for (const key of removedKeysOf(change)) state.removedKeys.add(key);
  }
  if (!advance) return;
  const feed = feedOf(state);
  feed.position = { ...feed.position, ...advance.position };
  if (advance.memory !== undefined) feed.memory = advance.memory ? plainFile(advance.memory) : undefined;
  run.advanced = true;
  // Mark the scheduled time as done now. If the run died here, a repeat for that time would add the same records again.
  serve(state, run);
  if (errors.length === 0 && changes.every(({ counts }) => counts.rejected === 0)) state.lastSuccessAt = entry.at;
}

function feedOf(state: PipelineState): FeedState {
  return (state.feed ??= { position: {}, since: state.head, totals: noTotals() });
}

function noTotals(): FeedState["totals"] {
  return { files: 0, records: 0, bytes: 0, rejects: 0 };
}

function addToFeed(feed: FeedState, { feed: mode, files, counts, retried = 0 }: Change, number: number): void {
  if (mode === "replace") {
    feed.since = number;
    feed.totals = noTotals();
  }
  const { totals } = feed;
  totals.files += files.length;
  totals.records += counts.written;
  totals.bytes += bytesIn(files);
  totals.rejects += counts.rejected - retried;
}

/** The run that made the last claim, unless it has finished. */
export function currentRun(state: PipelineState): OpenRun | undefined {
  return state.openRuns.find((run) => run.number === state.lastClaim);
}
