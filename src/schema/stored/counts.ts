import type { Original } from "./erasures.js";
import type { StagedPart } from "./log.js";
import type { Counts } from "./receipt.js";

export function recordsIn(files: { records: number }[]): number {
  return files.reduce((sum, { records }) => sum + records, 0);
}

export function bytesIn(files: { bytes: number }[]): number {
  return files.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The counts that cannot be taken from the staged files. */
export type UnstoredCounts = Pick<Counts, "read" | "skipped">;

/** No count is worked out from the others, so `checkBalance` can tell whether they add up. */
export function countsOf(files: StagedPart[], rejects: StagedPart[], { read, skipped }: UnstoredCounts): Counts {
  return { read, written: recordsIn(files), rejected: recordsIn(rejects), skipped };
}

/** How many of an original's records a rewritten file holds. */
export function recordsLeftOf({ ranges }: Pick<Original, "ranges">): number {
  return ranges.reduce((sum, [start, end]) => sum + end - start, 0);
}
