import { pathKeys } from "../../lib/path.js";
import type { JsonObject, JsonTree } from "./tree.js";

export interface Selection {
  /** Whether a path ends here, which keeps everything below. */
  whole: boolean;
  found: boolean;
  children: Map<string, Selection>;
}

export interface Selector {
  /** Undefined for a record that is a single value. */
  select(record: JsonTree): JsonTree | undefined;
  /** The fields that no record so far has had. */
  unmatched(): string[];
}

const newSelection = (): Selection => ({ whole: false, found: false, children: new Map() });

/** The fields as a tree of keys, and the node at which each field ends. */
export function selectionOf(fields: string[]): { root: Selection; ends: Selection[] } {
  const root = newSelection();
  const ends = fields.map((field) => {
    let selection = root;
    for (const key of pathKeys(field)) {
      if (!selection.children.has(key)) selection.children.set(key, newSelection());
      selection = selection.children.get(key)!;
    }
    selection.whole = true;
    return selection;
  });
  return { root, ends };
}

/** Keeps the chosen fields with their nesting. A path goes through arrays with or without `[]`. */
export function selectorOf(fields: string[]): Selector {
  const { root, ends } = selectionOf(fields);
  return {
    select: (record) => (typeof record === "string" ? undefined : select(record, root)),
    unmatched: () => fields.filter((_, index) => !ends[index]!.found),
  };
}

function select(value: JsonTree, selection: Selection): JsonTree | undefined {
  selection.found = true;
  if (selection.children.size === 0) return value;
  let kept: JsonTree | undefined;
  if (Array.isArray(value)) {
    kept = value.map((item) => select(item, selection) ?? "null");
  } else if (typeof value === "string") {
    kept = value === "null" ? value : undefined;
  } else {
    const object: JsonObject = (kept = new Map<string, JsonTree>());
    for (const [key, below] of selection.children) {
      const member = value.has(key) ? select(value.get(key)!, below) : undefined;
      if (member !== undefined) object.set(key, member);
    }
  }
  return selection.whole ? value : kept;
}
