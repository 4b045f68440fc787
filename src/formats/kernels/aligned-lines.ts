// Rewrites aligned text as tab-separated text, line for line, for `copyRows`. aligned-cells.ts is the reference.
import { byteAt, CR, LF, lineEndsAt, placesOf, SPACE } from "./cells";

const TAB = 0x09;
const QUOTE = 0x22;
const HASH = 0x23;
const ODD = -1;
/** `"x"x`, at which `copyRows` stops. It stands in for each line that is left to the reference reader. */
const IRREGULAR_ROW = 0x78227822;

let widthsAt: i32 = 0;
let cellCount: i32 = 0;
let hasGuessedWidths: bool = false;
let quoteByte: i32 = 0;
let commentByte: i32 = 0;

export let alignedLineCount: i32 = 0;

/** `widths` is the address of one width for each cell, or 0 if spaces separate the cells. */
export function configureAligned(widths: i32, cells: i32, areGuessed: bool, quote: i32, comment: i32): void {
  widthsAt = widths;
  cellCount = cells;
  hasGuessedWidths = areGuessed;
  quoteByte = quote;
  commentByte = comment;
}

/**
 * A line feed must stand at `end`. For each line, `index` gets its start and end counted from `from`, and the address of
 * its rewritten form. Returns where the output ends, which is at most three times as long as the input.
 */
export function delimitLines(from: i32, end: i32, out: i32, index: i32): i32 {
  let to = out;
  let entry = index;
  for (let start = from; start < end; entry += 12) {
    let stop = start;
    while (lineEndsAt(stop) == 0) stop += 16;
    stop += ctz(lineEndsAt(stop));
    store<i32>(entry, start - from);
    store<i32>(entry, stop - from, 4);
    store<i32>(entry, to, 8);

    const lineOut = start == stop ? to : delimitLine(start, stop, to);
    if (lineOut == ODD) store<u32>(to, IRREGULAR_ROW);
    to = lineOut == ODD ? to + 4 : lineOut;
    store<u8>(to, LF);
    to += <i32>(stop < end);
    start = stop + 1 + <i32>(byteAt(stop) == CR && byteAt(stop + 1) == LF);
  }
  alignedLineCount = (entry - index) / 12;
  return to;
}

function delimitLine(start: i32, end: i32, out: i32): i32 {
  if (byteAt(start) == HASH || byteAt(start) == commentByte || end - start < cellCount) return ODD;
  return widthsAt == 0 ? delimitWords(start, end, out) : delimitFixed(start, end, out);
}

function delimitWords(start: i32, end: i32, out: i32): i32 {
  let to = out;
  let count = 0;
  for (let at = pastBlanks(start); at < end; at = pastBlanks(at)) {
    const first = at;
    if (byteAt(at) == QUOTE || byteAt(at) == quoteByte) {
      if (byteAt(at) != QUOTE || quoteByte != QUOTE) return ODD;
      at++;
      while (at < end && byteAt(at) != QUOTE) at++;
      if (at++ == end || (wordEndsAt(at) & 1) == 0) return ODD;
    } else {
      while (wordEndsAt(at) == 0) at += 16;
      at += ctz(wordEndsAt(at));
    }
    to = copyCell(first, at, to);
    count++;
  }
  return count == cellCount ? to - 1 : ODD;
}

function delimitFixed(start: i32, end: i32, out: i32): i32 {
  let isAscii = true;
  for (let at = start; at < end; at += 16) {
    const inLine = end - at < 16 ? (1 << (end - at)) - 1 : 0xffff;
    if (placesOf(at, TAB) & inLine) return ODD;
    if (i8x16.bitmask(v128.load(at)) & inLine) isAscii = false;
  }
  let to = out;
  let at = start;
  for (let cell = 0; cell < cellCount; cell++) {
    const width = load<i32>(widthsAt + 4 * cell);
    const first = pastBlanks(at);
    at = isAscii ? min(end, at + width) : pastCharacters(at, end, width);
    if (hasGuessedWidths && cell == cellCount - 1) at = end;
    if (hasGuessedWidths && at < end && byteAt(at - 1) != SPACE && byteAt(at) != SPACE) return ODD;
    let last = max(first, at);
    while (last > first && byteAt(last - 1) == SPACE) last--;
    if (last > first && byteAt(first) == QUOTE) return ODD;
    to = copyCell(first, last, to);
  }
  return pastBlanks(at) == end ? to - 1 : ODD;
}

/** Writes the cell and a tab, and returns where those end. */
function copyCell(first: i32, end: i32, out: i32): i32 {
  const length = end - first;
  v128.store(out, v128.load(first));
  for (let done = 16; done < length; done += 16) v128.store(out + done, v128.load(first + done));
  store<u8>(out + length, TAB);
  return out + length + 1;
}

function pastCharacters(from: i32, end: i32, count: i32): i32 {
  let at = from;
  for (let left = count; left > 0 && at < end; left--) {
    at++;
    while ((byteAt(at) & 0xc0) == 0x80) at++;
  }
  return at;
}

function pastBlanks(from: i32): i32 {
  let at = from;
  while (blanksAt(at) == 0xffff) at += 16;
  return at + ctz(~blanksAt(at));
}

function blanksAt(at: i32): i32 {
  return inline.always(placesOf(at, SPACE)) | inline.always(placesOf(at, TAB));
}

function wordEndsAt(at: i32): i32 {
  return inline.always(blanksAt(at)) | inline.always(lineEndsAt(at));
}
