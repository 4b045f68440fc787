import { compileDatePattern } from "../../schema/config/date-format.js";

/** Gives ISO 8601 with exactly the parts that were typed, or undefined if the text is no such date. */
type DateReader = (text: string) => string | undefined;
type Parts = Partial<Record<string, string>>;

interface TypedDate {
  dmy?: string;
  mdy?: string;
  dotted?: boolean;
  /** As likely a version or a part number, unless the column also has plain dates: `2024.1.5`, `6.1.7601`. */
  doubtful?: boolean;
  /** `2025.10.12` is a date, but could also be a version, so it is no evidence that `2024.1.5` is a date. */
  neutral?: boolean;
}

/** A pattern for the years 1800 to 2199, and for 9999, which stands for "no end". */
export const USUAL_YEAR = String.raw`(?:(?:1[89]|2[01])\d\d|9999)`;
const IS_USUAL_YEAR = new RegExp(`^${USUAL_YEAR}$`);

export const MONTHS = "january february march april may june july august september october november december".split(
  " ",
);
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?(?:\s?(?<meridiem>[ap]m))?`;
const TIME = String.raw`(?:(?:T|,?\s+)${CLOCK}(?:\s?(?<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?`;
const WEEKDAY = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?`;
const spelling = (date: string): RegExp => new RegExp(`^${date}${TIME}$`, "i");

const YEAR_FIRST = spelling(String.raw`(?<year>\d{4})(?<mark>[-/.])(?<month>\d\d?|[a-z]{3})\k<mark>(?<day>\d\d?)`);
const YEAR_LAST = spelling(String.raw`(?<first>\d\d?)(?<mark>[-/]|\. ?)(?<middle>\d\d?)\k<mark>(?<year>\d{4})`);
const DAY_THEN_NAME = spelling(
  String.raw`${WEEKDAY}(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?<month>[a-z]{3,9})\.?,?[-/ ]?(?<year>\d{4})`,
);
const NAME_THEN_DAY = spelling(
  String.raw`${WEEKDAY}(?<month>[a-z]{3,9})\.?[-/ ](?<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?<year>\d{4})`,
);
const SHORT_YEAR = spelling(String.raw`(?:\d\d?([-/])(?:\d\d?|[a-z]{3})\1|\d\d\.\d\d\.)\d\d`);
const CLOCK_ALONE = new RegExp(`^${CLOCK}$`, "i");

/**
 * Parses the common date formats. `01/02/2024` gives different `dmy` and `mdy`; a date that starts with its year or
 * names its month gives the same in both.
 */
export function readDate(text: string): TypedDate | undefined {
  const numeric = YEAR_LAST.exec(text)?.groups;
  if (numeric) {
    const dmy = toIso({ ...numeric, day: numeric.first, month: numeric.middle });
    const mdy = toIso({ ...numeric, day: numeric.middle, month: numeric.first });
    if (!dmy && !mdy) return undefined;
    const doubtful = mayBeCode(numeric) && !IS_USUAL_YEAR.test(numeric.year!);
    return { dmy, mdy, dotted: numeric.mark!.startsWith("."), doubtful };
  }
  const parts = (YEAR_FIRST.exec(text) ?? DAY_THEN_NAME.exec(text) ?? NAME_THEN_DAY.exec(text))?.groups;
  const iso = parts && toIso(parts);
  if (!iso) return undefined;
  if (text === iso || !mayBeCode(parts)) return { dmy: iso, mdy: iso };
  const isVersionLike = parts.mark === "." && /^\d/.test(parts.month!);
  const hasSingleDigit = parts.month!.length === 1 || parts.day!.length === 1;
  const doubtful = !IS_USUAL_YEAR.test(parts.year!) || (isVersionLike && hasSingleDigit);
  return { dmy: iso, mdy: iso, doubtful, neutral: isVersionLike };
}

/** Versions and part numbers have no time, no slashes and no leading zeros. */
function mayBeCode({ hour, mark, day, month, first, middle }: Parts): boolean {
  const isPadded = [day, month, first, middle].some((part) => part?.startsWith("0"));
  return hour === undefined && mark !== "/" && !isPadded;
}

export function hasShortYear(text: string): boolean {
  return SHORT_YEAR.test(text);
}

/** A time of day. Without AM or PM it may be a duration, and stays as typed. */
export function readTime(text: string): string | undefined {
  const parts = CLOCK_ALONE.exec(text)?.groups;
  const clock = parts && clockOf(parts);
  return clock && (parts.meridiem ? clock : text);
}

/** A reader for one entry of a column's `format`. */
export function dateReader(format: string): DateReader {
  switch (format) {
    case "iso":
      return (text) => toIso(YEAR_FIRST.exec(text)?.groups ?? {});
    case "excel":
      // Excel's serial numbers include 29 February 1900, which did not exist.
      return (text) => fromSerial(text, (day) => (day === 60 || day < 1 ? NaN : day - (day < 60 ? 25_568 : 25_569)));
    case "excel-1904":
      return (text) => fromSerial(text, (day) => day - 24_107);
    case "unix":
      return (text) => fromEpoch(text, 0);
    case "unix-ms":
      return (text) => fromEpoch(text, 3);
  }
  const pattern = compileDatePattern(format) as RegExp;
  return (text) => {
    const parts = pattern.exec(text)?.groups;
    const short = Object.entries(parts ?? {}).find(([name]) => /^year\d\d$/.test(name));
    return parts && toIso(short ? { ...parts, year: short[0].slice(4) + short[1] } : parts);
  };
}

function toIso(parts: Parts): string | undefined {
  const { year, month: typedMonth, day, hour, zone } = parts;
  if (!year || !typedMonth || !day) return undefined;
  const named = typedMonth.toLowerCase();
  const month = /^\d/.test(named) ? Number(named) : MONTHS.findIndex((name) => name.startsWith(named)) + 1;
  if (Number(day) < 1 || Number(day) > daysIn(Number(year), month)) return undefined;
  const date = `${year}-${pad(month)}-${pad(Number(day))}`;
  if (hour === undefined) return date;
  const clock = clockOf(parts);
  const offset = zone === undefined ? "" : offsetOf(zone);
  return clock && offset !== undefined ? `${date}T${clock}${offset}` : undefined;
}

function clockOf({ hour: typedHour, minute, second, fraction, meridiem }: Parts): string | undefined {
  let hour = Number(typedHour);
  if (meridiem && (hour < 1 || hour > 12)) return undefined;
  if (meridiem) hour = (hour % 12) + (/^p/i.test(meridiem) ? 12 : 0);
  // Meter data often ends a day at 24:00, and ISO 8601 allows it.
  const endOfDay = hour === 24 && Number(`${minute}${second ?? ""}${fraction ?? ""}`) === 0;
  if ((hour > 23 && !endOfDay) || Number(minute) > 59 || Number(second ?? 0) > 60) return undefined;
  return `${pad(hour)}:${minute}${second ? `:${second}` : ""}${fraction ? `.${fraction}` : ""}`;
}

function offsetOf(zone: string): string | undefined {
  const [, hours, minutes = "00"] = /^([+-]\d\d):?(\d\d)?$/.exec(zone) ?? [];
  if (hours === undefined) return "Z";
  return Math.abs(Number(hours)) < 24 && Number(minutes) < 60 ? `${hours}:${minutes}` : undefined;
}

function daysIn(year: number, month: number): number {
  const leap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return [31, leap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0;
}

function fromSerial(text: string, toEpochDay: (day: number) => number): string | undefined {
  const [, day, fraction] = /^(\d{1,7})(?:[.,](\d+))?$/.exec(text) ?? [];
  if (day === undefined) return undefined;
  // A fraction of a day is inexact, so round it: to seconds below nine digits, and otherwise to milliseconds.
  const step = (fraction?.length ?? 0) < 9 ? 1000 : 1;
  const time = Math.round((Number(`0.${fraction ?? 0}`) * 86_400_000) / step) * step;
  const iso = isoOf(toEpochDay(Number(day)) * 86_400_000 + time);
  return fraction === undefined ? iso?.slice(0, 10) : iso?.replace(/(\.000)?Z$/, "");
}

function fromEpoch(text: string, unitDigits: number): string | undefined {
  const [, whole, decimals = ""] = /^(-?\d{1,15})(?:\.(\d{1,9}))?$/.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const digits = unitDigits + decimals.length;
  const ticks = BigInt(whole + decimals);
  const perSecond = 10n ** BigInt(digits);
  const rest = ((ticks % perSecond) + perSecond) % perSecond;
  const seconds = isoOf(Number((ticks - rest) / perSecond) * 1000)?.slice(0, 19);
  return seconds && `${seconds}${digits > 0 ? `.${String(rest).padStart(digits, "0")}` : ""}Z`;
}

function isoOf(epochMs: number): string | undefined {
  const date = new Date(epochMs);
  return date.getUTCFullYear() >= 0 && date.getUTCFullYear() <= 9999 ? date.toISOString() : undefined;
}

function pad(number: number): string {
  return String(number).padStart(2, "0");
}
