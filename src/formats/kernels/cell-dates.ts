// Dates and times. The functions follow the rules at the top of cells.ts.
import { DATE_WORD_COUNT, DATE_WORDS, DAY_FIRST, NO_ORDER, SCRATCH } from "../csv/kernel-layout";
import { digitsAt, DOT, isDigit, isLetter, isSign, lowerAt, MINUS, SLASH, ZERO } from "./cell-values";
import { byteAt, last, NOT_PLAIN, QUOTE, SPACE } from "./cells";

const COLON = 0x3a;
const UPPER_T = 0x54;
const UPPER_Z = 0x5a;
const LOWER_A = 0x61;
const LOWER_M = 0x6d;
const LOWER_P = 0x70;
const UTC = 0x637475;
const GMT = 0x746d67;

/** Whether the last clock had AM or PM. */
let hasMeridiem = false;

/** `2026-06-13`, `2026/6/13`, `13.06.2026`, `6/13/2026` or `13-Jun-2026`, then a time if `withTime` allows one. */
export function copyDate(from: i32, out: i32, order: i32, withTime: bool): i32 {
  let at = from + 10;
  store<u8>(out, QUOTE);
  last.shape = 0;
  if (byteAt(from + 4) == MINUS && byteAt(from + 7) == MINUS) v128.store(out + 1, v128.load(from));
  else at = rewriteDate(from, out + 1, order);
  if (at == NOT_PLAIN) return NOT_PLAIN;

  // The date now stands in the output as YYYY-MM-DD, and is checked there.
  const century = pairAt(out + 1);
  const year = pairAt(out + 3);
  const month = pairAt(out + 6);
  const day = pairAt(out + 9);
  if ((century | year) < 0 || <u32>(month - 1) >= 12 || day < 1) return NOT_PLAIN;
  if (day > 28 && day > daysIn(century, year, month)) return NOT_PLAIN;

  last.outEnd = out + 11;
  if (withTime && (byteAt(at) == UPPER_T || byteAt(at) == SPACE) && isDigit(at + 1)) {
    store<u8>(out + 11, UPPER_T);
    at = inline.always(copyClock(at + 1, out + 12));
    if (at == NOT_PLAIN) return NOT_PLAIN;
    at = copyZone(at, last.outEnd);
  }
  store<u8>(last.outEnd++, QUOTE);
  return at;
}

/** A time of day. It stays as typed, unless it has AM or PM. */
export function copyTime(from: i32, out: i32): i32 {
  store<u8>(out, QUOTE);
  const end = copyClock(from, out + 1);
  if (end == NOT_PLAIN) return NOT_PLAIN;
  if (!hasMeridiem) {
    copyShort(from, out + 1);
    last.outEnd = out + 1 + end - from;
  }
  store<u8>(last.outEnd++, QUOTE);
  last.shape = 0;
  return end;
}

/** Where a date such as `6/13/26` or `13-Jun-26 8:05` ends. With no century it cannot be read, and is not checked. */
export function shortYearDateEnd(from: i32): i32 {
  const firstEnd = partEnd(from);
  const mark = byteAt(firstEnd);
  if (!isDigit(from) || (mark != SLASH && mark != MINUS && mark != DOT)) return NOT_PLAIN;
  const hasName = isLetter(firstEnd + 1) && dateWordAt(firstEnd + 1) != 0;
  if (!hasName && !isDigit(firstEnd + 1)) return NOT_PLAIN;
  const secondEnd = hasName ? firstEnd + 4 : partEnd(firstEnd + 1);
  if (byteAt(secondEnd) != mark || pairAt(secondEnd + 1) < 0) return NOT_PLAIN;
  if (mark == DOT && (hasName || secondEnd != from + 5)) return NOT_PLAIN;
  const end = secondEnd + 3;
  return byteAt(end) == SPACE && isDigit(end + 1) ? copyClock(end + 1, SCRATCH) : end;
}

/** The number of the month whose name starts here. Weekdays count from 13, and any other word is 0. */
export function dateWordAt(at: i32): i32 {
  const word = wordAt(at);
  for (let index = 0; index < DATE_WORD_COUNT; index++) {
    if (load<i32>(4 * index, DATE_WORDS) == word) return index + 1;
  }
  return 0;
}

/** Puts the parts of a date in the order YYYY-MM-DD. The caller checks that they are digits. */
function rewriteDate(from: i32, out: i32, order: i32): i32 {
  if (byteAt(from + 4) == SLASH && digitsAt(from) == 4) {
    const monthEnd = partEnd(from + 5);
    const dayEnd = partEnd(monthEnd + 1);
    writeDate(out, from, padded(from + 5, monthEnd), padded(monthEnd + 1, dayEnd));
    return byteAt(monthEnd) == SLASH ? dayEnd : NOT_PLAIN;
  }
  const firstEnd = partEnd(from);
  const mark = byteAt(firstEnd);
  const hasName = isLetter(firstEnd + 1);
  const secondEnd = hasName ? firstEnd + 4 : partEnd(firstEnd + 1);
  const year = secondEnd + 1;
  // `6.1.7601` may be a code, and so has other traits than the dates of its shape.
  const isUsualYear = <u32>(pairAt(year) - 18) <= 3 || (pairAt(year) == 99 && pairAt(year + 2) == 99);
  if (byteAt(secondEnd) != mark || !(isUsualYear || (mark == SLASH && !hasName))) return NOT_PLAIN;
  const first = padded(from, firstEnd);
  if (hasName) {
    writeDate(out, year, digitPair(dateWordAt(firstEnd + 1)), first);
    return mark == MINUS || mark == SPACE || mark == SLASH ? year + 4 : NOT_PLAIN;
  }
  if (order == NO_ORDER || (mark != DOT && mark != SLASH && mark != MINUS)) return NOT_PLAIN;
  const second = padded(firstEnd + 1, secondEnd);
  writeDate(out, year, order == DAY_FIRST ? second : first, order == DAY_FIRST ? first : second);
  const mayBeMonth = <i32>(pairAt(out + 8) <= 12);
  last.shape = 1 + mayBeMonth + (mayBeMonth & (<i32>(first != second))) + 3 * <i32>(mark == DOT);
  return year + 4;
}

function writeDate(out: i32, yearAt: i32, month: i32, day: i32): void {
  store<u32>(out, load<u32>(yearAt));
  store<u32>(out + 4, MINUS | (month << 8) | (MINUS << 24));
  store<u16>(out + 8, day);
}

/** `8:05`, `08:05:30.25` or `8:05 PM`, written with a 24-hour clock. */
function copyClock(from: i32, out: i32): i32 {
  const colon = partEnd(from);
  store<u16>(out, padded(from, colon));
  const hour = <u32>pairAt(out);
  if (hour > 23 || byteAt(colon) != COLON || <u32>pairAt(colon + 1) > 59) return NOT_PLAIN;
  let at = colon + 3;
  if (byteAt(at) == COLON) {
    if (<u32>pairAt(at + 1) > 59) return NOT_PLAIN;
    at += 3;
    if (byteAt(at) == DOT) {
      const decimals = digitsAt(at + 1);
      if (decimals == 0) return NOT_PLAIN;
      at += 1 + decimals;
    }
  }
  copyShort(colon, out + 2);
  last.outEnd = out + 2 + at - colon;

  const word = at + <i32>(byteAt(at) == SPACE);
  hasMeridiem = (lowerAt(word) == LOWER_A || lowerAt(word) == LOWER_P) && lowerAt(word + 1) == LOWER_M;
  if (!hasMeridiem) return at;
  if (hour < 1 || hour > 12) return NOT_PLAIN;
  store<u16>(out, digitPair((hour % 12) + 12 * <i32>(lowerAt(word) == LOWER_P)));
  return word + 2;
}

/** `Z`, `UTC`, `GMT`, `+02`, `+0200` or `+02:00`. Returns `from` if there is none of these. */
function copyZone(from: i32, out: i32): i32 {
  const at = from + <i32>(byteAt(from) == SPACE);
  if (byteAt(at) == UPPER_Z || wordAt(at) == UTC || wordAt(at) == GMT) {
    store<u8>(out, UPPER_Z);
    last.outEnd = out + 1;
    return byteAt(at) == UPPER_Z ? at + 1 : at + 3;
  }
  if (!isSign(at) || <u32>pairAt(at + 1) > 23) return from;
  const minutes = at + 3 + <i32>(byteAt(at + 3) == COLON);
  const hasMinutes = <u32>pairAt(minutes) < 60;
  store<u32>(out, load<u32>(at));
  store<u8>(out + 3, COLON);
  store<u16>(out + 4, hasMinutes ? load<u16>(minutes) : digitPair(0));
  last.outEnd = out + 6;
  return hasMinutes ? minutes + 2 : at + 3;
}

/** Three letters, in lower case. */
function wordAt(at: i32): i32 {
  return (load<i32>(at) | 0x202020) & 0xffffff;
}

/** Copies 32 bytes, which is more than a clock has. */
function copyShort(from: i32, out: i32): void {
  v128.store(out, v128.load(from));
  v128.store(out, v128.load(from, 16), 16);
}

/** Where a part of one or two digits ends. */
function partEnd(from: i32): i32 {
  return from + 1 + <i32>isDigit(from + 1);
}

/** A number below 100 as two bytes. */
function digitPair(value: u32): i32 {
  return (ZERO + value / 10) | ((ZERO + (value % 10)) << 8);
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
