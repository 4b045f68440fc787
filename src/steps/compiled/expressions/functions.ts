import * as layout from "../../../formats/json/index-layout.js";
import { DEFER } from "../compiled-step.js";
import { type Builtin, type Call, unary } from "./builtin.js";
import { DATE_FUNCTIONS } from "./date-functions.js";
import {
  absolute,
  compare,
  dividedBy,
  type Exact,
  integerOf,
  parseNumber,
  plus,
  rounded,
  wholeNumber,
} from "./fractions.js";
import { compileMatching } from "./patterns.js";
import type { Plan } from "./plan.js";
import { TEXT_FUNCTIONS } from "./text-functions.js";
import { type Evaluation, List, Members, type Value } from "./values.js";

const { ARRAY, OBJECT, STRING } = layout;

/** By kind. */
const TYPE_NAMES = ["null", "boolean", "boolean", "number", "string", "array", "object"];
const ZERO = wholeNumber(0);

function plain(least: number, most: number, call: Call): Builtin {
  return { takes: [least, most], compile: () => call };
}

function ofNumbers(compute: (numbers: Exact[]) => Exact, ifEmpty?: Exact): Builtin {
  return unary((evaluation, list) => {
    const numbers = evaluation.items(list).map((item) => evaluation.number(item));
    return numbers.length === 0 ? ifEmpty : compute(numbers);
  });
}

const total = (numbers: Exact[]): Exact => numbers.reduce(plus);

/** Adding zero defers a number that is too long to compute with. */
const extreme = (sign: number): Builtin =>
  ofNumbers((numbers) => numbers.map((one) => plus(one, ZERO)).reduce((a, b) => (sign * compare(a, b) > 0 ? a : b)));

const round: Call = (evaluation, value, places) => {
  if (value === undefined) return undefined;
  return rounded(evaluation.number(value), places === undefined ? 0 : integerOf(evaluation.number(places)), "halfEven");
};

function asNumber(evaluation: Evaluation, value: Value): Exact {
  if (typeof value === "boolean") return wholeNumber(Number(value));
  return evaluation.kindOf(value) === STRING ? parseNumber(evaluation.text(value)) : evaluation.number(value);
}

const lookup: Call = (evaluation, value, key) => {
  const name = evaluation.text(key);
  return evaluation.lookUp(value, name, value instanceof Members ? undefined : evaluation.record.knownKey(name));
};

const merge: Call = (evaluation, list) => {
  if (list === undefined) return undefined;
  const members = new Map<string, Value>();
  for (const object of evaluation.items(list)) {
    for (const [name, value] of evaluation.entries(object)) members.set(name, value);
  }
  return Members.from(members);
};

const append: Call = (evaluation, first, second) => {
  if (first === undefined || second === undefined) return first === undefined ? second : first;
  return new List(evaluation.items(first).concat(evaluation.items(second)), "array");
};

const reverse: Call = (evaluation, list) => {
  if (list === undefined) return undefined;
  const items = evaluation.items(list);
  return items.length <= 1 && evaluation.kindOf(list) === ARRAY ? list : new List(items.toReversed(), "array");
};

const distinct: Call = (evaluation, list) => {
  const items = evaluation.items(list);
  if (items.length <= 1) return list;
  const kept: Value[] = [];
  for (const item of items) {
    evaluation.spend(kept.length);
    if (!kept.some((earlier) => evaluation.areEqual(earlier, item))) kept.push(item);
  }
  return new List(kept, list instanceof List && list.isSequence ? "sequence" : "array");
};

function keysOf(evaluation: Evaluation, value: Value): Value {
  if (evaluation.kindOf(value) !== OBJECT && value !== null) throw DEFER;
  const names = value === null ? [] : evaluation.entries(value).map(([name]) => name);
  return new List(names, "sequence");
}

function fail(): never {
  throw DEFER;
}

/** The functions that have a compiled form, but for `$map` and `$filter`. docs/events.md lists them. */
export const FUNCTIONS = new Map<string, Builtin>(
  Object.entries({
    ...TEXT_FUNCTIONS,
    ...DATE_FUNCTIONS,
    number: unary(asNumber),
    abs: unary((evaluation, value) => absolute(evaluation.number(value))),
    floor: unary((evaluation, value) => rounded(evaluation.number(value), 0, "floor")),
    ceil: unary((evaluation, value) => rounded(evaluation.number(value), 0, "ceil")),
    round: { takes: [1, 2], takesContext: true, compile: () => round },
    sum: ofNumbers(total, ZERO),
    average: ofNumbers((numbers) => dividedBy(total(numbers), wholeNumber(numbers.length))),
    max: extreme(1),
    min: extreme(-1),
    count: plain(1, 1, (evaluation, list) => (list === undefined ? ZERO : wholeNumber(evaluation.items(list).length))),
    boolean: unary((evaluation, value) => {
      // An array that holds only an undefined item gives nothing.
      if (value instanceof List && value.items.length === 1) throw DEFER;
      return evaluation.isTruthy(value);
    }),
    not: {
      takes: [1, 1],
      takesContext: true,
      compile: () => (evaluation, value) => (value === undefined ? undefined : !evaluation.isTruthy(value)),
    },
    exists: plain(1, 1, (_, value) => value !== undefined),
    type: unary((evaluation, value) => TYPE_NAMES[evaluation.kindOf(value)]),
    keys: { ...unary(keysOf), givesSequence: true },
    lookup: { takes: [2, 2], takesContext: true, givesSequence: true, compile: () => lookup },
    merge: plain(1, 1, merge),
    append: plain(2, 2, append),
    reverse: plain(1, 1, reverse),
    distinct: { ...plain(1, 1, distinct), givesSequence: true },
    error: plain(0, 1, fail),
    assert: plain(1, 2, (evaluation, holds, message) => {
      if (message !== undefined) evaluation.text(message);
      return holds === true ? undefined : fail();
    }),
  } satisfies Record<string, Builtin>),
);

/** Undefined if the function has no compiled form for these operands. */
export function callOf(name: string, operands: Plan[]): Call | undefined {
  const patterns = operands.filter((operand) => operand.kind === "pattern");
  if (patterns.length === 0) return FUNCTIONS.get(name)!.compile(operands);
  return patterns[0] === operands[1] ? compileMatching(name, patterns[0]!, operands[2]) : undefined;
}
