import { LIMITS } from "../../lib/limits.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { HEAD_BYTES, headOf } from "../content.js";
import type { ReadContext } from "../read-context.js";
import { type Text, without } from "../text.js";
import { tooLarge } from "./errors.js";
import { RowBuilder } from "./row-builder.js";
import { SheetLines } from "./sheet-lines.js";
import { rowsOf } from "./sheet-parser.js";
import type { Sheet, Workbook } from "./workbook.js";

export const SHEET_DIALECT: CsvDialect = { delimiter: ",", quote: '"', escape: "double", trim: false, isSheet: true };

const SURVEYED_ROWS = 1000;
/** About how many bytes of XML give one byte of CSV. */
const XML_GROWTH = 5;

export async function hasData(workbook: Workbook, sheet: Sheet): Promise<boolean> {
  for await (const rows of rowsOf(sheet, new RowBuilder(workbook, true))) if (rows.length > 0) return true;
  return false;
}

/** A sheet as CSV in which each line's number is its row's. Each read parses the sheet anew, so nothing is held. */
export async function sheetText(
  workbook: Workbook,
  sheet: Sheet,
  { tuning, notify, options }: ReadContext,
): Promise<Text> {
  const { width, hasResults } = await survey(workbook, sheet);

  async function* csv(): AsyncGenerator<Buffer> {
    const builder = new RowBuilder(workbook, hasResults);
    const lines = new SheetLines(workbook, sheet, builder, {
      width,
      fastPath: tuning.fastPath,
      skipRows: options.csv?.skip_rows ?? 0,
      countsFooter: options.csv?.skip_footer !== undefined,
    });
    let length = 0;
    for await (const chunk of lines.chunks()) {
      length += chunk.length;
      if (length > workbook.maxTextLength)
        throw tooLarge(`its cells expand past the limit of ${LIMITS.zipRatio} times its size`);
      yield chunk;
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
async function survey(workbook: Workbook, sheet: Sheet): Promise<{ width: number; hasResults: boolean }> {
  const builder = new RowBuilder(workbook, true);
  let width = 0;
  let hasResults = false;
  let count = 0;
  for await (const rows of rowsOf(sheet, builder)) {
    for (const row of rows) {
      width = Math.max(width, row.cells.length);
      hasResults ||= row.hasResults;
      if (++count === SURVEYED_ROWS) return { width, hasResults };
    }
  }
  return { width, hasResults };
}
