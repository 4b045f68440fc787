import { hash } from "node:crypto";
import { linesOf } from "../../formats/ascii.js";
import { scalarOf, valueIn } from "../../formats/json/lookup.js";
import { type Selector, selectorOf } from "../../formats/json/select.js";
import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder } from "../../formats/reading.js";
import type { ApiSource } from "../../schema/api-source.js";
import type { Config } from "../../schema/config.js";
import { pathKeys } from "../../schema/path.js";
import { HarvesterError } from "../../schema/problem.js";
import { quote, quoteAll } from "../../schema/words.js";
import type { Ledger } from "../ledger.js";
import { type Cursor, type CursorRules, isBefore, roughly } from "./cursor.js";
import { treeOf } from "./page.js";
import { isByNumber } from "./pagination.js";
import type { Fetched } from "./pages.js";

/** What sifting a walk's pages has come to. It is plain data, so that a walk can be resumed. */
export interface Sifted {
  skipped: number;
  /** The records met, less those met twice. */
  distinct: number;
  /** Records that were met again with other values. */
  changed: number;
  /** The greatest cursor met that is safe to go on from. */
  highest?: string;
  /** The paths of the key and the cursor that some record has had. */
  found: string[];
}

interface SiftRules {
  ledger: Ledger;
  cursors?: CursorRules;
  /** Records before this are older than what was asked for. */
  floor?: Cursor;
}

/** Drops the records that are stored already, counts the distinct ones, and finds the next cursor. */
export class Sifter {
  private readonly keyPaths: string[];
  private readonly cursorPath?: string;
  private readonly paths: Map<string, string[]>;
  private readonly selector?: Selector;
  /** How often each record with no key has come again, which spares counting up from one each time. */
  private readonly repeats = new Map<string, number>();
  /** Whether the number of distinct keys is of use, since it doubles the ledger. */
  private readonly countsKeys: boolean;
  private highest?: Cursor;

  constructor(
    { key = [], fields }: Config,
    private readonly source: ApiSource,
    private readonly rules: SiftRules,
    readonly state: Sifted,
  ) {
    this.keyPaths = key;
    this.cursorPath = source.incremental?.cursor_path;
    this.paths = new Map([...key, ...(this.cursorPath ? [this.cursorPath] : [])].map((path) => [path, pathKeys(path)]));
    this.countsKeys = source.pagination?.total_path !== undefined || isByNumber(source.pagination);
    this.selector = fields && selectorOf(fields);
    this.highest = state.highest === undefined ? undefined : rules.cursors!.read(state.highest);
  }

  /** Cursors of times from `unsafeFrom` on do not count as the highest. */
  *sift({ page, token }: Fetched, unsafeFrom: number): Generator<Block> {
    const { pagination } = this.source;
    const keyset = pagination?.type === "keyset" ? pathKeys(pagination.cursor_path) : undefined;
    let sample: JsonTree | undefined;
    for (const block of page.blocks) {
      const kept = new BlockBuilder();
      for (const [index, line] of linesOf(block.lines).entries()) {
        const record = treeOf(line);
        const isAtToken = keyset !== undefined && token !== undefined && valueIn(record, keyset) === token;
        sample ??= record;
        if (this.isNew(record, unsafeFrom, isAtToken)) kept.add(line, () => block.origin(index));
        else this.state.skipped++;
      }
      for (const reject of block.rejects) {
        if (this.meetByContent(reject.raw, Infinity)) kept.reject(reject, reject.reason, reject.retryable);
        else this.state.skipped++;
      }
      if (sample !== undefined) this.checkPaths(sample);
      yield kept.take();
    }
  }

  private isNew(record: JsonTree, unsafeFrom: number, isAtToken: boolean): boolean {
    const { cursors, floor } = this.rules;
    const leaf = this.cursorPath === undefined ? undefined : this.valueOf(record, this.cursorPath);
    const cursor = scalarOf(leaf) === undefined ? undefined : cursors!.read(leaf as string);
    const key = this.keyPaths.map((path) => this.valueOf(record, path) ?? "null");
    if (cursor && floor && isBefore(cursor, floor)) {
      this.state.distinct++;
      return false;
    }
    const isSafe = cursor && !(cursor.kind === "time" && roughly(cursor) >= unsafeFrom);
    if (isSafe && (!this.highest || isBefore(this.highest, cursor)))
      [this.highest, this.state.highest] = [cursor, cursor.leaf];

    // A record with no cursor may come in any later reply, so it is remembered for good.
    const mark = cursor ? markOf(cursor) : Infinity;
    if (key.every((value) => value === "null")) return this.meetByContent(canonical(record), mark, isAtToken);
    return this.meetByKey(stringifyTree(key), cursor?.leaf, canonical(this.selector?.select(record) ?? record), mark);
  }

  /** A reply may hold several versions of a record, so each is known by its key, its cursor, and how many came before it. */
  private meetByKey(key: string, cursor: string | undefined, version: string, mark: number): boolean {
    const { ledger } = this.rules;
    const wasKeyMet = cursor !== undefined && this.countsKeys && ledger.meet(`key ${key}`, "", -Infinity).wasMet;
    const identity = `${key} ${cursor}`;
    // Counting up through many versions would take quadratic time, so the third and later go by their content.
    for (let nth = 0; ; nth++) {
      const { wasMet, isKnown } = ledger.meet(`${identity} ${nth < 2 ? nth : version}`, version, mark);
      if (wasMet && !isKnown) continue;
      if (nth === 0 && !wasMet && !wasKeyMet) this.state.distinct++;
      else if (!wasMet) this.state.changed++;
      return !isKnown;
    }
  }

  /** With no key, two equal records are two records: each is known by its content and by how many came before it. */
  private meetByContent(content: string, mark: number, isAtToken = false): boolean {
    for (let nth = isAtToken ? 0 : (this.repeats.get(content) ?? 0); ; nth++) {
      const { wasMet, isKnown } = this.rules.ledger.meet(`${nth} ${content}`, "", mark);
      // Some APIs start a page with the record that it was to start after.
      if (wasMet && isAtToken) return false;
      if (wasMet) continue;
      if (nth > 1) this.repeats.set(content, nth + 1);
      this.state.distinct++;
      return !isKnown;
    }
  }

  private valueOf(record: JsonTree, path: string): JsonTree | undefined {
    const value = valueIn(record, this.paths.get(path)!);
    if (value !== undefined && !this.state.found.includes(path)) this.state.found.push(path);
    return value;
  }

  private checkPaths(sample: JsonTree): void {
    const missing = [...this.paths.keys()].find((path) => !this.state.found.includes(path));
    if (missing === undefined) return;
    const [code, setting] =
      missing === this.cursorPath ? ["CURSOR_NOT_FOUND", "source.incremental.cursor_path"] : ["KEY_NOT_FOUND", "key"];
    const keys = quoteAll(sample instanceof Map ? sample.keys() : []) || "none";
    throw new HarvesterError(
      code,
      `no record has ${quote(missing)}; the first one's keys are: ${keys}`,
      `Correct ${setting}.`,
    );
  }
}

/** A cursor as one number: in order for times and numbers, and only good for equality for text. */
function markOf(cursor: Cursor): number {
  return typeof cursor.order === "string" ? hash("sha256", cursor.order, "buffer").readUIntLE(0, 6) : roughly(cursor);
}

export function isAtOrAfter(mark: number, floor: Cursor): boolean {
  return floor.kind === "text" ? mark === Infinity || mark === markOf(floor) : mark >= markOf(floor);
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
