import type { CsvTable, Learned } from "./learned.js";
import type { Problem } from "./problem.js";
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
  files: HarvestedFile[];
  rejects?: StoredFile;
  table?: CsvTable;
}

export interface StagedFile extends StoredFile {
  staged: string;
}

/** What one commit does for one source. */
export interface Change {
  source: SourceRecord;
  /** Files to publish under `harvest/`. */
  files: StagedFile[];
  rejects?: StagedFile;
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

/** Written only when every earlier commit is published. */
export interface FinishEntry extends Entry {
  type: "finish";
  receipt: Receipt;
}

export type LogEntry = ClaimEntry | CommitEntry | FinishEntry;

export function stagedFilesOf({ files, rejects }: Change): StagedFile[] {
  return rejects ? [...files, rejects] : files;
}

export function storedFilesOf({ files, rejects }: SourceRecord): StoredFile[] {
  return rejects ? [...files, rejects] : files;
}

export function removedKeysOf(change: Change): string[] {
  const overwritten = new Set(stagedFilesOf(change).map((file) => file.key));
  return change.replaces.filter((key) => !overwritten.has(key));
}

export function plainFile({ key, records, bytes, sha256 }: StoredFile): StoredFile {
  return { key, records, bytes, sha256 };
}
