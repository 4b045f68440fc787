import type { Input } from "../../formats/read-context.js";
import { quote } from "../../lib/words.js";
import type { Notice } from "../../schema/stored/receipt.js";

/** The sheet that a drafted config must name, if several have data: the first that is not hidden. */
export async function guessSheet(input: Input, notify: (notice: Notice) => void): Promise<string | undefined> {
  const { listOf, sheetsWithData } = await import("../../formats/excel/choose-sheets.js");
  const { openWorkbook } = await import("../../formats/excel/workbook.js");
  const sheets = await sheetsWithData(await openWorkbook(input));
  if (sheets.length < 2) return undefined;
  const { name } = sheets.find(({ isHidden }) => !isHidden) ?? sheets[0]!;
  const advice = `Only ${quote(name)} is read. Set source.excel.sheet to another, or to "*" for all of them.`;
  const message = `${input.name}: Several sheets have data: ${listOf(sheets)}. ${advice}`;
  notify({ code: "EXCEL_SHEET_GUESSED", message, source: input.name });
  return name;
}
