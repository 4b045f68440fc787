import {
  compact,
  MAX_DIGITS,
  type NumberSchema,
  type StringSchema,
  type TimestampSchema,
} from "../../schema/stored/record-schema.js";

const NUMBER = /^-?(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
const DAY = String.raw`(\d{4})-(\d\d)-(\d\d)`;
const HOUR_AND_MINUTE = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const UTC_ZONES = ["Z", "+00:00", "-00:00"];
const TIME = new RegExp(
  String.raw`^${DAY}([T ]${HOUR_AND_MINUTE}(:[0-5]\d(?:\.(\d{1,9}))?)?(Z|[+-]${HOUR_AND_MINUTE})?)?$`,
);
const DAYS_IN_MONTH = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const INT64_DIGITS = 19;

/** The schema of one JSON number. */
export function numberSchemaOf(text: string): NumberSchema {
  const [, whole = "", fraction, exponent] = NUMBER.exec(text) ?? [];
  const shift = Number(exponent ?? 0);
  const isInteger = fraction === undefined && exponent === undefined;
  const fits = (): boolean => whole.length === INT64_DIGITS && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
  return compact<NumberSchema>({
    digits: clamped((whole === "0" ? 0 : whole.length) + shift),
    scale: clamped((fraction?.length ?? 0) - shift),
    fraction: isInteger ? undefined : true,
    beyondInt64: isInteger && whole.length >= INT64_DIGITS && !fits() ? true : undefined,
  });
}

function clamped(digits: number): number {
  return Math.max(0, Math.min(MAX_DIGITS, digits));
}

/** The schema of one string, given as it stands between its quotes. So one with an escape is text. */
export function stringSchemaOf(text: string): StringSchema {
  const [, year, month, day, time, seconds, fraction = "", zone] = TIME.exec(text) ?? [];
  if (!year || !isDay(Number(year), Number(month), Number(day))) return { text: true };
  if (!time) return { date: true };
  const zoneKind = zone === undefined ? "local" : UTC_ZONES.includes(zone) ? "utc" : "offset";
  const isBeyondNanos = Number(year) < 1678 || Number(year) > 2261;
  const timestamp: TimestampSchema = { precision: fraction.length, [zoneKind]: true };
  if (isBeyondNanos) timestamp.beyondNanos = true;
  if (time.startsWith(" ") || !seconds) timestamp.informal = true;
  return { timestamp };
}

function isDay(year: number, month: number, day: number): boolean {
  const isLeapDay = month === 2 && day === 29 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return year >= 1 && day >= 1 && (isLeapDay || day <= (DAYS_IN_MONTH[month - 1] ?? 0));
}
