import type { TimeStyle } from "./styles.js";

const DAY_MS = 86_400_000;
/** 1 January 1970 as a serial number of each epoch. */
export const UNIX_DAY = 25_569;
export const UNIX_DAY_1904 = 24_107;
/** The 1900 epoch counts 29 February 1900, which did not exist. */
const FALSE_LEAP_DAY = 60;
/** Under a format with no date, fewer days than these are a sum of hours, and more are a date that is not shown. */
const MAX_UNSHOWN_DAYS = 366;
const MAX_CACHED_DAYS = 50_000;
const ISO = /^(?:(\d{4}-\d\d-\d\d)(?:T|$))?(?:T?(\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?(Z?))?$/;
const TWO_DIGITS = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, "0"));

/** Writes a workbook's dates and times as ISO 8601, to the millisecond. A part that the format hides is kept. */
export class Calendar {
  private readonly dates = new Map<number, string | undefined>();

  constructor(private readonly is1904: boolean) {}

  /** Undefined for a number that is no date. */
  fromSerial(serial: number, style: TimeStyle): string | undefined {
    const ms = Math.round(serial * DAY_MS);
    const day = Math.floor(ms / DAY_MS);
    if (style === "duration" || (style === "time" && day < MAX_UNSHOWN_DAYS))
      return ms < 0 ? `-${clockOf(-ms)}` : clockOf(ms);
    const time = ms - day * DAY_MS;
    const date = this.dateOf(day);
    if (date === undefined) return day === 0 && time > 0 ? clockOf(time) : undefined;
    return style === "date" && time === 0 ? date : `${date}T${clockOf(time)}`;
  }

  /** For the cells that strict workbooks store as ISO 8601. One with an offset from UTC stays as it is. */
  fromIso(text: string, style: TimeStyle | undefined): string {
    const match = ISO.exec(text);
    if (!match) return text;
    const [, date, hours, minutes = 0, seconds = 0, zone = ""] = match;
    const time = (Number(hours ?? 0) * 3600 + Number(minutes) * 60 + Number(seconds)) / 86_400;
    if (date === undefined) return this.fromSerial(time, "time") ?? text;
    const shown = style ?? (hours === undefined ? "date" : "datetime");
    const day = this.serialOf(Date.parse(date) / DAY_MS);
    // A date that does not exist, such as 30 February, stays as it is too.
    if (day !== 0 && this.dateOf(day) !== date) return text;
    const written = this.fromSerial(day + time, shown) ?? text;
    return written.includes("T") ? written.replace(/Z?$/, zone) : written;
  }

  private serialOf(unixDay: number): number {
    if (this.is1904) return unixDay + UNIX_DAY_1904;
    const day = unixDay + UNIX_DAY;
    return day > 0 && day <= FALSE_LEAP_DAY ? day - 1 : day;
  }

  private dateOf(day: number): string | undefined {
    const known = this.dates.get(day);
    if (known !== undefined) return known;
    const date = new Date(this.unixDayOf(day) * DAY_MS);
    const year = date.getUTCFullYear();
    const text = year >= 1 && year <= 9999 ? date.toISOString().slice(0, 10) : undefined;
    if (this.dates.size < MAX_CACHED_DAYS) this.dates.set(day, text);
    return text;
  }

  /** Excel shows no date before 1900. The programs that write one count back from 30 December 1899. */
  private unixDayOf(day: number): number {
    if (this.is1904) return day - UNIX_DAY_1904;
    if (day === 0 || day === FALSE_LEAP_DAY) return NaN;
    return day - UNIX_DAY + (day > 0 && day < FALSE_LEAP_DAY ? 1 : 0);
  }
}

function clockOf(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const hours = Math.floor(seconds / 3600);
  const clock = `${TWO_DIGITS[hours] ?? hours}:${TWO_DIGITS[Math.floor(seconds / 60) % 60]}:${TWO_DIGITS[seconds % 60]}`;
  return ms % 1000 === 0 ? clock : `${clock}.${String(ms % 1000).padStart(3, "0")}`;
}
