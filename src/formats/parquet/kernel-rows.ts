import { copyInto } from "../../lib/chunks.js";
import { LIMITS } from "../../lib/limits.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import type { Cursor } from "./cursor.js";
import { KernelColumn, type Shared } from "./kernel-column.js";
import { CELL_BYTES } from "./kernel-layout.js";
import { type Kernel, Region } from "./kernel-memory.js";
import { suitsKernel } from "./kernel-values.js";
import type { PageSource } from "./pages.js";
import { PlainBatch } from "./plain-values.js";
import type { RowSink } from "./row-sink.js";
import type { Leaf } from "./values.js";

/** One column of a row group. */
export interface GroupColumn {
  name: string;
  /** What comes before each value, such as `,"name":`. */
  key: string;
  /** Set for a column with no nesting. */
  flat?: { source: PageSource; leaf: Leaf };
  /** Reads the current job's rows from this one on. */
  openCursor(from: number): Cursor;
}

/** Rows are written in batches whose cells and JSON stay in the processor's cache. */
const BATCH_CELLS = 8192;
const MIN_BATCH_ROWS = 64;
const PIECE_BYTES = 64 * 1024;

/**
 * Writes a row group's rows through the kernel, in any number of jobs that each start after the one before. A column
 * that the kernel does not decode, or no longer does, gets its cells from its cursor.
 */
export class KernelRows {
  private readonly kernelColumns = new Map<number, KernelColumn>();
  private readonly cursors = new Map<number, Cursor>();
  private readonly keys: number;
  private readonly cells: number;
  private readonly stride: number;
  private readonly batchRows: number;
  /** The cursors' values, and their copy in the kernel's memory. */
  private readonly json = new OutputBuffer();
  private readonly cursorJson: Region;
  private readonly assembled: Region;

  /** Takes over all of the kernel's memory. */
  constructor(
    private readonly kernel: Kernel,
    private readonly columns: GroupColumn[],
  ) {
    kernel.freeAll();
    this.keys = kernel.addTexts(columns.map(({ key }) => key));
    this.stride = CELL_BYTES * columns.length;
    this.batchRows = Math.max(MIN_BATCH_ROWS, Math.floor(BATCH_CELLS / columns.length));
    this.cells = kernel.allocate(this.stride * this.batchRows);
    this.cursorJson = new Region(kernel);
    this.assembled = new Region(kernel);
    const shared: Shared = {
      kernel,
      scratch: new Region(kernel),
      storedDictionary: new Region(kernel),
      lookedUp: new PlainBatch(),
      nullCell: kernel.addTexts(["null"]),
      booleanCells: kernel.addTexts(["false", "true"]),
    };
    for (const [index, { flat }] of columns.entries()) {
      if (flat && suitsKernel(flat.source.decoder, flat.leaf))
        this.kernelColumns.set(index, new KernelColumn(shared, flat.source, flat.leaf));
    }
  }

  write(sink: RowSink): void {
    this.cursors.clear();
    for (const [index, column] of this.columns.entries())
      if (!this.kernelColumns.has(index)) this.cursors.set(index, column.openCursor(sink.row));
    while (sink.wantsMore()) {
      const rows = this.fillFromKernel(sink);
      if (this.cursors.size === 0) this.assemble(0, rows, sink);
      else this.writeWithCursors(rows, sink);
    }
  }

  /** Fills the kernel's columns for the next batch, which ends no later than any of their pages. Returns its rows. */
  private fillFromKernel(sink: RowSink): number {
    let rows = Math.min(this.batchRows, sink.end - sink.row);
    this.eachKernelColumn(sink, (column) => {
      rows = Math.min(rows, column.seek(sink.row));
    });
    this.eachKernelColumn(sink, (column, index) => column.fill(rows, this.cells + CELL_BYTES * index, this.stride));
    return rows;
  }

  /** Hands a column that throws to its cursor, which gives its values or says what is wrong with it. */
  private eachKernelColumn(sink: RowSink, action: (column: KernelColumn, index: number) => void): void {
    this.kernelColumns.forEach((column, index) => {
      try {
        action(column, index);
      } catch {
        this.kernelColumns.delete(index);
        this.cursors.set(index, this.columns[index]!.openCursor(sink.row));
      }
    });
  }

  /** Fills the other columns' cells a row at a time, and assembles whenever their JSON fills a piece. */
  private writeWithCursors(rows: number, sink: RowSink): void {
    // A reject names the first invalid value of its row.
    const cursors = [...this.cursors].sort(([a], [b]) => a - b);
    const { kernel, json } = this;
    for (let row = 0; row < rows && sink.wantsMore();) {
      const first = row;
      const lengths: number[] = [];
      json.length = 0;
      for (; row < rows && json.length < PIECE_BYTES && !sink.hasFault(); row++) {
        const rowStart = json.length;
        for (const [index, cursor] of cursors) {
          const start = json.length;
          sink.writeValue(cursor, this.columns[index]!.name, json, rowStart, row - first);
          lengths.push(json.length - start);
        }
      }

      let at = this.cursorJson.reserve(json.length);
      copyInto(kernel.bytes, at, json.contents());
      for (let filled = first, next = 0; filled < row; filled++) {
        for (const [index] of cursors) {
          const length = lengths[next++]!;
          kernel.setCell(this.cells + this.stride * filled + CELL_BYTES * index, at, length);
          at += length;
        }
      }
      this.assemble(first, row, sink);
    }
  }

  /** Writes these rows of the batch. If the sink has a fault, it is in the last of them. */
  private assemble(from: number, to: number, sink: RowSink): void {
    const goodEnd = sink.hasFault() ? to - 1 : to;
    for (let row = from; row < goodEnd;) {
      if (!sink.wantsMore()) return;
      const written = this.copyRows(row, goodEnd - row, PIECE_BYTES, sink) || this.copyOneRow(row, sink);
      sink.row += written;
      row += written;
    }
    if (goodEnd === to) return;
    const start = sink.out.length;
    this.copyOneRow(goodEnd, sink);
    sink.endRow(start);
  }

  private copyOneRow(row: number, sink: RowSink): 1 {
    if (this.copyRows(row, 1, LIMITS.recordBytes, sink) === 0) throw sink.tooLarge();
    return 1;
  }

  /** Adds as many of the rows to the output as fit in `room`. Returns how many that is. */
  private copyRows(row: number, rows: number, room: number, { out }: RowSink): number {
    const { kernel, keys, columns } = this;
    const start = this.assembled.reserve(room);
    const cells = this.cells + this.stride * row;
    const written = kernel.exports.assembleRows(keys, cells, columns.length, rows, start, start + room);
    out.append(kernel.bytes, start, kernel.exports.rowsEnd());
    return written;
  }
}
