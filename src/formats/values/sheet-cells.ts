import { traitsOf } from "./traits.js";

// A workbook's sheet is read as CSV with one line a row. Numbers, dates and booleans are written in one fixed way. Text
// that could be taken for one of them, or that has a line break, starts with a mark.

/** `trim` and `\s` take this for white space, so the guesses about titles, headers and footers see through it. */
export const TEXT_MARK = "\ufeff";
/** Stands for a formula whose result the workbook does not hold. `markText` never gives it. */
export const NO_RESULT = TEXT_MARK + TEXT_MARK;

const SPECIAL = /[\n\r\u2028\u2029\ufeff]/;
const ALL_SPECIAL = new RegExp(SPECIAL, "g");
const ESCAPED = /\ufeff[^]|[\u2028\u2029]/g;
const SEPARATOR_OF: Record<string, string> = { "\n": "\u2028", "\r": "\u2029" };
const BREAK_OF: Record<string, string> = { "\u2028": "\n", "\u2029": "\r" };

export function markText(text: string): string {
  if (SPECIAL.test(text)) return TEXT_MARK + text.replace(ALL_SPECIAL, (one) => SEPARATOR_OF[one] ?? TEXT_MARK + one);
  return traitsOf(text.trim()) === 0 ? text : TEXT_MARK + text;
}

export function isMarked(cell: string): boolean {
  return cell.startsWith(TEXT_MARK);
}

export function unmarkText(cell: string): string {
  return isMarked(cell) ? cell.slice(1).replace(ESCAPED, (escaped) => BREAK_OF[escaped] ?? escaped[1]!) : cell;
}

/** A row of a sheet, with the line breaks that its cells had. */
export function withLineBreaks(row: string): string {
  return row.replace(/[\u2028\u2029]/g, (separator) => BREAK_OF[separator]!);
}

/** Whether a cell is written as a stored number, date or time is. No decimal mark or date format bears on those. */
export function isStoredValue(cell: string): boolean {
  return /^-?\d[\d.e+:T-]*$/.test(cell);
}
