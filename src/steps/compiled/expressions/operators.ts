import * as layout from "../../../formats/json/index-layout.js";
import { DEFER } from "../compiled-step.js";
import type { Compiler } from "./compiler.js";
import { compare, dividedBy, type Exact, minus, modulo, plus, times } from "./fractions.js";
import { type Arithmetic, type BinaryPlan, literalTextOf, type Ordering, type Plan } from "./plan.js";
import type { Evaluate, Evaluation, Value } from "./values.js";

const { ARRAY, ESCAPED, NUMBER, STRING } = layout;

const ARITHMETIC: Record<Arithmetic, (left: Exact, right: Exact) => Exact> = {
  "+": plus,
  "-": minus,
  "*": times,
  "/": dividedBy,
  "%": modulo,
};

export function compileBinary(plan: BinaryPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const { operator } = plan;
  const left = compiler.value(plan.left);
  const right = compiler.value(plan.right);
  switch (operator) {
    case "and":
      return (context) => evaluation.isTruthy(left(context)) && evaluation.isTruthy(right(context));
    case "or":
      return (context) => evaluation.isTruthy(left(context)) || evaluation.isTruthy(right(context));
    case "&":
      return (context) => textOrEmpty(left(context), evaluation) + textOrEmpty(right(context), evaluation);
    case "in":
      return compileIn(left, right, plan.right, evaluation);
    case "=":
    case "!=":
      return compileEquality(left, right, plan, evaluation);
    case "<":
    case "<=":
    case ">":
    case ">=":
      return compileOrdering(left, right, operator, shortNumberOf(plan.right), evaluation);
    default:
      return compileArithmetic(left, right, ARITHMETIC[operator], evaluation);
  }
}

function textOrEmpty(value: Value, evaluation: Evaluation): string {
  return value === undefined ? "" : evaluation.asText(value);
}

function compileArithmetic(
  left: Evaluate,
  right: Evaluate,
  compute: (left: Exact, right: Exact) => Exact,
  evaluation: Evaluation,
): Evaluate {
  return (context) => {
    const a = left(context);
    const b = right(context);
    return a === undefined || b === undefined ? undefined : compute(evaluation.number(a), evaluation.number(b));
  };
}

/** A literal that can be compared with `LazyRecord.number`, or else NaN. */
function shortNumberOf(plan: Plan): number {
  return plan.kind === "number" && /^-?[\d.]{1,15}$/.test(plan.text) ? Number(plan.text) : NaN;
}

/** NaN unless the value is a short number in the record. */
function shortNumberIn(value: Value, { record }: Evaluation): number {
  return typeof value === "number" && record.kindOf(value) === NUMBER ? record.number(value) : NaN;
}

function compileOrdering(
  left: Evaluate,
  right: Evaluate,
  operator: Ordering,
  literal: number,
  evaluation: Evaluation,
): Evaluate {
  const ifLess = operator.startsWith("<");
  const ifEqual = operator.endsWith("=");

  function holds(a: Value, b: Value): Value {
    if (a === undefined || b === undefined) return undefined;
    if (evaluation.kindOf(a) === STRING) {
      const first = evaluation.text(a);
      const second = evaluation.text(b);
      return first === second ? ifEqual : first < second === ifLess;
    }
    const order = compare(evaluation.number(a), evaluation.number(b));
    return order === 0 ? ifEqual : order < 0 === ifLess;
  }

  if (Number.isNaN(literal)) return (context) => holds(left(context), right(context));
  return (context) => {
    const value = left(context);
    const number = shortNumberIn(value, evaluation);
    if (Number.isNaN(number)) return holds(value, right(context));
    return number === literal ? ifEqual : number < literal === ifLess;
  };
}

function compileEquality(left: Evaluate, right: Evaluate, plan: BinaryPlan, evaluation: Evaluation): Evaluate {
  const { record } = evaluation;
  const ifEqual = plan.operator === "=";
  const holds = (a: Value, b: Value): boolean =>
    a !== undefined && b !== undefined && evaluation.areEqual(a, b) === ifEqual;

  const text = literalTextOf(plan.right);
  if (text === undefined) return (context) => holds(left(context), right(context));
  const json = Buffer.from(JSON.stringify(text));
  return (context) => {
    const value = left(context);
    if (typeof value !== "number" || record.flagsOf(value) & ESCAPED) return holds(value, text);
    return record.isSpelt(value, json) === ifEqual;
  };
}

function compileIn(left: Evaluate, right: Evaluate, list: Plan, evaluation: Evaluation): Evaluate {
  const texts = list.kind === "array" ? list.items.map(({ value }) => literalTextOf(value)) : [undefined];
  if (!texts.includes(undefined)) {
    const known = new Set(texts);
    return (context) => {
      const value = left(context);
      return evaluation.kindOf(value) === STRING && known.has(evaluation.text(value));
    };
  }
  return (context) => {
    const value = left(context);
    const items = evaluation.items(right(context));
    // JSONata compares arrays and objects by their identity here.
    if (evaluation.kindOf(value) >= ARRAY) throw DEFER;
    return value !== undefined && items.some((item) => evaluation.areEqual(value, item));
  };
}
