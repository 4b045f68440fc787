import * as layout from "../../../formats/json/index-layout.js";
import { DEFER } from "../compiled-step.js";
import type { Compiler } from "./compiler.js";
import { integerOf, rounded } from "./fractions.js";
import { partsOf, type PathPlan, type Plan } from "./plan.js";
import { collapsed, type Evaluate, List, type Value } from "./values.js";

const { ARRAY, NUMBER, OBJECT } = layout;

export function compileName(name: string, { evaluation }: Compiler): Evaluate {
  const key = evaluation.record.key(name);
  return (context) => evaluation.lookUp(context, name, key);
}

export function compilePath(plan: PathPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const { record } = evaluation;
  const anyPath = compileAnyPath(plan, compiler);
  const names = plainNamesOf(plan);
  if (!names) return anyPath;

  // Names that lead through objects need no sequences.
  const keys = names.map((name) => record.key(name));
  const start = plan.isAbsolute ? compiler.value(plan.steps[0]!.value) : undefined;
  if (!start && keys.length === 1) {
    const key = keys[0]!;
    return (context) =>
      typeof context === "number" && record.kindOf(context) === OBJECT
        ? evaluation.member(context, key)
        : anyPath(context);
  }
  return (context) => {
    let value = start ? start(context) : context;
    for (let i = 0; i < keys.length; i++) {
      if (value === undefined || value === null) return undefined;
      if (typeof value !== "number" || record.kindOf(value) !== OBJECT) return anyPath(context);
      value = evaluation.member(value, keys[i]!);
    }
    return value;
  };
}

/** The names of a path that has nothing else, except for a variable at its start. */
export function plainNamesOf({ steps, isAbsolute, keepsList }: PathPlan): string[] | undefined {
  if (keepsList || steps.some(({ predicates }) => predicates.length > 0)) return undefined;
  if (isAbsolute && steps[0]!.value.kind === "collapse") return undefined;
  const rest = steps.slice(isAbsolute ? 1 : 0);
  const names = rest.flatMap(({ value }) =>
    value.kind === "collapse" && value.sequence.kind === "name" ? value.sequence.name : [],
  );
  return names.length === rest.length ? names : undefined;
}

function compileAnyPath({ steps, isAbsolute, keepsList }: PathPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const compiled = steps.map(({ value, predicates }) => ({
    evaluate: compileFiltered(value, predicates, compiler),
    work: partsOf(value).length,
  }));
  const last = compiled.at(-1);
  return (context) => {
    let inputs = isAbsolute ? [context] : evaluation.items(context);
    for (const step of compiled) {
      if (inputs.length > 1) evaluation.spend(inputs.length * step.work);
      const results: Value[] = [];
      for (const input of inputs) {
        const result = step.evaluate(input);
        if (result !== undefined) results.push(result);
      }
      const only = results.length === 1 && step === last ? results[0] : undefined;
      if (evaluation.kindOf(only) === ARRAY && !(only instanceof List && only.isSequence))
        return keepsList && isWhole(only) ? new List([only], "keptSequence") : only;
      inputs = [];
      for (const result of results) {
        if (isWhole(result)) inputs.push(result);
        else evaluation.append(inputs, result);
      }
    }
    return collapsed(new List(inputs, "sequence"), keepsList);
  };
}

function isWhole(value: Value): boolean {
  return value instanceof List && value.kind === "wholeArray";
}

/** `list[predicate][predicate]`. The result is not collapsed. */
export function compileFiltered(list: Plan, predicates: Plan[], compiler: Compiler): Evaluate {
  return predicates.reduce(
    (before, predicate, i) =>
      predicate.kind === "number"
        ? compileIndex(before, Number(predicate.text), compiler)
        : compilePredicate(before, predicate, i < predicates.length - 1, compiler),
    compiler.value(list),
  );
}

function compileIndex(list: Evaluate, index: number, { evaluation }: Compiler): Evaluate {
  return (context) => {
    const item = evaluation.items(list(context)).at(index);
    if (evaluation.kindOf(item) === ARRAY) return item;
    return new List(item === undefined ? [] : [item], "sequence");
  };
}

function compilePredicate(list: Evaluate, plan: Plan, isChained: boolean, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const predicate = compiler.value(plan);
  const work = partsOf(plan).length;
  const isNumber = (value: Value): boolean => evaluation.kindOf(value) === NUMBER;

  function selects(result: Value, index: number, length: number): boolean {
    if (typeof result === "boolean") return result;
    if (evaluation.kindOf(result) === ARRAY && evaluation.items(result).some(isNumber)) throw DEFER;
    if (!isNumber(result)) return evaluation.isTruthy(result);
    const wanted = integerOf(rounded(evaluation.number(result), 0, "floor"));
    return index === (wanted < 0 ? length + wanted : wanted);
  }

  return (context) => {
    const items = evaluation.items(list(context));
    evaluation.spend(items.length * work);
    const kept = items.filter((item, i) => selects(predicate(item), i, items.length));
    // Whether the next predicate looks into this array depends on how it was selected.
    if (isChained && kept.length === 1 && evaluation.kindOf(kept[0]) === ARRAY) throw DEFER;
    return new List(kept, "sequence");
  };
}
