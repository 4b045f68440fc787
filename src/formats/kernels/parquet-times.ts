// Dates and times as formats/parquet/values.ts spells them. Each writer returns where its output ends, or `IRREGULAR`.
import { IN_UTC, IN_ZONE, IRREGULAR } from "../parquet/kernel-layout";
import { FIRST_DAY, LAST_DAY, writeDay, writeSeconds } from "./iso-text";
import { zoneOffset } from "./parquet-host";
import { powerOfTen, writePadded } from "./number-text";

const QUOTE = 0x22;
const DOT = 0x2e;
const UPPER_T = 0x54;
const UPPER_Z = 0x5a;
const DAY: i64 = 86_400;
const NANOS: i64 = 1_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

const offsetText = i32(memory.data(8, 8));

export function writeDate(days: i64, out: i32): i32 {
  if (days < FIRST_DAY || days > LAST_DAY) return IRREGULAR;
  return closeQuote(writeDay(QUOTE, u32(days - FIRST_DAY), out));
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
  let end = writeClock(UPPER_T, inDay, fraction, digits, writeDay(QUOTE, days, out));
  if (zone == IN_UTC) store<u8>(end++, UPPER_Z);
  if (zone == IN_ZONE) for (let at = offsetText; load<u8>(at) != 0; at++) store<u8>(end++, load<u8>(at));
  return closeQuote(end);
}

function writeClock(lead: i32, seconds: u32, fraction: u64, digits: i32, out: i32): i32 {
  const end = inline.always(writeSeconds(lead, seconds, out));
  store<u8>(end, DOT);
  return writePadded(fraction, digits, end + 1);
}

function closeQuote(out: i32): i32 {
  store<u8>(out, QUOTE);
  return out + 1;
}
