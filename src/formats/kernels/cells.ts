// Copies single values from CSV bytes into JSON bytes. Each function takes the value's first byte and where to write,
// and returns the byte after its last, or NOT_PLAIN. The input ends in a line feed, so no loop checks for its end.
import { ENDS_CELL, ESCAPES, LOOKS, LOOKS_FILLED, NEEDS_STRING } from "../csv/kernel-layout";

export const NOT_PLAIN = -1;
export const TAB = 0x09;
export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
const BACKSLASH = 0x5c;

export namespace dialect {
  export let delimiter: i32 = -1;
  export let quote: i32 = -1;
  export let backslashEscapes: bool = false;
  export let inputEnd: i32 = 0;
}

/** What the last call leaves behind. */
export namespace last {
  export let outEnd: i32 = 0;
  export let shape: i32 = 0;
  /** Line breaks inside quoted cells, since this was reset. */
  export let breaks: i32 = 0;
}

export function byteAt(at: i32): i32 {
  return load<u8>(at);
}

export function endsCell(at: i32): bool {
  return load<u8>(load<u8>(at), ENDS_CELL) != 0;
}

export function pastSpaces(from: i32): i32 {
  let at = from;
  while (byteAt(at) == SPACE) at++;
  return at;
}

/** What the first byte of a value shows, not counting spaces. */
export function lookOf(first: i32): i32 {
  if (byteAt(first) != SPACE) return load<u8>(byteAt(first), LOOKS);
  const at = pastSpaces(first);
  return endsCell(at) || byteAt(at) == dialect.quote ? NEEDS_STRING : load<u8>(byteAt(at), LOOKS);
}

/** Finds the end of any regular cell, which starts at `from` with its padding and its quote if it has them. */
export function skipCell(from: i32): i32 {
  let at = byteAt(from) > SPACE ? from : pastPadding(from);
  if (byteAt(at) == dialect.quote) return skipQuoted(at + 1);
  while (true) {
    const ends = inline.always(placesOf(at, dialect.delimiter)) | inline.always(lineEndsAt(at));
    if (ends != 0) return at + ctz(ends);
    at += 16;
  }
}

function skipQuoted(from: i32): i32 {
  const quote = dialect.quote;
  let at = from;
  while (true) {
    const special = placesOf(at, quote) | placesOf(at, BACKSLASH) | inline.always(lineEndsAt(at));
    at += ctz(special | 0x10000);
    if (special == 0) continue;
    const byte = byteAt(at);
    if (byte == quote && byteAt(++at) != quote) break;
    if (isEscape(at)) at++;
    else if (!mayStandInQuotes(byte, at)) return NOT_PLAIN;
    at++;
  }
  if (endsCell(at)) return at;
  at = pastPadding(at);
  return endsCell(at) ? at : NOT_PLAIN;
}

function pastPadding(from: i32): i32 {
  let at = from;
  while ((byteAt(at) == SPACE || byteAt(at) == TAB) && byteAt(at) != dialect.delimiter) at++;
  return at;
}

/** One bit for each of the next sixteen bytes that equals `byte`. */
export function placesOf(at: i32, byte: i32): i32 {
  return i8x16.bitmask(i8x16.eq(v128.load(at), i8x16.splat(<i8>byte)));
}

export function lineEndsAt(at: i32): i32 {
  const bytes = v128.load(at);
  return i8x16.bitmask(v128.or(i8x16.eq(bytes, i8x16.splat(<i8>LF)), i8x16.eq(bytes, i8x16.splat(<i8>CR))));
}

/** Copies sixteen bytes at a time, up to the first that needs a look. */
export function copyText(from: i32, out: i32, quoted: bool): i32 {
  const quote = dialect.quote;
  const stop = i8x16.splat(<i8>(quoted ? quote : dialect.delimiter));
  let at = from;
  let to = out + 1;
  store<u8>(out, QUOTE);
  while (true) {
    const bytes = v128.load(at);
    v128.store(to, bytes);
    const escaped = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
    const special = i8x16.bitmask(
      v128.or(escaped, v128.or(i8x16.lt_u(bytes, i8x16.splat(<i8>SPACE)), i8x16.eq(bytes, stop))),
    );
    const plain = ctz(special | 0x10000);
    at += plain;
    to += plain;
    if (special == 0) continue;
    let byte = byteAt(at);
    if (!quoted) {
      if (endsCell(at)) break;
    } else if (byte == quote) {
      if (byteAt(at + 1) != quote) break;
      at++;
    } else if (isEscape(at)) {
      byte = byteAt(++at);
    } else if (!mayStandInQuotes(byte, at)) {
      return NOT_PLAIN;
    }
    store<u64>(to, load<u64>(8 * byte, ESCAPES));
    to += load<u8>(8 * byte, ESCAPES + 7);
    at++;
  }
  store<u8>(to, QUOTE);
  last.outEnd = to + 1;
  return at;
}

/** Takes the closing spaces off the text just copied, which ended at `end`. False if other white space may remain. */
export function trimText(end: i32): bool {
  let at = end - 1;
  while (byteAt(at) == SPACE) at--;
  last.outEnd -= end - 1 - at;
  store<u8>(last.outEnd - 1, QUOTE);
  while ((byteAt(at) & 0xc0) == 0x80) at--;
  return (load<u8>(byteAt(at), LOOKS) & LOOKS_FILLED) != 0;
}

/** Whether a backslash stands here that escapes the next byte. */
function isEscape(at: i32): bool {
  if (!dialect.backslashEscapes || byteAt(at) != BACKSLASH) return false;
  return byteAt(at + 1) == dialect.quote || byteAt(at + 1) == BACKSLASH;
}

/** Counts a line break. False at the end of the input. */
function mayStandInQuotes(byte: i32, at: i32): bool {
  if (byte == LF || (byte == CR && byteAt(at + 1) != LF)) last.breaks++;
  return at < dialect.inputEnd;
}
