import {
  type Change,
  type ClaimEntry,
  type CommitEntry,
  type Lessons,
  type LogEntry,
  type Pending,
  plainFile,
  removedKeysOf,
  type SourceRecord,
} from "../schema/log.js";
import { addToTally, emptyTally, type Receipt, type Tally } from "../schema/receipt.js";

/** A run that has a claim and no receipt: it is at work, or it died. */
export interface OpenRun {
  number: number;
  claim: ClaimEntry;
  tally: Tally;
}

/** What replaying the log gives. It grows with the pipeline's files, not with its commits. */
export interface PipelineState {
  /** The number of the last entry. */
  head: number;
  lastClaim: number;
  lastCommit: number;
  openRuns: OpenRun[];
  /** The last commit's changes, until a later entry shows that they were published. */
  unsettled: Change[];
  pending?: Pending;
  sources: Map<string, SourceRecord>;
  /** Never used again, so that a displaced run's late delete finds nothing. */
  removedKeys: Set<string>;
  lessons?: Lessons;
  lastReceipt?: Receipt;
  lastSuccessAt?: string;
}

export type Checkpoint = Omit<PipelineState, "sources" | "removedKeys"> & {
  sources: SourceRecord[];
  removedKeys: string[];
};

export function emptyState(): PipelineState {
  return {
    head: 0,
    lastClaim: 0,
    lastCommit: 0,
    openRuns: [],
    unsettled: [],
    sources: new Map(),
    removedKeys: new Set(),
  };
}

export function toCheckpoint(state: PipelineState): Checkpoint {
  return { ...state, sources: [...state.sources.values()], removedKeys: [...state.removedKeys] };
}

export function fromCheckpoint({ sources, removedKeys, ...rest }: Checkpoint): PipelineState {
  return {
    ...rest,
    sources: new Map(sources.map((source) => [source.name, source])),
    removedKeys: new Set(removedKeys),
  };
}

export function applyEntry(state: PipelineState, entry: LogEntry): void {
  state.head++;
  switch (entry.type) {
    case "claim":
      state.lastClaim = state.head;
      state.openRuns.push({ number: state.head, claim: entry, tally: emptyTally() });
      break;
    case "pending": {
      const { type, run_id, at, continues, parts, rejects, ...rest } = entry;
      const earlier = continues ? state.pending! : { parts: [], rejects: [] };
      state.pending = { ...rest, parts: [...earlier.parts, ...parts], rejects: [...earlier.rejects, ...rejects] };
      state.unsettled = [];
      break;
    }
    case "commit":
      applyCommit(state, entry);
      break;
    case "finish":
      state.openRuns = state.openRuns.filter((run) => run.claim.run_id !== entry.run_id);
      state.unsettled = [];
      state.lastReceipt = entry.receipt;
      if (entry.receipt.state === "completed") state.lastSuccessAt = entry.at;
  }
}

function applyCommit(state: PipelineState, { changes, lessons, notices, errors }: CommitEntry): void {
  const { tally } = state.openRuns.at(-1)!;
  state.lastCommit = state.head;
  state.unsettled = changes;
  state.pending = undefined;
  state.lessons = lessons ?? state.lessons;
  addToTally(tally, { notices, errors });
  for (const change of changes) {
    state.sources.set(change.source.name, change.source);
    for (const key of removedKeysOf(change)) state.removedKeys.add(key);
    addToTally(tally, { counts: change.counts, files: change.files.map(plainFile) });
  }
}

/** The run that made the last claim, unless it has finished. */
export function currentRun(state: PipelineState): OpenRun | undefined {
  return state.openRuns.find((run) => run.number === state.lastClaim);
}
