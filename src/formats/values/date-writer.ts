import { dateTokens } from "../../schema/config/date-format.js";
import { MONTHS } from "./dates.js";

export const ISO_PARTS = /^(\d{4})-(\d\d)-(\d\d)(?:T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(Z|[+-]\d\d:\d\d)?)?$/;

/** Spells an ISO 8601 date by a pattern such as `DD/MM/YYYY HH:mm`, in the zone that it has. */
export function writeDate(iso: string, pattern: string): string {
  const [, year = "", month = "", day = "", hour = "00", minute = "00", second = "00", fraction = "", zone = "Z"] =
    ISO_PARTS.exec(iso)!;
  const name = MONTHS[Number(month) - 1]!.replace(/^./, (first) => first.toUpperCase());
  const clockHour = String(Number(hour) % 12 || 12);
  const parts: Partial<Record<string, string>> = {
    YYYY: year,
    MMMM: name,
    MMM: name.slice(0, 3),
    MM: month,
    M: String(Number(month)),
    DD: day,
    D: String(Number(day)),
    HH: hour,
    H: String(Number(hour)),
    hh: clockHour.padStart(2, "0"),
    h: clockHour,
    A: Number(hour) < 12 ? "AM" : "PM",
    mm: minute,
    ss: second,
    SSS: fraction.padEnd(3, "0").slice(0, 3),
    Z: zone,
  };
  const spell = (token: string): string =>
    parts[token] ?? (/^\d\dYY$/.test(token) ? year.slice(2) : token.length > 1 ? token.slice(1, -1) : token);
  return dateTokens(pattern).map(spell).join("");
}
