import type { ColumnDecoder, DataReader } from "hyparquet/src/types.js";
import { ensure, type Kernel, Region } from "./kernel-memory.js";
import { type LoadedPage, PageLoader } from "./kernel-pages.js";
import { KernelValues } from "./kernel-values.js";
import { encodingOf, nextPage, type Page } from "./pages.js";
import type { Leaf } from "./values.js";

/** What the columns of a row group share. */
export interface Shared {
  kernel: Kernel;
  scratch: Region;
  /** Holds a dictionary until it has been turned into JSON. */
  storedDictionary: Region;
  nullCell: number;
  /** The cells of `false` and `true`. */
  booleanCells: number;
}

const INDEX_BYTES = 4;

/**
 * A column with no nesting, decoded by the kernel a page at a time. Its methods throw for anything irregular, be it
 * damage or a value that rejects its row, and `FlatCursor` then takes over.
 */
export class KernelColumn {
  /** The row of the group that comes next, and the row at which the loaded page ends. */
  private row = 0;
  private pageEnd = 0;
  /** Addresses of what comes next in the loaded page. `levels` and `indexes` are 0 if it has none. */
  private levels = 0;
  private indexes = 0;
  private plain = 0;
  private plainEnd = 0;
  /** The dictionary is turned into JSON when a page first needs it. */
  private dictionaryPage?: Page;
  private dictionary?: { cells: number; size: number };
  private readonly kernel: Kernel;
  private readonly loader: PageLoader;
  private readonly values: KernelValues;
  private readonly indexRegion: Region;

  constructor(
    private readonly shared: Shared,
    private readonly reader: DataReader,
    private readonly decoder: ColumnDecoder,
    leaf: Leaf,
  ) {
    this.kernel = shared.kernel;
    this.loader = new PageLoader(this.kernel, decoder, shared.scratch);
    this.values = new KernelValues(this.kernel, decoder, leaf);
    this.indexRegion = new Region(this.kernel);
  }

  /** Moves forward to this row of the group. Returns how many rows its page has from there on. */
  seek(row: number): number {
    while (row >= this.pageEnd) {
      const page = nextPage(this.reader);
      ensure(Number.isInteger(page.rows) && page.rows >= 0);
      if (page.header.dictionary_page_header) {
        ensure(!this.dictionaryPage && page.rows === 0);
        this.dictionaryPage = page;
      }
      this.row = this.pageEnd;
      this.pageEnd += page.rows;
      if (row < this.pageEnd) this.load(page);
    }
    if (row > this.row) this.skip(row - this.row);
    return this.pageEnd - row;
  }

  /** Fills the cells of the next rows, which must lie in one page. The cells hold until the column is used again. */
  fill(rows: number, cells: number, stride: number): void {
    const count = this.countValues(rows);
    if (this.indexes === 0) this.plain = this.values.write(this.plain, this.plainEnd, count);
    const values = this.indexes === 0 ? this.values.cells : this.dictionary!.cells;
    this.kernel.exports.placeCells(this.levels, this.indexes, values, this.shared.nullCell, rows, cells, stride);
    this.advance(rows, count);
  }

  private skip(rows: number): void {
    const count = this.countValues(rows);
    if (this.indexes === 0) this.plain = this.values.skip(this.plain, this.plainEnd, count);
    this.advance(rows, count);
  }

  private countValues(rows: number): number {
    return this.levels === 0 ? rows : this.kernel.exports.countDefined(this.levels, rows);
  }

  private advance(rows: number, count: number): void {
    this.row += rows;
    if (this.levels !== 0) this.levels += rows;
    if (this.indexes !== 0) this.indexes += INDEX_BYTES * count;
  }

  private load(page: Page): void {
    const encoding = encodingOf(page);
    if (this.decoder.type === "BOOLEAN") return this.loadBooleans(page, encoding);
    if (encoding === "PLAIN_DICTIONARY" || encoding === "RLE_DICTIONARY") return this.loadIndexes(page);
    const { levels, count, start, end } = this.loader.loadPlain(page, this.values.width);
    this.levels = levels;
    this.indexes = 0;
    this.plain = start;
    // Damage shows before any of the page's values is written.
    this.plainEnd = this.values.skip(start, end, count);
  }

  private loadIndexes(page: Page): void {
    const { size } = (this.dictionary ??= this.writeDictionary());
    const { count, start, end } = this.loadIndexed(page);
    ensure(start < end);
    ensure(this.kernel.exports.readIndexes(start + 1, end, this.kernel.bytes[start]!, count, size, this.indexes));
  }

  /** Booleans are read as indexes into a dictionary of two. */
  private loadBooleans(page: Page, encoding: string): void {
    const { exports } = this.kernel;
    this.dictionary = { cells: this.shared.booleanCells, size: 2 };
    const { count, start, end } = this.loadIndexed(page);
    if (encoding === "PLAIN") return ensure(exports.readBits(start, end, count, this.indexes));
    // The runs follow four bytes that hold their length.
    ensure(encoding === "RLE" && start + 4 <= end);
    ensure(exports.readIndexes(start + 4, end, 1, count, 2, this.indexes));
  }

  private loadIndexed(page: Page): LoadedPage {
    const loaded = this.loader.load(page);
    this.levels = loaded.levels;
    this.indexes = this.indexRegion.reserveClaimed(INDEX_BYTES * loaded.count);
    return loaded;
  }

  private writeDictionary(): { cells: number; size: number } {
    ensure(this.dictionaryPage);
    const { count, start, end } = this.loader.loadDictionary(this.dictionaryPage, this.shared.storedDictionary);
    return { cells: this.values.writeDictionary(start, end, count), size: count };
  }
}
