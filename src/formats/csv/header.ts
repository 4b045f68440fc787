import { quote } from "../../lib/words.js";
import type { InferredColumn } from "../../schema/stored/inferred-schema.js";
import { alignColumns, foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import {
  columnKinds,
  extentOf,
  filledCells,
  hasNoValues,
  isLabel,
  isMissing,
  isYear,
  type Kind,
  kindOf,
  mostCommon,
} from "./cell-heuristics.js";
import { rawOf, type Row } from "./rows.js";

// Finds where a table starts, and whether its first row names the columns. `rows` are never blank.

const MAX_PREAMBLE_ROWS = 100;
const ROWS_AS_EVIDENCE = 20;
const BRACKETED = /^\s*(?:[([].*[)\]]|-)?\s*$/;
const UNIT =
  /^(?:[%€$£]|°[CF]?|EUR|USD|GBP|CHF|[kMGmµcdh]?(?:Wh?|VAr?h?|V|A|g|m[²³23]?|[lL]|s|Pa|Hz|J|N|bar|t)|min|h|pcs|ppm)(?:\/\S+)?$/;
const DETAIL = /export|generat|creat|updat|date|report|source|author|rows|period|unit|version|title/i;
const RULE = /^[-=+\s]*[-=]{2}[-=+\s]*$/;

type FollowsBlank = (row: Row) => boolean;

/** How many rows of titles, comments and export details stand above the table. */
export function countPreamble(rows: Row[], followsBlank: FollowsBlank, hashComments: boolean): number {
  const isComment = (row: Row): boolean => row.flaw === "comment" || (hashComments && /^(?:#|\/\/)/.test(rawOf(row)));
  const table = rows.filter((row) => !row.flaw && !(isComment(row) && /^(?:#+|\/\/)(?:\s|$)/.test(rawOf(row))));
  const width = mostCommon(table.slice(-Math.ceil(table.length / 2)).map((row) => row.cells.length)).value ?? 1;

  const isPreamble = (index: number): boolean => {
    const row = rows[index]!;
    const below = rows.slice(index + 1, index + 1 + MAX_PREAMBLE_ROWS);
    if (isComment(row)) return !isPartOfTable(row, below, width);
    if (row.flaw) return rawOf(row).split(/[,;|\t]/).length < width;
    if (width === 1 && row.cells.length === 1)
      return (
        below.length > 1 &&
        followsBlank(below[0]!) &&
        isLabel(below[0]!.cells[0]) &&
        !/\s.*[.!]$/.test(below[0]!.cells[0]!) &&
        isLabel(row.cells[0]) &&
        !followsBlank(below[1]!) &&
        /\s/.test(rawOf(row).trim())
      );
    if (opensTable(row, below, followsBlank)) return false;

    const filled = filledCells(row).length;
    if (filled === 1 && row.cells.length === 1) return below.some((other) => other.cells.length > 1);
    const gap = below.findIndex(followsBlank);
    return below.some((header, at) => {
      const names = filledCells(header).length;
      const apart = gap >= 0 && gap <= at;
      if (names < Math.max(2, filled) || header.cells.length < width) return false;
      if (below.slice(0, at).some((between) => filledCells(between).length > Math.max(2, names - 1))) return false;
      const confirmed = namesTypedColumns(header, below.slice(at + 1));
      if (names === filled)
        return confirmed && names === 2 && (/:\s*$/.test(row.cells[0]!) || (apart && DETAIL.test(row.cells[0]!)));
      if (confirmed) return true;
      const isTitle = filled === 1 && (extentOf(row.cells) === 1 || row.cells.length > 2);
      return hasNoValues(header) && (isTitle || (apart && row.cells.length < width) || (apart && filled * 2 <= names));
    });
  };
  let count = 0;
  while (count < rows.length - 1 && isPreamble(count)) count++;
  return count;
}

/** `#id,name`, `# of items,name` and `#1001,Ann` are as wide as the table, and no other header follows them. */
function isPartOfTable(row: Row, below: Row[], width: number): boolean {
  const [next, ...rest] = below;
  if (row.flaw || row.cells.length !== width || !next || namesTypedColumns(next, rest)) return false;
  if (!/^(?:#+|\/\/)\s/.test(rawOf(row))) return true;
  const isProse = width === 1 || row.cells.slice(1).some((cell) => cell.startsWith(" "));
  return !rawOf(next).startsWith("# ") && (!isProse || namesTypedColumns(row, below));
}

/** Whether the rows right under this one form a column of like values, as export details do not. */
function opensTable(row: Row, below: Row[], followsBlank: FollowsBlank): boolean {
  const end = below.findIndex((other) => followsBlank(other) || other.cells.length !== row.cells.length);
  const block = below.slice(0, end < 0 ? ROWS_AS_EVIDENCE : Math.min(end, ROWS_AS_EVIDENCE));
  if (filledCells(row).length < 2 || block.length < 2 || /:\s*$/.test(row.cells[0]!)) return false;
  const kinds = columnKinds(block);
  const isAlike = (kind: Kind | undefined, index: number): boolean =>
    kind !== undefined && block.every(({ cells }) => isMissing(cells[index]) || kindOf(cells[index]!) === kind);
  return kinds.some(isAlike) && !namesTypedColumns(block[0]!, block.slice(1));
}

/** Whether a row holds names, years or dates, and some of them stand over values of another kind. */
function namesTypedColumns(row: Row, below: Row[]): boolean {
  if (!hasNoValues(row)) return isLabel(filledCells(row)[0]) && votesFor(row, below, 0) > 1;
  return columnKinds(below.slice(0, ROWS_AS_EVIDENCE)).some((kind, index) => kind && isLabel(row.cells[index]));
}

export function isHeader(row: Row, below: Row[], inferred: InferredColumn[] = [], inferredHeader = true): boolean {
  const known = new Set(inferred.map(({ name }) => foldName(name)));
  const cells = filledCells(row);
  if (cells.filter((cell) => known.has(foldName(cell))).length * 2 >= cells.length) return true;

  const votes = votesFor(row, below, 0.5);
  return votes === 0 ? inferredHeader && hasNoValues(row) : votes > 0;
}

/** Each column votes for a header if its first cell is unlike the cells below, and against if it is like them. */
function votesFor(row: Row, below: Row[], overNothing: number): number {
  let votes = 0;
  const sample = below.slice(0, ROWS_AS_EVIDENCE);
  const kinds = columnKinds(sample);
  row.cells.forEach((cell, index) => {
    const values = sample.map((other) => other.cells[index]).filter((value) => !isMissing(value)) as string[];
    if (isMissing(cell)) return;
    const kind = kindOf(cell);
    if (kinds[index]) {
      const isYearOverFigures = isYear(cell) && !values.some(isYear) && row.cells.filter(isYear).length > 1;
      votes += kind === kinds[index] && !isYearOverFigures ? -1 : 1;
    } else if (values.length === 0) {
      votes += isYear(cell) && overNothing === 0 ? 0 : kind ? -1 : overNothing;
    } else if (patternOf(cell) && values.every((value) => patternOf(value) === patternOf(cell))) {
      votes -= 0.75;
    }
  });
  return votes;
}

/** Gives a notice if the header may really be a record, since none of its names is above a typed column. */
export function doubtHeader(names: string[], kinds: (Kind | undefined)[], { inferred, notify }: ReadContext): void {
  const { columns = [] } = inferred;
  const typed = kinds.flatMap((kind, index) => (kind ? index : []));
  if (typed.some((index) => !isMissing(names[index])) || alignColumns(names, columns).some(({ known }) => known))
    return;
  const doubt = (code: string, why: string): void =>
    notify(code, `The first row is taken as a header, but ${why}. If it is a record, set csv.header to the names.`);
  // R and pandas leave their first column, the row index, unnamed.
  const unnamed = typed.find((index) => index > 0 || names[0] !== "");
  if (columns.length === names.length) doubt("CSV_HEADER_NEW", "shares no name with earlier files");
  else if (unnamed !== undefined)
    doubt(
      "CSV_HEADER_GUESSED",
      `has ${quote(names[unnamed] ?? "")} over the ${kinds[unnamed]}s of column ${unnamed + 1}`,
    );
}

/** A row under the header that holds units or a rule of dashes. */
export function isSubheader(row: Row, below: Row[]): boolean {
  if (row.flaw || !hasNoValues(row)) return false;
  if (filledCells(row).every((cell) => RULE.test(cell))) return true;
  const kinds = columnKinds(below.slice(0, ROWS_AS_EVIDENCE));
  if (row.cells.length > 1 && row.cells.every((cell) => /^\s*-?\s*$/.test(cell))) return kinds.some(Boolean);
  const isUnit = (cell: string, index: number): boolean =>
    BRACKETED.test(cell) || (kinds[index] !== undefined && UNIT.test(cell.trim()));
  return row.cells.some((cell, index) => kinds[index] && !isMissing(cell)) && row.cells.every(isUnit);
}

/** The form of a code, an address or a link, which a column's name does not have. */
function patternOf(cell: string): string | undefined {
  if (/^https?:\/\//.test(cell)) return "link";
  if (/^[^\s@]+@[^\s@]+$/.test(cell)) return "address";
  return /\d\d/.test(cell) ? cell.replace(/\d+/g, "9") : undefined;
}
