import { createRequire } from "node:module";
import * as layout from "../../../formats/json/index-layout.js";
import type { JsonNode, LazyRecord } from "../../../formats/json/lazy-record.js";
import { isInteger, isMultiple, parseDecimal } from "../../../lib/decimal.js";
import { DEFER } from "../compiled-step.js";
import { type Check, type CheckContext, type Keyword, NotCompiled } from "./check.js";

const { ARRAY, ESCAPED, FALSE, NOT_ASCII, NULL, NUMBER, OBJECT, STRING, TRUE } = layout;

const KINDS_OF_TYPE: Record<string, number[]> = {
  null: [NULL],
  boolean: [FALSE, TRUE],
  number: [NUMBER],
  integer: [],
  string: [STRING],
  array: [ARRAY],
  object: [OBJECT],
};

/** The formats of ajv-formats whose time stays small on a short text. */
const TEXT_FORMATS = /^((iso-)?(date|time|date-time)|duration|uuid|email|hostname|ipv4|ipv6|uri)$/;
const MAX_FORMATTED_LENGTH = 2000;
const MAX_EXACT = 1e15;

type TextFormat = RegExp | ((text: string) => boolean);

/** The keywords about one number or text, and those about a value of any type. */
export const VALUE_KEYWORDS: Record<string, Keyword> = {
  type(type: string | string[], { record }) {
    const types = [type].flat();
    const kinds = types.flatMap((name) => KINDS_OF_TYPE[name]!).reduce((bits, kind) => bits | (1 << kind), 0);
    if (!types.includes("integer")) return (node) => (kinds & (1 << record.kindOf(node))) !== 0;
    return (node) => {
      const kind = record.kindOf(node);
      return (kinds & (1 << kind)) !== 0 || (kind === NUMBER && isWhole(record, node));
    };
  },
  enum: (allowed: unknown[], { record }) => oneOfValues(allowed, record),
  const: (allowed: unknown, { record }) => oneOfValues([allowed], record),

  minimum: bound((difference) => difference >= 0),
  maximum: bound((difference) => difference <= 0),
  exclusiveMinimum: bound((difference) => difference > 0),
  exclusiveMaximum: bound((difference) => difference < 0),
  multipleOf(operand: unknown, { record }) {
    const step = parseDecimal(String(plainNumber(operand)));
    const scale = Number(`1e${step.exponent < 0n ? -step.exponent : 0n}`);
    const scaledStep = Math.round(plainNumber(operand) * scale);
    const isShort = scale < MAX_EXACT && scaledStep < MAX_EXACT;
    return (node) => {
      if (record.kindOf(node) !== NUMBER) return true;
      const value = record.number(node);
      const scaled = Math.round(value * scale);
      if (isShort && Math.abs(scaled) < MAX_EXACT) return scaled / scale === value && scaled % scaledStep === 0;
      return isMultiple(parseDecimal(record.json(node)), step);
    };
  },

  minLength: (least: number, context) => (node) =>
    context.record.kindOf(node) !== STRING || lengthOf(context, node) >= least,
  maxLength: (most: number, context) => (node) =>
    context.record.kindOf(node) !== STRING || lengthOf(context, node) <= most,
  pattern(pattern: string, { record, isTenants }) {
    if (isTenants) throw new NotCompiled("pattern, whose time must be limited for a tenant");
    const regex = new RegExp(pattern, "u");
    return (node) => record.kindOf(node) !== STRING || regex.test(record.text(node));
  },
  format(name: string, context) {
    const { record } = context;
    if (/^(float|double)$/.test(name)) return undefined;
    if (/^int(32|64)$/.test(name)) return integerOfBits(BigInt(name.slice("int".length)), record);
    if (!TEXT_FORMATS.test(name)) throw new NotCompiled(`the format ${name}`);
    const test = textFormat(name);
    return (node) => {
      if (record.kindOf(node) !== STRING) return true;
      const text = record.text(node);
      if (text.length > MAX_FORMATTED_LENGTH) throw DEFER;
      context.spend(text.length);
      return test(text);
    };
  },
};

function isWhole(record: LazyRecord, node: JsonNode): boolean {
  const value = record.number(node);
  if (!Number.isNaN(value)) return Number.isInteger(value);
  const text = record.json(node);
  return /^-?\d+$/.test(text) || isInteger(parseDecimal(text));
}

function integerOfBits(bits: bigint, record: LazyRecord): Check {
  const half = 2n ** (bits - 1n);
  const nearestHalf = Number(half);
  return (node) => {
    if (record.kindOf(node) !== NUMBER) return true;
    const value = record.number(node);
    if (!Number.isNaN(value)) return Number.isInteger(value) && value >= -nearestHalf && value < nearestHalf;
    const text = record.json(node);
    if (!/^-?\d{1,20}$/.test(text)) throw DEFER;
    return BigInt(text) >= -half && BigInt(text) < half;
  };
}

function plainNumber(operand: unknown): number {
  if (typeof operand !== "number" || !Number.isFinite(operand))
    throw new NotCompiled("a number of more than 15 digits");
  return operand;
}

/** Rounding keeps order, so a long number compares as its nearest double does, unless that double is the limit. */
function bound(allows: (difference: number) => boolean): Keyword {
  return (operand: unknown, { record }) => {
    const limit = plainNumber(operand);
    return (node) => {
      if (record.kindOf(node) !== NUMBER) return true;
      const value = record.number(node);
      if (!Number.isNaN(value)) return allows(value - limit);
      const nearest = Number(record.json(node));
      if (nearest === limit) throw DEFER;
      return allows(nearest - limit);
    };
  };
}

function oneOfValues(values: unknown[], record: LazyRecord): Check {
  if (values.some((value) => typeof value === "object" && value !== null))
    throw new NotCompiled("an object, a list or a long number in enum or const");
  const allowed = new Set(values);
  return (node) => {
    const kind = record.kindOf(node);
    if (kind === STRING) return allowed.has(record.text(node));
    if (kind !== NUMBER) return kind < NUMBER && allowed.has(kind === NULL ? null : kind === TRUE);
    const value = record.number(node);
    if (!Number.isNaN(value)) return allowed.has(value);
    if (allowed.has(Number(record.json(node)))) throw DEFER;
    return false;
  };
}

/** In code points. */
function lengthOf(context: CheckContext, node: JsonNode): number {
  const { record } = context;
  const bytes = record.endOf(node) - record.startOf(node) - '""'.length;
  if ((record.flagsOf(node) & (ESCAPED | NOT_ASCII)) === 0) return bytes;
  context.spend(bytes >> 3);
  const text = record.text(node);
  return text.length - (text.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}

function textFormat(name: string): (text: string) => boolean {
  const { fullFormats } = createRequire(import.meta.url)("ajv-formats/dist/formats.js") as {
    fullFormats: Record<string, TextFormat | { validate: TextFormat }>;
  };
  const entry = fullFormats[name]!;
  const format = "validate" in entry ? entry.validate : entry;
  return format instanceof RegExp ? (text) => format.test(text) : format;
}
