/**
 * An expression as the compiler takes it: plain data, with variables as numbered slots and with only the parts that
 * have a compiled form. steps/expressions/planner.ts makes it from JSONata's syntax tree.
 */
export type Plan =
  | { kind: "literal"; value: string | boolean | null | undefined }
  | { kind: "number"; text: string }
  /** `$` and `$$`. */
  | { kind: "context" | "root" }
  | { kind: "variable"; slot: number }
  | { kind: "bind"; slot: number; value: Plan }
  | { kind: "block"; parts: Plan[] }
  /** Evaluates the body of a named function in the context of its definition. */
  | { kind: "within"; context: Plan; body: Plan }
  | { kind: "condition"; test: Plan; then: Plan; otherwise: Plan }
  | { kind: "name"; name: string }
  | PatternPlan
  | PathPlan
  | { kind: "filtered"; list: Plan; predicates: Plan[] }
  /** Turns a sequence of no items into nothing, and one of a single item into that item. */
  | { kind: "collapse"; sequence: Plan; keepsList: boolean }
  /** JSONata does not collapse what a callback's last call gives. A sequence that this matters for is deferred. */
  | { kind: "tailCall"; call: Plan }
  | BinaryPlan
  | ArrayPlan
  | ObjectPlan
  | CallPlan
  | LoopPlan
  | PatchPlan;

/** A regular expression. It is no value, and only stands as the second operand of a call. */
export interface PatternPlan {
  kind: "pattern";
  source: string;
  ignoreCase: boolean;
}

export interface PathPlan {
  kind: "path";
  steps: { value: Plan; predicates: Plan[] }[];
  /** Whether it starts with a variable, which is evaluated once even if the context is an array. */
  isAbsolute: boolean;
  /** `[]` */
  keepsList: boolean;
}

export type Arithmetic = "+" | "-" | "*" | "/" | "%";
export type Ordering = "<" | "<=" | ">" | ">=";

export interface BinaryPlan {
  kind: "binary";
  operator: Arithmetic | Ordering | "=" | "!=" | "in" | "&" | "and" | "or";
  left: Plan;
  right: Plan;
}

export interface ArrayPlan {
  kind: "array";
  /** An item that is an array is flattened into this one, unless it is written in brackets itself. */
  items: { value: Plan; isNested: boolean }[];
  /** Whether it is the last step of a path, which then does not flatten it. */
  staysWhole: boolean;
}

export interface ObjectPlan {
  kind: "object";
  members: { key: Plan; value: Plan }[];
}

export interface CallPlan {
  kind: "call";
  name: string;
  operands: Plan[];
}

/** `$map` or `$filter`. The callback's parameters are variables: the item, its index and the list. */
export interface LoopPlan {
  kind: "map" | "filter";
  list: Plan;
  slots: number[];
  body: Plan;
}

/** `object ~> |path|update, deleted|`. An empty path is `$`. */
export interface PatchPlan {
  kind: "patch";
  object: Plan;
  path: string[];
  update: Plan;
  deleted: string[];
}

export function literalTextOf(plan: Plan | undefined): string | undefined {
  return plan?.kind === "literal" && typeof plan.value === "string" ? plan.value : undefined;
}

/** The plan and all the plans inside it. */
export function partsOf(plan: Plan): Plan[] {
  const objects: object[] = [plan];
  for (const object of objects) {
    for (const member of Object.values(object))
      if (member && typeof member === "object") objects.push(member as object);
  }
  return objects.filter((object): object is Plan => "kind" in object);
}
