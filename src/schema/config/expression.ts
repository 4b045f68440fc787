import { createRequire } from "node:module";
import type Jsonata from "jsonata";
import { nearest, quote } from "../../lib/words.js";
import type { Fault, KeyPath } from "./fault.js";

/** A node of JSONata's syntax tree. */
export interface Node {
  type?: string;
  value?: unknown;
  position?: number;
  [member: string]: unknown;
}

/** JSONata's built-in functions, except `$eval`, whose argument could not be validated. */
const FUNCTIONS =
  `sum count max min average string substring substringBefore substringAfter lowercase uppercase length trim pad match
  contains replace split join formatNumber formatBase formatInteger parseInteger number floor ceil round abs sqrt power random boolean not
  map zip filter single reduce sift keys lookup append exists spread merge reverse each error assert type sort shuffle distinct base64encode
  base64decode encodeUrlComponent encodeUrl decodeUrlComponent decodeUrl toMillis fromMillis clone now millis`.split(
    /\s+/,
  );

/** Loaded on demand, since most configs have no expression. */
export function parseExpression(text: string, options?: Jsonata.JsonataOptions): Jsonata.Expression {
  return (createRequire(import.meta.url)("jsonata") as typeof Jsonata)(text, options);
}

/** Each node once, though some are shared. */
export function nodesOf(expression: Jsonata.Expression): Node[] {
  const nodes = new Set<object>([expression.ast()]);
  for (const node of nodes)
    for (const member of Object.values(node)) if (member && typeof member === "object") nodes.add(member as object);
  return [...nodes] as Node[];
}

/** The literal keys of an expression that is, or ends in, one object constructor, as in `{"wh": kwh * 1000}`. */
export function literalKeysOf(text: string): string[] {
  let result = parseExpression(text).ast() as unknown as Node;
  while (result.type === "block") result = (result.expressions as Node[]).at(-1) ?? {};
  const { type, value, lhs } = result;
  if (type !== "unary" || value !== "{") return [];
  return (lhs as [Node, Node][]).flatMap(([key]) => (key.type === "string" ? (key.value as string) : []));
}

/** The names of the fields that it reads, at any depth. Undefined if it may read others, as through `$` or `*`. */
export function namesIn(text: string): string[] | undefined {
  const nodes = nodesOf(parseExpression(text));
  // $sift, $each and $lookup read the whole context only if their first argument is left out.
  const calledWithObject = new Set(
    nodes
      .filter((node) => node.type === "function" && (node.arguments as Node[]).length === 2)
      .map((call) => call.procedure),
  );
  const readsAny = (node: Node): boolean => {
    const { type = "", value, arguments: given } = node;
    if (type === "function") return (given as Node[]).length === 0;
    if (type !== "variable") return /^(wildcard|descendant|parent|transform)$/.test(type);
    if (value === "" || value === "$") return true;
    return /^(sift|each|lookup)$/.test(value as string) && !calledWithObject.has(node);
  };
  return nodes.some(readsAny)
    ? undefined
    : nodes.flatMap(({ type, value }) => (type === "name" ? (value as string) : []));
}

/** Whether it may give another result for the same record. */
export function mayVary(text = ""): boolean {
  return /\$(now|millis|random|shuffle)\b/.test(text);
}

/** `variables` are those that Harvester binds for this expression. */
export function* expressionFaults(text: string, at: KeyPath, variables: string[] = []): Generator<Fault> {
  let nodes: Node[];
  try {
    nodes = nodesOf(parseExpression(text));
  } catch (error) {
    const { message, position } = error as { message: string; position?: number };
    const hint = "Put text in single quotes, and a field's name with spaces or dashes in `backticks`.";
    yield { at, message: `is not JSONata: ${message}${position ? `, at character ${position}` : ""}`, hint };
    return;
  }
  const declared = nodes.flatMap(({ type, lhs, arguments: given, focus, index, value }) => [
    ...(type === "bind"
      ? [(lhs as Node).value]
      : type === "lambda"
        ? (given as Node[]).map((one) => one.value)
        : type === "index"
          ? [value]
          : []),
    ...[focus, index],
  ]);
  const known = new Set(["", "$", ...FUNCTIONS, ...declared, ...variables]);
  for (const name of new Set(
    nodes.flatMap(({ type, value }) => (type === "variable" && !known.has(value) ? (value as string) : [])),
  )) {
    const guess = nearest(name, FUNCTIONS);
    yield {
      at,
      message: `uses ${quote(`$${name}`)}, which is not defined`,
      hint: guess ? `Did you mean $${guess}?` : "A field's name has no $ before it.",
    };
  }
}
