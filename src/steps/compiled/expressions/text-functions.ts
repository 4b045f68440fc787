import { DEFER } from "../compiled-step.js";
import { fromBase64, toBase64 } from "./base64.js";
import { type Builtin, type Call, unary } from "./builtin.js";
import { integerOf, wholeNumber } from "./fractions.js";
import { type Evaluation, List, type Value } from "./values.js";

const SURROGATE = /[\ud800-\udfff]/;
const NEEDS_TRIMMING = /^ | $|[\t\n\r]| {2}/;

/** JSONata counts code points. Most text has one in each unit, and can be indexed as it is. */
function charactersOf(text: string, evaluation: Evaluation): string | string[] {
  if (!SURROGATE.test(text)) return text;
  evaluation.spend(text.length);
  return Array.from(text);
}

function integerIn(value: Value, evaluation: Evaluation): number {
  return integerOf(evaluation.number(value));
}

const substring: Call = (evaluation, value, first, count) => {
  let start = integerIn(first, evaluation);
  const length = count === undefined ? Infinity : integerIn(count, evaluation);
  if (value === undefined) return undefined;
  if (length <= 0) return evaluation.text(value).slice(0, 0);
  const characters = charactersOf(evaluation.text(value), evaluation);
  if (start < 0) start = Math.max(characters.length + start, 0);
  const part = characters.slice(start, start + length);
  return typeof part === "string" ? part : part.join("");
};

const pad: Call = (evaluation, value, size, filler) => {
  const width = integerIn(size, evaluation);
  const padding = (filler !== undefined && evaluation.text(filler)) || " ";
  if (value === undefined) return undefined;
  if (SURROGATE.test(padding)) throw DEFER;
  const text = evaluation.text(value);
  evaluation.spendOnText(Math.abs(width));
  const units = Math.abs(width) + text.length - charactersOf(text, evaluation).length;
  return width > 0 ? text.padEnd(units, padding) : text.padStart(units, padding);
};

const join: Call = (evaluation, list, between) => {
  const separator = between === undefined ? "" : evaluation.text(between);
  if (list === undefined) return undefined;
  const texts = evaluation.items(list).map((item) => evaluation.text(item));
  evaluation.spendOnText(texts.length * separator.length);
  return texts.join(separator);
};

function trimmed(text: string): string {
  return NEEDS_TRIMMING.test(text) ? text.replace(/[ \t\n\r]+/g, " ").replace(/^ | $/g, "") : text;
}

/** A function that looks for its second operand in its first. */
function searching(
  operands: number,
  call: (evaluation: Evaluation, text: string, token: string, third: Value) => Value,
): Builtin {
  return {
    takes: [operands, operands],
    takesContext: true,
    compile: () => (evaluation, value, sought, third) => {
      const token = evaluation.text(sought);
      if (third !== undefined) evaluation.text(third);
      if (value === undefined) return undefined;
      const text = evaluation.text(value);
      evaluation.spendOnText((text.length * token.length) / 16);
      return call(evaluation, text, token, third);
    },
  };
}

function split(evaluation: Evaluation, text: string, separator: string): string[] {
  evaluation.spend(text.length >> 2);
  return text.split(separator);
}

export const TEXT_FUNCTIONS: Record<string, Builtin> = {
  string: unary((evaluation, value) => evaluation.asText(value)),
  uppercase: unary((evaluation, value) => evaluation.text(value).toUpperCase()),
  lowercase: unary((evaluation, value) => evaluation.text(value).toLowerCase()),
  trim: unary((evaluation, value) => trimmed(evaluation.text(value))),
  length: unary((evaluation, value) => wholeNumber(charactersOf(evaluation.text(value), evaluation).length)),
  base64encode: unary((evaluation, value) => toBase64(evaluation.text(value))),
  base64decode: unary((evaluation, value) => {
    const text = fromBase64(evaluation.text(value));
    if (text === undefined) throw DEFER;
    return text;
  }),
  substring: { takes: [2, 3], takesContext: true, takesNumberSecond: true, compile: () => substring },
  pad: { takes: [2, 3], takesContext: true, takesNumberSecond: true, compile: () => pad },
  join: { takes: [1, 2], compile: () => join },
  contains: searching(2, (_, text, token) => text.includes(token)),
  substringBefore: searching(2, (_, text, token) => {
    const at = text.indexOf(token);
    return at < 0 ? text : text.slice(0, at);
  }),
  substringAfter: searching(2, (_, text, token) => {
    const at = text.indexOf(token);
    return at < 0 ? text : text.slice(at + token.length);
  }),
  split: searching(2, (evaluation, text, token) => new List(split(evaluation, text, token), "array")),
  replace: searching(3, (evaluation, text, token, third) => {
    if (token === "") throw DEFER;
    const replacement = evaluation.text(third);
    if (!text.includes(token)) return text;
    const parts = split(evaluation, text, token);
    evaluation.spendOnText(parts.length * replacement.length);
    return parts.join(replacement);
  }),
};
