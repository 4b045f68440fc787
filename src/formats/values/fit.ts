import type { PinnedType } from "../../schema/config/output-pins.js";
import { numberSchemaOf } from "../record-schema/scalars.js";

const NUMBER = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
const EXPONENT = /[eE]/;
const FINER_THAN_MICROS = /(\.\d{6})(\d+)/;
/** A number that is spelt with fewer characters, and no exponent, fits these whatever its digits. */
const SHORT = { integer: 19, double: 300 };

/** Whether every value that `source.columns` lets through fits the type. */
export function takesAll({ type }: PinnedType): boolean {
  return type === "string" || type === "boolean" || type === "date";
}

/**
 * A leaf of JSON as a column of this type holds it: as it is, or without the zeros for which there is no room.
 * Undefined if it does not fit.
 */
export function fitted(json: string, pinned: PinnedType): string | undefined {
  if (pinned.type === "datetime") {
    const finer = FINER_THAN_MICROS.exec(json)?.[2];
    if (finer === undefined) return json;
    return Number(finer) === 0 ? json.replace(FINER_THAN_MICROS, "$1") : undefined;
  }
  if (!isNumber(json)) return undefined;
  if (pinned.type === "decimal") return fittedDecimal(json, pinned.precision - pinned.scale, pinned.scale);
  if (pinned.type === "integer")
    return json.length < SHORT.integer || !numberSchemaOf(json).beyondInt64 ? json : undefined;
  if (json.length < SHORT.double && !EXPONENT.test(json)) return json;
  const double = Number(json);
  const underflows = double === 0 && /^[^eE]*[1-9]/.test(json);
  return Number.isFinite(double) && !underflows ? json : undefined;
}

export function nameOfPinned(pinned: PinnedType): string {
  if (pinned.type === "decimal") return `decimal(${pinned.precision},${pinned.scale})`;
  if (pinned.type === "integer") return "a 64-bit integer";
  return pinned.type === "datetime" ? "a timestamp in microseconds" : `a ${pinned.type}`;
}

function isNumber(json: string): boolean {
  return json[0] === "-" || (json[0]! >= "0" && json[0]! <= "9");
}

function fittedDecimal(json: string, digits: number, scale: number): string | undefined {
  if (!EXPONENT.test(json)) {
    const point = json.indexOf(".");
    if (point < 0 ? json.length <= digits : point <= digits && json.length - point - 1 <= scale) return json;
  }
  const spelt = numberSchemaOf(json);
  if (spelt.digits <= digits && spelt.scale <= scale) return json;

  const [, sign = "", whole = "", fraction = "", exponent = "0"] = NUMBER.exec(json)!;
  const all = whole + fraction;
  const first = all.search(/[1-9]/);
  if (first < 0) return "0";
  let end = all.length;
  while (all[end - 1] === "0") end--;
  const significant = all.slice(first, end);
  const before = whole.length + Number(exponent) - first;
  if (before > digits || significant.length - before > scale) return undefined;
  if (before >= significant.length) return sign + significant.padEnd(before, "0");
  if (before <= 0) return `${sign}0.${"0".repeat(-before)}${significant}`;
  return `${sign}${significant.slice(0, before)}.${significant.slice(before)}`;
}
