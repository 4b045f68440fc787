import { HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import { matchNames } from "../drift.js";
import { hasData } from "./sheet-text.js";
import type { Sheet, Workbook } from "./workbook.js";

const EVERY_SHEET = "*";

export async function sheetsWithData(workbook: Workbook, sheets = workbook.sheets): Promise<Sheet[]> {
  const found: Sheet[] = [];
  for (const sheet of sheets) if (await hasData(workbook, sheet)) found.push(sheet);
  return found;
}

/** The sheets that `source.excel.sheet` stands for. There is at least one. */
export async function chooseSheets(workbook: Workbook, wanted: string | number | undefined): Promise<Sheet[]> {
  const named = wanted === undefined || wanted === EVERY_SHEET ? undefined : findSheet(workbook.sheets, wanted);
  const sheets = await sheetsWithData(workbook, named && [named]);
  if (named && sheets.length === 0) {
    const hint = `Deliver it again, or correct source.excel.sheet. Its sheets are ${listOf(workbook.sheets)}.`;
    throw new HarvesterError("FILE_EMPTY", `its sheet ${quote(named.name)} is empty`, hint);
  }
  if (sheets.length === 0)
    throw new HarvesterError("FILE_EMPTY", "all its sheets are empty", "Deliver it again, or remove it.");
  if (wanted === undefined && sheets.length > 1) {
    const hint = 'Set source.excel.sheet to a name, to a number from 1, or to "*" for all of them.';
    throw new HarvesterError("EXCEL_SHEET_AMBIGUOUS", `several sheets have data: ${listOf(sheets)}`, hint);
  }
  return sheets;
}

function findSheet(sheets: Sheet[], wanted: string | number): Sheet {
  const names = sheets.map(({ name }) => name);
  const sheet =
    typeof wanted === "number"
      ? sheets.find(({ number }) => number === wanted)
      : sheets[matchNames([wanted], names)[0] ?? -1];
  if (sheet) return sheet;
  const message = `it has no sheet ${JSON.stringify(wanted)}, only ${listOf(sheets)}`;
  throw new HarvesterError(
    "EXCEL_SHEET_MISSING",
    message,
    "Correct source.excel.sheet. A name goes in quotes; a number counts the tabs from 1.",
  );
}

export function listOf(sheets: Sheet[]): string {
  const hidden = sheets.filter(({ isHidden }) => isHidden).map(({ name }) => name);
  const all = quoteAll(sheets.map(({ name }) => name));
  return hidden.length > 0 ? `${all} (hidden: ${quoteAll(hidden)})` : all;
}
