import { LF } from "../formats/ascii.js";
import { recordsLeftOf } from "../schema/stored/counts.js";
import type { Original } from "../schema/stored/erasures.js";
import type { HarvestedFile } from "../schema/stored/log.js";
import type { CommitLog } from "../storage/log/commit-log.js";

// An original is a data file as its own commit stored it. A rewritten file holds what is left of one original, and a
// compacted file what is left of several, one after another.

export type OriginalRanges = Omit<Original, "at">;

/** The originals whose records a file holds, in order. A file that was never rewritten is its own, which costs no request. */
export async function originalsOf(log: CommitLog, file: HarvestedFile): Promise<OriginalRanges[]> {
  return file.original ? timedOriginalsOf(log, file) : [asOriginal(file)];
}

export async function timedOriginalsOf(log: CommitLog, file: HarvestedFile): Promise<Original[]> {
  const entry = await log.entry(file.original?.listed_in ?? file.commit);
  if (!file.original) return [{ ...asOriginal(file), at: entry.at }];
  const changes = entry.type === "commit" ? entry.changes : [];
  return changes.flatMap(({ originals }) => originals?.[file.key] ?? []);
}

function asOriginal({ commit, key, sha256, records }: HarvestedFile): OriginalRanges {
  return { commit, key, sha256, ranges: records > 0 ? [[0, records]] : [] };
}

/** Cuts a file's blocks of JSON Lines where one original ends and the next begins. */
export async function* byOriginal<Listed extends OriginalRanges>(
  originals: Listed[],
  blocks: AsyncIterable<Buffer>,
): AsyncGenerator<{ original: Listed; lines: Buffer }> {
  let index = -1;
  let due = 0;
  for await (const block of blocks) {
    for (let start = 0; start < block.length;) {
      while (due === 0 && index < originals.length - 1) due = recordsLeftOf(originals[++index]!);
      let end = index === originals.length - 1 ? block.length : start;
      for (; due > 0 && end < block.length; due--) end = block.indexOf(LF, end) + 1;
      yield { original: originals[index]!, lines: block.subarray(start, end) };
      start = end;
    }
  }
}
