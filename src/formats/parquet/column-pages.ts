import { parquetHeader } from "hyparquet/src/column.js";
import type { CompressionCodec, PageHeader } from "hyparquet/src/types.js";
import { LIMITS } from "../../lib/limits.js";
import type { Arena } from "./arena.js";
import { damaged, decoding } from "./damaged.js";
import {
  type Chunk,
  type DataPage,
  decompressInto,
  entriesOf,
  isCompressed,
  isLarge,
  levelBytesOf,
  type Page,
  readerOf,
  sectionsOf,
} from "./pages.js";
import type { RangeReader } from "./range-reader.js";
import { rowTooLarge } from "./row-sink.js";
import type { StoredColumn } from "./schema.js";

/** A header's statistics can hold two whole values. */
const MAX_HEADER_BYTES = 4 * LIMITS.recordBytes;
/** A row that fills this many bytes of pages is too large for a record, even if its values are short as JSON. */
const MAX_ROW_BYTES = 8 * LIMITS.recordBytes;
/** Each page counts as this much more than its bytes, which limits how many tiny pages a job has. */
const PAGE_OVERHEAD_BYTES = 8192;

/** What the columns of a row group share. */
export interface GroupMemory {
  arena: Arena;
  /** The rows in the file before this group. */
  rowsBefore: number;
  /** A larger dictionary is decompressed once, for all threads. */
  ownDictionaryBytes: number;
  /** Counts the uncompressed bytes of the pages that are held, and throws if they are too many. */
  hold(bytes: number): void;
}

export interface ColumnPlan extends StoredColumn {
  codec: CompressionCodec;
  /** How many bytes of pages may be held beside the first, unless one row needs more. */
  aheadBytes: number;
}

/** Fetches one leaf column of a row group a page at a time, and finds which rows each page holds. */
export class ColumnPages {
  private dictionary?: Page;
  private sharesDictionary = false;
  private pages: DataPage[] = [];
  private pageCount = 0;
  private rowsStarted = 0;
  /** The size of the last pages, if no row starts in them. */
  private continuedBytes = 0;

  constructor(
    private readonly group: GroupMemory,
    readonly plan: ColumnPlan,
    private readonly reader: RangeReader,
  ) {}

  /** The row before which all rows are whole. A row with lists is whole only once the next one has started. */
  get wholeRows(): number {
    return this.plan.max.repetition > 0 && !this.isAtEnd ? this.rowsStarted - 1 : this.rowsStarted;
  }

  /** Some writers let a single byte follow the last page. */
  private get isAtEnd(): boolean {
    return this.reader.bytesLeft <= 1;
  }

  /** Fetches the pages of the row `from`, and as many of those before `to` as its share of memory allows. */
  async load(from: number, to: number): Promise<void> {
    let aheadBytes = this.pages.slice(1).reduce((sum, page) => sum + costOf(page), 0);
    while (this.wholeRows <= from || (this.wholeRows < to && aheadBytes < this.plan.aheadBytes)) {
      if (this.isAtEnd) damaged(new Error("a column has fewer values than its row group has rows"));
      const page = await this.readPage(from);
      if (!page) continue;
      if (this.pages.length > 0) aheadBytes += costOf(page);
      this.pages.push(page);
    }
  }

  /** The pages that a job needs, if it ends before the row `to`. */
  chunk(to: number): Chunk {
    const { dictionary, sharesDictionary } = this;
    return { dictionary, sharesDictionary, pages: this.pages.filter(({ firstRow }) => firstRow <= to) };
  }

  /** Lets go of the pages that no row from this one on needs. Returns their memory, which jobs may still be using. */
  release(row: number): Uint8Array[] {
    const needed = this.pages.findIndex(({ firstRow, rows }) => row < firstRow + rows);
    const spent: Page[] = this.pages.splice(0, needed === -1 ? Infinity : needed);
    if (row === Infinity && this.dictionary) spent.push(this.dictionary);
    for (const { header } of spent) this.group.hold(-header.uncompressed_page_size);
    return spent.map(({ packed }) => packed);
  }

  /** Returns nothing for a page that holds no part of the row `from` or of a later one. */
  private async readPage(from: number): Promise<DataPage | undefined> {
    const { group, plan } = this;
    const header = await this.readHeader();
    if (header.dictionary_page_header) return void (await this.readDictionary(header));
    const entries = entriesOf(header);
    const firstRow = this.rowsStarted;
    const isRepeated = plan.max.repetition > 0;
    if (entries === 0 || (!isRepeated && firstRow + entries <= from)) {
      this.reader.skip(header.compressed_page_size);
      this.rowsStarted += entries;
      return undefined;
    }

    const page = await this.readBody(header, plan.isNested || isLarge({ header }));
    const rows = isRepeated ? decoding(() => sectionsOf(page, plan.max).repetitions.countOf(0, entries)) : entries;
    this.rowsStarted += rows;
    this.continuedBytes = rows === 0 ? this.continuedBytes + page.packed.length : 0;
    if (this.continuedBytes > MAX_ROW_BYTES) throw rowTooLarge(group.rowsBefore + firstRow);
    if (this.rowsStarted > from) return { ...page, index: this.pageCount++, firstRow, rows };
    group.hold(-header.uncompressed_page_size);
    group.arena.free(page.packed);
    return undefined;
  }

  private async readDictionary(header: PageHeader): Promise<void> {
    if (this.dictionary) damaged(new Error("a column has two dictionaries"));
    this.sharesDictionary = header.uncompressed_page_size > this.group.ownDictionaryBytes;
    this.dictionary = await this.readBody(header, this.plan.isNested || this.sharesDictionary);
  }

  /** A page that the threads read in place is decompressed here, once for all of them. */
  private async readBody(header: PageHeader, isReadInPlace: boolean): Promise<Page> {
    const { arena } = this.group;
    this.group.hold(header.uncompressed_page_size);
    const packed = arena.take(header.compressed_page_size);
    await this.reader.readInto(packed);
    const page = { header, packed, codec: this.plan.codec };
    if (!isReadInPlace || !isCompressed(page)) return page;
    const plain = decoding(() => decompressInto(page, arena.take(header.uncompressed_page_size)));
    arena.free(packed);
    return plain;
  }

  /** A header does not say how long it is, so more bytes are fetched for as long as it seems to be cut off. */
  private async readHeader(): Promise<PageHeader> {
    const { reader } = this;
    for (;;) {
      const bytes = readerOf(reader.ahead);
      let header: PageHeader;
      try {
        header = parquetHeader(bytes);
      } catch (error) {
        if (reader.ahead.length >= Math.min(reader.bytesLeft, MAX_HEADER_BYTES)) damaged(error);
        await reader.fetchMore();
        continue;
      }
      reader.skip(bytes.offset);
      return checked(header, reader.bytesLeft);
    }
  }
}

function costOf({ packed }: Page): number {
  return packed.length + PAGE_OVERHEAD_BYTES;
}

/** Also drops the statistics, which point into the reader's window and would take all of it to the threads. */
function checked(header: PageHeader, bytesLeft: number): PageHeader {
  const { data_page_header: v1, data_page_header_v2: v2, compressed_page_size: size } = header;
  if (!isCount(size) || size > bytesLeft) damaged(new Error("a page lies outside its column"));
  const counts = [header.uncompressed_page_size, entriesOf(header)];
  if (v2) counts.push(v2.repetition_levels_byte_length, v2.definition_levels_byte_length, size - levelBytesOf(header));
  if (!counts.every(isCount)) damaged(new Error("a page's header is incomplete"));
  if (v1) v1.statistics = undefined;
  if (v2) v2.statistics = undefined;
  return header;
}

function isCount(value: number): boolean {
  return Number.isInteger(value) && value >= 0;
}
