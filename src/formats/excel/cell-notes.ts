import { plural } from "../../lib/words.js";
import type { Notify } from "../read-context.js";

const NOTICES = {
  error: ["EXCEL_ERROR_CELLS", "cell", "held an error such as #DIV/0!, which is read as that text"],
  noResult: [
    "EXCEL_NO_RESULT",
    "formula",
    "had no stored result; to get one, recalculate the workbook in a spreadsheet program and save it",
  ],
  zero: [
    "EXCEL_ZERO_RESULT",
    "formula",
    "had the result 0 in a workbook that asks to be calculated, so that may be only a placeholder",
  ],
  noDate: ["EXCEL_NOT_A_DATE", "cell", "had a date's format and a number that is no date, which is read as a number"],
  padded: ["EXCEL_PADDED_NUMBERS", "number", "had a format that adds leading zeros, which are no part of the value"],
  merged: ["EXCEL_MERGED_ROWS", "merged range", "spanned several rows, and its value is not repeated in each"],
  total: ["EXCEL_TOTAL_ROWS", "row", "had only formulas, with a sum of the cells above, and gave no record"],
} as const;

export type Oddity = keyof typeof NOTICES;

/** Counts the cells whose records may differ from what the sheet shows. */
export class CellNotes {
  private readonly found = new Map<Oddity, { count: number; first: string }>();

  add(oddity: Oddity, reference: () => string): void {
    const earlier = this.found.get(oddity);
    if (earlier) earlier.count++;
    else this.found.set(oddity, { count: 1, first: reference() });
  }

  report(notify: Notify): void {
    for (const [oddity, { count, first }] of this.found) {
      const [code, noun, what] = NOTICES[oddity];
      notify(code, `${plural(count, noun)} ${what}. The first is ${first}.`);
    }
  }
}
