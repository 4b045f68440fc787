import { readPlain } from "hyparquet/src/plain.js";
import type { ColumnDecoder, DataReader, DecodedArray } from "hyparquet/src/types.js";
import { decodePage, encodingOf, nextPage, readerOf, unpackPage } from "./pages.js";
import { InvalidValue, type Leaf } from "./values.js";

/** Gives a column's values in turn, as JSON. */
export interface Cursor {
  /** Moves on to the next row even when it throws `InvalidValue`. */
  next(): string;
}

/**
 * The reference for a column with no nesting. It holds one page at a time, and turns a dictionary into JSON once.
 */
export class FlatCursor implements Cursor {
  private rowsLeft = 0;
  private row = 0;
  /** Empty when the page has no nulls. */
  private defined: Uint8Array = new Uint8Array(0);
  private nextValue = 0;
  private values: DecodedArray = [];
  private indexes?: Int32Array;
  private dictionary: (string | InvalidValue)[] = [];

  constructor(
    private readonly reader: DataReader,
    private readonly decoder: ColumnDecoder,
    private readonly leaf: Leaf,
    firstRow: number,
  ) {
    this.turnPage(firstRow);
  }

  next(): string {
    if (this.rowsLeft === 0) this.turnPage(0);
    this.rowsLeft--;
    if (this.defined.length > 0 && this.defined[this.row++] === 0) return "null";
    const index = this.nextValue++;
    if (index >= this.values.length) throw new Error("a page has fewer values than rows that are not null");
    if (!this.indexes) return this.leaf.write(this.values[index] as never);
    const entry = this.dictionary[this.indexes[index]!];
    if (typeof entry === "string") return entry;
    throw entry ?? new Error("an index lies outside its dictionary");
  }

  /** Reads on to the page that holds the row `skipped` rows ahead. Pages before it are not decompressed. */
  private turnPage(skipped: number): void {
    for (let ahead = skipped; ;) {
      const page = nextPage(this.reader);
      const dictionary = page.header.dictionary_page_header;
      if (dictionary) this.readDictionary(unpackPage(page, this.decoder), dictionary.num_values);
      if (ahead >= page.rows) {
        ahead -= page.rows;
        continue;
      }
      const { definitionLevels, dataPage } = decodePage(page, this.decoder);
      this.defined = dataPage.length < page.rows ? (definitionLevels as Uint8Array) : new Uint8Array(0);
      this.indexes = encodingOf(page).endsWith("_DICTIONARY") ? new Int32Array(dataPage as number[]) : undefined;
      this.values = dataPage;
      this.rowsLeft = page.rows - ahead;
      this.row = ahead;
      this.nextValue =
        this.defined.length > 0 ? this.defined.subarray(0, ahead).reduce((sum, level) => sum + level, 0) : ahead;
      return;
    }
  }

  private readDictionary(page: Uint8Array, count: number): void {
    const { type, element } = this.decoder;
    const values: ArrayLike<unknown> = readPlain(readerOf(page), type, count, element.type_length);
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
