import { hash } from "node:crypto";
import { LF } from "../../formats/ascii.js";
import { scalarOf } from "../../formats/json/lookup.js";
import type { Block } from "../../formats/read-context.js";
import { pathKeys } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { DedupeIndex } from "../dedupe-index.js";
import { type Cursor, type CursorRules, isBefore } from "./cursor.js";
import { Deduplicator, type Identity, type Tally, type Verdict } from "./deduplicator.js";
import { forEachIndexed, type RecordVisitor } from "./indexed-record.js";
import { KeptRecords } from "./kept-records.js";
import { treeOf } from "./page.js";
import type { Fetched } from "./pages.js";
import { isByNumber } from "./pagination.js";
import { quickCursor } from "./quick-cursor.js";
import { ParsedRecord, type RecordView } from "./record-view.js";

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
  fastPath: boolean;
}

/** Drops the records that are stored already, counts the distinct ones, and finds the next cursor. */
export class IncrementalFilter {
  private readonly cursorPath?: string;
  private readonly cursorKeys?: string[];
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
    this.cursorKeys = this.cursorPath === undefined ? undefined : this.paths.get(this.cursorPath);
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
    const isInferred = reply.traits.infersTypes;
    const forEachRecord = this.rules.fastPath && !isInferred ? forEachIndexed : forEachLine;
    let firstLines: Buffer | undefined;
    for (const block of page.blocks) {
      const kept = new KeptRecords(block);
      forEachRecord(block.lines, (record, start, end) => {
        record ??= new ParsedRecord(treeOf(block.lines.toString("utf8", start, end)), isInferred);
        const isAtToken = keyset !== undefined && token !== undefined && record.valueAt(keyset) === token;
        kept.note(this.isNew(record, isAtToken, unsafeFrom), start, end);
      });
      const rejects = block.rejects.filter(({ raw }) => this.isNewToAll((one) => one.meetByContent(raw, Infinity)));
      this.state.skipped += block.count - kept.count + block.rejects.length - rejects.length;
      if (block.count > 0) firstLines ??= block.lines;
      if (firstLines) this.checkPaths(firstLines);
      yield kept.toBlock(rejects);
    }
  }

  private isNew(record: RecordView, isAtToken: boolean, unsafeFrom: number): boolean {
    const { floor } = this.rules;
    this.noteFound(record);
    const cursor = this.cursorOf(record);
    if (cursor && floor && isBefore(cursor, floor)) {
      this.state.distinct++;
      return false;
    }
    const isSafe = cursor && !(cursor.kind === "time" && cursor.rough >= unsafeFrom);
    if (isSafe && (!this.highest || isBefore(this.highest, cursor))) {
      this.highest = cursor;
      this.state.highest = cursor.leaf;
    }

    // A record with no cursor may come in any later reply, so it stays in the dedupe index forever.
    const mark = cursor ? markOf(cursor) : Infinity;
    return this.isNewToAll((one) => one.meet({ record, cursor: cursor?.leaf, mark, isAtToken }));
  }

  private cursorOf(record: RecordView): Cursor | undefined {
    const value = this.cursorKeys && record.valueAt(this.cursorKeys);
    if (typeof value !== "string") return undefined;
    const { cursors, fastPath } = this.rules;
    const quick = fastPath ? quickCursor(value, cursors!) : undefined;
    return quick ?? (scalarOf(value) === undefined ? undefined : cursors!.read(value));
  }

  /**
   * New under the current identity, and stored under none. An earlier identity's "repeat" is ignored, since that
   * identity may confuse two distinct records.
   */
  private isNewToAll(meet: (deduplicator: Deduplicator) => Verdict): boolean {
    const verdicts = this.deduplicators.map(meet);
    return verdicts[0] === "new" && !verdicts.includes("stored");
  }

  private noteFound(record: RecordView): void {
    const { found } = this.state;
    if (found.length === this.paths.size) return;
    for (const [path, keys] of this.paths)
      if (!found.includes(path) && record.valueAt(keys) !== undefined) found.push(path);
  }

  private checkPaths(firstLines: Buffer): void {
    const missing = [...this.paths.keys()].find((path) => !this.state.found.includes(path));
    if (missing === undefined) return;
    const [code, setting] =
      missing === this.cursorPath ? ["CURSOR_NOT_FOUND", "source.incremental.cursor_path"] : ["KEY_NOT_FOUND", "key"];
    const sample = treeOf(firstLines.toString("utf8", 0, firstLines.indexOf(LF)));
    const keys = quoteAll(sample instanceof Map ? sample.keys() : []) || "none";
    throw new HarvesterError(
      code,
      `no record has ${quote(missing)}; the first one's keys are: ${keys}`,
      `Correct ${setting}.`,
    );
  }
}

function forEachLine(lines: Buffer, visit: RecordVisitor): void {
  for (let start = 0, end; start < lines.length; start = end + 1) {
    end = lines.indexOf(LF, start);
    visit(undefined, start, end);
  }
}

/**
 * A cursor as one number for the dedupe index. Times and numbers keep their order; text is hashed, so only equality
 * holds.
 */
function markOf(cursor: Cursor): number {
  return cursor.kind === "text" ? hash("sha256", cursor.order as string, "buffer").readUIntLE(0, 6) : cursor.rough;
}

export function isAtOrAfter(mark: number, floor: Cursor): boolean {
  return floor.kind === "text" ? mark === Infinity || mark === markOf(floor) : mark >= markOf(floor);
}
