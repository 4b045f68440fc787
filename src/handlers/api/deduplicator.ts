import { isDeepStrictEqual } from "node:util";
import { isLongList, mapLongList } from "../../formats/json/long-lists.js";
import { valueIn } from "../../formats/json/lookup.js";
import { type Selection, comparedSelectionOf } from "../../formats/json/select.js";
import { type JsonLeaf, type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { formatPath, pathKeys } from "../../lib/path.js";
import { type Config, explodePathsOf } from "../../schema/config/config.js";
import { namesElements } from "../../schema/config/element-key.js";
import { namesIn } from "../../schema/config/expression.js";
import type { DedupeIndex } from "../dedupe-index.js";

/** The settings that identify a record in the dedupe index. `number` keeps the rows of different identities apart. */
export interface Identity {
  number: number;
  key: string[];
  /** The fields that are compared to detect a changed record. Empty means all fields. */
  fields: string[];
  /** The paths of `explode`. The index then holds each element, beside its parent. */
  explode?: string[];
}

export interface ScopedIdentity extends Identity {
  /** Keeps the rows of one open window apart from those of others. */
  scope?: string;
  /** For elements whose `key` is their parent's. */
  isKeyShared?: boolean;
}

export interface Tally {
  /** The number of records seen, not counting repeats. */
  distinct: number;
  /** Records that were met again with other values. */
  changed: number;
}

/** "repeat": already seen in this pagination pass. "stored": stored by an earlier pass. */
export type Verdict = "new" | "repeat" | "stored";

export interface Meeting {
  record: JsonTree;
  cursor?: JsonLeaf;
  mark: number;
  isAtToken: boolean;
  /** Whether the record's types and shapes were inferred (CSV, XML), and so may change as other records arrive. */
  isInferred: boolean;
}

/** Where in `words` the digests of a record's first occurrence are. A record with no key has only `identity`. */
export interface RecordDigests {
  words: Int32Array;
  identity: number;
  version: number | undefined;
  /** Set if distinct keys are counted. */
  key: number | undefined;
}

/**
 * The current config's identity, followed by earlier identities whose records have not yet been indexed under the
 * current one.
 */
export function identitiesOf(config: Config, stored: Identity[] = []): Identity[] {
  const [last] = stored;
  const { key = [] } = config;
  const now: Identity = { number: last?.number ?? 0, key, fields: (key.length > 0 && fieldsThatCount(config)) || [] };
  if (config.explode !== undefined) now.explode = explodePathsOf(config);
  if (!last) return [now];
  return isDeepStrictEqual(now, last) ? stored : [{ ...now, number: last.number + 1 }, ...stored];
}

export function prefixOf({ number, scope }: ScopedIdentity): string {
  return (scope === undefined ? "" : `${scope}: `) + (number === 0 ? "" : `${number}: `);
}

/** The source fields that affect what is stored. Undefined if any field may. */
function fieldsThatCount({ fields, filter, transform }: Config): string[] | undefined {
  const readBy = (expression: string): string[] | undefined => namesIn(expression)?.map((name) => formatPath([name]));
  const kept = transform === undefined ? fields : readBy(transform);
  const tested = filter === undefined ? [] : readBy(filter);
  return kept && tested && [...kept, ...tested];
}

/** Deduplicates records against the dedupe index, under one identity. */
export class Deduplicator {
  private readonly prefix: string;
  private readonly keyPaths: string[][];
  private readonly selection?: Selection;
  private readonly isKeyShared: boolean;
  private readonly meetRow: DedupeIndex["meet"];
  /** The next occurrence number of each often repeated keyless record, so that the search need not start from zero. */
  private readonly repeats = new Map<string, number>();

  /** `countsKeys` also counts distinct keys. It doubles the dedupe index, so set it only where that count is needed. */
  constructor(
    identity: ScopedIdentity,
    private readonly dedupeIndex: DedupeIndex,
    private readonly tally: Tally = { distinct: 0, changed: 0 },
    private readonly countsKeys = false,
  ) {
    const { key, fields, explode = [], isKeyShared = false } = identity;
    this.isKeyShared = isKeyShared;
    this.meetRow =
      explode.length > 0 ? dedupeIndex.meetAuxiliary.bind(dedupeIndex) : dedupeIndex.meet.bind(dedupeIndex);
    this.prefix = prefixOf(identity);
    // A key that names elements does not identify their parents.
    this.keyPaths = namesElements(key, explode) ? [] : key.map((path) => pathKeys(path));
    this.selection = fields.length > 0 ? comparedSelectionOf(fields) : undefined;
  }

  meet({ record, cursor, mark, isAtToken, isInferred }: Meeting): Verdict {
    // A single value, or a record that could not be parsed, is no long list even if it is written as a list.
    if (typeof record === "string") return this.meetByContent(isInferred ? asText(record) : record, mark, isAtToken);
    const asSent = (tree: JsonTree): JsonTree => (isInferred ? untyped(tree) : tree);
    const key = this.keyPaths.map((path) => asSent(valueIn(record, path) ?? "null"));
    if (key.every((value) => value === "null")) return this.meetByContent(canonical(asSent(record)), mark, isAtToken);
    const version = canonical(asSent((this.selection && selected(record, this.selection)) ?? record));
    return this.meetByKey(stringifyTree(key), cursor && (asSent(cursor) as JsonLeaf), version, mark);
  }

  /**
   * `meet` for a record that `explode` makes. An element that `key` names is the same under any cursor. Any other is told
   * from its siblings by its content.
   */
  meetElement(meeting: Meeting): Verdict {
    const { record, cursor = "null", mark, isInferred } = meeting;
    if (!this.isKeyShared) return this.meet({ ...meeting, cursor: undefined, isAtToken: false });
    const key = this.keyPaths.map((path) => valueIn(record, path) ?? "null");
    const content = [key, cursor, (this.selection && selected(record, this.selection)) ?? record];
    return this.meetByContent(canonical(isInferred ? untyped(content) : content), mark);
  }

  /** Indexes some values that are no record, and says whether only an earlier pass has met them. */
  wasMetEarlier(values: JsonTree[], mark: number): boolean {
    const { wasMet, isKnown } = this.dedupeIndex.meetAuxiliary(`${this.prefix}values ${canonical(values)}`, "", mark);
    return isKnown && !wasMet;
  }

  /** The fast path of `meet`. Returns undefined, and changes nothing, if this pass has met the identity before. */
  meetFirst({ words, identity, version, key }: RecordDigests, mark: number): Verdict | undefined {
    const { dedupeIndex, tally } = this;
    if (dedupeIndex.wasMet(words, identity)) return undefined;
    const wasKeyMet = key !== undefined && dedupeIndex.meetDigests(words, key, undefined, -Infinity).wasMet;
    if (wasKeyMet) tally.changed++;
    else tally.distinct++;
    return dedupeIndex.meetDigests(words, identity, version, mark).isKnown ? "stored" : "new";
  }

  /** Without a key, equal records are not duplicates: each is identified by its content and its occurrence number. */
  meetByContent(content: string, mark: number, isAtToken = false): Verdict {
    for (let nth = isAtToken ? 0 : (this.repeats.get(content) ?? 0); ; nth++) {
      const { wasMet, isKnown } = this.meetRow(`${this.prefix}${nth} ${content}`, "", mark);
      // Some APIs start a page with the record that it was to start after.
      if (wasMet && isAtToken) return "repeat";
      if (wasMet) continue;
      if (nth > 1) this.repeats.set(content, nth + 1);
      this.tally.distinct++;
      return isKnown ? "stored" : "new";
    }
  }

  /** A reply may hold several versions of a record, so each is identified by key, cursor and occurrence number. */
  private meetByKey(key: string, cursor: string | undefined, version: string, mark: number): Verdict {
    const { dedupeIndex, prefix, tally } = this;
    const wasKeyMet = cursor !== undefined && this.countsKeys && dedupeIndex.meet(`key ${key}`, "", -Infinity).wasMet;
    const name = `${prefix}${key} ${cursor}`;
    // Counting through many versions would take quadratic time, so the third and later are identified by content.
    for (let nth = 0; ; nth++) {
      const { wasMet, isKnown } = this.meetRow(`${name} ${nth < 2 ? nth : version}`, version, mark);
      if (wasMet && !isKnown) continue;
      if (nth === 0 && !wasMet && !wasKeyMet) tally.distinct++;
      else if (!wasMet) tally.changed++;
      return wasMet ? "repeat" : isKnown ? "stored" : "new";
    }
  }
}

/** The parts of a value that `fields` keeps. Undefined for a single value that stands where the paths go on. */
function selected(value: JsonTree, selection: Selection): JsonTree | undefined {
  if (selection.whole || value === "null") return value;
  const ofItem = (item: JsonTree): JsonTree => selected(item, selection) ?? "null";
  if (typeof value === "string")
    return isLongList(value) ? mapLongList(value, (item) => stringifyTree(ofItem(item))) : undefined;
  if (Array.isArray(value)) return value.map(ofItem);
  const kept = new Map<string, JsonTree>();
  for (const [key, below] of selection.children) {
    const member = value.has(key) ? selected(value.get(key)!, below) : undefined;
    if (member !== undefined) kept.set(key, member);
  }
  return kept;
}

/**
 * Strips inferred types, so that a record compares equal after a column becomes text, or an XML element a list or an
 * object.
 */
function untyped(tree: JsonTree): JsonTree {
  if (typeof tree === "string")
    return isLongList(tree) ? mapLongList(tree, (item) => stringifyTree(untyped(item))) : asText(tree);
  if (Array.isArray(tree)) return tree.length === 1 ? untyped(tree[0]!) : tree.map(untyped);
  if (tree.size === 1 && tree.has("#text")) return untyped(tree.get("#text")!);
  return new Map([...tree].map(([key, member]) => [key, untyped(member)]));
}

function asText(leaf: JsonLeaf): JsonLeaf {
  return leaf === "null" || leaf.startsWith('"') ? leaf : `"${leaf}"`;
}

/** Serializes a tree with its keys sorted, so that key order does not affect comparison. */
function canonical(tree: JsonTree): string {
  if (typeof tree === "string") return isLongList(tree) ? mapLongList(tree, canonical) : tree;
  if (Array.isArray(tree)) return `[${tree.map(canonical).join()}]`;
  return `{${[...tree.keys()]
    .sort()
    .map((key) => `${key.length}:${key}${canonical(tree.get(key)!)}`)
    .join()}}`;
}
