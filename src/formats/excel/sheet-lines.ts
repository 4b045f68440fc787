import { MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { NO_RESULT } from "../values/sheet-cells.js";
import { slicesOf } from "./part-parser.js";
import type { RowBuilder, SheetRow } from "./row-builder.js";
import { SheetParser } from "./sheet-parser.js";
import type { Sheet, Workbook } from "./workbook.js";

/** How a row's end tag ends, with or without a prefix. */
const ROW_END = "row>";
/** A row that is still open after this much XML goes to saxes. */
const MAX_HELD_BYTES = MIB / 8;
const CHUNK_BYTES = MIB / 4;

export interface LineOptions {
  width: number;
  fastPath: boolean;
  skipRows: number;
  /** Whether the config counts the rows of the footer, so that a total must keep its line. */
  countsFooter: boolean;
}

/**
 * Writes a sheet as lines of CSV. saxes reads every sheet, and gives every error. The kernel spares it the rows that are
 * spelt as the usual programs spell them, and writes the same lines.
 */
export class SheetLines {
  private readonly parser: SheetParser;
  /** The start of a row that the next slice completes. */
  private held: Buffer = Buffer.alloc(0);
  private lastLine = 0;

  constructor(
    private readonly workbook: Workbook,
    private readonly sheet: Sheet,
    private readonly builder: RowBuilder,
    private readonly options: LineOptions,
  ) {
    this.parser = new SheetParser(sheet, builder);
  }

  async *chunks(): AsyncGenerator<Buffer> {
    let pieces: Buffer[] = [];
    let length = 0;
    for await (const slice of slicesOf(this.sheet.part)) {
      for (const piece of this.options.fastPath ? this.copySlice(slice) : this.parse(slice)) {
        pieces.push(piece);
        length += piece.length;
        if (length < CHUNK_BYTES) continue;
        yield Buffer.concat(pieces);
        pieces = [];
        length = 0;
      }
    }
    pieces.push(...this.parse(this.held));
    this.parser.xml.end();
    yield Buffer.concat(pieces);
  }

  /** Only the row that spans two slices is joined, which saves a copy of all the XML. */
  private *copySlice(slice: Buffer): Generator<Buffer> {
    const rowEnd = slice.indexOf(ROW_END);
    const cut = rowEnd < 0 ? 0 : rowEnd + ROW_END.length;
    yield* this.copy(slice.subarray(0, cut));
    yield* this.copy(slice.subarray(cut));
  }

  private *copy(more: Buffer): Generator<Buffer> {
    const xml = this.held.length > 0 ? Buffer.concat([this.held, more]) : more;
    let at = 0;
    for (let rowEnd; (rowEnd = xml.indexOf(ROW_END, at)) >= 0;) {
      const place = { at, row: this.builder.row, line: this.lastLine };
      const copied =
        this.parser.isBetweenRows && !this.builder.isInsideRange
          ? this.workbook.kernel.copyRows(xml, place, this.options.width, this.builder)
          : undefined;
      if (copied && copied.at > at) {
        at = copied.at;
        this.builder.row = copied.row;
        this.lastLine = copied.line;
        yield copied.lines;
      } else {
        at = rowEnd + ROW_END.length;
        yield* this.parse(xml.subarray(place.at, at));
      }
    }
    const isTooLong = xml.length - at > MAX_HELD_BYTES;
    if (isTooLong) yield* this.parse(xml.subarray(at));
    this.held = xml.subarray(isTooLong ? xml.length : at);
  }

  private *parse(xml: Buffer): Generator<Buffer> {
    this.parser.xml.write(xml.toString());
    for (const row of this.builder.take()) {
      const cells = this.cellsOf(row);
      if (!cells) continue;
      const blankLines = "\n".repeat(row.number - this.lastLine - 1);
      const padding = ",".repeat(Math.max(0, this.options.width - cells.length));
      this.lastLine = row.number;
      yield Buffer.from(`${blankLines}${cells.join(",")}${padding}\n`);
    }
  }

  /** Undefined for a row that is passed over. As CSV, nothing would show that a row with no label is a total. */
  private cellsOf({ number, cells, isTotal }: SheetRow): string[] | undefined {
    if (isTotal && !this.options.countsFooter) {
      this.builder.notes.add("total", () => `row ${number}`);
      return undefined;
    }
    const lacksResults = cells.includes(NO_RESULT) && cells.every((cell) => cell === NO_RESULT || cell.trim() === "");
    if (!lacksResults || number <= this.options.skipRows) return cells;
    if (isTotal) return ["Total"];
    // Such a row would be passed over as blank, and so could not be rejected.
    const hint = "Recalculate the workbook in a spreadsheet program and save it, which stores the results.";
    throw new HarvesterError("EXCEL_NO_RESULT", `row ${number} has only formulas with no stored result`, hint);
  }
}
