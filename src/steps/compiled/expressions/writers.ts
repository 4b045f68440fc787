import { COMMA } from "../../../formats/ascii.js";
import * as layout from "../../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, ROOT } from "../../../formats/json/lazy-record.js";
import type { Constant } from "../step-output.js";
import type { Compiler } from "./compiler.js";
import { labelOf, orderedNamesOf, requireOneItem } from "./constructors.js";
import { plainNamesOf } from "./paths.js";
import type { CallPlan, ObjectPlan, Plan } from "./plan.js";
import { isWrittenAsItIs, ValueWriter } from "./value-writer.js";
import type { Value } from "./values.js";

// A result is written straight to the output where that is quicker than making its value first.

const { ESCAPED, NOT_ASCII, OBJECT, RESPELT_KEY, SPECIAL_KEY, STRING } = layout;

/** Writes an expression's result as JSON. Returns false, having written nothing, if there is no result. */
export type Write = (context: Value) => boolean;

export interface MemberWriter {
  readonly name: string;
  readonly label: Constant;
  readonly write: Write;
  /** For a value that is just a field of the context: that field. */
  readonly field: Key | undefined;
  /** Whether the latest object has this member. */
  isWritten: boolean;
}

export function compileWriter(plan: Plan, compiler: Compiler): Write {
  const { evaluation } = compiler;
  const members = plan.kind === "object" ? memberWritersOf(plan, compiler) : undefined;
  if (members) return objectWriter(members, compiler);
  if (plan.kind === "condition") {
    const test = compiler.value(plan.test);
    const then = compileWriter(plan.then, compiler);
    const otherwise = compileWriter(plan.otherwise, compiler);
    return (context) => (evaluation.isTruthy(test(context)) ? then(context) : otherwise(context));
  }
  if (plan.kind === "block" && plan.parts.length > 0) {
    const earlier = plan.parts.slice(0, -1).map((part) => compiler.value(part));
    const last = compileWriter(plan.parts.at(-1)!, compiler);
    return (context) => {
      for (const part of earlier) part(context);
      return last(context);
    };
  }
  const anyValue = anyValueWriter(plan, compiler);
  if (plan.kind === "call" && /^(upper|lower)case$/.test(plan.name)) return caseWriter(plan, anyValue, compiler);
  const edit = editOf(plan);
  return edit ? editWriter(edit, anyValue, compiler) : anyValue;
}

function anyValueWriter(plan: Plan, compiler: Compiler): Write {
  const writer = new ValueWriter(compiler.evaluation, compiler.out);
  const evaluate = compiler.value(plan);
  return (context) => {
    const value = evaluate(context);
    if (value === undefined) return false;
    writer.write(value);
    return true;
  };
}

/** Undefined unless the keys are fixed. */
export function memberWritersOf(plan: ObjectPlan, compiler: Compiler): MemberWriter[] | undefined {
  return orderedNamesOf(plan)?.map((name, i) => ({
    name,
    label: labelOf(name, compiler.out),
    write: compileWriter(plan.members[i]!.value, compiler),
    field: fieldOf(plan.members[i]!.value, compiler),
    isWritten: false,
  }));
}

function fieldOf(plan: Plan, { evaluation }: Compiler): Key | undefined {
  const names = plan.kind === "path" && !plan.isAbsolute ? plainNamesOf(plan) : undefined;
  return names?.length === 1 ? evaluation.record.key(names[0]!) : undefined;
}

export function objectWriter(members: MemberWriter[], { evaluation, out }: Compiler): Write {
  const { record } = evaluation;
  return (context) => {
    if (context !== ROOT) requireOneItem(context, evaluation);
    const start = out.at;
    for (let i = 0; i < members.length; i++) {
      const member = members[i]!;
      const before = out.at;
      out.copyConstant(member.label);
      const node = member.field && context === ROOT ? record.member(ROOT, member.field) : ABSENT;
      if (node !== ABSENT && isWrittenAsItIs(record, node)) {
        out.copyValue(node);
        member.isWritten = true;
      } else {
        member.isWritten = member.write(context);
        if (!member.isWritten) out.at = before;
      }
    }
    out.closeObject(start);
    return true;
  };
}

const ASCII = String.fromCharCode(...Array(0x80).keys());
const UPPERCASE = Buffer.from(ASCII.toUpperCase());
const LOWERCASE = Buffer.from(ASCII.toLowerCase());

/** Changes the case of ASCII text in place. */
function caseWriter({ name, operands }: CallPlan, otherwise: Write, compiler: Compiler): Write {
  const { evaluation, out } = compiler;
  const { record } = evaluation;
  const { bytes } = record;
  if (operands[0]!.kind !== "path") return otherwise;
  const operand = compiler.value(operands[0]);
  const changed = name === "uppercase" ? UPPERCASE : LOWERCASE;
  return (context) => {
    const value = operand(context);
    if (typeof value !== "number" || record.kindOf(value) !== STRING || record.flagsOf(value) & (ESCAPED | NOT_ASCII))
      return otherwise(context);
    const start = out.at;
    out.copyValue(value);
    const end = out.at - 1;
    evaluation.spend((end - start) >> 4);
    for (let at = start + 1; at < end; at++) {
      bytes[at] = changed[bytes[at]!]!;
    }
    return true;
  };
}

/** An object with some members set and some deleted. */
interface Edit {
  object: Plan;
  changes: ObjectPlan;
  deleted: string[];
  /** Whether the object is the context of the changes. */
  isContext: boolean;
}

/** Finds `$merge([object, {…}])` and `object ~> |$|{…}|`. */
function editOf(plan: Plan): Edit | undefined {
  if (plan.kind === "patch" && plan.path.length === 0 && plan.update.kind === "object")
    return { object: plan.object, changes: plan.update, deleted: plan.deleted, isContext: true };
  const list = plan.kind === "call" && plan.name === "merge" ? plan.operands[0]! : undefined;
  if (list?.kind !== "array" || list.items.length !== 2) return undefined;
  const [object, changes] = list.items.map(({ value }) => value);
  return changes!.kind === "object" ? { object: object!, changes, deleted: [], isContext: false } : undefined;
}

/** Copies the members that an edit leaves alone in runs. */
function editWriter({ changes, deleted, isContext, ...edit }: Edit, otherwise: Write, compiler: Compiler): Write {
  const { evaluation, out } = compiler;
  const { record } = evaluation;
  const members = memberWritersOf(changes, compiler);
  if (!members || members.some(({ name }) => deleted.includes(name))) return otherwise;
  const evaluateObject = compiler.value(edit.object);
  const writer = new ValueWriter(evaluation, out);
  /** By the number of a key. Null for one that is deleted. */
  const actions: (MemberWriter | null | undefined)[] = [];
  for (const member of members) actions[record.key(member.name).number] = member;
  for (const name of deleted) actions[record.key(name).number] = null;

  function copyMembers(start: number, end: number): void {
    if (start >= end) return;
    out.byte(COMMA);
    out.copy(start, end);
  }

  function writeKnownMembers(object: JsonNode, context: Value): void {
    let copyFrom = record.startOf(object) + 1;
    let keyStart = copyFrom;
    for (let node = record.first(object); node < record.after(object); node = record.after(node)) {
      const number = record.keyNumberOf(node);
      const action = number < actions.length ? actions[number] : undefined;
      if (action === null) {
        copyMembers(copyFrom, keyStart - 1);
        copyFrom = record.endOf(node) + 1;
      } else if (action || record.flagsOf(node) & ESCAPED) {
        copyMembers(copyFrom, record.startOf(node));
        if (action) action.isWritten = true;
        if (!action?.write(context)) writer.write(evaluation.valueAt(node));
        copyFrom = record.endOf(node) + 1;
      }
      keyStart = record.endOf(node) + 1;
    }
    copyMembers(copyFrom, keyStart - 1);
  }

  return (outer) => {
    const object = evaluateObject(outer);
    if (typeof object !== "number" || record.kindOf(object) !== OBJECT) return otherwise(outer);
    if (record.flagsOf(object) & (RESPELT_KEY | SPECIAL_KEY)) return otherwise(outer);
    const context = isContext ? object : outer;
    requireOneItem(context, evaluation);
    evaluation.spendOnText(record.endOf(object) - record.startOf(object));
    const start = out.at;
    for (const member of members) member.isWritten = false;
    writeKnownMembers(object, context);
    for (const { isWritten, label, write } of members) {
      if (isWritten) continue;
      const before = out.at;
      out.copyConstant(label);
      if (!write(context)) out.at = before;
    }
    out.closeObject(start);
    return true;
  };
}
