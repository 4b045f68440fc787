import type { FileRange, RangeReport } from "../formats/ranges.js";
import type { Notify, ReadContext, Tuning } from "../formats/read-context.js";
import type { Locator } from "../handlers/handler.js";
import type { Problem } from "../lib/problem.js";
import type { StagedParts } from "../run/part-writer.js";
import type { Config } from "../schema/config/config.js";
import type { Lineage } from "../schema/stored/lineage.js";
import type { Pending, StagedPart } from "../schema/stored/log.js";
import type { Counts } from "../schema/stored/receipt.js";
import type { StepFindings } from "../steps/step.js";

// What a run and its tasks tell each other. All of it is plain JSON data, and no order holds a credential.

/** An upload, or a member of one. */
export interface FileRef extends Omit<Locator, "dataset"> {
  name: string;
  /** The keys of its `key=value` folders that are text in the source's files. */
  textKeys: string[];
}

export interface HashOrder {
  kind: "hash";
  file: FileRef;
}

export interface ConvertOrder extends Pick<ReadContext, "inferred" | "assumedBefore"> {
  kind: "convert";
  file: FileRef;
  /** Absent for the whole file. */
  range?: FileRange;
  /** That of its first record. It is no part of what tells two works apart. */
  lineage?: Lineage;
}

/** Gives a range's rejects their ids and lines in the whole file, which are known once all ranges before it are. */
export interface RenumberOrder {
  kind: "renumber";
  source: string;
  rejects: StagedPart[];
  rejectsBefore: number;
  lineShift: number;
}

/** What a task is to do. Within one file's pending entry, equal work has equal results. */
export type Work = HashOrder | ConvertOrder | RenumberOrder;

/** Where the list of erased values is staged, and the key that decrypts it. */
export interface LentErasures {
  staged: string;
  oneTimeKey: string;
}

/** What a task needs besides. */
export interface Circumstances {
  /** Only the keys that a conversion reads. */
  config: Config;
  isTenants: boolean;
  tuning: Omit<Tuning, "threads">;
  /** What the keys of the task's staged files start with. */
  staging: string;
  erasures?: LentErasures;
  /** When a range's records are only counted: from its start, or never. Default: after a flood of its own rejects. */
  onlyCounts?: "always" | "never";
}

export type TaskOrder = Work & Circumstances;

export interface TaskReport
  extends StagedParts, RangeReport, Partial<Pick<ReadContext, "inferred" | "table" | "assumptions">> {
  /** The file's own fault. */
  error?: Problem;
  sha256?: string;
  counts?: Counts;
  schema?: Pending["schema"];
  notices?: Parameters<Notify>[];
  /** For a range. */
  firstReject?: Pending["firstReject"];
  steps?: StepFindings;
  /** The counts are whole, and the staged files are not. */
  hasOnlyCounted?: boolean;
  /** Added by the run, with lineage: the first of the sequence numbers that it has reserved for the whole file. */
  firstSequence?: number;
}
