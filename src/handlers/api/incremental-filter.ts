import { hash } from "node:crypto";
import { LF } from "../../formats/ascii.js";
import { parseAroundLongLists } from "../../formats/json/long-lists.js";
import { scalarOf, valueIn } from "../../formats/json/lookup.js";
import type { JsonTree } from "../../formats/json/tree.js";
import type { Block, Notify } from "../../formats/read-context.js";
import { hasIndex, pathKeys } from "../../lib/path.js";
import { codeOf, HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { StoredExtents } from "../../schema/stored/api.js";
import type { DedupeIndex } from "../dedupe-index.js";
import type { SpanEnd } from "../span.js";
import { type Cursor, type CursorRules, isBefore } from "./cursor.js";
import { Deduplicator, type Meeting, type ScopedIdentity, type Verdict } from "./deduplicator.js";
import { ElementFilter, type ElementJudge, type ElementTotals } from "./element-filter.js";
import { KeptRecords } from "./kept-records.js";
import { treeOf } from "../../clients/replies/page.js";
import type { Fetched } from "./pages.js";
import { isByNumber } from "../../clients/replies/pagination.js";
import { quickCursor } from "./quick-cursor.js";
import { type DigestedRecord, RecordDigester } from "./record-digester.js";

/** The incremental filter's running totals. They are plain data, so that they can go into a resume token. */
export interface FilteredPage extends ElementTotals {
  /** The high watermark: the greatest cursor seen that is safe to resume from. */
  highest?: string;
  /** Whether a record had exactly the cursor that was asked for. */
  metFloor?: true;
  extents?: StoredExtents;
  /** The key and cursor paths that at least one record has had. */
  found: string[];
}

interface FilterRules {
  dedupeIndex: DedupeIndex;
  identities: ScopedIdentity[];
  cursors?: CursorRules;
  /** The low watermark. Records with an earlier cursor are older than what was asked for, and are skipped. */
  floor?: Cursor;
  /** Records beyond the end of a back-fill's or rebuild's span are skipped. */
  end?: SpanEnd["cursor"];
  /** The mark of a record with no cursor, or of a reject. By default it stays in the dedupe index forever. */
  unplacedMark?: number;
  fastPath: boolean;
  /** Set if the records that `explode` makes are compared, and not their parents. */
  elements?: { isWindowOpen: boolean; notify: Notify };
}

const EXTENT_KINDS = ["usual", "ahead"] as const;

type Sighting = Omit<Meeting, "cursor" | "mark">;
type LineTest = (line: string) => boolean;

/** Drops the records that are stored already, counts the distinct ones, and finds the next cursor. */
export class IncrementalFilter {
  private readonly cursorPath?: string;
  private readonly cursorKeys?: string[];
  private readonly paths: Map<string, string[]>;
  private readonly deduplicators: Deduplicator[];
  private readonly countsKeys: boolean;
  private readonly elementFilter?: ElementFilter;
  private digester?: RecordDigester;
  private highest?: Cursor;
  private readonly extents: Partial<Record<keyof StoredExtents, [lowest: Cursor, highest: Cursor]>> = {};
  private readonly ceiling?: Cursor;
  private readonly keepsUnplaced: boolean;

  constructor(
    private readonly source: ApiSource,
    private readonly rules: FilterRules,
    readonly state: FilteredPage,
  ) {
    const [current, ...earlier] = rules.identities as [ScopedIdentity, ...ScopedIdentity[]];
    this.cursorPath = source.incremental?.cursor_path;
    this.paths = new Map(current.key.concat(this.cursorPath ?? []).map((path) => [path, pathKeys(path)]));
    this.cursorKeys = this.cursorPath === undefined ? undefined : this.paths.get(this.cursorPath);
    this.countsKeys = source.pagination?.total_path !== undefined || isByNumber(source.pagination);
    this.deduplicators = [
      new Deduplicator(current, rules.dedupeIndex, state, this.countsKeys),
      ...earlier.map((identity) => new Deduplicator(identity, rules.dedupeIndex)),
    ];
    const { identities, dedupeIndex, elements } = rules;
    if (elements)
      this.elementFilter = new ElementFilter(
        { ...elements, identities, dedupeIndex, countsKeys: this.countsKeys },
        state,
      );
    this.highest = state.highest === undefined ? undefined : rules.cursors!.read(state.highest);
    for (const kind of EXTENT_KINDS) {
      const extent = state.extents?.[kind];
      if (extent) this.extents[kind] = [rules.cursors!.read(extent[0]), rules.cursors!.read(extent[1])];
    }
    this.ceiling = rules.end && rules.cursors!.read(rules.end.value);
    this.keepsUnplaced = rules.end?.keepsUnplaced ?? true;
  }

  /** Filters one page. A time cursor at or after `unsafeFrom` does not raise the high watermark. */
  async *filter({ page, reply, token }: Fetched, unsafeFrom: number): AsyncGenerator<Block> {
    const { pagination } = this.source;
    const keyset = pagination?.type === "keyset" ? pathKeys(pagination.cursor_path) : undefined;
    const isInferred = reply.traits.infersTypes;
    const sightingOf = (record: JsonTree): Sighting => {
      const isAtToken = keyset !== undefined && token !== undefined && valueIn(record, keyset) === token;
      return { record, isAtToken, isInferred };
    };
    const isNewLine = (line: string): boolean => this.isNew(sightingOf(treeOf(line, parseAroundLongLists)), unsafeFrom);
    const hasIndexes = [...this.paths.keys()].some(hasIndex);
    const isQuick = this.rules.fastPath && !isInferred && this.deduplicators.length === 1 && !hasIndexes;
    for await (const block of page.blocks()) {
      let records: Block;
      if (this.elementFilter) {
        records = yield* this.elementFilter.filter(block, this.elementJudge(sightingOf, unsafeFrom));
      } else {
        const kept = new KeptRecords(block);
        if (isQuick) this.filterDigested(block.lines, kept, isNewLine, unsafeFrom);
        else filterParsed(block.lines, kept, isNewLine);
        this.state.skipped += block.count - kept.count;
        records = kept.toBlock();
      }
      const rejects = block.rejects.filter(({ raw }) =>
        this.isNewToAll((one) => one.meetByContent(raw, this.markOf(undefined))),
      );
      this.state.skipped += block.rejects.length - rejects.length;
      if (block.count > 0 && this.elementFilter?.hasSeenElement !== false) this.checkPaths(page.sample[0]!);
      this.saveExtents();
      yield { ...records, rejects };
    }
  }

  private elementJudge(sightingOf: (record: JsonTree) => Sighting, unsafeFrom: number): ElementJudge {
    return {
      meetingOf: (parent) => {
        const cursor = this.cursorOf(parent);
        // A parent whose cursors are in its elements is remembered for this pass only.
        const mark = this.cursorKeys && !cursor ? -Infinity : this.markOf(cursor);
        return { ...sightingOf(parent), cursor: cursor?.leaf, mark };
      },
      admits: (element, isNew) => this.judge(sightingOf(element), unsafeFrom, isNew) === true,
    };
  }

  /** The fast path. `isNewLine` decides on the records that it leaves. */
  private filterDigested(lines: Buffer, kept: KeptRecords, isNewLine: LineTest, unsafeFrom: number): void {
    const { dedupeIndex } = this.rules;
    this.digester ??= this.newDigester();
    this.digester.forEachBatch(lines, (batch) => {
      for (const { digests } of batch) {
        if (digests) dedupeIndex.prefetch(digests.words, digests.identity);
        if (digests?.key !== undefined) dedupeIndex.prefetch(digests.words, digests.key);
      }
      for (const record of batch) {
        const { start, end } = record;
        const isNew = this.isNewByDigests(record, unsafeFrom) ?? isNewLine(lines.toString("utf8", start, end));
        kept.note(isNew, start, end);
      }
    });
  }

  private newDigester(): RecordDigester {
    const { cursors, floor, identities } = this.rules;
    return new RecordDigester({
      identity: identities[0]!,
      countsKeys: this.countsKeys,
      cursorKeys: this.cursorKeys,
      readCursor: (leaf) => quickCursor(leaf, cursors!) ?? validCursor(leaf, cursors!),
      isTooOld: (cursor) => cursor.kind === floor?.kind && isBefore(cursor, floor),
    });
  }

  /** Undefined if the record must be parsed. */
  private isNewByDigests({ cursor, digests }: DigestedRecord, unsafeFrom: number): boolean | undefined {
    if (this.state.found.length < this.paths.size) return undefined;
    if (!cursor && !this.keepsUnplaced) return undefined;
    if (cursor && !this.admits(cursor, unsafeFrom)) {
      this.state.distinct++;
      return false;
    }
    const verdict = digests && this.deduplicators[0]!.meetFirst(digests, this.markOf(cursor));
    if (cursor && verdict === "new") this.widenExtent(cursor, unsafeFrom);
    return verdict && verdict === "new";
  }

  private isNew(sighting: Sighting, unsafeFrom: number): boolean {
    const isNew = this.judge(sighting, unsafeFrom, (meeting) => this.isNewToAll((one) => one.meet(meeting)));
    if (isNew === undefined) this.state.distinct++;
    return isNew === true;
  }

  /** Undefined for a record outside the range that is wanted. For any other, `isNewMeeting` decides. */
  private judge(
    sighting: Sighting,
    unsafeFrom: number,
    isNewMeeting: (meeting: Meeting) => boolean,
  ): boolean | undefined {
    const { record, isAtToken, isInferred } = sighting;
    this.noteFound(record);
    const cursor = this.cursorOf(record);
    if (!this.admits(cursor, unsafeFrom)) return undefined;
    const isNew = isNewMeeting({ record, cursor: cursor?.leaf, mark: this.markOf(cursor), isAtToken, isInferred });
    if (cursor && isNew) this.widenExtent(cursor, unsafeFrom);
    return isNew;
  }

  private cursorOf(record: JsonTree): Cursor | undefined {
    const leaf = this.cursorKeys && valueIn(record, this.cursorKeys);
    return scalarOf(leaf) === undefined ? undefined : this.rules.cursors!.read(leaf as string);
  }

  private markOf(cursor: Cursor | undefined): number {
    // A record with no cursor may come in any later reply.
    return cursor ? markOf(cursor) : (this.rules.unplacedMark ?? Infinity);
  }

  private saveExtents(): void {
    for (const kind of EXTENT_KINDS) {
      const extent = this.extents[kind];
      if (extent) this.state.extents = { ...this.state.extents, [kind]: [extent[0].leaf, extent[1].leaf] };
    }
  }

  private widenExtent(cursor: Cursor, unsafeFrom: number): void {
    const extent = (this.extents[isAhead(cursor, unsafeFrom) ? "ahead" : "usual"] ??= [cursor, cursor]);
    if (isBefore(extent[1], cursor)) extent[1] = cursor;
    else if (isBefore(cursor, extent[0])) extent[0] = cursor;
  }

  /** False for a record outside the range that is wanted. Any other may raise the high watermark. */
  private admits(cursor: Cursor | undefined, unsafeFrom: number): boolean {
    const { floor } = this.rules;
    if (cursor ? (floor && isBefore(cursor, floor)) || this.isPastEnd(cursor) : !this.keepsUnplaced) return false;
    if (!cursor) return true;
    if (floor && !isBefore(floor, cursor)) this.state.metFloor = true;
    const isSafe = !isAhead(cursor, unsafeFrom);
    if (isSafe && (!this.highest || isBefore(this.highest, cursor))) {
      this.highest = cursor;
      this.state.highest = cursor.leaf;
    }
    return true;
  }

  private isPastEnd(cursor: Cursor): boolean {
    const { ceiling } = this;
    if (!ceiling) return false;
    return this.rules.end!.isIncluded ? isBefore(ceiling, cursor) : !isBefore(cursor, ceiling);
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

  private checkPaths(firstRecord: string): void {
    const missing = [...this.paths.keys()].find((path) => !this.state.found.includes(path));
    if (missing === undefined) return;
    const [code, setting] =
      missing === this.cursorPath ? ["CURSOR_NOT_FOUND", "source.incremental.cursor_path"] : ["KEY_NOT_FOUND", "key"];
    const sample = treeOf(firstRecord);
    const keys = quoteAll(sample instanceof Map ? sample.keys() : []) || "none";
    throw new HarvesterError(
      code,
      `no record has ${quote(missing)}; the first one's keys are: ${keys}`,
      `Correct ${setting}.`,
    );
  }
}

function isAhead(cursor: Cursor, unsafeFrom: number): boolean {
  return cursor.kind === "time" && cursor.rough >= unsafeFrom;
}

function filterParsed(lines: Buffer, kept: KeptRecords, isNewLine: LineTest): void {
  for (let start = 0, end; start < lines.length; start = end + 1) {
    end = lines.indexOf(LF, start);
    kept.note(isNewLine(lines.toString("utf8", start, end)), start, end);
  }
}

/** Undefined for a value that counts as no cursor, or is an error. The record is then parsed, which reports it in turn. */
function validCursor(leaf: string, cursors: CursorRules): Cursor | undefined {
  try {
    return scalarOf(leaf) === undefined ? undefined : cursors.read(leaf);
  } catch (error) {
    if (codeOf(error) === "CURSOR_INVALID") return undefined;
    throw error;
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
