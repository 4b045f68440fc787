import type { Checkpoint, IndexedSource, Totals } from "../../schema/stored/checkpoint.js";
import { bytesIn, recordsIn } from "../../schema/stored/counts.js";
import type { SourceRecord } from "../../schema/stored/log.js";
import { type ItemShape, PagedIndex } from "./paged-index.js";

const SHAPE: ItemShape<IndexedSource> = {
  keyOf: ({ source }) => source.name,
  commitsOf: ({ source, commit }) => (source.files.length > 0 ? source.files.map((file) => file.commit) : [commit]),
};

export function noTotals(): Totals {
  return { files: 0, records: 0, bytes: 0, rejects: 0 };
}

/** A pipeline's source files, by name. Only `size` and `totals` can be read before `CommitLog.sources` has loaded it. */
export class SourceIndex {
  readonly index: PagedIndex<IndexedSource>;
  size: number;
  readonly totals: Totals;
  /**
   * Set for a run that looks at one new upload. The pages that are not loaded are older than that upload, so they are
   * treated as empty.
   */
  ignoresOlderPages = false;

  constructor(stored?: Checkpoint["sourceIndex"]) {
    this.index = new PagedIndex("sources", SHAPE, stored);
    this.size = stored?.count ?? 0;
    this.totals = stored?.totals ?? noTotals();
  }

  get(name: string): SourceRecord | undefined {
    return this.loaded().get(name)?.source;
  }

  has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  *values(): Generator<SourceRecord> {
    for (const { source } of this.loaded().values()) yield source;
  }

  removedKeys(): Set<string> {
    return new Set([...this.loaded().values()].flatMap(({ removed = [] }) => removed));
  }

  /** The page of an earlier record with this name must be loaded. */
  set(source: SourceRecord, commit: number, removedKeys: string[] = []): void {
    const earlier = this.index.get(source.name);
    if (earlier) this.count(earlier.source, -1);
    this.count(source, 1);
    const removed = [...(earlier?.removed ?? []), ...removedKeys];
    this.index.set({ source, commit, removed: removed.length > 0 ? removed : undefined });
  }

  /** The record's page must be loaded. */
  delete(name: string): void {
    const earlier = this.index.get(name);
    if (earlier) this.count(earlier.source, -1);
    this.index.delete(name);
  }

  toStored(): Checkpoint["sourceIndex"] {
    return { ...this.index.toStored(), count: this.size, totals: this.totals };
  }

  private count({ files, rejects }: SourceRecord, sign: 1 | -1): void {
    this.size += sign;
    this.totals.files += sign * files.length;
    this.totals.records += sign * recordsIn(files);
    this.totals.bytes += sign * bytesIn(files);
    this.totals.rejects += sign * recordsIn(rejects);
  }

  private loaded(): PagedIndex<IndexedSource> {
    if (this.index.isWhole || this.ignoresOlderPages) return this.index;
    throw new Error("the index of source files was read before it was loaded");
  }
}
