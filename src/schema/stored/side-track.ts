import type { OperationOf } from "../lifecycle/operations.js";
import type { InferredSchema } from "./inferred-schema.js";
import type { Change, SourceRecord, StagedPart, StoredInference } from "./log.js";
import type { ReadRange } from "./read-range.js";
import type { Counts } from "./receipt.js";

/** The source name under which a back-fill or rebuild keeps its pending parts. No file's name starts with a slash. */
export const SIDE_TRACK = "/side-track";

export type SideOperation = OperationOf<"backfill"> | OperationOf<"rebuild">;

/** The `resume.bookmark` of a side track's pending entries. */
export interface StoredSideTrack<Progress = unknown> {
  operation: SideOperation;
  /** A digest of the config, with its credentials left out. */
  config: string;
  /** Its run was cancelled or has failed, so only the same operation goes on with it. */
  is_stopped?: true;
  progress?: Progress;
}

export interface StreamProgress {
  position?: unknown;
  memory?: StagedPart;
  range: ReadRange;
  inferred?: InferredSchema;
  /** The name of the stream's batches. */
  name?: string;
  batches: number;
  /** A stream may be read in several legs, each up to an end of its own. This one is the first that is not complete. */
  leg: number;
  /** The distinct records that the source gave, those that `filter` left out included. */
  given: number;
  counts: Counts;
}

export interface FilesProgress {
  inference?: StoredInference;
}

/** One line of the memos of a rebuild of files. Its keys are not final. */
export type FileChange = Change & { source: SourceRecord };
