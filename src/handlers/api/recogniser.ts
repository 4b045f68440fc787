import { isDeepStrictEqual } from "node:util";
import { valueIn } from "../../formats/json/lookup.js";
import { type Selector, selectorOf } from "../../formats/json/select.js";
import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import type { Config } from "../../schema/config.js";
import { pathKeys } from "../../schema/path.js";
import type { Ledger } from "../ledger.js";

/** The settings by which records are entered in the ledger. Its number keeps its rows apart from those of others. */
export interface Identity {
  number: number;
  key: string[];
  fields: string[];
}

export interface Tally {
  /** The records met, less those met twice. */
  distinct: number;
  /** Records that were met again with other values. */
  changed: number;
}

/** The config's identity, and after it those under which records may have been stored that it does not know yet. */
export function identitiesOf({ key = [], fields = [] }: Config, stored: Identity[] = []): Identity[] {
  const [last] = stored;
  const now = { number: last?.number ?? 0, key, fields: key.length > 0 ? fields : [] };
  if (!last) return [now];
  return isDeepStrictEqual(now, last) ? stored : [{ ...now, number: last.number + 1 }, ...stored];
}

/** Enters records in the ledger under one identity. Each method says whether the record is yet to be stored. */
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

  meet(record: JsonTree, cursor: string | undefined, mark: number, isAtToken: boolean): boolean {
    const key = this.keyPaths.map((path) => valueIn(record, path) ?? "null");
    if (key.every((value) => value === "null")) return this.meetByContent(canonical(record), mark, isAtToken);
    return this.meetByKey(stringifyTree(key), cursor, canonical(this.selector?.select(record) ?? record), mark);
  }

  /** With no key, two equal records are two records: each is known by its content and by how many came before it. */
  meetByContent(content: string, mark: number, isAtToken = false): boolean {
    for (let nth = isAtToken ? 0 : (this.repeats.get(content) ?? 0); ; nth++) {
      const { wasMet, isKnown } = this.ledger.meet(`${this.prefix}${nth} ${content}`, "", mark);
      // Some APIs start a page with the record that it was to start after.
      if (wasMet && isAtToken) return false;
      if (wasMet) continue;
      if (nth > 1) this.repeats.set(content, nth + 1);
      this.tally.distinct++;
      return !isKnown;
    }
  }

  /** A reply may hold several versions of a record, so each is known by its key, its cursor, and how many came before it. */
  private meetByKey(key: string, cursor: string | undefined, version: string, mark: number): boolean {
    const { ledger, prefix, tally } = this;
    const wasKeyMet = cursor !== undefined && this.countsKeys && ledger.meet(`key ${key}`, "", -Infinity).wasMet;
    const name = `${prefix}${key} ${cursor}`;
    // Counting up through many versions would take quadratic time, so the third and later go by their content.
    for (let nth = 0; ; nth++) {
      const { wasMet, isKnown } = ledger.meet(`${name} ${nth < 2 ? nth : version}`, version, mark);
      if (wasMet && !isKnown) continue;
      if (nth === 0 && !wasMet && !wasKeyMet) tally.distinct++;
      else if (!wasMet) tally.changed++;
      return !isKnown;
    }
  }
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
