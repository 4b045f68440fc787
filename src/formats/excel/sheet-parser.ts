import { LIMITS, MIB } from "../../lib/limits.js";
import { tooLarge } from "./errors.js";
import { type Attributes, type PartHandler, PartParser, textOf } from "./part-parser.js";
import type { RowBuilder, SheetRow, StoredCell } from "./row-builder.js";
import type { Sheet } from "./workbook.js";

const ROW_END = "</row>";
/** Text that needs no decoding, and that XML allows. */
const PLAIN_TEXT = String.raw`[^<>&\0-\x08\x0b-\x1f\ufffe\uffff]*`;
const OTHER_ATTRIBUTES = String.raw`(?: [a-z][\w:]*="[\w :.$-]*")*`;
const PLAIN_ROW_START = new RegExp(String.raw`<row r="(\d+)"${OTHER_ATTRIBUTES}>`, "y");
const PLAIN_CELL = new RegExp(
  String.raw`<c r="([A-Z]+)\d+"(?: s="(\d+)")?(?: t="(\w+)")?(?: ?/>|>` +
    String.raw`(<f${OTHER_ATTRIBUTES}(?:/>|>${PLAIN_TEXT}</f>))?` +
    String.raw`(?:<v>(${PLAIN_TEXT})</v>|<is><t(?: xml:space="preserve")?>(${PLAIN_TEXT})</t></is>)</c>)`,
  "y",
);
/** A row that is still open after this much text goes to saxes. */
const MAX_HELD_LENGTH = 256 * 1024;

/** A sheet's rows, some at a time. */
export async function* rowsOf(sheet: Sheet, builder: RowBuilder, fastPath: boolean): AsyncGenerator<SheetRow[]> {
  const parser = new SheetParser(sheet, builder, fastPath);
  for await (const text of textOf(sheet.part)) {
    parser.write(text);
    yield builder.take();
  }
  parser.end();
  yield builder.take();
}

/**
 * saxes reads every sheet, and gives every error. The fast path spares it the rows that are spelt as the usual programs
 * spell them, and hands the builder the same cells.
 */
class SheetParser implements PartHandler {
  private readonly xml: PartParser;
  private held = "";
  private isInData = false;
  /** Whether the last tag closed a row. */
  private isBetweenRows = false;
  private isInValue = false;
  private cell?: StoredCell;

  constructor(
    sheet: Sheet,
    private readonly builder: RowBuilder,
    private readonly fastPath: boolean,
  ) {
    this.xml = new PartParser(sheet.part.path, this);
  }

  write(slice: string): void {
    const text = this.held + slice;
    let at = 0;
    for (let end; this.fastPath && (end = text.indexOf(ROW_END, at)) >= 0; at = end + ROW_END.length) {
      const isCopied = this.isBetweenRows && this.xml.isAfterTag && this.copyPlainRow(text, at, end);
      if (!isCopied) this.xml.write(text.slice(at, end + ROW_END.length));
    }
    this.held = text.slice(at);
    if (this.fastPath && this.held.length < MAX_HELD_LENGTH) return;
    this.xml.write(this.held);
    this.held = "";
  }

  end(): void {
    this.xml.write(this.held);
    this.xml.end();
  }

  open(name: string, { r, t, s, ref = "" }: Attributes): void {
    const { cell, builder } = this;
    this.isBetweenRows = false;
    if (cell) {
      cell.hasFormula ||= name === "f";
      // A cell with an inline string may repeat that string as its value.
      if (name === "is") cell.value = "";
      this.isInValue = name === "t" || (name === "v" && cell.value === undefined);
      if (this.isInValue) cell.value ??= "";
    } else if (name === "sheetData") {
      this.isInData = true;
    } else if (this.isInData) {
      if (name === "row") builder.openRow(r);
      if (name === "c") this.cell = { reference: r, type: t, style: s, hasFormula: false, value: undefined };
    } else if (name === "mergeCell") {
      const [, top, bottom] = /^[A-Z]{1,3}(\d{1,7}):[A-Z]{1,3}(\d{1,7})$/.exec(ref) ?? [];
      if (top !== bottom) builder.notes.add("merged", () => ref);
    }
  }

  text(text: string): void {
    if (!this.isInValue) return;
    this.cell!.value += text;
    if (this.cell!.value!.length > LIMITS.recordBytes)
      throw tooLarge(`it has a cell larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
  }

  close(name: string): void {
    this.isInValue = false;
    this.isBetweenRows = name === "row" && this.isInData && !this.cell;
    if (this.isBetweenRows) this.builder.closeRow();
    if (name === "sheetData") this.isInData = false;
    if (name === "c" && this.cell) {
      this.builder.addCell(this.cell);
      this.cell = undefined;
    }
  }

  /** Takes the row from `start` to its end tag at `end`, unless some of it is not plain. */
  private copyPlainRow(text: string, start: number, end: number): boolean {
    PLAIN_ROW_START.lastIndex = start;
    const row = PLAIN_ROW_START.exec(text);
    if (!row) return false;
    const cells: StoredCell[] = [];
    for (PLAIN_CELL.lastIndex = PLAIN_ROW_START.lastIndex; PLAIN_CELL.lastIndex < end;) {
      const cell = PLAIN_CELL.exec(text);
      if (!cell) return false;
      const hasFormula = cell[4] !== undefined;
      cells.push({ reference: cell[1], type: cell[3], style: cell[2], hasFormula, value: cell[5] ?? cell[6] });
    }
    this.builder.openRow(row[1]);
    for (const cell of cells) this.builder.addCell(cell);
    this.builder.closeRow();
    return true;
  }
}
