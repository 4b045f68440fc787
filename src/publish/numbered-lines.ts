import { LF } from "../formats/ascii.js";
import type { Original } from "../schema/stored/erasures.js";

// Numbered lines are JSON Lines with an empty line in the place of each erased record. So every record keeps the number
// that it had in its original file, and with it its event's id.

/** Numbers what is left of an original, which `ranges` lists. */
export async function* numberedLines(
  ranges: Original["ranges"],
  blocks: AsyncIterable<Buffer> | Buffer[],
): AsyncGenerator<Buffer> {
  if (ranges.length === 1 && ranges[0]![0] === 0) {
    yield* blocks;
    return;
  }
  let number = 0;
  let range = 0;
  for await (const lines of blocks) {
    const pieces: Buffer[] = [];
    for (let at = 0; at < lines.length;) {
      if (number === ranges[range]![1]) range++;
      const [start, end] = ranges[range]!;
      if (number < start) pieces.push(Buffer.alloc(start - number, LF));
      const from = at;
      for (number = Math.max(number, start); number < end && at < lines.length; number++)
        at = lines.indexOf(LF, at) + 1;
      pieces.push(lines.subarray(from, at));
    }
    yield Buffer.concat(pieces);
  }
}

/** Empties the lines that start at these offsets. */
export function blanked(lines: Buffer, starts: Set<number>): Buffer {
  if (starts.size === 0) return lines;
  const pieces: Buffer[] = [];
  let at = 0;
  for (const start of [...starts].sort((a, b) => a - b)) {
    pieces.push(lines.subarray(at, start));
    at = lines.indexOf(LF, start);
  }
  return Buffer.concat([...pieces, lines.subarray(at)]);
}
