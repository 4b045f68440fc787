import { quote } from "../../lib/words.js";
import type { Fault } from "./fault.js";

/** Formats that are a name, not a pattern. */
export const NAMED_DATE_FORMATS = ["iso", "excel", "excel-1904", "unix", "unix-ms"] as const;

const TOKENS: Readonly<Record<string, string>> = {
  YYYY: "(?<year>\\d{4})",
  MMMM: "(?<month>[a-z]{3,9})",
  MMM: "(?<month>[a-z]{3,9})",
  MM: "(?<month>\\d{1,2})",
  M: "(?<month>\\d{1,2})",
  DD: "(?<day>\\d{1,2})",
  D: "(?<day>\\d{1,2})",
  HH: "(?<hour>\\d{1,2})",
  H: "(?<hour>\\d{1,2})",
  hh: "(?<hour>\\d{1,2})",
  h: "(?<hour>\\d{1,2})",
  mm: "(?<minute>\\d{2})",
  ss: "(?<second>\\d{2})",
  SSS: "(?<fraction>\\d+)",
  A: "(?<meridiem>[ap]m)",
  Z: "(?<zone>Z|UTC|GMT|[+-]\\d{2}(?::?\\d{2})?)",
};

const TOKEN = new RegExp(`YYYY|\\d\\dYY|${Object.keys(TOKENS).join("|")}|\\[[^\\]]*\\]|[^]`, "g");
const escape = (text: string): string => text.replace(/[^\p{L}\p{N}\s]/gu, "\\$&");

export function dateTokens(pattern: string): string[] {
  return pattern.replace(/\[[^\]]*\]|[yd]/g, (t) => (t.length === 1 ? t.toUpperCase() : t)).match(TOKEN) ?? [];
}

/** What is wrong with a format that is neither one of `names` nor a pattern. */
export function dateFormatFault(format: string, names: readonly string[]): Omit<Fault, "at"> | undefined {
  const reason = names.includes(format) || compileDatePattern(format);
  if (typeof reason !== "string") return undefined;
  const hint = `Write a pattern such as DD/MM/YYYY HH:mm:ss, or one of: ${names.join(", ")}.`;
  return { message: `${quote(format)} is not a date format: ${reason}`, hint };
}

/** Compiles a pattern such as `DD/MM/YYYY HH:mm`. Returns the reason when it cannot. */
export function compileDatePattern(pattern: string): RegExp | string {
  const tokens = dateTokens(pattern);
  let source = "";
  for (const [index, token] of tokens.entries()) {
    const known = TOKENS[token];
    // In `YYYYMMDD` only their width tells the parts apart.
    const packed = [tokens[index - 1], tokens[index + 1]].some((next) => /^(\d\dYY|[YMDHhms]{2,4})$/.test(next ?? ""));
    if (known) source += packed ? known.replace("{1,2}", "{2}") : known;
    else if (/^\d\dYY$/.test(token)) source += `(?<year${token.slice(0, 2)}>\\d{2})`;
    else if (token === "Y") return "a two-digit year needs its century, as in 20YY";
    else if (/^[a-su-z]$/i.test(token)) return `"${token}" is not a token; put literal letters in [brackets]`;
    else source += escape(token.length > 1 ? token.slice(1, -1) : token);
  }
  const parts = [...source.matchAll(/\(\?<([a-z]+)/g)].map((match) => match[1]);
  if (new Set(parts).size < parts.length) return "a part appears twice (MM is the month, mm the minute)";
  if (!["year", "month", "day"].every((part) => parts.includes(part))) return "it needs a year, a month and a day";
  if (parts.includes("hour") !== parts.includes("minute")) return "a time needs both HH and mm";
  return new RegExp(`^${source}$`, "i");
}
