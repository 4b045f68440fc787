// Turns PostgreSQL's DataRow messages, whose values are text, into the JSON that its `row_to_json` writes.
// It reads and writes up to 16 bytes past the end of what it copies.

// How a column is written. handlers/database/row-converter.ts has the same numbers.
const TEXT = 0;
const NUMBER = 1;
const BOOLEAN = 2;
const TIMESTAMP = 3;
const JSON_TEXT = 4;

/** A message's type, length and number of fields. */
const ROW_HEADER_BYTES = 7;
/** A column is three integers: its kind, and the address and length of the text that leads up to its value. */
const COLUMN_BYTES = 12;

const LF = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const PLUS = 0x2b;
const COMMA = 0x2c;
const MINUS = 0x2d;
const ZERO = 0x30;
const UPPER_C = 0x43;
const UPPER_T = 0x54;
const OPEN_BRACKET = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_BRACKET = 0x5d;
const LOWER_A = 0x61;
const LOWER_T = 0x74;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
// Four characters each, with the first in the lowest byte.
const TRUE: u32 = 0x65757274;
const FALS: u32 = 0x736c6166;
const ALSE: u32 = 0x65736c61;
const NULL: u32 = 0x6c6c756e;
const ZERO_MINUTES: u32 = 0x0030303a;
const UNICODE_ESCAPE: u32 = 0x3030755c;
const SPACE_BC: u32 = 0x00434220;

/** How deep the JSON values of the last `writeRecords` were nested, if it compacted them. */
export let deepest = 0;

/**
 * Writes each row's position as a line: the fields whose indexes are listed at `indexes`, as a JSON list of strings.
 * Each row also gets a byte at `flags`, which says whether its last field is true. Returns where the lines end.
 */
export function writePlaces(
  input: usize,
  count: i32,
  indexes: usize,
  indexCount: i32,
  flags: usize,
  out: usize,
): usize {
  for (let row = 0; row < count; row++) {
    for (let i = 0; i < indexCount; i++) {
      let field = input + ROW_HEADER_BYTES;
      for (let before = load<i32>(indexes + 4 * i); before > 0; before--) field += 4 + max(lengthAt(field), 0);
      store<u8>(out, i === 0 ? OPEN_BRACKET : COMMA);
      const length = lengthAt(field);
      out = length < 0 ? writeNull(out + 1) : writeString(field + 4, length, out + 1);
    }
    store<u8>(out++, CLOSE_BRACKET);
    store<u8>(out++, LF);
    input += 1 + lengthAt(input + 1);
    store<u8>(flags + row, load<u8>(input - 1) === LOWER_T);
  }
  return out;
}

/**
 * Writes each row's first `columnCount` fields as a line, and the offset after each line at `ends`. Without `compacts`,
 * JSON values keep their white space, line breaks included.
 */
export function writeRecords(
  input: usize,
  count: i32,
  columns: usize,
  columnCount: i32,
  compacts: bool,
  ends: usize,
  start: usize,
): void {
  const columnsEnd = columns + columnCount * COLUMN_BYTES;
  let out = start;
  deepest = 0;
  for (let row = 0; row < count; row++) {
    let at = input + ROW_HEADER_BYTES;
    for (let column = columns; column < columnsEnd; column += COLUMN_BYTES) {
      out = inline.always(copy(load<u32>(column, 4), load<i32>(column, 8), out));
      const length = lengthAt(at);
      at += 4;
      if (length < 0) {
        out = writeNull(out);
        continue;
      }
      const kind = load<i32>(column);
      if (kind === TEXT) out = writeString(at, length, out);
      else if (kind === NUMBER) out = inline.always(writeNumber(at, length, out));
      else if (kind === BOOLEAN) out = writeBoolean(at, out);
      else if (kind === JSON_TEXT) out = compacts ? writeCompact(at, length, out) : copy(at, length, out);
      else out = writeTimestamp(at, length, kind !== TIMESTAMP, out);
      at += length;
    }
    store<u8>(out++, CLOSE_BRACE);
    store<u8>(out++, LF);
    store<u32>(ends + 4 * row, out - start);
    input += 1 + lengthAt(input + 1);
  }
}

/** A null field has the length -1. */
function lengthAt(at: usize): i32 {
  return inline.always(bswap<i32>(load<i32>(at)));
}

function isDigit(byte: i32): bool {
  return u32(byte - ZERO) < 10;
}

function copy(from: usize, length: i32, out: usize): usize {
  for (let i = 0; i < length; i += 16) v128.store(out + i, v128.load(from + i));
  return out + length;
}

function writeNull(out: usize): usize {
  store<u32>(out, NULL);
  return out + 4;
}

function writeBoolean(from: usize, out: usize): usize {
  if (load<u8>(from) === LOWER_T) {
    store<u32>(out, TRUE);
    return out + 4;
  }
  store<u32>(out, FALS);
  store<u32>(out + 1, ALSE);
  return out + 5;
}

/** `NaN`, `Infinity` and `-Infinity` become strings. */
function writeNumber(from: usize, length: i32, out: usize): usize {
  return isDigit(load<u8>(from + length - 1)) ? inline.always(copy(from, length, out)) : writeString(from, length, out);
}

/** `2026-06-13 08:00:00+00 BC` becomes `"2026-06-13T08:00:00+00:00 BC"`. */
function writeTimestamp(from: usize, length: i32, hasZone: bool, out: usize): usize {
  const isInfinite = length < 10;
  if (isInfinite) return writeString(from, length, out);
  const isBeforeChrist = load<u8>(from + length - 1) === UPPER_C;
  store<u8>(out++, QUOTE);
  // A year has four digits or more.
  let gap = out + 10;
  out = inline.always(copy(from, isBeforeChrist ? length - 3 : length, out));
  while (load<u8>(gap) !== SPACE) gap++;
  store<u8>(gap, UPPER_T);
  const sign = load<u8>(out - 3);
  if (hasZone && (sign === PLUS || sign === MINUS)) {
    store<u32>(out, ZERO_MINUTES);
    out += 3;
  }
  if (isBeforeChrist) {
    store<u32>(out, SPACE_BC);
    out += 3;
  }
  store<u8>(out, QUOTE);
  return out + 1;
}

/** One bit for each quote, backslash and control character. */
function specialBytes(bytes: v128): i32 {
  const marks = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
  return i8x16.bitmask(v128.or(marks, i8x16.lt_u(bytes, i8x16.splat(<i8>SPACE))));
}

function writeString(from: usize, length: i32, out: usize): usize {
  store<u8>(out++, QUOTE);
  let left = length;
  while (true) {
    const bytes = v128.load(from);
    v128.store(out, bytes);
    const plain = ctz(inline.always(specialBytes(bytes)) | (1 << 16));
    if (plain >= left) break;
    from += plain;
    out += plain;
    left -= plain;
    if (plain === 16) continue;
    out = writeEscape(load<u8>(from++), out);
    left--;
  }
  store<u8>(out + left, QUOTE);
  return out + left + 1;
}

function writeEscape(byte: i32, out: usize): usize {
  const letter = escapeLetter(byte);
  if (letter !== 0) {
    store<u8>(out, BACKSLASH);
    store<u8>(out + 1, letter);
    return out + 2;
  }
  const low = byte & 15;
  store<u32>(out, UNICODE_ESCAPE);
  store<u8>(out + 4, ZERO + (byte >> 4));
  store<u8>(out + 5, low < 10 ? ZERO + low : LOWER_A + low - 10);
  return out + 6;
}

/** What follows the backslash in a short escape: one of `"\btnfr`, or 0 if the byte has none. */
function escapeLetter(byte: i32): i32 {
  if (byte === QUOTE || byte === BACKSLASH) return byte;
  if (byte === 0x08) return 0x62;
  if (byte === 0x09) return 0x74;
  if (byte === 0x0a) return 0x6e;
  if (byte === 0x0c) return 0x66;
  return byte === 0x0d ? 0x72 : 0;
}

/** Copies JSON, which the server has validated, without the white space outside its strings. */
function writeCompact(from: usize, length: i32, out: usize): usize {
  const end = from + length;
  let depth = 0;
  while (from < end) {
    const byte: i32 = load<u8>(from++);
    if (byte <= SPACE) continue;
    store<u8>(out++, byte);
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) deepest = max(deepest, ++depth);
    else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--;
    let isInString = byte === QUOTE;
    while (isInString && from < end) {
      const bytes = v128.load(from);
      v128.store(out, bytes);
      const taken = ctz(inline.always(specialBytes(bytes)) | (1 << 15)) + 1;
      from += taken;
      out += taken;
      const last = load<u8>(from - 1);
      if (last === BACKSLASH) store<u8>(out++, load<u8>(from++));
      isInString = last !== QUOTE;
    }
  }
  return out;
}
