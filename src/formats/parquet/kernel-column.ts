import { ensure, type Kernel, Region } from "./kernel-memory.js";
import { type LoadedPage, PageLoader } from "./kernel-pages.js";
import { KernelValues } from "./kernel-values.js";
import { type DataPage, encodingOf, isLarge, pageAt, type PageSource } from "./pages.js";
import { type PlainBatch, PlainDictionary } from "./plain-values.js";
import type { Leaf } from "./values.js";

/** What the columns of a row group share. */
export interface Shared {
  kernel: Kernel;
  scratch: Region;
  /** Holds a dictionary until it has been turned into JSON. */
  storedDictionary: Region;
  /** Holds values that have been looked up in a shared dictionary. */
  lookedUp: PlainBatch;
  nullCell: number;
  /** The cells of `false` and `true`. */
  booleanCells: number;
}

const INDEX_BYTES = 4;
/** Each row of a batch gets its own copy of a value from a shared dictionary, so the values must be short. */
const MAX_LOOKED_UP_BYTES = 1024;

/**
 * A column with no nesting, decoded by the kernel a page at a time. Its methods throw for anything irregular, be it
 * damage, a large page or a value that rejects its row, and a cursor then takes over.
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
  /** The dictionary is turned into JSON when a page first needs it, unless the threads share it. */
  private dictionary?: PlainDictionary | { cells: number; size: number };
  private readonly kernel: Kernel;
  private readonly loader: PageLoader;
  private readonly values: KernelValues;
  private readonly indexRegion: Region;

  constructor(
    private readonly shared: Shared,
    private readonly source: PageSource,
    leaf: Leaf,
  ) {
    this.kernel = shared.kernel;
    this.loader = new PageLoader(this.kernel, source.decoder, shared.scratch);
    this.values = new KernelValues(this.kernel, source.decoder, leaf);
    this.indexRegion = new Region(this.kernel);
  }

  /** Moves forward to this row of the group. Returns how many rows its page has from there on. */
  seek(row: number): number {
    if (row >= this.pageEnd) {
      const page = pageAt(this.source.chunk, row);
      ensure(!isLarge(page));
      this.row = page.firstRow;
      this.pageEnd = page.firstRow + page.rows;
      this.load(page);
    }
    if (row > this.row) this.skip(row - this.row);
    return this.pageEnd - row;
  }

  /** Fills the cells of the next rows, which must lie in one page. The cells hold until the column is used again. */
  fill(rows: number, cells: number, stride: number): void {
    const count = this.countValues(rows);
    const { dictionary } = this;
    let indexes = 0;
    let values: number;
    if (this.indexes === 0) {
      this.plain = this.values.write(this.plain, this.plainEnd, count);
      values = this.values.cells;
    } else if (dictionary instanceof PlainDictionary) {
      values = this.lookUp(dictionary, count);
    } else {
      indexes = this.indexes;
      values = dictionary!.cells;
    }
    this.kernel.exports.placeCells(this.levels, indexes, values, this.shared.nullCell, rows, cells, stride);
    this.advance(rows, count);
  }

  /** Writes the values of the next indexes. Returns the address of their cells. */
  private lookUp(dictionary: PlainDictionary, count: number): number {
    const { lookedUp, scratch } = this.shared;
    const { view } = this.kernel;
    lookedUp.reset(this.values.width);
    for (let i = 0; i < count; i++) dictionary.addTo(lookedUp, view.getInt32(this.indexes + INDEX_BYTES * i, true));
    const end = scratch.copy(lookedUp.out.contents());
    this.values.write(scratch.start, end, count);
    return this.values.cells;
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

  private load(page: DataPage): void {
    const encoding = encodingOf(page);
    if (this.source.decoder.type === "BOOLEAN") return this.loadBooleans(page, encoding);
    if (encoding === "PLAIN_DICTIONARY" || encoding === "RLE_DICTIONARY") return this.loadIndexes(page);
    const { levels, count, start, end } = this.loader.loadPlain(page, this.values.width);
    this.levels = levels;
    this.indexes = 0;
    this.plain = start;
    // Damage shows before any of the page's values is written.
    this.plainEnd = this.values.skip(start, end, count);
  }

  private loadIndexes(page: DataPage): void {
    const { size } = (this.dictionary ??= this.readDictionary());
    const { count, start, end } = this.loadIndexed(page);
    ensure(start < end);
    ensure(this.kernel.exports.readIndexes(start + 1, end, this.kernel.bytes[start]!, count, size, this.indexes));
  }

  /** Booleans are read as indexes into a dictionary of two. */
  private loadBooleans(page: DataPage, encoding: string): void {
    const { exports } = this.kernel;
    this.dictionary = { cells: this.shared.booleanCells, size: 2 };
    const { count, start, end } = this.loadIndexed(page);
    if (encoding === "PLAIN") return ensure(exports.readBits(start, end, count, this.indexes));
    // The runs follow four bytes that hold their length.
    ensure(encoding === "RLE" && start + 4 <= end);
    ensure(exports.readIndexes(start + 4, end, 1, count, 2, this.indexes));
  }

  private loadIndexed(page: DataPage): LoadedPage {
    const loaded = this.loader.load(page);
    this.levels = loaded.levels;
    this.indexes = this.indexRegion.reserveClaimed(INDEX_BYTES * loaded.count);
    return loaded;
  }

  private readDictionary(): NonNullable<KernelColumn["dictionary"]> {
    const { dictionary: page, sharesDictionary } = this.source.chunk;
    ensure(page);
    const shared = sharesDictionary ? new PlainDictionary(page, this.values.width) : undefined;
    if (shared && shared.longest <= MAX_LOOKED_UP_BYTES) return shared;
    const { count, start, end } = this.loader.loadDictionary(page, this.shared.storedDictionary);
    return { cells: this.values.writeDictionary(start, end, count), size: count };
  }
}
