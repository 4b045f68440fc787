import { type Node, parseExpression } from "../../schema/config/expression.js";
import { DEFER } from "../compiled/compiled-step.js";
import { parseNumber } from "../compiled/expressions/fractions.js";
import { callOf, FUNCTIONS } from "../compiled/expressions/functions.js";
import { plainNamesOf } from "../compiled/expressions/paths.js";
import { type BinaryPlan, literalTextOf, partsOf, type Plan } from "../compiled/expressions/plan.js";
import { writtenNumberOf } from "./literals.js";

/** An expression's compiled form, or else the part of it that has none. */
export type Planned = { plan: Plan; slowPart?: undefined } | { plan?: undefined; slowPart: string };

/** These bound the work on one record outside of loops, the depth of the stack, and the text that is kept for keys. */
const MAX_PARTS = 10_000;
const MAX_PATTERNS = 50;
const MAX_DEPTH = 400;
const MAX_LENGTH = 50_000;

const NOTHING: Plan = { kind: "literal", value: undefined };
const OPERATORS = new Set("+ - * / % < <= > >= = != in & and or".split(" "));
const SLOW_PARTS: Record<string, string> = {
  wildcard: "the wildcard *",
  descendant: "the wildcard **",
  parent: "the parent operator %",
  sort: "sorting with ^( )",
  regex: "a regular expression outside of $contains, $split and $replace",
  partial: "a call with ? for an argument",
  lambda: "a function used as a value",
  transform: "a transform | | used as a value",
  bind: "a := that is no statement of a block",
};

class SlowPart extends Error {}

/** A function that the expression defines. Each call of it is planned anew, in the scope as it is then. */
interface Definition {
  lambda: Node;
  scope: Scope;
  /** The context in which it was defined. Undefined for a callback, which is defined where it is called. */
  context?: Plan;
}

interface Scope {
  names: Map<string, Plan | Definition>;
  outer?: Scope;
  /** Whether the result goes to `$map`, as its callback gives it. */
  isMapped?: boolean;
}

export function planExpression(text: string): Planned {
  try {
    return { plan: new Planner(text).plan(parseExpression(text).ast() as unknown as Node, { names: new Map() }) };
  } catch (error) {
    if (error instanceof SlowPart) return { slowPart: error.message };
    throw error;
  }
}

/** Turns JSONata's syntax tree into a plan. Throws `SlowPart`. */
class Planner {
  private slots = 0;
  private parts = 0;
  private patterns = 0;
  private depth = 0;
  private textLength = 0;
  private readonly calling = new Set<Node>();

  constructor(private readonly text: string) {}

  plan(node: Node, scope: Scope): Plan {
    if (typeof node.value === "string") this.textLength += node.value.length;
    if (++this.parts > MAX_PARTS || ++this.depth > MAX_DEPTH || this.textLength > MAX_LENGTH)
      throw new SlowPart("its length");
    if (node.group) throw new SlowPart("grouping with { }");
    if (node.tuple) throw new SlowPart(node.focus || !node.ancestor ? "binding with @ or #" : SLOW_PARTS.parent);
    let plan = this.planBare(node, scope);
    if (node.predicate) plan = { kind: "filtered", list: plan, predicates: this.predicates(node.predicate, scope) };
    this.depth--;
    return givesSequence(plan) ? { kind: "collapse", sequence: plan, keepsList: node.keepArray === true } : plan;
  }

  /** Leaves out the node's predicates, and does not collapse its result. */
  private planBare(node: Node, scope: Scope): Plan {
    switch (node.type) {
      case "string":
      case "value":
        return { kind: "literal", value: node.value as string | boolean | null };
      case "number":
        return this.number(node);
      case "name":
        return { kind: "name", name: node.value as string };
      case "variable":
        return this.variable(node.value as string, scope);
      case "path":
        return this.path(node, scope);
      case "block":
        return this.block(node.expressions as Node[], { names: new Map(), outer: scope, isMapped: scope.isMapped });
      case "condition":
        return {
          kind: "condition",
          test: this.plan(node.condition as Node, scope),
          then: this.plan(node.then as Node, scope),
          otherwise: node.else ? this.plan(node.else as Node, scope) : NOTHING,
        };
      case "binary":
        if (!OPERATORS.has(node.value as string)) throw new SlowPart(`the operator ${node.value as string}`);
        return binary(node.value, this.plan(node.lhs as Node, scope), this.plan(node.rhs as Node, scope));
      case "unary":
        return this.unary(node, scope);
      case "template":
        return this.template(node.parts as (string | { expression: Node })[], scope);
      case "function":
        return this.call(node, [], scope);
      case "apply":
        return this.chain(node, scope);
      default:
        if (node.thunk) return this.tailCall(node.body as Node, scope);
        throw new SlowPart(SLOW_PARTS[node.type!] ?? node.type);
    }
  }

  private number(node: Node): Plan {
    const text = writtenNumberOf(node, this.text);
    try {
      parseNumber(text);
    } catch (error) {
      throw error === DEFER ? new SlowPart("a very long number") : error;
    }
    return { kind: "number", text };
  }

  private variable(name: string, scope: Scope): Plan {
    if (name === "" || name === "$") return { kind: name === "" ? "context" : "root" };
    const meaning = meaningOf(name, scope);
    if (!meaning || "lambda" in meaning) throw new SlowPart(`$${name} used as a value`);
    return meaning;
  }

  private path(node: Node, scope: Scope): Plan {
    const steps = node.steps as Node[];
    if (steps[0]!.consarray) throw new SlowPart("a path that starts with [ ]");
    return {
      kind: "path",
      steps: steps.map((step) => ({ value: this.plan(step, scope), predicates: this.predicates(step.stages, scope) })),
      isAbsolute: steps[0]!.type === "variable",
      keepsList: node.keepSingletonArray === true || node.keepArray === true,
    };
  }

  private predicates(stages: unknown, scope: Scope): Plan[] {
    return ((stages ?? []) as Node[]).map((stage) => {
      const node = stage.expr as Node;
      const plan = this.plan(node, scope);
      if (node.type !== "number") return plan.kind === "number" ? { kind: "block", parts: [plan] } : plan;
      if (plan.kind !== "number" || !/^-?\d{1,9}$/.test(plan.text)) throw new SlowPart("an index that is not whole");
      return plan;
    });
  }

  private block(statements: Node[], scope: Scope): Plan {
    const parts = statements.map((node, i): Plan => {
      if (node.type !== "bind" || node.predicate || node.group) return this.plan(node, scope);
      const name = (node.lhs as Node).value as string;
      const given = node.rhs as Node;
      const isFunction = isBare(given, "lambda") && i < statements.length - 1;
      const value: Plan = isFunction ? { kind: "context" } : this.plan(given, scope);
      const slot = this.declare(name, scope);
      if (isFunction) scope.names.set(name, { lambda: given, scope, context: { kind: "variable", slot } });
      return { kind: "bind", slot, value };
    });
    return parts.length > 1 ? { kind: "block", parts } : (parts[0] ?? NOTHING);
  }

  private declare(name: string, scope: Scope): number {
    if (name === "" || name === "$") throw new SlowPart(`a variable named $${name}`);
    scope.names.set(name, { kind: "variable", slot: this.slots });
    return this.slots++;
  }

  private unary(node: Node, scope: Scope): Plan {
    if (node.value === "-")
      return binary("-", { kind: "number", text: "0" }, this.plan(node.expression as Node, scope));
    if (node.value === "[") {
      const items = node.expressions as Node[];
      return {
        kind: "array",
        items: items.map((item) => ({ value: this.plan(item, scope), isNested: item.value === "[" })),
        staysWhole: node.consarray === true,
      };
    }
    const members = (node.lhs as [Node, Node][]).map(([key, value]) => ({
      key: this.plan(key, scope),
      value: this.plan(value, scope),
    }));
    return { kind: "object", members };
  }

  private template(parts: (string | { expression: Node })[], scope: Scope): Plan {
    if (parts.length > MAX_DEPTH - this.depth) throw new SlowPart("its length");
    return parts
      .map((part) => this.plan(typeof part === "string" ? { type: "string", value: part } : part.expression, scope))
      .reduce((text, part) => binary("&", text, part), { kind: "literal", value: "" });
  }

  /** `~>` */
  private chain(node: Node, scope: Scope): Plan {
    const left = this.plan(node.lhs as Node, scope);
    const right = node.rhs as Node;
    if (isBare(right, "transform")) return this.patch(left, right, scope);
    if (isBare(right, "function")) return this.call({ ...right, keepArray: node.keepArray }, [left], scope);
    if (isBare(right, "variable")) return this.call({ ...node, procedure: right, arguments: [] }, [left], scope, false);
    throw new SlowPart(SLOW_PARTS[right.type!] ?? "~> into anything but a function");
  }

  private patch(object: Plan, node: Node, scope: Scope): Plan {
    const location = this.plan(node.pattern as Node, scope);
    const path = location.kind === "path" && !location.isAbsolute ? plainNamesOf(location) : undefined;
    const update = this.plan(node.update as Node, scope);
    const deletion = node.delete ? this.plan(node.delete as Node, scope) : undefined;
    const keys = deletion?.kind === "array" ? deletion.items.map(({ value }) => value) : deletion ? [deletion] : [];
    const deleted = keys.flatMap((key) => literalTextOf(key) ?? []);
    if (!path && location.kind !== "context") throw new SlowPart("a transform | | whose location is more than names");
    if (deleted.length < keys.length) throw new SlowPart("a transform | | that deletes computed keys");
    // JSONata changes the object in place, so an update that holds the object would hold itself.
    if (usesWholeContext(update)) throw new SlowPart("$ in the update of a transform | |");
    return { kind: "patch", object, path: path ?? [], update, deleted };
  }

  /** A call that is the last thing that a function does. JSONata gives it no context. */
  private tailCall(node: Node, scope: Scope): Plan {
    const call = this.call({ ...node, isTail: true }, [], scope, false);
    return scope.isMapped && givesSequence(call) ? { kind: "tailCall", call } : call;
  }

  private call(node: Node, piped: Plan[], scope: Scope, hasContext = true): Plan {
    const procedure = node.procedure as Node;
    if (!isBare(procedure, "variable")) throw new SlowPart("a call of a computed function");
    const name = procedure.value as string;
    const given = node.arguments as Node[];
    const meaning = meaningOf(name, scope);
    const operandsOf = (nodes: Node[]): Plan[] => [...piped, ...nodes.map((one) => this.plan(one, scope))];
    if (meaning) {
      if (!("lambda" in meaning) || node.keepArray || node.predicate) throw new SlowPart(`this call of $${name}`);
      const operands = operandsOf(given);
      const { slots, body } = this.body(meaning, node.isTail === true && scope.isMapped === true);
      const binds = slots.map((slot, i): Plan => ({ kind: "bind", slot, value: operands[i] ?? NOTHING }));
      return { kind: "block", parts: [...binds, ...operands.slice(slots.length), body] };
    }
    if ((name === "map" || name === "filter") && piped.length + given.length === 2)
      return this.loop(name, operandsOf(given.slice(0, -1))[0]!, given.at(-1)!, scope);
    if (!FUNCTIONS.has(name)) throw new SlowPart(`$${name}`);
    const operands = given.map((one) => (isBare(one, "regex") ? this.pattern(one) : this.plan(one, scope)));
    return builtinCall(name, [...piped, ...operands], hasContext);
  }

  private pattern(node: Node): Plan {
    // The parser copies the left side of ?: and ?? as JSON, which loses a pattern.
    if (!(node.value instanceof RegExp)) throw new SlowPart("a regular expression before ?: or ??");
    const { source, ignoreCase, multiline } = node.value;
    if (multiline) throw new SlowPart("a regular expression with the flag m");
    if (++this.patterns > MAX_PATTERNS) throw new SlowPart("its many regular expressions");
    return { kind: "pattern", source, ignoreCase };
  }

  private loop(kind: "map" | "filter", list: Plan, callback: Node, scope: Scope): Plan {
    const name = isBare(callback, "variable") ? (callback.value as string) : undefined;
    const meaning = name === undefined ? { lambda: callback, scope } : meaningOf(name, scope);
    if (!meaning && /^(string|number|uppercase|lowercase|trim|length|abs|floor|ceil|boolean|not)$/.test(name!)) {
      const slot = this.slots++;
      return { kind, list, slots: [slot], body: builtinCall(name!, [{ kind: "variable", slot }], false) };
    }
    if (!meaning || !("lambda" in meaning) || !isBare(meaning.lambda, "lambda"))
      throw new SlowPart(`this callback of $${kind}`);
    const { slots, body } = this.body(meaning, kind === "map");
    if (slots.length > 3) throw new SlowPart(`this callback of $${kind}`);
    return { kind, list, slots, body };
  }

  /** Plans a function's body, with new slots for its parameters. */
  private body({ lambda, scope, context }: Definition, isMapped: boolean): { slots: number[]; body: Plan } {
    if (lambda.signature) throw new SlowPart("a function with a signature");
    if (this.calling.has(lambda)) throw new SlowPart("a function that calls itself");
    const inner: Scope = { names: new Map(), outer: scope, isMapped };
    const slots = (lambda.arguments as Node[]).map(({ value }) => this.declare(value as string, inner));
    this.calling.add(lambda);
    const body = this.plan(lambda.body as Node, inner);
    this.calling.delete(lambda);
    return { slots, body: context ? { kind: "within", context, body } : body };
  }
}

function meaningOf(name: string, scope: Scope | undefined): Plan | Definition | undefined {
  return scope && (scope.names.get(name) ?? meaningOf(name, scope.outer));
}

function isBare(node: Node, type: string): boolean {
  return node.type === type && !node.predicate && !node.group && !node.tuple && !node.thunk;
}

function binary(operator: unknown, left: Plan, right: Plan): Plan {
  return { kind: "binary", operator: operator as BinaryPlan["operator"], left, right };
}

function givesSequence(plan: Plan): boolean {
  if (plan.kind === "call") return FUNCTIONS.get(plan.name)!.givesSequence === true;
  return ["name", "filtered", "map", "filter"].includes(plan.kind);
}

function builtinCall(name: string, given: Plan[], hasContext: boolean): Plan {
  const builtin = FUNCTIONS.get(name)!;
  const [least, most] = builtin.takes;
  const lacksFirst = given.length < least || (builtin.takesNumberSecond === true && given[0]!.kind === "number");
  const operands: Plan[] = lacksFirst && builtin.takesContext && hasContext ? [{ kind: "context" }, ...given] : given;
  if (operands.length < least || operands.length > most || !callOf(name, operands)) {
    const pattern = operands.find((operand) => operand.kind === "pattern");
    throw new SlowPart(`$${name} with ${pattern ? `/${pattern.source}/` : "the arguments that it is given"}`);
  }
  return { kind: "call", name, operands };
}

/** Whether `$` occurs other than at the start of a path of names. */
function usesWholeContext(plan: Plan): boolean {
  const parts = partsOf(plan);
  const starts = new Set(parts.map((part) => part.kind === "path" && plainNamesOf(part) && part.steps[0]!.value));
  return parts.some((part) => part.kind === "context" && !starts.has(part));
}
