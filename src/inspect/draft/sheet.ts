import type { Sheet } from "../../formats/excel/workbook.js";
import type { Input } from "../../formats/read-context.js";
import { quote } from "../../lib/words.js";
import type { Notice } from "../../schema/stored/receipt.js";
import type { Doubt } from "./doubt.js";

export const SHEET_KEY = "source.excel.sheet";

/** The first sheet that has data and is not hidden. If several have data, there is a doubt, and a config must name it. */
export async function guessSheet(
  input: Input,
  notify: (notice: Notice) => void,
): Promise<{ sheet?: Sheet; doubt?: Doubt }> {
  const { listOf, sheetsWithData } = await import("../../formats/excel/choose-sheets.js");
  const { openWorkbook } = await import("../../formats/excel/workbook.js");
  const sheets = await sheetsWithData(await openWorkbook(input));
  const sheet = sheets.find(({ isHidden }) => !isHidden) ?? sheets[0];
  if (!sheet || sheets.length === 1) return { sheet };
  const advice = `Only ${quote(sheet.name)} is read. Set source.excel.sheet to another, or to "*" for all of them.`;
  const reason = `${input.name}: Several sheets have data: ${listOf(sheets)}. ${advice}`;
  notify({ code: "EXCEL_SHEET_GUESSED", message: reason, source: input.name });
  return { sheet, doubt: { key: SHEET_KEY, reason, alternatives: [...sheets.map(({ name }) => name), "*"] } };
}
