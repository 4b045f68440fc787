import { quote } from "../../lib/words.js";
import type { Origin } from "../../schema/stored/reject.js";
import { readCsv } from "../csv/read-csv.js";
import type { Block, Input, ReadContext } from "../read-context.js";
import { chooseSheets } from "./choose-sheets.js";
import { SHEET_DIALECT, sheetText } from "./sheet-text.js";
import { openWorkbook, type Sheet, type Workbook } from "./workbook.js";

/** Turns each chosen sheet into CSV, whose reader then finds the table and its types. */
export async function* readExcel(input: Input, readContext: ReadContext): AsyncGenerator<Block> {
  const workbook = await openWorkbook(input);
  const sheets = await chooseSheets(workbook, readContext.options.excel?.sheet);
  if (sheets.length === 1) {
    yield* readSheet(workbook, sheets[0]!, readContext);
    return;
  }
  readContext.decoded = 0;
  for (const sheet of sheets) yield* readAmongOthers(workbook, sheet, readContext);
}

async function* readSheet(workbook: Workbook, sheet: Sheet, readContext: ReadContext): AsyncGenerator<Block> {
  yield* readCsv(await sheetText(workbook, sheet, readContext), readContext, SHEET_DIALECT);
}

/**
 * Reads one of several sheets as if it were the next file. Its types are final before its first block, so that it never
 * starts over and each reject can carry the sheet's table. The blocks have no resume tokens.
 */
async function* readAmongOthers(workbook: Workbook, sheet: Sheet, readContext: ReadContext): AsyncGenerator<Block> {
  const decodedBefore = readContext.decoded;
  const own: ReadContext = {
    ...readContext,
    notify: (code, message) => readContext.notify(code, `Sheet ${quote(sheet.name)}: ${message}`),
    mayStartOver: false,
    bookmark: undefined,
  };
  const placed = <T extends Origin>(origin: T): T => ({
    ...origin,
    position: { sheet: sheet.number, ...origin.position },
    table: own.table,
  });
  for await (const block of readSheet(workbook, sheet, own)) {
    readContext.fieldsApplied = own.fieldsApplied;
    readContext.pinsApplied = own.pinsApplied;
    readContext.decoded = decodedBefore + own.decoded;
    const origin = (index: number): Origin => placed(block.origin(index));
    yield { ...block, bookmark: undefined, rejects: block.rejects.map(placed), origin };
  }
  readContext.inferred = own.inferred;
  readContext.table = { dialect: SHEET_DIALECT, columns: [], isInRejects: true };
  readContext.assumptions = [...(readContext.assumptions ?? []), ...(own.assumptions ?? [])];
}
