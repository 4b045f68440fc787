import { hash } from "node:crypto";
import { linesOf } from "../../formats/ascii.js";
import { scalarOf, valueIn } from "../../formats/json/lookup.js";
import type { JsonTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder } from "../../formats/read-context.js";
import { pathKeys } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { DedupeIndex } from "../dedupe-index.js";
import { type Cursor, type CursorRules, isBefore, roughly } from "./cursor.js";
import { Deduplicator, type Identity, type Meeting, type Tally, type Verdict } from "./deduplicator.js";
import { treeOf } from "./page.js";
import type { Fetched } from "./pages.js";
import { isByNumber } from "./pagination.js";

/** The incremental filter's running totals. They are plain data, so that they can go into a resume token. */
export interface FilteredPage extends Tally {
  skipped: number;
  /** The high watermark: the greatest cursor seen that is safe to resume from. */
  highest?: string;
  /** The key and cursor paths that at least one record has had. */
  found: string[];
}

interface FilterRules {
  dedupeIndex: DedupeIndex;
  identities: Identity[];
  cursors?: CursorRules;
  /** The low watermark. Records with an earlier cursor are older than what was asked for, and are skipped. */
  floor?: Cursor;
}

/** Drops the records that are stored already, counts the distinct ones, and finds the next cursor. */
export class IncrementalFilter {
  private readonly cursorPath?: string;
  private readonly paths: Map<string, string[]>;
  private readonly deduplicators: Deduplicator[];
  private highest?: Cursor;

  constructor(
    private readonly source: ApiSource,
    private readonly rules: FilterRules,
    readonly state: FilteredPage,
  ) {
    const [current, ...earlier] = rules.identities as [Identity, ...Identity[]];
    this.cursorPath = source.incremental?.cursor_path;
    this.paths = new Map(current.key.concat(this.cursorPath ?? []).map((path) => [path, pathKeys(path)]));
    const countsKeys = source.pagination?.total_path !== undefined || isByNumber(source.pagination);
    this.deduplicators = [
      new Deduplicator(current, rules.dedupeIndex, state, countsKeys),
      ...earlier.map((identity) => new Deduplicator(identity, rules.dedupeIndex)),
    ];
    this.highest = state.highest === undefined ? undefined : rules.cursors!.read(state.highest);
  }

  /** Filters one page. A time cursor at or after `unsafeFrom` does not raise the high watermark. */
  *filter({ page, reply, token }: Fetched, unsafeFrom: number): Generator<Block> {
    const { pagination } = this.source;
    const keyset = pagination?.type === "keyset" ? pathKeys(pagination.cursor_path) : undefined;
    let sample: JsonTree | undefined;
    for (const block of page.blocks) {
      const kept = new BlockBuilder();
      for (const [index, line] of linesOf(block.lines).entries()) {
        const record = treeOf(line);
        const isAtToken = keyset !== undefined && token !== undefined && valueIn(record, keyset) === token;
        sample ??= record;
        if (this.isNew({ record, isAtToken, isInferred: reply.traits.infersTypes }, unsafeFrom))
          kept.add(line, () => block.origin(index));
        else this.state.skipped++;
      }
      for (const reject of block.rejects) {
        if (this.isNewToAll((one) => one.meetByContent(reject.raw, Infinity)))
          kept.reject(reject, reject.reason, reject.retryable);
        else this.state.skipped++;
      }
      if (sample !== undefined) this.checkPaths(sample);
      yield kept.take();
    }
  }

  private isNew({ record, isAtToken, isInferred }: Omit<Meeting, "cursor" | "mark">, unsafeFrom: number): boolean {
    const { cursors, floor } = this.rules;
    this.noteFound(record);
    const leaf = this.cursorPath === undefined ? undefined : valueIn(record, this.paths.get(this.cursorPath)!);
    const cursor = scalarOf(leaf) === undefined ? undefined : cursors!.read(leaf as string);
    if (cursor && floor && isBefore(cursor, floor)) {
      this.state.distinct++;
      return false;
    }
    const isSafe = cursor && !(cursor.kind === "time" && roughly(cursor) >= unsafeFrom);
    if (isSafe && (!this.highest || isBefore(this.highest, cursor))) {
      this.highest = cursor;
      this.state.highest = cursor.leaf;
    }

    // A record with no cursor may come in any later reply, so it stays in the dedupe index forever.
    const mark = cursor ? markOf(cursor) : Infinity;
    return this.isNewToAll((one) => one.meet({ record, cursor: cursor?.leaf, mark, isAtToken, isInferred }));
  }

  /**
   * New under the current identity, and stored under none. An earlier identity's "repeat" is ignored, since that
   * identity may confuse two distinct records.
   */
  private isNewToAll(meet: (deduplicator: Deduplicator) => Verdict): boolean {
    const verdicts = this.deduplicators.map(meet);
    return verdicts[0] === "new" && !verdicts.includes("stored");
  }

  private noteFound(record: JsonTree): void {
    const { found } = this.state;
    for (const [path, keys] of this.paths)
      if (!found.includes(path) && valueIn(record, keys) !== undefined) found.push(path);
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

/**
 * A cursor as one number for the dedupe index. Times and numbers keep their order; text is hashed, so only equality
 * holds.
 */
function markOf(cursor: Cursor): number {
  return typeof cursor.order === "string" ? hash("sha256", cursor.order, "buffer").readUIntLE(0, 6) : roughly(cursor);
}

export function isAtOrAfter(mark: number, floor: Cursor): boolean {
  return floor.kind === "text" ? mark === Infinity || mark === markOf(floor) : mark >= markOf(floor);
}
