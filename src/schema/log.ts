import type { CsvTable, Learned } from "./learned.js";
import type { Problem } from "./problem.js";
import type { Position } from "./reject.js";
import type { Counts, Notice, Receipt, StoredFile } from "./receipt.js";

export const STORE_FORMAT = 1;

export interface Holder {
  host: string;
  pid: number;
  /** Tells this process from a later one with the same pid. */
  started: string;
}

export interface HarvestedFile extends StoredFile {
  /** The number of the log entry that added it. */
  commit: number;
  content: "json" | "jsonl" | "bytes";
  gzip: boolean;
}

/** Everything that stands in the store for one upload. */
export interface SourceRecord {
  name: string;
  version: string;
  /** A digest of the config keys that shape the output. */
  config: string;
  /** The SHA-256 of an upload that is small enough to hash. */
  content?: string;
  files: HarvestedFile[];
  rejects: StoredFile[];
  table?: CsvTable;
}

export interface Staged {
  staged: string;
  bytes: number;
  sha256: string;
  /** Written by an engine as one object, and not by the store in its own parts. */
  whole?: true;
}

export interface StagedPart extends Staged {
  records: number;
}

export interface StagedFile extends StagedPart {
  key: string;
}

/** A file that is partly converted. Its parts are kept for the next run, and are not published. */
export interface Pending {
  source: string;
  /** A digest of all that the parts depend on: the upload's version, the config, and what was learned. */
  basis: string;
  parts: StagedPart[];
  rejects: StagedPart[];
  /** Reading goes on from the reader's bookmark, less the records and rejects after it that the parts hold. */
  resume: { bookmark?: unknown; records: number; rejects: number };
  /** For each step, the paths that no record so far has had. */
  unmatched?: string[][];
  firstReject?: { position: Position; reason: string };
}

/** What one commit does for one source. */
export interface Change {
  source: SourceRecord;
  /** Files to publish under `harvest/`. */
  files: StagedFile[];
  rejects: StagedFile[];
  /** Earlier keys of the source that this overwrites or removes. */
  replaces: string[];
  counts: Counts;
  /** The ids of the rejects that a retry turned into records. */
  consumed?: string[];
}

/** What was learned, and a digest of the reading settings under which it holds. */
export interface Lessons {
  settings: string;
  learned: Learned;
}

interface Entry {
  run_id: string;
  at: string;
}

export interface ClaimEntry extends Entry {
  type: "claim";
  holder: Holder;
  lease_ms: number;
}

export interface CommitEntry extends Entry {
  type: "commit";
  changes: Change[];
  lessons?: Lessons;
  notices: Notice[];
  errors: Problem[];
}

/** Any later commit releases what is pending. */
export interface PendingEntry extends Entry, Pending {
  type: "pending";
  /** Whether the lists add to those of the last such entry, or replace them. */
  continues: boolean;
}

/** Written only when every earlier commit is published. */
export interface FinishEntry extends Entry {
  type: "finish";
  receipt: Receipt;
}

export type LogEntry = ClaimEntry | PendingEntry | CommitEntry | FinishEntry;

export function stagedFilesOf({ files, rejects }: Change): StagedFile[] {
  return [...files, ...rejects];
}

export function storedFilesOf({ files, rejects }: SourceRecord): StoredFile[] {
  return [...files, ...rejects];
}

export function removedKeysOf(change: Change): string[] {
  const overwritten = new Set(stagedFilesOf(change).map((file) => file.key));
  return change.replaces.filter((key) => !overwritten.has(key));
}

export function plainFile({ key, records, bytes, sha256 }: StoredFile): StoredFile {
  return { key, records, bytes, sha256 };
}
