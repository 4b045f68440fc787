import { posix } from "node:path";
import { MIB } from "../../lib/limits.js";
import type { HarvestedFile } from "../../schema/stored/log.js";

/** A compacted file grows until it reaches one of these. They bound the time of a join, and the size of its log entry. */
const FULL = { bytes: 64 * MIB, records: 2_000_000, originals: 10_000 };
/** Bounds `replaces` in a `file.ready`. */
const FILES_A_JOIN = 1000;

/** A stream's file, with the times of its first and last original. */
export interface Candidate {
  file: HarvestedFile;
  firstAt: number;
  lastAt: number;
}

export function folderOf({ key }: Pick<HarvestedFile, "key">): string {
  return posix.dirname(key);
}

/** An erase moves a file that it has emptied out of its partition. Originals are looked up by their folder, so it is never joined. */
export function isMoved(file: HarvestedFile): boolean {
  return folderOf(file) !== folderOf(file.original ?? file);
}

/** How full a file is, where 1 is full. */
export function fullnessOf({ bytes, records, original }: HarvestedFile): number {
  return Math.max(bytes / FULL.bytes, records / FULL.records, (original?.joined?.count ?? 1) / FULL.originals);
}

/** Only such a file can be joined with others. */
export function isSmall(file: HarvestedFile): boolean {
  return fullnessOf(file) <= 0.5;
}

/**
 * Chooses which of one partition's files to join. They are given in commit order, and only neighbours are joined, so the
 * order of records stays. A compacted file is joined again only with at least as much, so each rewrite doubles the
 * file that a record is in. The originals of a new file lie at most `maxSpanMs` apart.
 */
export function planJoins(candidates: Candidate[], maxSpanMs: number): HarvestedFile[][] {
  const joins: HarvestedFile[][] = [];
  for (let start = 0; start < candidates.length;) {
    const files = longestRun(candidates, start, maxSpanMs);
    const total = files.reduce((sum, file) => sum + fullnessOf(file), 0);
    // The margin is for rounding, so that two equal files are joined.
    const isDoubled = (file: HarvestedFile): boolean => !file.original?.joined || 2 * fullnessOf(file) <= total * 1.001;
    const isJoined = files.length > 1 && files.every(isDoubled);
    if (isJoined) joins.push(files);
    start += isJoined ? files.length : 1;
  }
  return joins;
}

function longestRun(candidates: Candidate[], start: number, maxSpanMs: number): HarvestedFile[] {
  const first = candidates[start]!;
  const files: HarvestedFile[] = [];
  let fullness = 0;
  for (const { file, lastAt } of candidates.slice(start, start + FILES_A_JOIN)) {
    fullness += fullnessOf(file);
    if (!isSmall(file) || !isAlike(file, first.file) || fullness > 1.001 || lastAt - first.firstAt > maxSpanMs) break;
    files.push(file);
  }
  return files;
}

/** A back-filled or retried record must stay known as one, since it never outranks a live one. */
function isAlike(one: HarvestedFile, other: HarvestedFile): boolean {
  if (Boolean(one.bare_sha256) !== Boolean(other.bare_sha256)) return false;
  return (["content", "gzip", "codec", "types", "added_by", "partitioned"] as const).every(
    (trait) => one[trait] === other[trait],
  );
}
