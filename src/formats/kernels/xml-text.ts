// Turns the characters of XML 1.0 into the inside of a JSON string. The input is valid UTF-8, and ends with a zero.
// A function that reads returns where it stopped, or 0 for what it leaves to saxes.

import { byteAt, startsWith } from "./xml-memory";

const TAB = 0x09;
const LF = 0x0a;
const CR = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
const HASH = 0x23;
export const AMPERSAND = 0x26;
export const APOSTROPHE = 0x27;
const HYPHEN = 0x2d;
const SEMICOLON = 0x3b;
export const LESS = 0x3c;
export const GREATER = 0x3e;
const BACKSLASH = 0x5c;
const CLOSE_BRACKET = 0x5d;
/** The first byte of U+FFFE and U+FFFF, which XML forbids. */
const HIGH_LEAD = 0xef;
const MAX_CODE_POINT = 0x10ffff;

// Where characters can stand. An attribute's value is named by its quote.
export const TEXT = LESS;
export const CDATA = CLOSE_BRACKET;
export const COMMENT = HYPHEN;

export namespace cursor {
  /** How many line breaks have been read. */
  export let line = 0;
  /** Where the output of the last call ends. */
  export let out = 0;
}

export function isSpace(code: i32): bool {
  return code === SPACE || code === LF || code === CR || code === TAB;
}

/** Skips the white space inside a tag. */
export function skipSpace(from: i32): i32 {
  let at = from;
  for (let byte = byteAt(at); byte <= SPACE && isSpace(byte); byte = byteAt(++at)) {
    if (byte === LF || (byte === CR && byteAt(at + 1) !== LF)) cursor.line++;
  }
  return at;
}

/** Copies white space, such as indentation. In `TEXT`, a character reference may spell it. */
export function copySpace(from: i32, to: i32, context: i32): i32 {
  let at = from;
  let out = to;
  while (true) {
    const bytes = v128.load(at);
    v128.store(out, bytes);
    const spaces = ctz(~i8x16.bitmask(i8x16.eq(bytes, i8x16.splat(<i8>SPACE))));
    at += spaces;
    out += spaces;
    const byte = byteAt(at);
    if (byte === LF || byte === CR) {
      at = skipLineBreak(at);
      out = writeEscape(out, 0x6e);
    } else if (byte === TAB) {
      at++;
      out = writeEscape(out, 0x74);
    } else if (byte === AMPERSAND && context === TEXT) {
      const end = readReference(at);
      if (end === 0 || !isSpace(referenced)) break;
      at = end;
      out = writeCharacter(out, referenced);
    } else if (byte !== SPACE) break;
  }
  cursor.out = out;
  return at;
}

/** Copies up to the `<`, `]]>`, `--` or quote that ends the context. */
export function copyCharacters(from: i32, to: i32, context: i32): i32 {
  const mark = i8x16.splat(<i8>(context === TEXT ? CLOSE_BRACKET : context));
  let at = from;
  let out = to;
  while (true) {
    const bytes = v128.load(at);
    v128.store(out, bytes);
    const special = i8x16.bitmask(v128.or(inline.always(specialAmong(bytes)), i8x16.eq(bytes, mark)));
    if (special === 0) {
      at += 16;
      out += 16;
      continue;
    }
    at += ctz(special);
    out += ctz(special);
    if (byteAt(at) === context && inline.always(endsContext(at, context))) break;
    at = copySpecial(at, out, context);
    if (at === 0) return 0;
    out = cursor.out;
  }
  cursor.out = out;
  return at;
}

function specialAmong(bytes: v128): v128 {
  const markup = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>LESS)), i8x16.eq(bytes, i8x16.splat(<i8>AMPERSAND)));
  const escaped = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
  const suspect = v128.or(i8x16.lt_u(bytes, i8x16.splat(<i8>SPACE)), i8x16.eq(bytes, i8x16.splat(<i8>HIGH_LEAD)));
  return v128.or(v128.or(markup, escaped), suspect);
}

function endsContext(at: i32, context: i32): bool {
  if (context === CDATA) return isCdataEnd(at);
  return context !== COMMENT || byteAt(at + 1) === HYPHEN;
}

export function isCdataEnd(at: i32): bool {
  return byteAt(at) === CLOSE_BRACKET && byteAt(at + 1) === CLOSE_BRACKET && byteAt(at + 2) === GREATER;
}

/** Copies one character that may be markup, forbidden, or in need of an escape. */
function copySpecial(at: i32, out: i32, context: i32): i32 {
  const isAttribute = context === QUOTE || context === APOSTROPHE;
  let code = byteAt(at);
  let end = at + 1;
  if (code === AMPERSAND && (isAttribute || context === TEXT)) {
    end = readReference(at);
    code = referenced;
  } else if (code < SPACE) {
    if (!isSpace(code)) return 0;
    if (code !== TAB) {
      end = skipLineBreak(at);
      code = LF;
    }
    if (isAttribute) code = SPACE;
  } else if (code === HIGH_LEAD) {
    if (byteAt(at + 1) === 0xbf && byteAt(at + 2) >= 0xbe) return 0;
    cursor.out = out + 1;
    return end;
  } else if ((code === LESS && isAttribute) || (context === TEXT && isCdataEnd(at))) return 0;
  cursor.out = writeCharacter(out, code);
  return end;
}

function skipLineBreak(at: i32): i32 {
  cursor.line++;
  return byteAt(at) === CR && byteAt(at + 1) === LF ? at + 2 : at + 1;
}

/** The code point that `readReference` has read. */
let referenced = 0;

function readReference(at: i32): i32 {
  if (byteAt(at + 1) === HASH) return readCharacterReference(at + 2);
  if (startsWith(at, "&amp;")) return refer(AMPERSAND, at + 5);
  if (startsWith(at, "&lt;")) return refer(LESS, at + 4);
  if (startsWith(at, "&gt;")) return refer(GREATER, at + 4);
  if (startsWith(at, "&quot;")) return refer(QUOTE, at + 6);
  return startsWith(at, "&apos;") ? refer(APOSTROPHE, at + 6) : 0;
}

function refer(code: i32, end: i32): i32 {
  referenced = code;
  return end;
}

function readCharacterReference(from: i32): i32 {
  const radix = byteAt(from) === 0x78 ? 16 : 10;
  let at = radix === 16 ? from + 1 : from;
  let code = 0;
  for (; byteAt(at) !== SEMICOLON; at++) {
    const digit = digitOf(byteAt(at));
    code = code * radix + digit;
    if (digit >= radix || code > MAX_CODE_POINT) return 0;
  }
  const isAllowed = isSpace(code) || (code > SPACE && code < 0xd800) || (code >= 0xe000 && (code | 1) !== 0xffff);
  return isAllowed ? refer(code, at + 1) : 0;
}

/** The value of a hexadecimal digit, or 16. */
function digitOf(byte: i32): i32 {
  if (u32(byte - 0x30) < 10) return byte - 0x30;
  const letter = (byte | 0x20) - 0x61;
  return u32(letter) < 6 ? letter + 10 : 16;
}

function writeCharacter(out: i32, code: i32): i32 {
  if (code === QUOTE || code === BACKSLASH) return writeEscape(out, code);
  if (code === LF) return writeEscape(out, 0x6e);
  if (code === CR) return writeEscape(out, 0x72);
  if (code === TAB) return writeEscape(out, 0x74);
  if (code < 0x80) {
    store<u8>(out, code);
    return out + 1;
  }
  const length = 2 + i32(code >= 0x800) + i32(code >= 0x10000);
  let rest = code;
  for (let i = length - 1; i > 0; i--) {
    store<u8>(out + i, 0x80 | (rest & 0x3f));
    rest >>= 6;
  }
  store<u8>(out, (0xf00 >> length) | rest);
  return out + length;
}

function writeEscape(out: i32, letter: i32): i32 {
  store<u16>(out, BACKSLASH | (letter << 8));
  return out + 2;
}

/** Counts the bytes that lie between `min` and `max`. The caller counts characters by their kinds of bytes. */
export function countBytes(start: i32, end: i32, min: i32, max: i32): i32 {
  const lowest = i8x16.splat(<i8>min);
  const range = i8x16.splat(<i8>(max - min));
  let count = 0;
  let at = start;
  for (; at + 16 <= end; at += 16) count += popcnt(i8x16.bitmask(i8x16.le_u(i8x16.sub(v128.load(at), lowest), range)));
  for (; at < end; at++) count += i32(byteAt(at) >= min && byteAt(at) <= max);
  return count;
}
