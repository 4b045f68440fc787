import type { Ajv, FuncKeywordDefinition } from "ajv";
import { canonicalText, compareDecimals, type Decimal, isMultiple, parseDecimal } from "../../lib/decimal.js";
import { ajv07 } from "./ajv.js";
import { isLongNumber, type LongNumber } from "./long-numbers.js";

// Replacements for the keywords and formats that ajv judges as doubles.

/** A keyword's number, as the contract has it. */
type Operand = number | LongNumber;
/** Gives the exact value of a number that ajv has met in a record. */
type ReadNumber = (value: number) => Decimal;
/** Makes the function that orders a record's number against one limit, as `compareDecimals` does. */
type Comparer = (limit: Operand) => (value: number) => number;

const BOUNDS: Record<string, { sign: string; allows: (order: number) => boolean }> = {
  maximum: { sign: "<=", allows: (order) => order <= 0 },
  minimum: { sign: ">=", allows: (order) => order >= 0 },
  exclusiveMaximum: { sign: "<", allows: (order) => order < 0 },
  exclusiveMinimum: { sign: ">", allows: (order) => order > 0 },
};
const INTEGER_FORMATS = { int32: 32n, int64: 64n };

/** For records in which every number fits a double. */
export function judgeDoubles(ajv: Ajv, hasLongLimits: boolean): void {
  const comparer: Comparer = (limit) => {
    const nearest = Number(textOf(limit));
    // Rounding preserves order, so the limit's exact digits matter only when the value equals the double that the limit
    // rounds to.
    const tie = Number.isFinite(nearest) ? compareDecimals(decimalOf(nearest), decimalOf(limit)) : 0;
    return (value) => (value === nearest ? tie : value - nearest);
  };
  // Between two doubles, ajv's own comparison is exact and quicker.
  if (hasLongLimits) replaceBounds(ajv, comparer);
  replaceMultipleOf(ajv, decimalOf);
  replaceIntegerFormats(ajv, comparer);
}

/** For records in which every number is a stand-in. See `ParsedRecord`. */
export function judgeStandIns(ajv: Ajv, read: ReadNumber): void {
  const comparer: Comparer = (limit) => {
    if (typeof limit === "number" && !Number.isFinite(limit)) return () => -limit;
    const exact = decimalOf(limit);
    return (value) => compareDecimals(read(value), exact);
  };
  replaceBounds(ajv, comparer);
  replaceMultipleOf(ajv, read);
  replaceIntegerFormats(ajv, comparer);
  const isOneOf = (allowed: unknown[]): ((value: unknown) => boolean) => {
    const texts = new Set(allowed.map((value) => canonicalJson(value, decimalOf)));
    return (value) => texts.has(canonicalJson(value, read));
  };
  replaceKeyword(ajv, {
    keyword: "const",
    error: { message: "must be equal to constant" },
    compile: (allowed: unknown) => isOneOf([allowed]),
  });
  replaceKeyword(ajv, {
    keyword: "enum",
    error: {
      message: "must be equal to one of the allowed values",
      params: ({ schemaCode }) => ajv07()._`{allowedValues: ${schemaCode}}`,
    },
    compile: isOneOf,
  });
}

function replaceBounds(ajv: Ajv, comparer: Comparer): void {
  for (const [keyword, { sign, allows }] of Object.entries(BOUNDS)) {
    replaceKeyword(ajv, {
      keyword,
      type: "number",
      error: { message: ({ schema }) => `must be ${sign} ${textOf(schema as Operand)}` },
      compile(limit: Operand) {
        const compare = comparer(limit);
        return (value: number) => allows(compare(value));
      },
    });
  }
}

function replaceMultipleOf(ajv: Ajv, read: ReadNumber): void {
  replaceKeyword(ajv, {
    keyword: "multipleOf",
    type: "number",
    error: { message: ({ schema }) => `must be a multiple of ${textOf(schema as Operand)}` },
    // In decimal, because binary division finds that 19.99 is no multiple of 0.01.
    compile(operand: Operand) {
      const step = decimalOf(operand);
      return (value: number) => isMultiple(read(value), step);
    },
  });
}

function replaceIntegerFormats(ajv: Ajv, comparer: Comparer): void {
  for (const [format, bits] of Object.entries(INTEGER_FORMATS)) {
    const half = 2n ** (bits - 1n);
    const compareWithLowest = comparer({ $number: String(-half) });
    const compareWithHighest = comparer({ $number: String(half - 1n) });
    const validate = (value: number): boolean =>
      Number.isInteger(value) && compareWithLowest(value) >= 0 && compareWithHighest(value) <= 0;
    ajv.addFormat(format, { type: "number", validate });
  }
}

function replaceKeyword(ajv: Ajv, definition: FuncKeywordDefinition & { keyword: string }): void {
  ajv.removeKeyword(definition.keyword).addKeyword({ ...definition, errors: false });
}

function textOf(operand: Operand): string {
  return typeof operand === "number" ? String(operand) : operand.$number;
}

function decimalOf(operand: Operand): Decimal {
  return parseDecimal(textOf(operand));
}

/** The same text for equal values, whatever the order of their keys and the spelling of their numbers. */
function canonicalJson(value: unknown, read: ReadNumber): string {
  if (typeof value === "number") return canonicalText(read(value));
  if (isLongNumber(value)) return canonicalText(decimalOf(value));
  if (Array.isArray(value)) return `[${value.map((item) => canonicalJson(item, read)).join()}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, member]) => `${JSON.stringify(key)}:${canonicalJson(member, read)}`);
  return `{${members.sort().join()}}`;
}
