import { readPlain } from "hyparquet/src/plain.js";
import type { DecodedArray } from "hyparquet/src/types.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import type { Cursor } from "./cursor.js";
import { decodePage, encodingOf, type Page, pageAt, type PageSource, readerOf, unpackPage } from "./pages.js";
import { InvalidValue, type Leaf } from "./values.js";

/**
 * The reference for a column with no nesting. It holds one page at a time, and turns a dictionary into JSON once.
 */
export class FlatCursor implements Cursor {
  private rowsLeft = 0;
  /** The next row, counted from the start of the page. */
  private row = 0;
  /** The row of the group at which the page ends. */
  private pageEnd = 0;
  /** Empty when the page has no nulls. */
  private defined: Uint8Array = new Uint8Array(0);
  private nextValue = 0;
  private values: DecodedArray = [];
  private indexes?: Int32Array;
  private dictionary: (string | InvalidValue)[] = [];

  constructor(
    private readonly source: PageSource,
    private readonly leaf: Leaf,
    firstRow: number,
  ) {
    if (source.chunk.dictionary) this.readDictionary(source.chunk.dictionary);
    this.turnPage(firstRow);
  }

  write(out: OutputBuffer): void {
    out.write(this.next());
  }

  next(): string {
    if (this.rowsLeft === 0) this.turnPage(this.pageEnd);
    this.rowsLeft--;
    if (this.defined.length > 0 && this.defined[this.row++] === 0) return "null";
    const index = this.nextValue++;
    if (index >= this.values.length) throw new Error("a page has fewer values than rows that are not null");
    if (!this.indexes) return this.leaf.write(this.values[index] as never);
    const entry = this.dictionary[this.indexes[index]!];
    if (typeof entry === "string") return entry;
    throw entry ?? new Error("an index lies outside its dictionary");
  }

  /** Decodes the page that holds this row of the group, and moves to the row. */
  private turnPage(row: number): void {
    const page = pageAt(this.source.chunk, row);
    const ahead = row - page.firstRow;
    const { definitionLevels, dataPage } = decodePage(page, this.source.decoder);
    this.defined = dataPage.length < page.rows ? (definitionLevels as Uint8Array) : new Uint8Array(0);
    this.indexes = encodingOf(page).endsWith("_DICTIONARY") ? new Int32Array(dataPage as number[]) : undefined;
    this.values = dataPage;
    this.pageEnd = page.firstRow + page.rows;
    this.rowsLeft = page.rows - ahead;
    this.row = ahead;
    this.nextValue =
      this.defined.length > 0 ? this.defined.subarray(0, ahead).reduce((sum, level) => sum + level, 0) : ahead;
  }

  private readDictionary(page: Page): void {
    const { type, element } = this.source.decoder;
    const count = page.header.dictionary_page_header!.num_values;
    const values: ArrayLike<unknown> = readPlain(readerOf(unpackPage(page)), type, count, element.type_length);
    this.dictionary = Array.from(values, (value) => {
      try {
        return this.leaf.write(value as never);
      } catch (error) {
        if (error instanceof InvalidValue) return error;
        throw error;
      }
    });
  }
}
