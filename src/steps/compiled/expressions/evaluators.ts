import * as layout from "../../../formats/json/index-layout.js";
import { ROOT } from "../../../formats/json/lazy-record.js";
import { DEFER } from "../compiled-step.js";
import type { Workspace } from "../step-output.js";
import type { Compiler } from "./compiler.js";
import { compileArray, compileObject, compilePatch } from "./constructors.js";
import { parseNumber, wholeNumber } from "./fractions.js";
import { callOf } from "./functions.js";
import { compileBinary } from "./operators.js";
import { compileFiltered, compileName, compilePath } from "./paths.js";
import { type CallPlan, type LoopPlan, partsOf, type Plan } from "./plan.js";
import { collapsed, type Evaluate, Evaluation, List, type Value } from "./values.js";

const { ARRAY } = layout;

/** A compiler for one expression. It turns each plan into a closure, once. */
export function newCompiler(expression: Plan, { record, out }: Workspace): Compiler {
  const compiled = new Map<Plan, Evaluate>();
  const compiler: Compiler = {
    evaluation: new Evaluation(record, partsOf(expression).length),
    out,
    value(plan) {
      if (!compiled.has(plan)) compiled.set(plan, compile(plan, compiler));
      return compiled.get(plan)!;
    },
  };
  return compiler;
}

function compile(plan: Plan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const { variables } = evaluation;
  switch (plan.kind) {
    case "literal":
      return constant(plan.value);
    case "pattern":
      return constant(undefined);
    case "number":
      return constant(parseNumber(plan.text));
    case "context":
      return (context) => context;
    case "root":
      return constant(ROOT);
    case "variable":
      return () => variables[plan.slot];
    case "bind": {
      const value = compiler.value(plan.value);
      return (context) => (variables[plan.slot] = value(context));
    }
    case "block":
      return compileBlock(plan.parts.map((part) => compiler.value(part)));
    case "within": {
      const inner = compiler.value(plan.context);
      const body = compiler.value(plan.body);
      return (context) => body(inner(context));
    }
    case "condition": {
      const test = compiler.value(plan.test);
      const then = compiler.value(plan.then);
      const otherwise = compiler.value(plan.otherwise);
      return (context) => (evaluation.isTruthy(test(context)) ? then(context) : otherwise(context));
    }
    case "collapse": {
      const sequence = compiler.value(plan.sequence);
      return (context) => collapsed(sequence(context), plan.keepsList);
    }
    case "tailCall":
      return compileTailCall(compiler.value(plan.call));
    case "name":
      return compileName(plan.name, compiler);
    case "path":
      return compilePath(plan, compiler);
    case "filtered":
      return compileFiltered(plan.list, plan.predicates, compiler);
    case "binary":
      return compileBinary(plan, compiler);
    case "array":
      return compileArray(plan, compiler);
    case "object":
      return compileObject(plan, compiler);
    case "patch":
      return compilePatch(plan, partsOf(plan.update).length, compiler);
    case "call":
      return compileCall(plan, compiler);
    case "map":
    case "filter":
      return compileLoop(plan, compiler);
  }
}

function constant(value: Value): Evaluate {
  return () => value;
}

function compileBlock(parts: Evaluate[]): Evaluate {
  return (context) => {
    let result: Value;
    for (const part of parts) result = part(context);
    return result;
  };
}

function compileTailCall(call: Evaluate): Evaluate {
  return (context) => {
    const result = call(context);
    if (collapsed(result, false) !== result) throw DEFER;
    return result;
  };
}

function compileCall({ name, operands }: CallPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const call = callOf(name, operands)!;
  const [first, second, third] = operands.map((operand) => compiler.value(operand));
  if (first && !second) return (context) => call(evaluation, first(context), undefined, undefined);
  return (context) => call(evaluation, first?.(context), second?.(context), third?.(context));
}

function compileLoop({ kind, slots, ...plan }: LoopPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const { variables } = evaluation;
  const [itemSlot, indexSlot, listSlot] = slots;
  const list = compiler.value(plan.list);
  const body = compiler.value(plan.body);
  const work = partsOf(plan.body).length;
  return (context) => {
    const given = list(context);
    if (given === undefined) return undefined;
    const items = evaluation.items(given);
    evaluation.spend(items.length * work);
    if (listSlot !== undefined)
      variables[listSlot] = evaluation.kindOf(given) === ARRAY ? given : new List(items, "array");
    const results: Value[] = [];
    for (let i = 0; i < items.length; i++) {
      if (itemSlot !== undefined) variables[itemSlot] = items[i];
      if (indexSlot !== undefined) variables[indexSlot] = wholeNumber(i);
      const result = body(context);
      if (kind === "map" && result !== undefined) results.push(result);
      if (kind === "filter" && evaluation.isTruthy(result)) results.push(items[i]);
    }
    return new List(results, "sequence");
  };
}
