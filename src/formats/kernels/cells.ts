// Copies single values from CSV bytes into JSON bytes. Each function takes the value's first byte and where to write,
// and returns the byte after its last, or NOT_PLAIN. The input ends in a line feed, so no loop checks for its end.
import { DAY_FIRST, ENDS_CELL, ESCAPES, NO_ORDER } from "../csv/kernel-layout";

export const NOT_PLAIN = -1;
export const TAB = 0x09;
export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
const QUOTE = 0x22;
const PLUS = 0x2b;
const MINUS = 0x2d;
const DOT = 0x2e;
const SLASH = 0x2f;
const ZERO = 0x30;
const COLON = 0x3a;
const UPPER_T = 0x54;
const UPPER_Z = 0x5a;
const BACKSLASH = 0x5c;
const MAX_TYPED_BYTES = 64;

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

/** Finds the end of any regular cell, which starts at `from` with its quote if it has one. */
export function skipCell(from: i32): i32 {
  const quote = dialect.quote;
  let at = from;
  if (byteAt(at) != quote) {
    while ((byteAt(at) == SPACE || byteAt(at) == TAB) && byteAt(at) != dialect.delimiter) at++;
    if (byteAt(at) == quote) return NOT_PLAIN;
    while (!endsCell(at)) at++;
    return at;
  }
  while (true) {
    const byte = byteAt(++at);
    if (byte == quote && byteAt(++at) != quote) return endsCell(at) ? at : NOT_PLAIN;
    if (!mayStandInQuotes(byte, at)) return NOT_PLAIN;
  }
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
    const byte = byteAt(at);
    if (!quoted) {
      if (endsCell(at)) break;
    } else if (byte == quote) {
      if (byteAt(at + 1) != quote) break;
      at++;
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

/** `-1234`, `12.50` or `1,234.50`. A mark of -1 is not allowed. */
export function copyNumber(from: i32, out: i32, mark: i32, thousands: i32): i32 {
  const sign = <i32>(byteAt(from) == MINUS);
  const first = from + sign;
  store<u8>(out, MINUS);
  const lead = copyDigits(first, out + sign);
  const startsWithZero = byteAt(first) == ZERO;
  if (<u32>(lead - 1) >= 15 || ((<i32>(lead > 1)) & (<i32>startsWithZero)) != 0) return NOT_PLAIN;
  const mayGroup = (<i32>(lead <= 3)) & (<i32>!startsWithZero);
  let at = first + lead;
  let to = out + sign + lead;
  let groups = 0;
  for (; byteAt(at) == thousands; groups++) {
    if (!mayGroup || groups == 2 || copyDigits(at + 1, to) != 3) return NOT_PLAIN;
    at += 4;
    to += 3;
  }
  // `1.200.300` may be a version and `-1.200.300` may not, so they are counted apart.
  let shape = groups == 0 ? 0 : groups == 1 ? 3 : 4 + 2 * sign;
  if (byteAt(at) == mark) {
    store<u8>(to, DOT);
    const decimals = copyDigits(at + 1, to + 1);
    if (decimals == 0) return NOT_PLAIN;
    at += 1 + decimals;
    to += 1 + decimals;
    shape = groups > 0 ? 5 : 1 + (mayGroup & (<i32>(decimals == 3)));
  }
  last.shape = shape;
  last.outEnd = to;
  return at;
}

export function copyBoolean(from: i32, out: i32): i32 {
  const lowered = load<u64>(from) | 0x2020202020;
  const isTrue = <u32>lowered == 0x65757274;
  if (!((<i32>isTrue) | (<i32>((lowered & 0xffffffffff) == 0x65736c6166)))) return NOT_PLAIN;
  const length = 5 - <i32>isTrue;
  store<u64>(out, lowered);
  last.shape = 0;
  last.outEnd = out + length;
  return from + length;
}

/** `2026-06-13`, `13.06.2026` or `6/13/2026`, then a 24-hour time if `withTime` allows one. */
export function copyDate(from: i32, out: i32, order: i32, withTime: bool): i32 {
  let at = from + 10;
  store<u8>(out, QUOTE);
  let mark = 0;
  if (byteAt(from + 4) == MINUS && byteAt(from + 7) == MINUS) {
    v128.store(out + 1, v128.load(from));
  } else {
    const firstEnd = from + 2 - <i32>(byteAt(from + 1) < ZERO);
    const secondEnd = firstEnd + 3 - <i32>(byteAt(firstEnd + 2) < ZERO);
    mark = byteAt(firstEnd);
    if (order == NO_ORDER || (mark != DOT && mark != SLASH) || byteAt(secondEnd) != mark) return NOT_PLAIN;
    const first = padded(from, firstEnd);
    const second = padded(firstEnd + 1, secondEnd);
    store<u32>(out + 1, load<u32>(secondEnd + 1));
    store<u32>(out + 5, MINUS | ((order == DAY_FIRST ? second : first) << 8) | (MINUS << 24));
    store<u16>(out + 9, order == DAY_FIRST ? first : second);
    at = secondEnd + 5;
  }
  // Either way the date now stands in the output as YYYY-MM-DD, and is checked there.
  const century = pairAt(out + 1);
  const year = pairAt(out + 3);
  const month = pairAt(out + 6);
  const day = pairAt(out + 9);
  if ((century | year) < 0 || <u32>(month - 1) >= 12 || day < 1) return NOT_PLAIN;
  if (day > 28 && day > daysIn(century, year, month)) return NOT_PLAIN;
  // `6.1.7601` may be a version, and so has other traits than the dates of its shape.
  if (mark == DOT && <u32>(century - 18) > 3 && (century != 99 || year != 99)) return NOT_PLAIN;
  last.shape =
    mark == 0 ? 0 : 1 + <i32>(day <= 12) + ((<i32>(day <= 12)) & (<i32>(day != month))) + 3 * <i32>(mark == DOT);

  let to = out + 11;
  if (withTime && (byteAt(at) == UPPER_T || byteAt(at) == SPACE)) {
    const length = timeLength(at + 1);
    if (length == NOT_PLAIN) return NOT_PLAIN;
    store<u8>(to, UPPER_T);
    for (let done = 0; done < length; done += 16) v128.store(to + 1 + done, v128.load(at + 1 + done));
    at += 1 + length;
    to += 1 + length;
  }
  store<u8>(to, QUOTE);
  last.outEnd = to + 1;
  return at;
}

function timeLength(from: i32): i32 {
  if (!isClock(from)) return NOT_PLAIN;
  let at = from + 5;
  if (byteAt(at) == COLON) {
    if (<u32>pairAt(at + 1) > 59) return NOT_PLAIN;
    at += 3;
    if (byteAt(at) == DOT) {
      const decimals = digitsAt(at + 1);
      if (decimals == 0) return NOT_PLAIN;
      at += 1 + decimals;
    }
  }
  if (byteAt(at) == UPPER_Z) at++;
  else if ((byteAt(at) == PLUS || byteAt(at) == MINUS) && isClock(at + 1)) at += 6;
  return at - from;
}

function isClock(at: i32): bool {
  return <u32>pairAt(at) < 24 && byteAt(at + 2) == COLON && <u32>pairAt(at + 3) < 60;
}

function daysIn(century: i32, year: i32, month: i32): i32 {
  if (month == 2) return 28 + <i32>(((year == 0 ? century : year) & 3) == 0);
  return 30 + ((month + (month >> 3)) & 1);
}

/** Two digits as a number, or -1. */
function pairAt(at: i32): i32 {
  const tens = byteAt(at) - ZERO;
  const ones = byteAt(at + 1) - ZERO;
  return select(10 * tens + ones, -1, max(<u32>tens, <u32>ones) <= 9);
}

/** One or two bytes as two, with a leading zero. */
function padded(from: i32, to: i32): i32 {
  return select(<i32>load<u16>(from), ZERO | (byteAt(from) << 8), to - from == 2);
}

/** How many digits stand here, up to sixteen. */
function digitsAt(at: i32): i32 {
  return ctz(~i8x16.bitmask(i8x16.lt_u(i8x16.sub(v128.load(at), i8x16.splat(<i8>ZERO)), i8x16.splat(10))));
}

function copyDigits(from: i32, out: i32): i32 {
  let count = 0;
  do {
    v128.store(out + count, v128.load(from + count));
    const more = digitsAt(from + count);
    count += more;
    if (more < 16) break;
  } while (count < MAX_TYPED_BYTES);
  return count;
}

/** Counts a line break. False at the end of the input, and for a backslash that may escape. */
function mayStandInQuotes(byte: i32, at: i32): bool {
  if (byte == BACKSLASH) return !dialect.backslashEscapes;
  if (byte == LF || (byte == CR && byteAt(at + 1) != LF)) last.breaks++;
  return at < dialect.inputEnd;
}
