// Dates and times as formats/parquet/values.ts spells them. Each writer returns where its output ends, or `IRREGULAR`.
import { IN_UTC, IN_ZONE, IRREGULAR } from "../parquet/kernel-layout";
import { zoneOffset } from "./parquet-host";
import { powerOfTen, writePadded } from "./parquet-numbers";

const QUOTE = 0x22;
const MINUS = 0x2d;
const DOT = 0x2e;
const COLON = 0x3a;
const UPPER_T = 0x54;
const UPPER_Z = 0x5a;
const DAY: i64 = 86_400;
const NANOS: i64 = 1_000_000_000;
/** 1 March of the year 0, and 31 December 9999. */
const FIRST_DAY: i64 = -719_468;
const LAST_DAY: i64 = 2_932_896;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

const offsetText = i32(memory.data(8, 8));

export function writeDate(days: i64, out: i32): i32 {
  if (days < FIRST_DAY || days > LAST_DAY) return IRREGULAR;
  return closeQuote(writeDay(u32(days - FIRST_DAY), out));
}

/** `ticks` has `digits` decimals of a second, here and below. */
export function writeTime(ticks: i64, digits: i32, out: i32): i32 {
  const perSecond = powerOfTen(digits);
  const seconds = u64(ticks) / perSecond;
  if (seconds >= u64(DAY)) return IRREGULAR;
  return closeQuote(writeClock(QUOTE, u32(seconds), ticks - seconds * perSecond, digits, out));
}

export function writeTimestamp(ticks: i64, digits: i32, zone: i32, out: i32): i32 {
  const perSecond = i64(powerOfTen(digits));
  const seconds = ticks / perSecond;
  const fraction = ticks - seconds * perSecond;
  if (fraction < 0) return writeInstant(seconds - 1, fraction + perSecond, digits, zone, out);
  return writeInstant(seconds, fraction, digits, zone, out);
}

export function writeInt96(start: i32, zone: i32, out: i32): i32 {
  const nanos = load<i64>(start);
  if (nanos < 0 || nanos >= DAY * NANOS) return IRREGULAR;
  const days = i64(load<i32>(start, 8)) - JULIAN_DAY_OF_1970;
  return writeInstant(days * DAY + nanos / NANOS, nanos % NANOS, 9, zone, out);
}

function writeInstant(instant: i64, fraction: u64, digits: i32, zone: i32, out: i32): i32 {
  const local = zone == IN_ZONE ? instant + zoneOffset(f64(instant), offsetText) : instant;
  if (local < FIRST_DAY * DAY || local >= (LAST_DAY + 1) * DAY) return IRREGULAR;
  const seconds = u64(local - FIRST_DAY * DAY);
  // A day is 128 × 675 seconds, which keeps the division in 32 bits.
  const days = u32(seconds >> 7) / 675;
  const inDay = u32(seconds - u64(days) * DAY);
  let end = writeClock(UPPER_T, inDay, fraction, digits, writeDay(days, out));
  if (zone == IN_UTC) store<u8>(end++, UPPER_Z);
  if (zone == IN_ZONE) for (let at = offsetText; load<u8>(at) != 0; at++) store<u8>(end++, load<u8>(at));
  return closeQuote(end);
}

/** `days` count from 1 March of the year 0, which puts each leap day at a year's end. */
function writeDay(days: u32, out: i32): i32 {
  const quarters = 4 * days + 3;
  const inCentury = (quarters % 146_097) | 3;
  const dayOfYear = (inCentury % 1461) >> 2;
  const month = (5 * dayOfYear + 2) / 153;
  const year = 100 * (quarters / 146_097) + inCentury / 1461 + u32(month > 9);
  inline.always(writePair(QUOTE, year / 100, out));
  store<u16>(out, inline.always(twoDigits(year % 100)), 3);
  inline.always(writePair(MINUS, month > 9 ? month - 9 : month + 3, out + 5));
  inline.always(writePair(MINUS, dayOfYear - (153 * month + 2) / 5 + 1, out + 8));
  return out + 11;
}

function writeClock(lead: i32, seconds: u32, fraction: u64, digits: i32, out: i32): i32 {
  inline.always(writePair(lead, seconds / 3600, out));
  inline.always(writePair(COLON, (seconds / 60) % 60, out + 3));
  inline.always(writePair(COLON, seconds % 60, out + 6));
  store<u8>(out, DOT, 9);
  return writePadded(fraction, digits, out + 10);
}

function writePair(lead: i32, value: u32, out: i32): void {
  store<u32>(out, lead | (inline.always(twoDigits(value)) << 8));
}

function twoDigits(value: u32): u32 {
  const tens = (value * 103) >> 10;
  return 0x3030 | tens | ((value - 10 * tens) << 8);
}

function closeQuote(out: i32): i32 {
  store<u8>(out, QUOTE);
  return out + 1;
}
