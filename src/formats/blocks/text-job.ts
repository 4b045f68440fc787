import { LIMITS } from "../../lib/limits.js";
import type { Reject } from "../../schema/stored/reject.js";

/** A window of text. The converter takes the records that start before `limit`, and may look at the rest. */
export interface TextJob {
  length: number;
  limit: number;
  /** Whether the window ends where the text does. */
  atEnd: boolean;
  /** The number of its first line, if the blocks before it are done. */
  firstLine?: number;
}

/** Lines in a result count from the block's first as 0. */
export interface TextResult {
  consumed: number;
  lineCount: number;
  /** The records that the text holds. Each becomes one of `count` lines, or a reject. */
  decoded: number;
  count: number;
  rejects: Reject[];
  /** What the converter lacked, if it could not finish. */
  wants?: "more-text" | "first-line";
}

/** A block stops early once its output reaches this size, as long column names over short cells can cause. */
export const MAX_BLOCK_OUTPUT = LIMITS.recordBytes / 2;
/** A block also stops early at about this many rejects. One for a line of two bytes takes hundreds in memory. */
export const MAX_BLOCK_REJECTS = 8192;
export const MAX_WINDOW_BYTES = 2 * LIMITS.recordBytes;

export function isFinal({ atEnd, limit, length }: TextJob): boolean {
  return atEnd && limit === length;
}
