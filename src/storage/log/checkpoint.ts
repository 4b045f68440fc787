import type { ClaimEntry, Pending, SourceRecord, StagedFile, StoredInference } from "../../schema/stored/log.js";
import type { Counts, Receipt, StoredFile, Tally } from "../../schema/stored/receipt.js";
import type { PipelineState } from "./pipeline-state.js";

/**
 * `checkpoint.json`, as it is stored. These keys never change. When a field of `PipelineState` is renamed, the compiler
 * points to the two functions below.
 */
export interface Checkpoint {
  head: number;
  lastClaim: number;
  lastCommit: number;
  openRuns: {
    number: number;
    claim: ClaimEntry;
    started_at: string;
    tally: Tally;
    fruitlessClaims: number;
    advanced?: true;
  }[];
  lifetime: Counts & { bytes: number };
  unsettled?: { staged: StagedFile[]; removed: string[] };
  feed?: {
    position: Record<string, unknown>;
    memory?: StoredFile;
    since: number;
    totals: { files: number; records: number; bytes: number; rejects: number };
  };
  served?: string;
  pendingSources?: Pending[];
  sources: SourceRecord[];
  removedKeys: string[];
  lessons?: StoredInference;
  lastReceipt?: Receipt;
  lastSuccessAt?: string;
}

/** Every key must be named, also one that may be undefined, so that neither function can leave one out. */
type Complete<T> = { [Key in keyof Required<T>]: T[Key] };

export function toCheckpoint(state: PipelineState): Complete<Checkpoint> {
  return {
    head: state.head,
    lastClaim: state.lastClaim,
    lastCommit: state.lastCommit,
    openRuns: state.openRuns,
    lifetime: state.lifetime,
    unsettled: state.unapplied,
    feed: state.feed,
    served: state.served,
    pendingSources: [...state.pending.values()],
    sources: [...state.sources.values()],
    removedKeys: [...state.removedKeys],
    lessons: state.inference,
    lastReceipt: state.lastReceipt,
    lastSuccessAt: state.lastSuccessAt,
  };
}

export function fromCheckpoint(checkpoint: Checkpoint): Complete<PipelineState> {
  return {
    head: checkpoint.head,
    lastClaim: checkpoint.lastClaim,
    lastCommit: checkpoint.lastCommit,
    openRuns: checkpoint.openRuns,
    lifetime: checkpoint.lifetime,
    unapplied: checkpoint.unsettled,
    feed: checkpoint.feed,
    served: checkpoint.served,
    pending: new Map(checkpoint.pendingSources?.map((pending) => [pending.source, pending])),
    sources: new Map(checkpoint.sources.map((source) => [source.name, source])),
    removedKeys: new Set(checkpoint.removedKeys),
    inference: checkpoint.lessons,
    lastReceipt: checkpoint.lastReceipt,
    lastSuccessAt: checkpoint.lastSuccessAt,
  };
}
