import { findNodeAtLocation, type Node, parseTree } from "jsonc-parser";

export class ExactNumber {
  constructor(readonly digits: string) {}
}

/** A JSON value with its numbers' digits and its keys' order, both of which `JSON.parse` loses. */
export type Exact = string | boolean | null | ExactNumber | Exact[] | Map<string, Exact>;

/** The list under `key` in a reply. */
export function exactList(reply: string, key: string): Exact[] {
  function exactOf({ type, children = [], offset, length, value }: Node): Exact {
    if (type === "number") return new ExactNumber(reply.slice(offset, offset + length));
    if (type === "array") return children.map(exactOf);
    if (type !== "object") return value as Exact;
    return new Map(children.map(({ children: pair }) => [pair![0]!.value as string, exactOf(pair![1]!)]));
  }
  return exactOf(findNodeAtLocation(parseTree(reply)!, [key])!) as Exact[];
}

export function jsonOf(value: Exact): string {
  if (value instanceof ExactNumber) return value.digits;
  if (Array.isArray(value)) return `[${value.map(jsonOf).join(", ")}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  return `{${[...value].map(([key, member]) => `${JSON.stringify(key)}: ${jsonOf(member)}`).join(", ")}}`;
}
