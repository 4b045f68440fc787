// Reads the scalars of valid JSON. Each reader returns where its text ends, or `MISFIT`, and leaves the rest in globals.
import { parseDouble } from "./column-host";
import { allocate, FIRST_OFFSET, MINUS_ZERO, NO_SECONDS, NO_ZONE, SPACED, ZONE_SHIFT, ZONE_Z } from "./column-tree";
import { FIRST_DAY } from "./iso-text";
import { powerOfTen } from "./number-text";
import { readDouble } from "./read-double";

export const MISFIT = -1;
export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const MAX_DIGITS = 38;

/** The value as 128 bits. */
export let low: u64 = 0;
export let high: u64 = 0;
export let note = 0;
/** A string's UTF-8. */
export let textStart = 0;
export let textLength = 0;
export let hasLoneSurrogate = false;

function isDigit(at: i32): bool {
  return u32(load<u8>(at)) - ZERO < 10;
}

function nextQuoteOrBackslash(at: i32): i32 {
  while (true) {
    const bytes = v128.load(at);
    const found = i8x16.bitmask(v128.or(i8x16.eq(bytes, i8x16.splat(0x22)), i8x16.eq(bytes, i8x16.splat(0x5c))));
    if (found != 0) return at + ctz(found);
    at += 16;
  }
}

function skipString(at: i32): i32 {
  at = nextQuoteOrBackslash(at + 1);
  while (load<u8>(at) != QUOTE) at = nextQuoteOrBackslash(at + 2);
  return at + 1;
}

export function skipValue(at: i32): i32 {
  let depth = 0;
  do {
    const byte = load<u8>(at);
    if (byte == QUOTE) {
      at = skipString(at);
    } else if ((byte | 0x20) == 0x7b) {
      depth++;
      at++;
    } else if ((byte | 0x20) == 0x7d) {
      depth--;
      at++;
    } else if (depth > 0) {
      at++;
    } else {
      while (load<u8>(at) > 0x20 && load<u8>(at) != 0x2c && (load<u8>(at) | 0x20) != 0x7d) at++;
    }
  } while (depth > 0);
  return at;
}

export function readString(at: i32): i32 {
  const stop = inline.always(nextQuoteOrBackslash(at + 1));
  hasLoneSurrogate = false;
  if (load<u8>(stop) != QUOTE) return unescape(at + 1, skipString(at) - 1);
  textStart = at + 1;
  textLength = stop - at - 1;
  return stop + 1;
}

function readHex(at: i32): i32 {
  let unit = 0;
  for (let i = 0; i < 4; i++) unit = 16 * unit + (load<u8>(at + i) & 15) + 9 * (load<u8>(at + i) >> 6);
  return unit;
}

function unescapeLetter(letter: i32): i32 {
  if (letter == 0x62) return 8;
  if (letter == 0x74) return 9;
  if (letter == 0x6e) return 10;
  if (letter == 0x66) return 12;
  return letter == 0x72 ? 13 : letter;
}

function unescape(start: i32, end: i32): i32 {
  textStart = allocate(end - start);
  let out = textStart;
  for (let at = start; at < end;) {
    const byte = load<u8>(at++);
    if (byte != BACKSLASH) {
      store<u8>(out++, byte);
      continue;
    }
    const letter = load<u8>(at++);
    if (letter != 0x75) {
      store<u8>(out++, unescapeLetter(letter));
      continue;
    }
    let point = readHex(at);
    at += 4;
    if (point >> 10 == 0x36 && load<u16>(at) == 0x755c && readHex(at + 2) >> 10 == 0x37) {
      point = 0x10000 + ((point & 0x3ff) << 10) + (readHex(at + 2) & 0x3ff);
      at += 6;
    }
    if (point >> 11 == 0x1b) hasLoneSurrogate = true;
    const following = i32(point >= 0x80) + i32(point >= 0x800) + i32(point >= 0x10000);
    store<u8>(out++, following == 0 ? point : (0xff80 >> following) | (point >> (6 * following)));
    for (let i = following - 1; i >= 0; i--) store<u8>(out++, 0x80 | ((point >> (6 * i)) & 0x3f));
  }
  textLength = out - textStart;
  if (hasLoneSurrogate) {
    textStart = start;
    textLength = end - start;
  }
  return end + 1;
}

function multiply(factor: u64): void {
  const mask: u64 = 0xffffffff;
  const lowest = (low & mask) * (factor & mask);
  const first = (low >> 32) * (factor & mask) + (lowest >> 32);
  const second = (low & mask) * (factor >> 32) + (first & mask);
  high = high * factor + (low >> 32) * (factor >> 32) + (first >> 32) + (second >> 32);
  low *= factor;
}

function shiftLeft(digits: i32): void {
  for (; digits > 0; digits -= 18) inline.always(multiply(powerOfTen(min(digits, 18))));
}

/** Reads a number times ten to the `scale`, which must be whole and have at most 38 digits. */
export function readScaled(start: i32, scale: i32): i32 {
  const isNegative = load<u8>(start) == MINUS;
  const first = start + i32(isNegative);
  if (!isDigit(first)) return MISFIT;
  let at = first;
  let short: u64 = 0;
  while (isDigit(at)) short = 10 * short + (load<u8>(at++) - ZERO);
  const whole = at - first;
  let decimals = 0;
  if (load<u8>(at) == DOT) {
    at++;
    while (isDigit(at)) short = 10 * short + (load<u8>(at++) - ZERO);
    decimals = at - first - whole - 1;
  }
  const hasExponent = (load<u8>(at) | 0x20) == 0x65;
  if (!hasExponent && whole + decimals <= 18 && decimals <= scale && whole + scale <= MAX_DIGITS) {
    low = short;
    high = 0;
    shiftLeft(scale - decimals);
  } else {
    const digitsEnd = at;
    if (hasExponent) {
      const sign = load<u8>(at + 1) == MINUS ? -1 : 1;
      let exponent = 0;
      at += isDigit(at + 1) ? 1 : 2;
      while (isDigit(at)) exponent = min(10 * exponent + (load<u8>(at++) - ZERO), 100_000_000);
      decimals -= sign * exponent;
    }
    if (!readLong(first, digitsEnd, scale - decimals)) return MISFIT;
  }
  note = min(max(decimals, 0), scale);
  if (isNegative) {
    if ((low | high) == 0) note |= MINUS_ZERO;
    high = ~high + u64(low == 0);
    low = 0 - low;
  }
  return at;
}

/** Reads digits, passing over a point, and multiplies them by ten to the `power`. */
function readLong(start: i32, end: i32, power: i32): bool {
  for (; end > start && power < 0; end--) {
    if (load<u8>(end - 1) == DOT) continue;
    if (load<u8>(end - 1) != ZERO) return false;
    power++;
  }
  low = 0;
  high = 0;
  let digits = 0;
  for (let at = start; at < end; at++) {
    if (!isDigit(at)) continue;
    const digit = u64(load<u8>(at) - ZERO);
    if (digits > 0 || digit > 0) digits++;
    multiply(10);
    low += digit;
    high += u64(low < digit);
  }
  if (digits == 0) return true;
  if (digits + power > MAX_DIGITS) return false;
  shiftLeft(power);
  return true;
}

export function readDoubleBits(start: i32): i32 {
  if (load<u8>(start) != MINUS && !isDigit(start)) return MISFIT;
  const end = skipValue(start);
  const quick = readDouble(start, end);
  const value = isNaN(quick) ? parseDouble(start, end) : quick;
  low = reinterpret<u64>(value);
  return isFinite(value) ? end : MISFIT;
}

/** Negative unless there are two digits. */
function pair(at: i32): i32 {
  return isDigit(at) && isDigit(at + 1) ? 10 * load<u8>(at) + load<u8>(at + 1) - 11 * ZERO : -100_000;
}

/** Reads the day that a string starts with, as days from 1970. The schema has checked it against the calendar. */
export function readDay(at: i32): bool {
  let year = 100 * pair(at) + pair(at + 2);
  let month = pair(at + 5);
  const day = pair(at + 8);
  if ((year | month | day) < 0 || load<u8>(at + 4) != MINUS || load<u8>(at + 7) != MINUS) return false;
  year -= i32(month < 3);
  month += month < 3 ? 9 : -3;
  low = FIRST_DAY + 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
  return true;
}

/** Reads a string's timestamp as microseconds from 1970. It must have a zone if and only if `isUtc`. */
export function readTimestamp(at: i32, end: i32, isUtc: bool): bool {
  if (end - at < 16 || !readDay(at)) return false;
  const hasSpace = load<u8>(at + 10) == 0x20;
  if (!hasSpace && load<u8>(at + 10) != 0x54) return false;
  const hasSeconds = end - at >= 19 && load<u8>(at + 16) == 0x3a;
  let seconds = 3600 * pair(at + 11) + 60 * pair(at + 14) + (hasSeconds ? pair(at + 17) : 0);
  if (seconds < 0) return false;
  at += hasSeconds ? 19 : 16;
  let digits = hasSeconds ? 0 : NO_SECONDS;
  let nanos: i64 = 0;
  if (hasSeconds && at < end && load<u8>(at) == DOT) {
    for (at++; at < end && digits < 9 && isDigit(at); digits++) nanos = 10 * nanos + (load<u8>(at++) - ZERO);
    nanos *= powerOfTen(9 - digits);
  }
  let zone = NO_ZONE;
  if (end - at == 1 && load<u8>(at) == 0x5a) {
    zone = ZONE_Z;
  } else if (end - at == 6) {
    const minutes = 60 * pair(at + 1) + pair(at + 4);
    const isBehind = load<u8>(at) == MINUS;
    if (minutes < 0) return false;
    seconds += isBehind ? 60 * minutes : -60 * minutes;
    zone = FIRST_OFFSET + 2 * minutes + i32(isBehind);
  } else if (at != end) {
    return false;
  }
  low = (86_400 * i64(low) + seconds) * 1_000_000 + nanos / 1000;
  note = digits | (zone << ZONE_SHIFT) | (hasSpace ? SPACED : 0);
  return nanos % 1000 == 0 && isUtc == (zone != NO_ZONE);
}
