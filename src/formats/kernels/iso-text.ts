// Days and clock times in ISO 8601. Each writer starts with the byte `lead`, and returns where its output ends.

const MINUS = 0x2d;
const COLON = 0x3a;
/** 1 March of the year 0, and 31 December 9999, in days from 1970. */
export const FIRST_DAY: i64 = -719_468;
export const LAST_DAY: i64 = 2_932_896;

/** `days` count from `FIRST_DAY`, which puts each leap day at a year's end. */
export function writeDay(lead: i32, days: u32, out: i32): i32 {
  const quarters = 4 * days + 3;
  const inCentury = (quarters % 146_097) | 3;
  const dayOfYear = (inCentury % 1461) >> 2;
  const month = (5 * dayOfYear + 2) / 153;
  const year = 100 * (quarters / 146_097) + inCentury / 1461 + u32(month > 9);
  inline.always(writePair(lead, year / 100, out));
  store<u16>(out, inline.always(twoDigits(year % 100)), 3);
  inline.always(writePair(MINUS, month > 9 ? month - 9 : month + 3, out + 5));
  inline.always(writePair(MINUS, dayOfYear - (153 * month + 2) / 5 + 1, out + 8));
  return out + 11;
}

export function writeSeconds(lead: i32, seconds: u32, out: i32): i32 {
  inline.always(writePair(lead, seconds / 3600, out));
  inline.always(writePair(COLON, (seconds / 60) % 60, out + 3));
  inline.always(writePair(COLON, seconds % 60, out + 6));
  return out + 9;
}

function writePair(lead: i32, value: u32, out: i32): void {
  store<u32>(out, lead | (inline.always(twoDigits(value)) << 8));
}

function twoDigits(value: u32): u32 {
  const tens = (value * 103) >> 10;
  return 0x3030 | tens | ((value - 10 * tens) << 8);
}
