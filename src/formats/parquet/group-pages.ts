import type { RowGroup } from "hyparquet";
import pMap from "p-map";
import { LIMITS, MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Input } from "../read-context.js";
import type { Arena } from "./arena.js";
import { ColumnPages, type GroupMemory } from "./column-pages.js";
import { damaged } from "./damaged.js";
import type { Chunk } from "./pages.js";
import { fetchInto, RangeReader } from "./range-reader.js";
import type { StoredColumn } from "./schema.js";

/** The columns share this many blocks' worth of bytes that are fetched ahead. A smaller group is fetched whole. */
const BLOCKS_FETCHED_AHEAD = 32;
/** The columns share about twice this many blocks' worth of pages that are held for one job. */
const BLOCKS_OF_PAGES = 16;
/** The columns share this many blocks' worth of dictionaries of which each thread has a copy. */
const BLOCKS_OF_DICTIONARIES = 16;
const PARALLEL_REQUESTS = 8;
const KERNEL_CODECS = new Set(["UNCOMPRESSED", "SNAPPY"]);

/** The pages for some rows of a group. */
export interface Span {
  /** The row before which the span ends. */
  to: number;
  /** By the id of each leaf column. */
  chunks: Map<string, Chunk>;
  /** Memory to give back to the arena, once the jobs of this span and of those before it are done. */
  spent: Uint8Array[];
}

/** A leaf column's place in the file, and its sizes. */
interface Extent extends StoredColumn, Pick<ColumnPages["plan"], "codec"> {
  start: number;
  length: number;
  plainBytes: number;
  entries: number;
}

/** Fetches the chosen columns of a row group in step, so that memory does not depend on the group's size. */
export class GroupPages {
  readonly rows: number;
  /** About how much JSON the values of a row give, going by the footer. */
  readonly rowBytes: number;
  /** Whether the threads decompress any pages outside the kernel. */
  readonly isSlow: boolean;
  private readonly extents: Extent[];
  private columns: ColumnPages[] = [];
  private windows: Buffer[] = [];
  private heldBytes = 0;

  constructor(
    private readonly input: Input,
    private readonly arena: Arena,
    group: RowGroup,
    chosen: StoredColumn[],
  ) {
    this.rows = Number(group.num_rows);
    this.extents = chosen.map((column) => extentOf(group, column, input.size));
    // An item of a list takes at least a digit and a comma, however well it is encoded.
    this.rowBytes =
      this.sum(({ plainBytes, entries, isNested }) => plainBytes + (isNested ? 2 * entries : 0)) / this.rows;
    this.isSlow = this.extents.some(({ codec, isNested }) => !isNested && !KERNEL_CODECS.has(codec));
  }

  /** Fetches the first bytes of each column. */
  async open(rowsBefore: number, blockBytes: number): Promise<void> {
    const { input, arena, extents } = this;
    const packedBytes = this.sum(({ length }) => length);
    const plainBytes = this.sum((extent) => extent.plainBytes);
    const fetchedPart = (BLOCKS_FETCHED_AHEAD * blockBytes) / Math.max(1, packedBytes);
    // An equal part of one more block lets small columns be fetched whole.
    this.windows = extents.map(({ length }) =>
      arena.take(Math.min(length, Math.ceil(fetchedPart * length + blockBytes / extents.length))),
    );
    await pMap(requestsFor(extents, this.windows), ({ start, targets }) => fetchInto(input, start, targets), {
      concurrency: PARALLEL_REQUESTS,
    });

    const ownDictionaryBytes = (BLOCKS_OF_DICTIONARIES * blockBytes) / extents.length;
    const memory: GroupMemory = { arena, rowsBefore, ownDictionaryBytes, hold: (bytes) => this.hold(bytes) };
    this.columns = extents.map((extent, index) => {
      const share = extent.plainBytes / Math.max(1, plainBytes) + 1 / extents.length;
      const reader = new RangeReader(input, extent.start, extent.start + extent.length, this.windows[index]!);
      return new ColumnPages(memory, { ...extent, aheadBytes: share * BLOCKS_OF_PAGES * blockBytes }, reader);
    });
  }

  /** Fetches the pages for the rows from `from` on. The span ends before `wanted` if their pages are too many. */
  async next(from: number, wanted: number): Promise<Span> {
    const { columns } = this;
    const behind = columns.filter(({ wholeRows }) => wholeRows < wanted);
    await pMap(behind, (column) => column.load(from, wanted), { concurrency: PARALLEL_REQUESTS });
    const to = columns.reduce((least, { wholeRows }) => Math.min(least, wholeRows), wanted);
    const chunks = new Map(columns.map((column) => [column.plan.id, column.chunk(to)]));
    const isLast = to === this.rows;
    if (isLast) for (const window of this.windows) this.arena.free(window);
    return { to, chunks, spent: columns.flatMap((column) => column.release(isLast ? Infinity : to)) };
  }

  private hold(bytes: number): void {
    this.heldBytes += bytes;
    if (this.heldBytes <= LIMITS.parquetPageBytes) return;
    throw new HarvesterError(
      "ROW_GROUP_TOO_LARGE",
      `the pages that must be read together are larger than the limit of ${LIMITS.parquetPageBytes / MIB} MiB`,
      "Export it with smaller pages or row groups, or choose fewer fields.",
    );
  }

  private sum(sizeOf: (extent: Extent) => number): number {
    return this.extents.reduce((sum, extent) => sum + sizeOf(extent), 0);
  }
}

function extentOf({ columns }: RowGroup, column: StoredColumn, fileSize: number): Extent {
  const chunk = columns[column.index];
  const meta = chunk?.meta_data ?? damaged(new Error("a column is missing from a row group"));
  const start = Number(meta.dictionary_page_offset || meta.data_page_offset);
  const length = Number(meta.total_compressed_size);
  if (chunk!.file_path || !(start >= 0 && length >= 0 && start + length <= fileSize))
    damaged(new Error("a column lies outside the file"));
  const plainBytes = Math.max(0, Number(meta.total_uncompressed_size) || 0);
  const entries = Math.max(0, Number(meta.num_values) || 0);
  return { ...column, codec: meta.codec, start, length, plainBytes, entries };
}

/** Windows that follow each other in the file are filled by one request. */
function requestsFor(extents: Extent[], windows: Buffer[]): { start: number; targets: Buffer[] }[] {
  const requests: { start: number; targets: Buffer[] }[] = [];
  let end = -1;
  for (const [index, { start }] of extents.entries()) {
    const window = windows[index]!;
    if (window.length === 0) continue;
    if (start === end) requests.at(-1)!.targets.push(window);
    else requests.push({ start, targets: [window] });
    end = start + window.length;
  }
  return requests;
}
