import { type JsonLeaf, textOf } from "../../formats/json/tree.js";
import { ISO_PARTS, writeDate } from "../../formats/values/date-writer.js";
import { dateReader, readDate } from "../../formats/values/dates.js";
import { HarvesterError } from "../../lib/problem.js";
import { millisecondsOf } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import type { Incremental } from "../../schema/sources/api.js";

/** A cursor as the source spelled it, with a sort key. */
export interface Cursor {
  leaf: JsonLeaf;
  kind: "time" | "number" | "text";
  /** The sort key: seconds or the number, times `SCALE` so that no digit is lost. A text cursor sorts as itself. */
  readonly order: bigint | string;
  /**
   * The order as a double, in milliseconds for a time, and NaN for text. Rounding keeps the order, but may make close
   * cursors equal.
   */
  rough: number;
  readonly iso?: string;
}

const DECIMALS = 18;
const SCALE = 10n ** BigInt(DECIMALS);
const MILLISECOND = SCALE / 1000n;
const NUMBER = /^(-?\d{1,80})(?:\.(\d+))?(?:e([+-]?\d\d?))?$/i;

/** Reads, orders and spells the cursors of one config. */
export class CursorRules {
  private readonly readTime: (text: string) => string | undefined;

  constructor(readonly options: Incremental) {
    const format = options.cursor_format;
    const plain = (text: string): string | undefined => {
      const date = readDate(text);
      return date?.dmy === date?.mdy && !/^\d\d?[-/.] ?\d/.test(text) ? date?.dmy : undefined;
    };
    this.readTime =
      format === undefined ? plain : /^(number|text)$/.test(format) ? () => undefined : dateReader(format);
  }

  /** Throws rather than guess an order, since a wrong one would lose records. */
  read(leaf: JsonLeaf): Cursor {
    const format = this.options.cursor_format;
    const text = textOf(leaf);
    if (format === "text") return { leaf, kind: "text", order: text, rough: NaN };
    if ((format ?? "number") === "number" && NUMBER.test(text)) return numberCursor(text, leaf);
    const iso = this.readTime(text);
    if (iso) return timeCursor(iso, leaf);
    const hint = 'Set incremental.cursor_format to its date pattern, or to "text" if it sorts letter by letter.';
    throw new HarvesterError(
      "CURSOR_INVALID",
      `the cursor ${quote(text)} is not ${format ?? "a number or a plain date"}`,
      hint,
    );
  }

  /** The low watermark for the next request: the cursor minus the lookback, in the source's format. */
  floorOf(cursor: Cursor): Cursor {
    const { lookback, cursor_format } = this.options;
    if (!lookback) return cursor;
    const like = (text: string): JsonLeaf => (cursor.leaf.startsWith('"') ? JSON.stringify(text) : text);
    if (cursor.kind === "number" && typeof lookback === "number")
      return this.read(like(unscaled((cursor.order as bigint) - BigInt(lookback) * SCALE)));
    if (cursor.kind !== "time" || typeof lookback === "number") {
      const hint =
        'A time takes a duration, and a number a number. For Unix times set cursor_format to "unix" or "unix-ms".';
      throw new HarvesterError("CURSOR_INVALID", `incremental.lookback does not fit the cursor ${cursor.leaf}`, hint);
    }
    const iso = isoLike(cursor.iso!, (cursor.order as bigint) - BigInt(millisecondsOf(lookback)) * MILLISECOND);
    if (cursor_format === undefined || cursor_format === "iso")
      return timeCursor(iso, JSON.stringify(cursor.leaf[11] === " " ? iso.replace("T", " ") : iso));
    return this.read(like(textOf(spellTime(timeCursor(iso), cursor_format))));
  }
}

function numberCursor(text: string, leaf: JsonLeaf): Cursor {
  const order = scaled(text);
  return { leaf, kind: "number", order, rough: roughly(order) };
}

export function timeCursor(iso: string, leaf = JSON.stringify(iso)): Cursor {
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction = "", zone] = ISO_PARTS.exec(iso)!;
  const ms =
    Date.parse(`${year}-${month}-${day}`) + ((Number(hour) * 60 + Number(minute)) * 60 + Number(second)) * 1000;
  const order = BigInt(ms - offsetMs(zone)) * MILLISECOND + BigInt(fraction.padEnd(DECIMALS, "0").slice(0, DECIMALS));
  return { leaf, kind: "time", order, rough: roughly(order), iso };
}

/** Formats a cursor for a request. Coarser formats round down, so that no record is skipped. */
export function spellTime({ leaf, order, iso }: Cursor, format: string | undefined): JsonLeaf {
  if (format === undefined) return leaf;
  if (iso === undefined) {
    const hint = 'If it is a Unix time, set incremental.cursor_format to "unix" or "unix-ms".';
    throw new HarvesterError(
      "CURSOR_INVALID",
      `the cursor ${leaf} is not a time, and cannot be spelled as ${format}`,
      hint,
    );
  }
  if (format === "unix" || format === "unix-ms")
    return String((order as bigint) / (format === "unix" ? SCALE : MILLISECOND));
  return JSON.stringify(format === "iso" ? iso : writeDate(iso, format));
}

function roughly(order: bigint): number {
  return Number(order / MILLISECOND);
}

export function isBefore(a: Cursor, b: Cursor): boolean {
  if (a.kind === b.kind) {
    if (a.kind !== "text" && a.rough !== b.rough) return a.rough < b.rough;
    return a.leaf !== b.leaf && a.order < b.order;
  }
  const hint = "Spell incremental.initial as the records spell their cursor, or set incremental.cursor_format.";
  throw new HarvesterError("CURSOR_INVALID", `the cursors ${a.leaf} and ${b.leaf} cannot be compared`, hint);
}

/** Formats the time `order` as ISO 8601, with the zone and the precision of `model`. */
function isoLike(model: string, order: bigint): string {
  const zone = ISO_PARTS.exec(model)![8] ?? "";
  const local = new Date(Number(order / SCALE) * 1000 + offsetMs(zone)).toISOString().slice(0, 19);
  const fraction = String(((order % SCALE) + SCALE) % SCALE).padStart(DECIMALS, "0");
  return `${local}.${fraction}`.slice(0, model.length - zone.length) + zone;
}

function offsetMs(zone: string | undefined): number {
  if (!zone || zone === "Z") return 0;
  return (zone.startsWith("-") ? -1 : 1) * (Number(zone.slice(1, 3)) * 60 + Number(zone.slice(4))) * 60_000;
}

function scaled(text: string): bigint {
  const [, whole, fraction = "", exponent = 0] = NUMBER.exec(text)!;
  const shift = DECIMALS + Number(exponent) - fraction.length;
  return shift >= 0
    ? BigInt(whole + fraction) * 10n ** BigInt(shift)
    : BigInt(whole + fraction) / 10n ** BigInt(-shift);
}

function unscaled(order: bigint): string {
  const size = order < 0n ? -order : order;
  const fraction = String(size % SCALE)
    .padStart(DECIMALS, "0")
    .replace(/0+$/, "");
  return `${order < 0n ? "-" : ""}${size / SCALE}${fraction && `.${fraction}`}`;
}
