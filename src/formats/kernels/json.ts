// Says quickly that a text is one JSON value. For anything else, formats/json/scanner.ts has the last word.

const SPACED = 1;
const NOT_ASCII = 2;
const DOUBTFUL = -1;
const MAX_DEPTH = 64;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACKET = 0x5d;
const CLOSE_BRACE = 0x7d;
const MINUS = 0x2d;
const PLUS = 0x2b;
const DOT = 0x2e;
const ZERO = 0x30;
const TRUE: u32 = 0x65757274;
const ALSE: u32 = 0x65736c61;
const NULL: u32 = 0x6c6c756e;

let flags = 0;

/** Returns flags, or `DOUBTFUL`. It may look at 16 bytes past the end. */
export function check(start: i32, end: i32): i32 {
  // A zero ends every token, so no loop needs to watch for the end.
  const after = load<u8>(end);
  store<u8>(end, 0);
  flags = 0;
  const reached = walk(start);
  store<u8>(end, after);
  return reached === end ? flags : DOUBTFUL;
}

/** Returns where the value and the space after it end, or 0. */
function walk(start: i32): i32 {
  // One bit for each open list or object, set for an object.
  let objects: u64 = 0;
  let depth = 0;
  let at = start;
  let wantsKey = false;
  while (true) {
    if (wantsKey) {
      at = skipSpace(at);
      if (byteAt(at) !== QUOTE) return 0;
      at = skipString(at + 1);
      if (at === 0) return 0;
      at = skipSpace(at);
      if (byteAt(at++) !== COLON) return 0;
    }
    at = skipSpace(at);
    const byte = byteAt(at);
    if (byte === QUOTE) at = skipString(at + 1);
    else if (byte === MINUS || isDigit(byte)) at = skipNumber(byte === MINUS ? at + 1 : at);
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (depth === MAX_DEPTH) return 0;
      at = skipSpace(at + 1);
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
      at = skipSpace(at);
      if (depth === 0) return at;
      wantsKey = (objects & 1) !== 0;
      const next = byteAt(at++);
      if (next === COMMA) break;
      if (next !== (wantsKey ? CLOSE_BRACE : CLOSE_BRACKET)) return 0;
      objects >>= 1;
      depth--;
    }
  }
}

function byteAt(at: i32): i32 {
  return load<u8>(at);
}

function isDigit(byte: i32): bool {
  return u32(byte - ZERO) < 10;
}

function skipSpace(from: i32): i32 {
  return byteAt(from) > 0x20 ? from : skipRareSpace(from);
}

function skipRareSpace(from: i32): i32 {
  let at = from;
  for (let byte = byteAt(at); byte === 0x20 || byte === 0x09 || byte === 0x0a || byte === 0x0d; byte = byteAt(++at))
    flags |= SPACED;
  return at;
}

function skipString(from: i32): i32 {
  let at = from;
  while (true) {
    const bytes = v128.load(at);
    const marks = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
    // As signed numbers, the bytes above ASCII are below the space too.
    const special = i8x16.bitmask(v128.or(marks, i8x16.lt_s(bytes, i8x16.splat(0x20))));
    if (special === 0) {
      at += 16;
      continue;
    }
    at += ctz(special);
    const byte = byteAt(at++);
    if (byte === QUOTE) return at;
    if (byte >= 0x80) flags |= NOT_ASCII;
    else if (byte !== BACKSLASH || (at = skipEscape(at)) === 0) return 0;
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
  let at = byteAt(from) === ZERO ? from + 1 : skipDigits(from);
  if (at !== 0 && byteAt(at) === DOT) at = skipDigits(at + 1);
  if (at === 0 || (byteAt(at) | 0x20) !== 0x65) return at;
  return skipDigits(byteAt(at + 1) === PLUS || byteAt(at + 1) === MINUS ? at + 2 : at + 1);
}

function skipDigits(from: i32): i32 {
  let at = from;
  while (isDigit(byteAt(at))) at++;
  return at > from ? at : 0;
}
