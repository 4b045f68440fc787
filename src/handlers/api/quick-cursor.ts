import { type JsonLeaf, textOf } from "../../formats/json/tree.js";
import { UNIT_MS } from "../../lib/units.js";
import type { Cursor, CursorRules } from "./cursor.js";

const DATE = String.raw`(?:19[7-9]\d|2\d\d\d)-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])`;
const HOUR = String.raw`(?:[01]\d|2[0-3])`;
const TIME = String.raw`[T ]${HOUR}:[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[+-]${HOUR}:?[0-5]\d)?`;
const ISO_LEAF = new RegExp(`^"${DATE}(?:${TIME})?"$`);
const NUMBER = /^\d{1,30}(?:\.\d+)?$/;
// These end before the year 9999.
const UNIX = /^\d{1,11}(?:\.\d{1,9})?$/;
const UNIX_MS = /^\d{1,14}$/;

// Positions in `"2026-01-31T12:00:00.123Z"`.
const AFTER_DAY = 11;
const AFTER_SECONDS = 20;
const ZERO = 0x30;

/** A cursor that is read in full only if its rough value does not decide a comparison. */
class QuickCursor implements Cursor {
  private exact?: Cursor;

  constructor(
    readonly leaf: JsonLeaf,
    readonly kind: Cursor["kind"],
    readonly rough: number,
    private readonly rules: CursorRules,
  ) {}

  get order(): Cursor["order"] {
    return (this.exact ??= this.rules.read(this.leaf)).order;
  }

  get iso(): Cursor["iso"] {
    return (this.exact ??= this.rules.read(this.leaf)).iso;
  }
}

/**
 * The fast path of `CursorRules.read`, for ISO 8601, Unix times and numbers that are not negative. Undefined for any
 * other spelling.
 */
export function quickCursor(leaf: JsonLeaf, rules: CursorRules): Cursor | undefined {
  const format = rules.options.cursor_format;
  if ((format === undefined || format === "iso") && ISO_LEAF.test(leaf)) {
    const time = millisecondsOfIso(leaf);
    return time > 0 ? new QuickCursor(leaf, "time", time, rules) : undefined;
  }
  const text = textOf(leaf);
  if (format === undefined || format === "number")
    return NUMBER.test(text) ? new QuickCursor(leaf, "number", thousandthsOf(text), rules) : undefined;
  if (format === "unix" && UNIX.test(text)) return new QuickCursor(leaf, "time", thousandthsOf(text), rules);
  if (format === "unix-ms" && UNIX_MS.test(text)) return new QuickCursor(leaf, "time", Number(text), rules);
  return undefined;
}

/** The number times 1,000, without its fraction. */
function thousandthsOf(text: string): number {
  const dot = text.indexOf(".");
  if (dot < 0) return text.length <= 15 ? 1000 * Number(text) : Number(`${text}000`);
  return Number(text.slice(0, dot) + text.slice(dot + 1, dot + 4).padEnd(3, "0"));
}

/** The last date that was asked for, as YYYYMMDD, and its start. Records in a row often have the same date. */
const lastDay = { date: 0, midnight: NaN };

/** NaN for a day that its month does not have. */
function midnightOf(year: number, month: number, day: number): number {
  const date = 10_000 * year + 100 * month + day;
  if (date !== lastDay.date) {
    const midnight = Date.UTC(year, month - 1, day);
    lastDay.date = date;
    lastDay.midnight = day > 28 && midnight >= Date.UTC(year, month, 1) ? NaN : midnight;
  }
  return lastDay.midnight;
}

function millisecondsOfIso(leaf: JsonLeaf): number {
  const midnight = midnightOf(100 * twoDigits(leaf, 1) + twoDigits(leaf, 3), twoDigits(leaf, 6), twoDigits(leaf, 9));
  if (leaf[AFTER_DAY] === '"') return midnight;

  let time = midnight + ((twoDigits(leaf, 12) * 60 + twoDigits(leaf, 15)) * 60 + twoDigits(leaf, 18)) * UNIT_MS.s;
  let at = AFTER_SECONDS;
  if (leaf[at] === ".") {
    // The weight of each digit is 100, 10, 1, and then 0.
    for (let weight = 100; isDigit(leaf.charCodeAt(++at)); weight = Math.floor(weight / 10))
      time += weight * (leaf.charCodeAt(at) - ZERO);
  }
  const sign = leaf[at];
  if (sign !== "+" && sign !== "-") return time;
  const offset = (twoDigits(leaf, at + 1) * 60 + twoDigits(leaf, leaf.length - 3)) * UNIT_MS.m;
  return sign === "+" ? time - offset : time + offset;
}

function twoDigits(text: string, at: number): number {
  return 10 * (text.charCodeAt(at) - ZERO) + text.charCodeAt(at + 1) - ZERO;
}

function isDigit(code: number): boolean {
  return code >= ZERO && code <= ZERO + 9;
}
