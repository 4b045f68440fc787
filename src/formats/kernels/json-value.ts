// Checks one JSON value, and can copy it without its white space. Part of the kernel json.ts.
//
// A zero must follow the text. It ends every token, so no loop needs to watch for the end. A function that reads
// something returns where it ends, or 0 if it is in doubt. It may look at 32 bytes past the zero.
import { KNOWN_KEYS, KNOWN_KEYS_BYTES } from "../json/copier-layout";

const MAX_DEPTH = 64;
export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_BRACKET = 0x5b;
export const OPEN_BRACE = 0x7b;
export const CLOSE_BRACKET = 0x5d;
export const CLOSE_BRACE = 0x7d;
const MINUS = 0x2d;
const PLUS = 0x2b;
const DOT = 0x2e;
const ZERO = 0x30;
const TRUE: u32 = 0x65757274;
const ALSE: u32 = 0x65736c61;
const NULL: u32 = 0x6c6c756e;

// A known key takes this many bytes: its first 32 bytes after the opening quote, and then its length.
const KNOWN_KEY_BYTES = 64;
const KEY_LENGTH = 32;

// Each character of white space, at the index of its low four bits.
const ALL_SPACES = i8x16(0x20, 0, 0, 0, 0, 0, 0, 0, 0, 0x09, 0x0a, 0, 0, 0x0d, 0, 0);
const SPACES_IN_LINE = i8x16(0x20, 0, 0, 0, 0, 0, 0, 0, 0, 0x09, 0, 0, 0, 0, 0, 0);

let spaces = ALL_SPACES;
/** Where the copy goes on, or 0 if the value is only checked. */
let out = 0;
/** The end of the last white space in the value, or else the value's start. What lies before it has been copied. */
let uncopied = 0;

/** Sets whether CR and LF count as white space. */
export function allowLineBreaks(areAllowed: bool): void {
  spaces = areAllowed ? ALL_SPACES : SPACES_IN_LINE;
}

export function skipValue(start: i32): i32 {
  out = 0;
  uncopied = start;
  return readValue(start);
}

/** Whether the value that was just read from `start` holds white space outside its strings. */
export function wasSpaced(start: i32): bool {
  return uncopied !== start;
}

/** It may overwrite 15 bytes past `endOfCopy`. */
export function copyValue(start: i32, to: i32): i32 {
  out = to;
  uncopied = start;
  const end = readValue(start);
  if (end !== 0) inline.always(copyUpTo(end));
  return end;
}

export function endOfCopy(): i32 {
  return out;
}

function readValue(start: i32): i32 {
  // One bit for each open list or object, set for an object.
  let objects: u64 = 0;
  let depth = 0;
  let keyCount = 0;
  let at = start;
  let wantsKey = false;
  while (true) {
    if (wantsKey) {
      if (byteAt(at) !== QUOTE) return 0;
      const known = KNOWN_KEYS + ((keyCount++ * KNOWN_KEY_BYTES) & (KNOWN_KEYS_BYTES - 1));
      at = inline.always(skipKey(at + 1, known));
      if (at === 0) return 0;
      if (byteAt(at) !== COLON) {
        at = inline.always(dropSpace(at));
        if (byteAt(at) !== COLON) return 0;
      }
      if (byteAt(++at) <= 0x20) at = inline.always(dropSpace(at));
    }
    const byte = byteAt(at);
    if (byte === QUOTE) at = inline.always(skipString(at + 1));
    else if (byte === MINUS || isDigit(byte)) at = inline.always(skipNumber(byte === MINUS ? at + 1 : at));
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (depth === MAX_DEPTH) return 0;
      if (byteAt(++at) <= 0x20) at = inline.always(dropSpace(at));
      wantsKey = byte === OPEN_BRACE;
      if (byteAt(at) !== (wantsKey ? CLOSE_BRACE : CLOSE_BRACKET)) {
        objects = (objects << 1) | u64(wantsKey);
        depth++;
        continue;
      }
      at++;
    } else if (load<u32>(at) === TRUE || load<u32>(at) === NULL) at += 4;
    else at = byte === 0x66 && load<u32>(at + 1) === ALSE ? at + 5 : 0;
    if (at === 0) return 0;

    while (true) {
      if (depth === 0) return at;
      if (byteAt(at) <= 0x20) at = inline.always(dropSpace(at));
      wantsKey = (objects & 1) !== 0;
      const next = byteAt(at++);
      if (next === COMMA) break;
      if (next !== (wantsKey ? CLOSE_BRACE : CLOSE_BRACKET)) return 0;
      objects >>= 1;
      depth--;
    }
    if (byteAt(at) <= 0x20) at = inline.always(dropSpace(at));
  }
}

export function byteAt(at: i32): i32 {
  return load<u8>(at);
}

function isDigit(byte: i32): bool {
  return u32(byte - ZERO) < 10;
}

export function skipSpace(from: i32): i32 {
  return byteAt(from) > 0x20 ? from : inline.always(endOfSpace(from));
}

function endOfSpace(from: i32): i32 {
  if (byteAt(from) === 0x20 && byteAt(from + 1) > 0x20) return from + 1;
  let at = from;
  while (true) {
    const bytes = v128.load(at);
    const isSpace = i8x16.eq(bytes, i8x16.swizzle(spaces, v128.and(bytes, i8x16.splat(0x0f))));
    const run = ctz(~i8x16.bitmask(isSpace));
    at += run;
    if (run < 16) return at;
  }
}

/** Passes white space inside a value, and leaves it out of the copy. */
function dropSpace(from: i32): i32 {
  if (out !== 0) inline.always(copyUpTo(from));
  const end = inline.always(endOfSpace(from));
  uncopied = end;
  return end;
}

function copyUpTo(end: i32): void {
  const from = uncopied;
  const to = out;
  const length = end - from;
  let copied = 0;
  do {
    v128.store(to + copied, v128.load(from + copied));
    copied += 16;
  } while (copied < length);
  out = to + length;
}

/**
 * Most records have the keys of the record before, and comparing a key is quicker than checking it. `known` holds the
 * last key that was checked at this place in a record.
 */
function skipKey(from: i32, known: i32): i32 {
  const head = v128.load(from);
  const tail = v128.load(from, 16);
  const sameInHead = i8x16.bitmask(i8x16.eq(head, v128.load(known)));
  const sameInTail = i8x16.bitmask(i8x16.eq(tail, v128.load(known, 16)));
  const length = load<i32>(known, KEY_LENGTH);
  if (length !== 0 && ctz(~(sameInHead | (sameInTail << 16))) >= length) return from + length;

  const end = inline.always(skipString(from));
  if (end === 0) return 0;
  v128.store(known, head);
  v128.store(known, tail, 16);
  store<i32>(known, end - from, KEY_LENGTH);
  return end;
}

/** `from` is just after the opening quote. */
export function skipString(from: i32): i32 {
  let at = from;
  while (true) {
    const bytes = v128.load(at);
    const marks = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
    const special = i8x16.bitmask(v128.or(marks, i8x16.le_u(bytes, i8x16.splat(0x1f))));
    if (special === 0) {
      at += 16;
      continue;
    }
    at += ctz(special);
    const byte = byteAt(at++);
    if (byte === QUOTE) return at;
    if (byte !== BACKSLASH || (at = inline.always(skipEscape(at))) === 0) return 0;
  }
}

function skipEscape(at: i32): i32 {
  const byte = byteAt(at);
  if (byte === 0x75) {
    for (let i = 1; i <= 4; i++) if (!isDigit(byteAt(at + i)) && u32((byteAt(at + i) | 0x20) - 0x61) >= 6) return 0;
    return at + 5;
  }
  // "/bfnrt" and the two that end a string.
  const isShort = byte === 0x2f || byte === 0x62 || byte === 0x66 || byte === 0x6e || byte === 0x72 || byte === 0x74;
  return isShort || byte === QUOTE || byte === BACKSLASH ? at + 1 : 0;
}

function skipNumber(from: i32): i32 {
  let at = byteAt(from) === ZERO ? from + 1 : inline.always(skipDigits(from));
  if (at !== 0 && byteAt(at) === DOT) at = inline.always(skipDigits(at + 1));
  if (at === 0 || (byteAt(at) | 0x20) !== 0x65) return at;
  return inline.always(skipDigits(byteAt(at + 1) === PLUS || byteAt(at + 1) === MINUS ? at + 2 : at + 1));
}

function skipDigits(from: i32): i32 {
  let at = from;
  while (isDigit(byteAt(at))) at++;
  return at > from ? at : 0;
}
