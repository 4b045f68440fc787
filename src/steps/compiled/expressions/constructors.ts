import * as layout from "../../../formats/json/index-layout.js";
import { isReservedName } from "../../../formats/json/lazy-record.js";
import { DEFER } from "../compiled-step.js";
import type { Constant, StepOutput } from "../step-output.js";
import type { Compiler } from "./compiler.js";
import { type ArrayPlan, literalTextOf, type ObjectPlan, type PatchPlan, type Plan } from "./plan.js";
import { type Evaluate, type Evaluation, List, mayBeIndex, Members, type Value } from "./values.js";

const { ARRAY, OBJECT } = layout;

export function compileArray({ items, staysWhole }: ArrayPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const kind = staysWhole ? "wholeArray" : "array";
  const compiled = items.map(({ value, isNested }) => ({ evaluate: compiler.value(value), isNested }));
  if (items.every(({ value }) => isLiteral(value))) {
    const values = compiled.map(({ evaluate }) => evaluate(undefined));
    const list = new List(values, kind);
    return () => list;
  }
  return (context) => {
    const values: Value[] = [];
    for (const { evaluate, isNested } of compiled) {
      const value = evaluate(context);
      if (isNested && value !== undefined) values.push(value);
      else evaluation.append(values, value);
    }
    return new List(values, kind);
  };
}

function isLiteral(plan: Plan): boolean {
  return plan.kind === "number" || (plan.kind === "literal" && plan.value !== undefined);
}

/** An object constructor groups the items of an array. That is left to the reference. */
export function requireOneItem(context: Value, evaluation: Evaluation): void {
  if (evaluation.kindOf(context) === ARRAY) throw DEFER;
}

/** The keys, if they are all different literals. */
function fixedNamesOf({ members }: ObjectPlan): string[] | undefined {
  const names = members.flatMap(({ key }) => literalTextOf(key) ?? []);
  return new Set(names).size === members.length && !names.some(isReservedName) ? names : undefined;
}

/** The keys, if they are fixed and are written in their order. */
export function orderedNamesOf(plan: ObjectPlan): string[] | undefined {
  const names = fixedNamesOf(plan);
  return names?.some(mayBeIndex) ? undefined : names;
}

export function labelOf(name: string, out: StepOutput): Constant {
  return out.constant(`,${JSON.stringify(name)}:`);
}

export function compileObject(plan: ObjectPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const names = fixedNamesOf(plan);
  if (!names) return compileComputedKeys(plan, compiler);
  const labels = orderedNamesOf(plan)?.map((name) => labelOf(name, compiler.out));
  const values = plan.members.map(({ value }) => compiler.value(value));
  const make: Evaluate = (context) => {
    const results = values.map((value) => value(context));
    return new Members(names, results, labels);
  };
  const constant = plan.members.every(({ value }) => isLiteral(value)) ? make(undefined) : undefined;
  return (context) => {
    requireOneItem(context, evaluation);
    return constant ?? make(context);
  };
}

function compileComputedKeys({ members }: ObjectPlan, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const compiled = members.map(({ key, value }) => ({ key: compiler.value(key), value: compiler.value(value) }));
  return (context) => {
    requireOneItem(context, evaluation);
    const made = new Map<string, Value>();
    for (const { key, value } of compiled) {
      const given = key(context);
      if (given === undefined) continue;
      const name = evaluation.text(given);
      if (made.has(name) || isReservedName(name)) throw DEFER;
      made.set(name, value(context));
    }
    return Members.from(made);
  };
}

/** The transform operator. `work` is the size of its update. */
export function compilePatch(plan: PatchPlan, work: number, compiler: Compiler): Evaluate {
  const { evaluation } = compiler;
  const { path, deleted } = plan;
  const object = compiler.value(plan.object);
  const update = compiler.value(plan.update);

  function patched(value: Value, depth: number): Value {
    const kind = evaluation.kindOf(value);
    if (kind === ARRAY) {
      const items = evaluation.items(value);
      if (items.some((item) => evaluation.kindOf(item) === ARRAY)) throw DEFER;
      const results = items.map((item) => patched(item, depth));
      return new List(results, "array");
    }
    if (value === undefined || (kind !== OBJECT && depth < path.length)) return value;
    const members = new Map(evaluation.entries(value));
    const name = path[depth];
    if (name !== undefined) {
      members.set(name, patched(members.get(name), depth + 1));
      return Members.from(members);
    }
    evaluation.spend(work + deleted.length);
    const changes = update(value);
    if (changes !== undefined) for (const [key, member] of evaluation.entries(changes)) members.set(key, member);
    for (const key of deleted) members.delete(key);
    return Members.from(members);
  }

  return (context) => {
    const value = object(context);
    if (value !== undefined && evaluation.kindOf(value) !== OBJECT) throw DEFER;
    return patched(copyOf(value, evaluation), 0);
  };
}

/** As `$clone` does, it turns sequences into arrays. */
function copyOf(value: Value, evaluation: Evaluation): Value {
  const copyAll = (values: Value[]): Value[] => {
    evaluation.spend(values.length);
    return values.map((one) => copyOf(one, evaluation));
  };
  if (value instanceof List) return new List(copyAll(value.items), "array");
  return value instanceof Members ? new Members(value.names, copyAll(value.values), value.labels) : value;
}
