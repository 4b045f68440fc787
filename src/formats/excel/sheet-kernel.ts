import { decodeXML } from "entities";
import { growTo, loadKernel } from "../kernel.js";
import { UNIX_DAY, UNIX_DAY_1904 } from "./dates.js";
import * as layout from "./kernel-layout.js";
import type { NumberStyle } from "./styles.js";

interface Exports {
  memory: WebAssembly.Memory;
  configure(stringCount: number, unixDay: number, awaitsCalculation: boolean): void;
  copyRows(from: number, row: number, line: number, width: number): void;
  inputEnd: { value: number };
  outputEnd: { value: number };
  lastRow: { value: number };
  lastLine: { value: number };
}

/** An offset in a sheet's XML, the last row before it, and the last that had a value. */
interface Place {
  at: number;
  row: number;
  line: number;
}

/** Spells the cells that the kernel cannot. */
interface CellSpeller {
  cellAt(row: number, column: number, cell: { type: string; style: string; value: string }): string;
}

const TYPES: Record<number, string> = {
  [layout.NUMBER_CELL]: "n",
  [layout.BOOLEAN_CELL]: "b",
  [layout.DATE_CELL]: "d",
  [layout.ERROR_CELL]: "e",
  [layout.STRING_CELL]: "str",
  [layout.INLINE_CELL]: "inlineStr",
};
const STYLES: Partial<Record<NumberStyle, number>> = {
  plain: layout.PLAIN_STYLE,
  date: layout.DATE_STYLE,
  datetime: layout.DATETIME_STYLE,
};

/** One workbook's instance of kernels/sheet.ts. It keeps nothing between calls, so several sheets can be open at once. */
export class SheetKernel {
  readonly memory: WebAssembly.Memory;
  private readonly kernel: Exports;
  private bytes = Buffer.alloc(0);
  /** The XML that is in the kernel's memory. */
  private input?: Buffer;
  private speller?: CellSpeller;

  constructor() {
    this.kernel = loadKernel("sheet", { "sheet-host": { writeCell: this.writeCell.bind(this) } }) as Exports;
    this.memory = this.kernel.memory;
    growTo(this.memory, layout.STRINGS_AT);
  }

  /** The shared strings are in place by now, and the memory grows no more. */
  configure(book: { stringCount: number; styles: NumberStyle[]; is1904: boolean; awaitsCalculation: boolean }): void {
    const styles = book.styles.slice(0, layout.MAX_STYLES).map((style) => STYLES[style] ?? layout.OTHER_STYLE);
    this.bytes = Buffer.from(this.memory.buffer);
    this.bytes.set(styles, layout.STYLES_AT);
    this.kernel.configure(book.stringCount, book.is1904 ? UNIX_DAY_1904 : UNIX_DAY, book.awaitsCalculation);
  }

  /** Writes the rows from `place` on, up to the first that is incomplete or unusual, or that the output has no room for. */
  copyRows(xml: Buffer, place: Place, width: number, speller: CellSpeller): Place & { lines: Buffer } {
    const { kernel, bytes } = this;
    if (xml !== this.input) {
      const end = layout.INPUT_AT + xml.copy(bytes, layout.INPUT_AT, 0, layout.INPUT_BYTES);
      bytes.fill(0, end, end + layout.INPUT_PADDING);
      this.input = xml;
    }
    this.speller = speller;
    kernel.copyRows(layout.INPUT_AT + place.at, place.row, place.line, width);
    return {
      at: kernel.inputEnd.value - layout.INPUT_AT,
      row: kernel.lastRow.value,
      line: kernel.lastLine.value,
      lines: Buffer.from(bytes.subarray(layout.OUTPUT_AT, kernel.outputEnd.value)),
    };
  }

  private writeCell(
    row: number,
    column: number,
    type: number,
    style: number,
    start: number,
    end: number,
    out: number,
  ): number {
    const xml = this.bytes.toString("utf8", start, end);
    const value = xml.includes("&") ? decodeXML(xml) : xml;
    const cell = this.speller!.cellAt(row, column, { type: TYPES[type]!, style: String(style), value });
    return out + this.bytes.write(cell, out);
  }
}
