import { foldName } from "../drift.js";
import * as traits from "../values/traits.js";
import type { Row } from "./rows.js";

// Rough heuristics on cells and rows, for finding where a table starts and ends. Type inference does not use them.

export type Kind = "number" | "date" | "time" | "boolean";

/** What people type where a value is missing. A row of these is data, not a header. */
const PLACEHOLDER =
  /^(?:[-?.\u2013\u2014]+|unknown|none|nil|missing|pending|tb[acd]|error|invalid|#[\w/]+[!?]|-?inf(?:inity)?)$/i;
// Old DOS tools end a file with Ctrl-Z.
// eslint-disable-next-line no-control-regex
const BLANK = /^[\s\x1a]*$/;

const RULE = /^[-=+\s]*[-=]{2}[-=+\s]*$/;

/** `# note`, `// note` or a mark alone. `#1001` and `#id` are none. */
export function isCommentLine(line: string): boolean {
  return /^(?:#+|\/\/)(?:\s|$)/.test(line);
}

/** A comment in the first cell alone, as in a row that a spreadsheet has padded. */
export function isCommentCell(row: Row): boolean {
  return extentOf(row.cells) === 1 && isCommentLine(row.cells[0]!.trimStart());
}

/** A row of dashes or equals signs. */
export function isRule(row: Row): boolean {
  const cells = filledCells(row);
  return cells.length > 0 && (cells.every((cell) => RULE.test(cell)) || RULE.test(cells.join("")));
}

export function isEmpty(cell: string | undefined): boolean {
  return !cell || BLANK.test(cell);
}

export function isBlankRow(row: Row): boolean {
  return !row.flaw && row.cells.every(isEmpty);
}

export function filledCells(row: Row): string[] {
  return row.cells.filter((cell) => !isEmpty(cell));
}

/** How many cells there are up to the last one with something in it. */
export function extentOf(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => !isEmpty(cell)) + 1;
}

export function kindOf(cell: string): Kind | undefined {
  const found = traits.traitsOf(cell.trim().replace(/^[$£€]\s?|\s?[%€]$/g, ""));
  if (found & (traits.NUMBER | traits.IDENTIFIER)) return "number";
  if (found & (traits.DATE | traits.SHORT_YEAR)) return "date";
  if (found & traits.TIME) return "time";
  return found & traits.BOOLEAN ? "boolean" : undefined;
}

export function isMissing(cell: string | undefined): boolean {
  return isEmpty(cell) || traits.isNullWord(cell!.trim()) || PLACEHOLDER.test(cell!.trim());
}

/** Whether a cell could be a column's name, and is no value or stand-in for one. */
export function isLabel(cell: string | undefined): boolean {
  return !isMissing(cell) && kindOf(cell!) === undefined && !/^\s*[<>~]=?\s?\d/.test(cell!);
}

export function hasNoValues(row: Row): boolean {
  return row.cells.every((cell) => isEmpty(cell) || kindOf(cell) === undefined);
}

/** Whether a row could be a header: two or more different labels, with no gap between them. */
export function mayBeNames(row: Row): boolean {
  const names = row.cells.slice(
    row.cells.findIndex((cell) => !isEmpty(cell)),
    extentOf(row.cells),
  );
  return names.length > 1 && names.every(isLabel) && new Set(names.map(foldName)).size === names.length;
}

/** The kind that most of each column's values have. */
export function columnKinds(rows: readonly Row[]): (Kind | undefined)[] {
  const width = Math.max(0, ...rows.map((row) => row.cells.length));
  return Array.from({ length: width }, (_, index) => {
    const values = rows.map((row) => row.cells[index]).filter((cell) => !isMissing(cell));
    const { value, count } = mostCommon(values.map((cell) => kindOf(cell!)));
    return count * 2 > values.length ? value : undefined;
  });
}

/** A tie goes to the value seen first. */
export function mostCommon<T>(values: readonly T[]): { value?: T; count: number } {
  const counts = new Map<T, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  let best: { value?: T; count: number } = { count: 0 };
  for (const [value, count] of counts) if (count > best.count) best = { value, count };
  return best;
}

export function isYear(cell: string): boolean {
  return /^\s*(?:19|20)\d\d\s*$/.test(cell);
}
