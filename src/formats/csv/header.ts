import { quote } from "../../lib/words.js";
import type { InferredColumn } from "../../schema/stored/inferred-schema.js";
import { alignColumns, foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import {
  columnKinds,
  extentOf,
  filledCells,
  hasNoValues,
  isCommentCell,
  isCommentLine,
  isEmpty,
  isLabel,
  isMissing,
  isRule,
  isYear,
  type Kind,
  kindOf,
  mayBeNames,
  mostCommon,
} from "./cell-heuristics.js";
import { rawOf, type Row } from "./rows.js";

// Finds where a table starts, and whether its first row names the columns. `rows` are never blank.

const MAX_PREAMBLE_ROWS = 100;
const ROWS_AS_EVIDENCE = 20;
const MAX_SUBHEADERS = 5;
/** So many numbers that count up by one are seldom a record's values. */
const LONG_SERIES = 6;
const BRACKETED = /^\s*(?:[([].*[)\]]|-)?\s*$/;
const UNIT =
  /^(?:[%€$£]|°[CF]?|EUR|USD|GBP|CHF|[kMGmµcdh]?(?:Wh?|VAr?h?|V|A|g|m[²³23]?|[lL]|s|Pa|Hz|J|N|bar|t)|min|h|pcs|ppm)(?:\/\S+)?$/;
const TECHNICAL =
  /^(?:[([].+[)\]]|[a-z]+(?:_[a-z\d]+)+|deg ?[CFT]?|days|hours|int(?:eger)?|float|double|decimal|string)$/;
const DETAIL = /export|generat|creat|updat|date|report|source|author|rows|period|unit|version|title/i;
const UNITS_LABEL = /^\W*(?:units?|einheit(?:en)?|unités?|eenheid)\W*$/i;

type FollowsBlank = (row: Row) => boolean;

/** How many rows of titles, comments and export details stand above the table. */
export function countPreamble(rows: Row[], followsBlank: FollowsBlank, hashComments: boolean): number {
  const isComment = (row: Row): boolean => row.flaw === "comment" || (hashComments && /^(?:#|\/\/)/.test(rawOf(row)));
  const table = rows.filter((row) => !row.flaw && !(isComment(row) && isCommentLine(rawOf(row))));
  const width = mostCommon(table.slice(-Math.ceil(table.length / 2)).map((row) => row.cells.length)).value ?? 1;

  const isPreamble = (index: number): boolean => {
    const row = rows[index]!;
    const below = rows.slice(index + 1, index + 1 + MAX_PREAMBLE_ROWS);
    if (hashComments && width > 1 && isCommentCell(row)) return true;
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
    if (isWiderThanTable(row, below)) return true;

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
  const [next, ...rest] = below.filter((other) => rawOf(other).trim() !== "#");
  if (row.flaw || row.cells.length !== width || !next || namesTypedColumns(next, rest)) return false;
  if (!/^(?:#+|\/\/)\s/.test(rawOf(row))) return true;
  const isProse = width === 1 || row.cells.slice(1).some((cell) => cell.startsWith(" "));
  return !rawOf(next).startsWith("# ") && (!isProse || namesTypedColumns(row, below));
}

/** A logger's line of details, which has values, and more cells than the header under it and its records. */
function isWiderThanTable(row: Row, [header, ...records]: Row[]): boolean {
  if (!header || hasNoValues(row) || !mayBeNames(header)) return false;
  const width = extentOf(header.cells);
  const isNarrow = extentOf(row.cells) > width && records.every(({ cells }) => extentOf(cells) <= width);
  return (
    isNarrow &&
    namesTypedColumns(
      header,
      records.filter((record) => !hasNoValues(record)),
    )
  );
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
export function namesTypedColumns(row: Row, below: Row[]): boolean {
  if (!hasNoValues(row)) return isLabel(filledCells(row)[0]) && (votesFor(row, below, 0) > 1 || isSeries(row, below));
  return columnKinds(below.slice(0, ROWS_AS_EVIDENCE)).some((kind, index) => kind && isLabel(row.cells[index]));
}

export function isHeader(row: Row, below: Row[], inferred: InferredColumn[] = [], inferredHeader = true): boolean {
  const known = new Set(inferred.map(({ name }) => foldName(name)));
  const cells = filledCells(row);
  if (cells.filter((cell) => known.has(foldName(cell))).length * 2 >= cells.length) return true;

  if (inferredHeader && isSeries(row, below)) return true;
  const votes = votesFor(row, below, 0.5);
  return votes === 0 ? inferredHeader && hasNoValues(row) : votes > 0;
}

/**
 * How many of the `preamble` rows lie above a header of several rows. Its upper rows are sparse, as a title is, where
 * they name groups of columns. That shows in a last row which is data.
 */
export function withoutHeaderRows(preamble: number, rows: Row[], headerRows = 1): number {
  let titles = preamble;
  const endsInData = (last: number): boolean => last < rows.length && !isHeader(rows[last]!, rows.slice(last + 1));
  while (titles > 0 && titles + headerRows - 1 > preamble && endsInData(titles + headerRows - 1)) titles--;
  return titles;
}

/** Whether a row is labels and then years, months or hours in even steps, while no row below counts like that. */
function isSeries(row: Row, below: Row[]): boolean {
  const from = row.cells.findIndex((cell) => kindOf(cell));
  const to = row.cells.findLastIndex((cell) => kindOf(cell)) + 1;
  const stepOf = ({ cells }: Row): number | undefined => {
    const numbers = cells.slice(from, to).map((cell) => (/^\s*\d+\s*$/.test(cell) ? Number(cell) : NaN));
    const step = numbers[1]! - numbers[0]!;
    return step && numbers.every((number, i) => number === numbers[0]! + i * step) ? step : undefined;
  };
  const step = from > 0 ? stepOf(row) : undefined;
  const sample = below.slice(0, ROWS_AS_EVIDENCE);
  if (
    step === undefined ||
    sample.length === 0 ||
    sample.filter((other) => stepOf(other) === step).length * 2 >= sample.length
  )
    return false;
  const series = row.cells.slice(from, to);
  if (series.every(isYear)) return Math.abs(step) === 1 || (series.length > 2 && step % 5 === 0);
  const namesValues = columnKinds(sample).some((kind, index) => kind && isLabel(row.cells[index]));
  return step === 1 && series.length >= (namesValues ? 3 : LONG_SERIES);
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
export function doubtHeader(
  names: string[],
  data: Row[],
  kinds: (Kind | undefined)[],
  { inferred, notify }: ReadContext,
): void {
  const { columns = [] } = inferred;
  if (alignColumns(names, columns).some(({ known }) => known)) return;
  const typed = kinds.flatMap((kind, index) => (kind ? index : []));
  const doubt = (code: string, why: string): void =>
    notify(code, `The first row is taken as a header, but ${why}. If it is a record, set csv.header to the names.`);
  const named = typed.filter((index) => !isMissing(names[index]));
  const isLikeValues = (index: number): boolean =>
    kindOf(names[index]!) === "number" &&
    (!isYear(names[index]!) || data.some(({ cells }) => isYear(cells[index] ?? "")));
  if (named.length > 0) {
    if (named.every(isLikeValues)) doubt("CSV_HEADER_GUESSED", "has numbers like those below it");
    return;
  }
  // R and pandas leave their first column, the row index, unnamed.
  const unnamed = typed.find((index) => index > 0 || names[0] !== "");
  if (columns.length === names.length) doubt("CSV_HEADER_NEW", "shares no name with earlier files");
  else if (unnamed !== undefined)
    doubt(
      "CSV_HEADER_GUESSED",
      `has ${quote(names[unnamed] ?? "")} over the ${kinds[unnamed]}s of column ${unnamed + 1}`,
    );
}

/** How many of the rows right under the header describe the columns: units, rules of dashes, or other names. */
export function countSubheaders(rows: Row[], max = MAX_SUBHEADERS): number {
  // In a single column, more words than one are its values.
  const top = rows.slice(0, rows.every(({ cells }) => cells.length < 2) ? 1 : max);
  const firstValues = top.findIndex((row) => row.flaw || !hasNoValues(row));
  const candidates = firstValues < 0 ? top : top.slice(0, firstValues);
  const below = rows.slice(candidates.length, candidates.length + ROWS_AS_EVIDENCE);
  const kinds = columnKinds(below);
  const describes = (row: Row): boolean =>
    (isRule(row) && !row.cells.some((cell) => cell.trim() === "-")) ||
    holdsUnits(row, kinds) ||
    new Set(row.cells.filter((cell, index) => kinds[index] && (isTechnical(cell) || UNIT.test(cell)))).size > 1 ||
    (wordsOverValues(row, kinds, below) > 2 && row.cells.some((cell) => isTechnical(cell)));
  let count = 0;
  for (const [index, row] of candidates.entries()) {
    const words = wordsOverValues(row, kinds, below);
    const hasOnlyWords = words > 0 && words === filledCells(row).length && isEmpty(row.cells[0]);
    // Plain words, such as `low` and `high`, are a record's unless a row that describes the columns is below them.
    if (describes(row) || (index > 0 && hasOnlyWords)) count = index + 1;
    else if (words < 2) break;
  }
  // The other candidates are records, and so are evidence too.
  return count > 0 && count < candidates.length ? countSubheaders(rows, count) : count;
}

/** A unit, a type or a name for programs. */
function isTechnical(cell: string): boolean {
  const text = cell.trim();
  return (text.length > 1 && UNIT.test(text)) || UNITS_LABEL.test(text) || TECHNICAL.test(text);
}

function holdsUnits(row: Row, kinds: (Kind | undefined)[]): boolean {
  if (row.cells.length > 1 && row.cells.every((cell) => /^\s*-?\s*$/.test(cell))) return kinds.some(Boolean);
  const isUnit = (cell: string, index: number): boolean =>
    BRACKETED.test(cell) ||
    (index === 0 && UNITS_LABEL.test(cell)) ||
    (kinds[index] !== undefined && UNIT.test(cell.trim()));
  return row.cells.some((cell, index) => kinds[index] && !isMissing(cell)) && row.cells.every(isUnit);
}

/** How many words a row has over typed columns. None count if the row is like a record below in some other cell. */
function wordsOverValues(row: Row, kinds: (Kind | undefined)[], below: Row[]): number {
  const isLikeRecord = (cell: string, index: number): boolean => {
    const pattern = patternOf(cell) ?? cell;
    return isLabel(cell) && below.some(({ cells }) => (patternOf(cells[index] ?? "") ?? cells[index]) === pattern);
  };
  return row.cells.some(isLikeRecord) ? 0 : row.cells.filter((cell, index) => kinds[index] && isLabel(cell)).length;
}

/** How many of a row's cells are not of their columns' kinds. */
export function misfits({ cells }: Row, kinds: (Kind | undefined)[]): number {
  return cells.filter((cell, index) => kinds[index] && !isMissing(cell) && kindOf(cell) !== kinds[index]).length;
}

/** The form of a code, an address or a link, which a column's name does not have. */
function patternOf(cell: string): string | undefined {
  if (/^https?:\/\//.test(cell)) return "link";
  if (/^[^\s@]+@[^\s@]+$/.test(cell)) return "address";
  return /\d\d/.test(cell) ? cell.replace(/\d+/g, "9") : undefined;
}
