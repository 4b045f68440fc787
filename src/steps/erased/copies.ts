import { formatPath, pathKeys } from "../../lib/path.js";
import { type Node, parseExpression } from "../../schema/config/expression.js";
import type { Respelling } from "../../schema/stored/erasures.js";
import { isRespelling } from "./respellings.js";

/** A part of what `transform` gives, and the part of the source's record that it is a copy of, if it is one. */
interface Copy {
  to: string[];
  from?: string[];
  respellings?: Respelling[];
}

/** The path in the source's records that a stored field is a copy of. Undefined if `transform` computes or lacks it. */
export function sourceFieldOf(field: string, transform: string | undefined): string | undefined {
  if (transform === undefined) return field;
  const from = origin(pathKeys(field), copiesOf(transform));
  return from && formatPath(from);
}

/** What `transform` does to the source's value that a stored field is a copy of. */
export function respellingsOf(field: string, transform: string): Respelling[] | undefined {
  return copyAt(pathKeys(field), copiesOf(transform))?.respellings;
}

/** The stored fields that are copies of a path in the source's records. */
export function storedFieldsOf(sourceField: string, transform: string | undefined): string[] {
  if (transform === undefined) return [sourceField];
  const source = pathKeys(sourceField);
  const copies = copiesOf(transform);
  return copies
    .flatMap(({ to, from }) => (from && startsWith(source, from) ? [[...to, ...source.slice(from.length)]] : []))
    .filter((path) => path.length > 0 && origin(path, copies)?.join("\0") === source.join("\0"))
    .map(formatPath);
}

/** A later copy overwrites an earlier one. */
function copyAt(path: string[], copies: Copy[]): Copy | undefined {
  return copies.findLast(({ to }) => startsWith(path, to));
}

function origin(path: string[], copies: Copy[]): string[] | undefined {
  const copy = copyAt(path, copies);
  return copy?.from && [...copy.from, ...path.slice(copy.to.length)];
}

function startsWith(path: string[], start: string[]): boolean {
  return start.every((key, i) => path[i] === key);
}

function copiesOf(transform: string): Copy[] {
  return copiesIn(parseExpression(transform).ast() as unknown as Node, [], []);
}

/** `to` is where the node's result goes, and `context` is the part of the source's record that it is evaluated on. */
function copiesIn(node: Node, to: string[], context: string[]): Copy[] {
  const { type, value } = node;
  const computed = [{ to }];
  if (type === "variable") return value === "" ? [{ to, from: context }] : computed;
  if (type === "name") return [{ to, from: [...context, value as string] }];
  if (type === "block") return copiesIn((node.expressions as Node[]).at(-1) ?? {}, to, context);
  if (type === "path") {
    const steps = (node.steps as Node[]).filter((step) => step.type !== "variable" || step.value !== "");
    const leading = steps.slice(0, -1);
    // An index or a predicate picks only some of the values at its path.
    if (leading.some((step) => step.type !== "name") || steps.some((step) => step.stages)) return computed;
    return copiesIn(steps.at(-1) ?? {}, to, [...context, ...leading.map((step) => step.value as string)]);
  }
  if (type === "unary" && value === "{") {
    return (node.lhs as [Node, Node][]).flatMap(([key, member]) =>
      key.type === "string" ? copiesIn(member, [...to, key.value as string], context) : [],
    );
  }
  if (type === "function") {
    const name = (node.procedure as Node).value as string;
    const [first = {}] = node.arguments as Node[];
    if (isRespelling(name))
      return copiesIn(first, to, context).map((copy) => ({
        ...copy,
        respellings: [...(copy.respellings ?? []), name],
      }));
    if (name === "merge" && first.value === "[")
      return (first.expressions as Node[]).flatMap((part) => copiesIn(part, to, context));
  }
  if (type === "apply" && (node.rhs as Node).type === "transform") {
    const { pattern, update } = node.rhs as Record<"pattern" | "update", Node>;
    const isAtTop = pattern.type === "variable" && pattern.value === "";
    return [...copiesIn(node.lhs as Node, to, context), ...(isAtTop ? copiesIn(update, to, context) : [])];
  }
  return computed;
}
