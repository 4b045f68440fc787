import type { OutputBuffer } from "../../workers/output-buffer.js";
import { streamOf, type ValueStream } from "./encodings.js";
import { JsonValues, type Workspace } from "./json-values.js";
import { type DataPage, encodingOf, entriesOf, pageAt, type PageSource, type Sections, sectionsOf } from "./pages.js";
import { PlainDictionary } from "./plain-values.js";
import type { LeafColumn } from "./shape.js";

/**
 * Walks the entries of one leaf column: its values, nulls and empty lists, each with its two levels. It decodes a
 * short batch at a time, however many entries a page or a row has.
 */
export class LeafStream {
  private page?: DataPage;
  private sections?: Sections;
  private stream?: ValueStream;
  private dictionary?: PlainDictionary;
  /** The page's entries that follow the batch. */
  private entriesLeft = 0;
  /** The batch's levels, its size, and the index of the next entry. */
  private readonly repetitions: Uint16Array;
  private readonly definitions: Uint16Array;
  private count = 0;
  private next = 0;
  /** How many rows have started before the next entry. */
  private rowsStarted = 0;
  private readonly values: JsonValues;

  constructor(
    workspace: Workspace,
    private readonly source: PageSource,
    private readonly column: LeafColumn,
  ) {
    this.repetitions = new Uint16Array(workspace.batchEntries);
    this.definitions = new Uint16Array(workspace.batchEntries);
    this.values = new JsonValues(workspace, source.decoder, column.leaf);
  }

  /** The next entry's repetition level. The column's end counts as the start of a row. */
  repetition(): number {
    return this.next < this.count || this.readLevels() ? this.repetitions[this.next]! : 0;
  }

  /** The next entry's definition level. */
  definition(): number {
    if (this.next === this.count && !this.readLevels()) throw mismatch();
    return this.definitions[this.next]!;
  }

  /** Writes the next entry, which must be a value. */
  writeValue(out: OutputBuffer): void {
    if (this.definition() !== this.column.max.definition) throw mismatch();
    if (this.values.isEmpty) this.values.refill(this.valueStream(), this.countValues(this.next, this.count));
    this.advance();
    this.values.writeNext(out);
  }

  /** Moves past the next entry, which must be a null or an empty list. */
  passEmpty(): void {
    if (this.definition() === this.column.max.definition) throw mismatch();
    this.advance();
  }

  /** Throws unless this row starts at the next entry. */
  expectRow(row: number): void {
    if (this.rowsStarted !== row || this.repetition() !== 0) throw mismatch();
  }

  /** Moves to the start of a row of the current job, or to the end of its last row. */
  seek(row: number): void {
    const page = pageAt(this.source.chunk, row) as DataPage | undefined;
    if (page && (page.index !== this.page?.index || row < this.rowsStarted)) this.open(page);
    while (this.next < this.count || this.readLevels()) {
      const from = this.next;
      while (this.next < this.count && (this.rowsStarted < row || this.repetitions[this.next] !== 0)) this.advance();
      const skipped = this.countValues(from, this.next);
      const undecoded = skipped - this.values.drop(skipped);
      if (undecoded > 0) this.values.skip(this.valueStream(), undecoded);
      if (this.next < this.count) return;
    }
  }

  private advance(): void {
    if (this.repetitions[this.next++] === 0) this.rowsStarted++;
  }

  private countValues(from: number, to: number): number {
    const { definitions } = this;
    const max = this.column.max.definition;
    let count = 0;
    for (let entry = from; entry < to; entry++) if (definitions[entry] === max) count++;
    return count;
  }

  /** Starts the next batch. Returns false after the job's last page. */
  private readLevels(): boolean {
    if (this.entriesLeft === 0) {
      const { pages } = this.source.chunk;
      const page = pages[this.page!.index + 1 - pages[0]!.index];
      if (!page) return false;
      this.open(page);
    }
    this.count = Math.min(this.entriesLeft, this.repetitions.length);
    this.next = 0;
    this.entriesLeft -= this.count;
    this.sections!.repetitions.read(this.repetitions, this.count);
    this.sections!.definitions.read(this.definitions, this.count);
    return true;
  }

  private open(page: DataPage): void {
    this.page = page;
    this.sections = sectionsOf(page, this.column.max);
    this.stream = undefined;
    this.entriesLeft = entriesOf(page.header);
    this.count = 0;
    this.next = 0;
    this.rowsStarted = page.firstRow;
    this.values.drop(Infinity);
  }

  /** Opened at the first value, since a page of only nulls may have no bytes for its values. */
  private valueStream(): ValueStream {
    const page = this.page!;
    const { max } = this.column;
    return (this.stream ??= streamOf({
      encoding: encodingOf(page),
      bytes: this.sections!.values,
      type: this.source.decoder.type,
      width: this.values.width,
      count: () => sectionsOf(page, max).definitions.countOf(max.definition, entriesOf(page.header)),
      dictionary: () => (this.dictionary ??= this.readDictionary()),
    }));
  }

  private readDictionary(): PlainDictionary {
    const { dictionary } = this.source.chunk;
    if (!dictionary) throw new Error("a column has no dictionary for its indexes");
    return new PlainDictionary(dictionary, this.values.width);
  }
}

function mismatch(): Error {
  return new Error("the levels of a column do not fit its schema");
}
