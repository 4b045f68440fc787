import { valueIn } from "../../formats/json/lookup.js";
import { type Selection, selectionOf, type Selector, selectorOf } from "../../formats/json/select.js";
import type { JsonTree } from "../../formats/json/tree.js";
import type { Content } from "../dedupe-index.js";

/** The fields that are compared to detect a changed record, prepared for both kinds of `RecordView`. */
export interface ComparedFields {
  selector: Selector;
  selection: Selection;
}

/** What the incremental filter needs to know of one record. */
export interface RecordView {
  /** The value that `valueIn` gives. */
  valueAt(keys: readonly string[]): JsonTree | undefined;
  /** A value of this record, in the form in which it is compared. */
  asSent(value: JsonTree): JsonTree;
  /** The record, or its chosen fields, in a form that ignores the order of keys. The dedupe index stores its digest. */
  canonical(fields?: ComparedFields): Content;
}

export function comparedFields(fields: string[]): ComparedFields {
  return { selector: selectorOf(fields), selection: selectionOf(fields).root };
}

/** The reference form of `RecordView`, for any record. */
export class ParsedRecord implements RecordView {
  constructor(
    private readonly tree: JsonTree,
    /** Whether the record's types and shapes were inferred (CSV, XML), and so may change as other records arrive. */
    private readonly isInferred: boolean,
  ) {}

  valueAt(keys: readonly string[]): JsonTree | undefined {
    return valueIn(this.tree, keys);
  }

  asSent(value: JsonTree): JsonTree {
    return this.isInferred ? untyped(value) : value;
  }

  canonical(fields?: ComparedFields): string {
    return canonical(this.asSent(fields?.selector.select(this.tree) ?? this.tree));
  }
}

/**
 * Strips inferred types, so that a record compares equal after a column becomes text, or an XML element a list or an
 * object.
 */
function untyped(tree: JsonTree): JsonTree {
  if (typeof tree === "string") return tree === "null" || tree.startsWith('"') ? tree : `"${tree}"`;
  if (Array.isArray(tree)) return tree.length === 1 ? untyped(tree[0]!) : tree.map(untyped);
  if (tree.size === 1 && tree.has("#text")) return untyped(tree.get("#text")!);
  return new Map([...tree].map(([key, member]) => [key, untyped(member)]));
}

/** Serializes a tree with its keys sorted, so that key order does not affect comparison. */
function canonical(tree: JsonTree): string {
  if (typeof tree === "string") return tree;
  if (Array.isArray(tree)) return `[${tree.map(canonical).join()}]`;
  return `{${[...tree.keys()]
    .sort()
    .map((key) => `${key.length}:${key}${canonical(tree.get(key)!)}`)
    .join()}}`;
}
