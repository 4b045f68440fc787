import { EACH, formatPath, pathKeys, type PathStep } from "../../../src/lib/path.js";
import { type Exact, ExactNumber } from "../api/exact.js";

/** A field that some record of the sample has. The items of a list share one set of children. */
export interface FieldNode {
  keys: string[];
  path: string;
  types: Set<string>;
  children: Map<string, FieldNode>;
}

/** The config's `fields`. Undefined keeps all. */
export type Choice = string[] | undefined;

const ISO_DATE = /^\d{4}-\d\d-\d\d(T\d\d:\d\d|$)/;

export function typeOf(value: Exact): string {
  if (value instanceof ExactNumber) return "number";
  if (value instanceof Map) return "object";
  if (Array.isArray(value)) return "list";
  if (typeof value === "string") return ISO_DATE.test(value) ? "date" : "text";
  return value === null ? "empty" : "boolean";
}

export function typeName({ types }: FieldNode): string {
  return [...types].filter((type) => type !== "empty").join(" or ") || "empty";
}

export function fieldTree(records: Exact[]): FieldNode {
  const nodeAt = (keys: string[], steps: PathStep[]): FieldNode => ({
    keys,
    path: formatPath(steps),
    types: new Set(),
    children: new Map(),
  });
  function add(node: FieldNode, value: Exact, steps: PathStep[]): void {
    if (Array.isArray(value)) return value.forEach((item) => add(node, item, [...steps, EACH]));
    if (!(value instanceof Map)) return;
    for (const [key, member] of value) {
      const child = node.children.get(key) ?? nodeAt([...node.keys, key], [...steps, key]);
      node.children.set(key, child);
      child.types.add(typeOf(member));
      add(child, member, [...steps, key]);
    }
  }
  const root = nodeAt([], []);
  for (const record of records) add(root, record, []);
  return root;
}

function startsWith(keys: string[], start: string[]): boolean {
  return start.every((key, index) => key === keys[index]);
}

export function keptOf(choice: Choice, { keys }: Pick<FieldNode, "keys">): "all" | "some" | "none" {
  const chosen = choice?.map(pathKeys);
  if (!chosen || chosen.some((field) => startsWith(keys, field))) return "all";
  return chosen.some((field) => startsWith(field, keys)) ? "some" : "none";
}

/** Fields that the sample lacks stay chosen, and the order stays, since it is that of the output. */
export function toggled(choice: Choice, root: FieldNode, node: FieldNode): Choice {
  const outside = (choice ?? []).filter((field) => !startsWith(pathKeys(field), node.keys));
  if (keptOf(choice, node) !== "all") return [...outside, node.path];
  // A chosen ancestor gives way to all that it holds besides the node.
  const allBut = (ancestor: FieldNode): string[] =>
    [...ancestor.children.values()].flatMap((child) =>
      child === node ? [] : startsWith(node.keys, child.keys) ? allBut(child) : child.path,
    );
  if (!choice) return allBut(root);
  return outside.flatMap((field) => {
    const keys = pathKeys(field);
    return startsWith(node.keys, keys) ? allBut(keys.reduce((parent, key) => parent.children.get(key)!, root)) : field;
  });
}

/** The value as it would be stored. A single value, where fields of it are chosen, is left out. */
export function kept(value: Exact, choice: Choice, keys: string[]): Exact | undefined {
  if (value === null || keptOf(choice, { keys }) === "all") return value;
  if (Array.isArray(value)) return value.map((item) => kept(item, choice, keys) ?? null);
  if (!(value instanceof Map)) return undefined;
  const members = [...value].flatMap(([key, member]): [string, Exact][] => {
    const part = keptOf(choice, { keys: [...keys, key] }) === "none" ? undefined : kept(member, choice, [...keys, key]);
    return part === undefined ? [] : [[key, part]];
  });
  return new Map(members);
}

/** The chosen fields that no record of the sample has. */
export function lacking(choice: Choice, root: FieldNode): string[] {
  const nodeOf = (field: string): FieldNode | undefined =>
    pathKeys(field).reduce<FieldNode | undefined>((parent, key) => parent?.children.get(key), root);
  return choice?.filter((field) => !nodeOf(field)) ?? [];
}
