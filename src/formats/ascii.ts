export const TAB = 0x09;
export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_BRACKET = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_BRACKET = 0x5d;
export const OPEN_BRACE = 0x7b;
export const CLOSE_BRACE = 0x7d;

/** Where the line that holds `from` ends: at its CR or LF, or at the end of the bytes. */
export function lineEnd(bytes: Buffer, from: number): number {
  let at = from;
  while (at < bytes.length && bytes[at] !== LF && bytes[at] !== CR) at++;
  return at;
}

/** The start of the line after the one that ends at `end`. */
export function nextLine(bytes: Buffer, end: number): number {
  return Math.min(bytes.length, end + (bytes[end] === CR && bytes[end + 1] === LF ? 2 : 1));
}

export function countLineBreaks(bytes: Buffer, from = 0, to = bytes.length): number {
  const range = bytes.subarray(from, to);
  let count = 0;
  for (let at = range.indexOf(LF); at >= 0; at = range.indexOf(LF, at + 1)) count++;
  for (let at = range.indexOf(CR); at >= 0; at = range.indexOf(CR, at + 1)) if (bytes[from + at + 1] !== LF) count++;
  return count;
}

/** The lines of a block, without their line ends. */
export function linesOf(block: Buffer): string[] {
  return block.toString().split("\n").slice(0, -1);
}

/** Like `linesOf`, but returns views of the block's bytes. */
export function splitLines(lines: Buffer): Buffer[] {
  const found: Buffer[] = [];
  for (let at = 0, end; at < lines.length; at = end + 1) found.push(lines.subarray(at, (end = lines.indexOf(LF, at))));
  return found;
}

/** Takes the longest run of leading lines for which `fit` holds, given their count and their end offset. */
export function leadingLines(
  lines: Buffer,
  fit: (count: number, end: number) => boolean,
): { count: number; end: number } {
  let count = 0;
  let end = 0;
  for (let next; end < lines.length && fit(count + 1, (next = lines.indexOf(LF, end) + 1)); count++) end = next;
  return { count, end };
}

/** Gives lines, none of which is empty, by their index. Each search starts from the line before, so no table is kept. */
export function lineFinder(lines: Buffer): (index: number) => string {
  let current = 0;
  let start = 0;
  return (index) => {
    for (; current < index; current++) start = lines.indexOf(LF, start) + 1;
    for (; current > index; current--) start = lines.lastIndexOf(LF, start - 2) + 1;
    return lines.toString("utf8", start, lines.indexOf(LF, start));
  };
}
