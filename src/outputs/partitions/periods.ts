import { type TimeZone, timeZoneOf } from "../../formats/parquet/time-zone.js";
import type { PartitionLevel } from "../../schema/config/partition-by.js";

const ISO_TIME =
  /^\d{4}-\d\d-\d\d(?:[Tt ](?:[01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?: ?(?:[Zz]|UTC|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?))?)?$/;
/** Seconds, milliseconds, microseconds or nanoseconds from September 2001 to 2286, where the length tells the unit. */
const EPOCH = /^[1-9]\d{9}(?:\d{3}){0,3}(?:\.\d+)?$/;
const LENGTHS = { year: 4, month: 7, day: 10, hour: 13 };
const DATE_LENGTH = 10;
const MINUTE_LENGTH = 16;
const HOUR = 3600;
const MAX_KEPT = 100_000;

/** Names the hour, day, month or year of a time: `2026-06-13-05`, `2026-06-13`, `2026-06` or `2026`. */
export class Periods {
  private readonly zone: TimeZone | undefined;
  private readonly length: number;
  /** By the hours since 1970 on the zone's clock. */
  private readonly names = new Map<number, string>();
  /** By a date's digits: its start in seconds since 1970, or NaN if there is no such day. */
  private readonly days = new Map<number, number>();

  constructor({ by, timezone = "UTC" }: PartitionLevel) {
    this.zone = timeZoneOf(timezone);
    this.length = LENGTHS[by!];
  }

  /** Undefined if the text is no time. A date, or a time with no zone, counts as it is written. */
  ofText(text: string): string | undefined {
    if (!ISO_TIME.test(text)) return EPOCH.test(text) ? this.ofInstant(Number(text.slice(0, 10))) : undefined;
    const day = this.startOfDay(text);
    if (Number.isNaN(day)) return undefined;
    if (text.length === DATE_LENGTH) return this.ofClock(day);
    const clock = day + HOUR * twoDigits(text, 11) + 60 * twoDigits(text, 14);
    const offset = offsetOf(text);
    return offset === undefined ? this.ofClock(clock) : this.ofInstant(clock - offset);
  }

  /** Takes seconds since 1970. */
  ofInstant(instant: number): string {
    return this.ofClock(instant + (this.zone?.(instant).seconds ?? 0));
  }

  private ofClock(seconds: number): string {
    const hour = Math.floor(seconds / HOUR);
    let name = this.names.get(hour);
    if (name === undefined) {
      const iso = new Date(1000 * HOUR * hour).toISOString();
      // A year before 0 or after 9999 has more characters.
      name = iso.slice(0, this.length + iso.indexOf("T") - DATE_LENGTH).replace("T", "-");
      if (this.names.size >= MAX_KEPT) this.names.clear();
      this.names.set(hour, name);
    }
    return name;
  }

  private startOfDay(text: string): number {
    const day = twoDigits(text, 8);
    const digits = 1e6 * twoDigits(text, 0) + 1e4 * twoDigits(text, 2) + 100 * twoDigits(text, 5) + day;
    let start = this.days.get(digits);
    if (start === undefined) {
      const date = new Date(text.slice(0, DATE_LENGTH));
      start = date.getUTCDate() === day ? date.getTime() / 1000 : NaN;
      if (this.days.size >= MAX_KEPT) this.days.clear();
      this.days.set(digits, start);
    }
    return start;
  }
}

/** In seconds. Undefined if the ISO time has no zone. */
function offsetOf(text: string): number | undefined {
  if (text.charCodeAt(text.length - 1) > "9".charCodeAt(0)) return 0;
  for (let at = text.length - "+00".length; at >= MINUTE_LENGTH; at--) {
    if (text[at] !== "+" && text[at] !== "-") continue;
    const minutes = text.length - at > "+00".length ? twoDigits(text, text.length - 2) : 0;
    return (text[at] === "-" ? -1 : 1) * (HOUR * twoDigits(text, at + 1) + 60 * minutes);
  }
  return undefined;
}

function twoDigits(text: string, at: number): number {
  return 10 * (text.charCodeAt(at) & 15) + (text.charCodeAt(at + 1) & 15);
}
