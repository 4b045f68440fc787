import { canonicalText, type Decimal, fitsDouble, isInteger, isNumberText, parseDecimal } from "../../lib/decimal.js";
import type { KeyPath } from "./fault.js";

// A long number is one that a double would change. This file carries such numbers to a contract's validator.

/** A long number in a contract. It is plain JSON, so it keeps its digits wherever a config is stored, sent or digested. */
export interface LongNumber {
  $number: string;
}

/** The keywords whose value is one number that a record's numbers are compared with. */
export const NUMBER_KEYWORDS = ["maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf"];

export function isLongNumber(value: unknown): value is LongNumber {
  const digits = (value as Partial<LongNumber> | null | undefined)?.$number;
  return typeof digits === "string" && isNumberText(digits) && Object.keys(value as object).length === 1;
}

/** Whether a number at this place in a contract decides which records pass. One under `examples` does not. */
export function isComparedWithRecords(at: KeyPath): boolean {
  return NUMBER_KEYWORDS.includes(String(at.at(-1))) || at.includes("const") || at.includes("enum");
}

export interface ParsedRecord {
  value: unknown;
  /** Present if the record has a long number. Every number in `value` is then a stand-in, and a key of this map. */
  numbers?: Map<number, Decimal>;
}

// Up to 15 digits with an exponent below 100 always fit a double. The first two patterns rule out most records.
// V8 skips through a text with patterns of a fixed length, and does not with `{16}`.
const SIXTEEN_DIGITS = new RegExp("[\\d.]".repeat(16));
const EXPONENT = /\d[eE][\d+-]\d\d/;
/** This may also match inside a string. */
const MAYBE_LONG = /(?:^|[:,[])\s*(-?(?:\d[\d.]{15}|\d[\d.]*[eE][+-]?\d{3})[\d.eE+-]*)/g;
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;
const PLAIN_INTEGER = /^-?\d+$/;

/** Makes the function that parses a record for this contract. Stand-ins are slow, so it uses them only where it must. */
export function recordParser(contract: Record<string, unknown>): (json: string) => ParsedRecord {
  const { operands, needsEveryDigit } = numbersOf(contract);
  function mayBeMisjudged(text: string): boolean {
    // Rounding is harmless for a long integer, such as an id, unless it rounds to one of the contract's operands: it
    // stays an integer, and compares the same with every other operand.
    if (!needsEveryDigit && PLAIN_INTEGER.test(text) && !operands.has(Number(text))) return false;
    return isNumberText(text) && !fitsDouble(text);
  }
  function needsStandIns(json: string): boolean {
    if (!SIXTEEN_DIGITS.test(json) && !EXPONENT.test(json)) return false;
    MAYBE_LONG.lastIndex = 0;
    for (let match = MAYBE_LONG.exec(json); match; match = MAYBE_LONG.exec(json)) {
      if (mayBeMisjudged(match[1]!)) return true;
    }
    return false;
  }
  return (json) => (needsStandIns(json) ? parseWithStandIns(json) : { value: JSON.parse(json) });
}

/** The doubles that a contract may compare a number with, and whether it has a keyword that does more than that. */
function numbersOf(contract: Record<string, unknown>): { operands: Set<number>; needsEveryDigit: boolean } {
  // The ends of the format int64, and what the largest numbers round to.
  const operands = new Set([2 ** 63, -(2 ** 63), Infinity, -Infinity]);
  let needsEveryDigit = false;
  function collect(value: unknown): void {
    if (typeof value === "number") operands.add(value);
    if (isLongNumber(value)) operands.add(Number(value.$number));
    if (typeof value !== "object" || value === null) return;
    needsEveryDigit ||= "multipleOf" in value || "uniqueItems" in value;
    Object.values(value).forEach(collect);
  }
  collect(contract);
  return { operands, needsEveryDigit };
}

/**
 * Parses JSON with each number replaced by a small stand-in. Equal numbers share a stand-in, and only integers get
 * integer stand-ins, so ajv's own `type` and `uniqueItems` stay exact.
 */
function parseWithStandIns(json: string): ParsedRecord {
  const numbers = new Map<number, Decimal>();
  const standIns = new Map<string, number>();
  function standInFor(number: Decimal): number {
    const key = canonicalText(number);
    const standIn = standIns.get(key) ?? standIns.size + (isInteger(number) ? 0 : 0.5);
    standIns.set(key, standIn);
    numbers.set(standIn, number);
    return standIn;
  }

  let isInString = false;
  const replaced = json.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || token === '"' ? token : String(standInFor(parseDecimal(token)));
  });
  return { value: JSON.parse(replaced), numbers };
}
