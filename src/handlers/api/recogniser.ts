import { isDeepStrictEqual } from "node:util";
import { valueIn } from "../../formats/json/lookup.js";
import { type Selector, selectorOf } from "../../formats/json/select.js";
import { type JsonLeaf, type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import type { Config } from "../../schema/config.js";
import { namesIn } from "../../schema/expression.js";
import { formatPath, pathKeys } from "../../schema/path.js";
import type { Ledger } from "../ledger.js";

/** The settings by which records are entered in the ledger. Its number keeps its rows apart from those of others. */
export interface Identity {
  number: number;
  key: string[];
  /** Empty for all. */
  fields: string[];
}

export interface Tally {
  /** The records met, less those met twice. */
  distinct: number;
  /** Records that were met again with other values. */
  changed: number;
}

/** A record is a repeat if this walk has met it, and stored if an earlier one has. */
export type Verdict = "new" | "repeat" | "stored";

export interface Meeting {
  record: JsonTree;
  cursor?: JsonLeaf;
  mark: number;
  isAtToken: boolean;
  /** Whether its types and shapes were inferred, and so may change with other records. */
  isInferred: boolean;
}

/** The config's identity, and after it those under which records may have been stored that it does not know yet. */
export function identitiesOf(config: Config, stored: Identity[] = []): Identity[] {
  const [[last], { key = [] }] = [stored, config];
  const now = { number: last?.number ?? 0, key, fields: (key.length > 0 && fieldsThatCount(config)) || [] };
  if (!last) return [now];
  return isDeepStrictEqual(now, last) ? stored : [{ ...now, number: last.number + 1 }, ...stored];
}

/** Those of the source's record that decide what is stored. Undefined if any may. */
function fieldsThatCount({ fields, filter, transform }: Config): string[] | undefined {
  const readBy = (expression: string): string[] | undefined => namesIn(expression)?.map((name) => formatPath([name]));
  const [kept, tested] = [
    transform === undefined ? fields : readBy(transform),
    filter === undefined ? [] : readBy(filter),
  ];
  return kept && tested && [...kept, ...tested];
}

/** Enters records in the ledger under one identity. */
export class Recogniser {
  private readonly prefix: string;
  private readonly keyPaths: string[][];
  private readonly selector?: Selector;
  /** How often each record with no key has come again, which spares counting up from one each time. */
  private readonly repeats = new Map<string, number>();

  /** `countsKeys` is for where the number of distinct keys is of use, since it doubles the ledger. */
  constructor(
    { number, key, fields }: Identity,
    private readonly ledger: Ledger,
    private readonly tally: Tally = { distinct: 0, changed: 0 },
    private readonly countsKeys = false,
  ) {
    this.prefix = number === 0 ? "" : `${number}: `;
    this.keyPaths = key.map((path) => pathKeys(path));
    this.selector = fields.length > 0 ? selectorOf(fields) : undefined;
  }

  meet({ record, cursor, mark, isAtToken, isInferred }: Meeting): Verdict {
    const asSent = (tree: JsonTree): JsonTree => (isInferred ? untyped(tree) : tree);
    const key = this.keyPaths.map((path) => asSent(valueIn(record, path) ?? "null"));
    if (key.every((value) => value === "null")) return this.meetByContent(canonical(asSent(record)), mark, isAtToken);
    const version = canonical(asSent(this.selector?.select(record) ?? record));
    return this.meetByKey(stringifyTree(key), cursor && (asSent(cursor) as JsonLeaf), version, mark);
  }

  /** With no key, two equal records are two records: each is known by its content and by how many came before it. */
  meetByContent(content: string, mark: number, isAtToken = false): Verdict {
    for (let nth = isAtToken ? 0 : (this.repeats.get(content) ?? 0); ; nth++) {
      const { wasMet, isKnown } = this.ledger.meet(`${this.prefix}${nth} ${content}`, "", mark);
      // Some APIs start a page with the record that it was to start after.
      if (wasMet && isAtToken) return "repeat";
      if (wasMet) continue;
      if (nth > 1) this.repeats.set(content, nth + 1);
      this.tally.distinct++;
      return isKnown ? "stored" : "new";
    }
  }

  /** A reply may hold several versions of a record, so each is known by its key, its cursor, and how many came before it. */
  private meetByKey(key: string, cursor: string | undefined, version: string, mark: number): Verdict {
    const { ledger, prefix, tally } = this;
    const wasKeyMet = cursor !== undefined && this.countsKeys && ledger.meet(`key ${key}`, "", -Infinity).wasMet;
    const name = `${prefix}${key} ${cursor}`;
    // Counting up through many versions would take quadratic time, so the third and later go by their content.
    for (let nth = 0; ; nth++) {
      const { wasMet, isKnown } = ledger.meet(`${name} ${nth < 2 ? nth : version}`, version, mark);
      if (wasMet && !isKnown) continue;
      if (nth === 0 && !wasMet && !wasKeyMet) tally.distinct++;
      else if (!wasMet) tally.changed++;
      return wasMet ? "repeat" : isKnown ? "stored" : "new";
    }
  }
}

/** The same before and after a column becomes text, or an element a list or an object. */
function untyped(tree: JsonTree): JsonTree {
  if (typeof tree === "string") return tree === "null" || tree.startsWith('"') ? tree : `"${tree}"`;
  if (Array.isArray(tree)) return tree.length === 1 ? untyped(tree[0]!) : tree.map(untyped);
  if (tree.size === 1 && tree.has("#text")) return untyped(tree.get("#text")!);
  return new Map([...tree].map(([key, member]) => [key, untyped(member)]));
}

/** The same text whatever the order of the keys. */
function canonical(tree: JsonTree): string {
  if (typeof tree === "string") return tree;
  if (Array.isArray(tree)) return `[${tree.map(canonical).join()}]`;
  return `{${[...tree.keys()]
    .sort()
    .map((key) => `${key.length}:${key}${canonical(tree.get(key)!)}`)
    .join()}}`;
}
