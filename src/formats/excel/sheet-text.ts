import { LIMITS, MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { HEAD_BYTES, headOf } from "../content.js";
import type { ReadContext } from "../read-context.js";
import { type Text, without } from "../text.js";
import { NO_RESULT } from "../values/sheet-cells.js";
import { tooLarge } from "./errors.js";
import { RowBuilder, type SheetRow } from "./row-builder.js";
import { rowsOf } from "./sheet-parser.js";
import type { Sheet, Workbook } from "./workbook.js";

export const SHEET_DIALECT: CsvDialect = { delimiter: ",", quote: '"', escape: "double", trim: false, isSheet: true };

const SURVEYED_ROWS = 1000;
/** About how many bytes of XML give one byte of CSV. */
const XML_GROWTH = 5;

export async function hasData(workbook: Workbook, sheet: Sheet): Promise<boolean> {
  for await (const rows of rowsOf(sheet, new RowBuilder(workbook, true), false)) if (rows.length > 0) return true;
  return false;
}

/** A sheet as CSV in which each line's number is its row's. Each read parses the sheet anew, so nothing is held. */
export async function sheetText(workbook: Workbook, sheet: Sheet, { tuning, notify }: ReadContext): Promise<Text> {
  const { width, hasResults } = await survey(workbook, sheet, tuning.fastPath);

  async function* csv(): AsyncGenerator<Buffer> {
    const builder = new RowBuilder(workbook, hasResults);
    let last = 0;
    let length = 0;
    for await (const rows of rowsOf(sheet, builder, tuning.fastPath)) {
      let lines = "";
      for (const row of rows) {
        checkHasValue(row);
        const padding = ",".repeat(Math.max(0, width - row.cells.length));
        lines += `${"\n".repeat(row.number - last - 1)}${row.cells.join(",")}${padding}\n`;
        last = row.number;
        if (length + lines.length > workbook.maxTextLength)
          throw tooLarge(`its cells expand past the limit of ${LIMITS.zipRatio} times its size`);
        if (lines.length < MIB && row !== rows.at(-1)) continue;
        yield Buffer.from(lines);
        length += lines.length;
        lines = "";
      }
    }
    builder.notes.report(notify);
  }

  const head = await headOf(csv(), HEAD_BYTES);
  return {
    head,
    size: head.complete ? head.bytes.length : Math.ceil(sheet.part.size / XML_GROWTH),
    chunks: (from) => without(from?.offset ?? 0, head.complete ? [head.bytes] : csv()),
    encoding: () => undefined,
    codePage: () => undefined,
  };
}

/** What the first rows show. The size that a sheet states is often wrong, so the width comes from its cells. */
async function survey(
  workbook: Workbook,
  sheet: Sheet,
  fastPath: boolean,
): Promise<{ width: number; hasResults: boolean }> {
  const builder = new RowBuilder(workbook, true);
  let width = 0;
  let hasResults = false;
  let count = 0;
  for await (const rows of rowsOf(sheet, builder, fastPath)) {
    for (const row of rows) {
      width = Math.max(width, row.cells.length);
      hasResults ||= row.hasResults;
      if (++count === SURVEYED_ROWS) return { width, hasResults };
    }
  }
  return { width, hasResults };
}

/** Such a row would be passed over as blank, and so could not be rejected. */
function checkHasValue({ number, cells }: SheetRow): void {
  if (cells.some((cell) => cell !== NO_RESULT && cell.trim() !== "") || !cells.includes(NO_RESULT)) return;
  const hint = "Recalculate the workbook in a spreadsheet program and save it, which stores the results.";
  throw new HarvesterError("EXCEL_NO_RESULT", `row ${number} has only formulas with no stored result`, hint);
}
