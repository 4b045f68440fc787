import { LIMITS, MIB } from "../../lib/limits.js";
import { tooLarge } from "./errors.js";
import { type Attributes, type PartHandler, PartParser, slicesOf } from "./part-parser.js";
import { rangeOf } from "./references.js";
import type { RowBuilder, SheetRow, StoredCell } from "./row-builder.js";
import type { Sheet } from "./workbook.js";

/** A sheet's rows, some at a time. */
export async function* rowsOf(sheet: Sheet, builder: RowBuilder): AsyncGenerator<SheetRow[]> {
  const parser = new SheetParser(sheet, builder);
  for await (const slice of slicesOf(sheet.part)) {
    parser.xml.write(slice.toString());
    yield builder.take();
  }
  parser.xml.end();
  yield builder.take();
}

/** Hands the builder the cells of any sheet, as saxes reads them. */
export class SheetParser implements PartHandler {
  readonly xml: PartParser;
  private isInData = false;
  private hasClosedRow = false;
  private isInValue = false;
  private isInFormula = false;
  private cell?: StoredCell;

  constructor(
    sheet: Sheet,
    private readonly builder: RowBuilder,
  ) {
    this.xml = new PartParser(sheet.part.path, this);
  }

  /** Whether the text so far ends with a row, so that whole rows after it can be left out of the text. */
  get isBetweenRows(): boolean {
    return this.hasClosedRow && this.xml.isAfterTag;
  }

  open(name: string, { r, t, s, ref = "" }: Attributes): void {
    const { cell, builder } = this;
    this.hasClosedRow = false;
    if (cell) {
      this.isInFormula = name === "f";
      if (this.isInFormula) cell.formula = { text: "", arrayRange: t === "array" ? ref : undefined };
      // A cell with an inline string may repeat that string as its value.
      if (name === "is") cell.value = "";
      this.isInValue = name === "t" || (name === "v" && cell.value === undefined);
      if (this.isInValue) cell.value ??= "";
    } else if (name === "sheetData") {
      this.isInData = true;
    } else if (this.isInData) {
      if (name === "row") builder.openRow(r);
      if (name === "c") this.cell = { reference: r, type: t, style: s, value: undefined };
    } else if (name === "mergeCell") {
      const range = rangeOf(ref);
      if (range && range.top !== range.bottom) builder.notes.add("merged", () => ref);
    }
  }

  text(text: string): void {
    if (this.isInFormula) this.cell!.formula!.text = text;
    if (!this.isInValue) return;
    this.cell!.value += text;
    if (this.cell!.value!.length > LIMITS.recordBytes)
      throw tooLarge(`it has a cell larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
  }

  close(name: string): void {
    this.isInValue = false;
    this.isInFormula = false;
    this.hasClosedRow = name === "row" && this.isInData && !this.cell;
    if (this.hasClosedRow) this.builder.closeRow();
    if (name === "sheetData") this.isInData = false;
    if (name === "c" && this.cell) {
      this.builder.addCell(this.cell);
      this.cell = undefined;
    }
  }
}
