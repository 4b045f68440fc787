import type { LearnedColumn } from "../../schema/learned.js";
import { foldName } from "../drift.js";
import {
  columnKinds,
  extentOf,
  filledCells,
  hasNoValues,
  isEmpty,
  isLabel,
  isMissing,
  type Kind,
  kindOf,
  mostCommon,
} from "./looks.js";
import { rawOf, type Row } from "./rows.js";

// Finds where a table starts, and whether its first row names the columns. `rows` are never blank.

const MAX_PREAMBLE_ROWS = 100;
const ROWS_AS_EVIDENCE = 20;
const UNIT = /^\s*(?:[([].*[)\]]|-)?\s*$/;
const RULE = /^[-=+\s]*[-=]{2}[-=+\s]*$/;

export type FollowsBlank = (row: Row) => boolean;

/** How many rows of titles, comments and export details stand above the table. */
export function countPreamble(rows: Row[], followsBlank: FollowsBlank, hashComments: boolean): number {
  const isComment = (row: Row): boolean => row.flaw === "comment" || (hashComments && /^(?:#|\/\/)/.test(rawOf(row)));
  const table = rows.filter((row) => !isComment(row) && !row.flaw);
  const width = mostCommon(table.slice(-Math.ceil(table.length / 2)).map((row) => row.cells.length)).value ?? 1;

  const isPreamble = (index: number): boolean => {
    const row = rows[index]!;
    const below = rows.slice(index + 1, index + 1 + MAX_PREAMBLE_ROWS);
    if (isComment(row)) return !isHashHeader(row, below, width);
    if (row.flaw) return rawOf(row).split(/[,;|\t]/).length < width;
    if (width === 1 && row.cells.length === 1)
      return (
        below.length > 1 &&
        followsBlank(below[0]!) &&
        isLabel(below[0]!.cells[0]) &&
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
      if (names === filled) return confirmed && names === 2 && (apart || /:\s*$/.test(row.cells[0]!));
      if (confirmed) return true;
      const isTitle = filled === 1 && (extentOf(row.cells) === 1 || row.cells.length > 2);
      return hasNoValues(header) && (isTitle || (apart && row.cells.length < width) || (apart && filled * 2 <= names));
    });
  };
  let count = 0;
  while (count < rows.length - 1 && isPreamble(count)) count++;
  return count;
}

/** `#id,name` and `#,name` are headers, unless another header follows. */
function isHashHeader(row: Row, below: Row[], width: number): boolean {
  const [next, ...rest] = below;
  if (row.flaw || row.cells.length !== width || filledCells(row).length < width || !next) return false;
  if (rawOf(next).startsWith("#") && !isEmpty(next.cells[0]) && hasNoValues(next)) return false;
  if (namesTypedColumns(next, rest)) return false;
  return namesTypedColumns(row, below) || !/^(?:#+|\/\/)\s/.test(rawOf(row));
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

/** Whether a row has only names, and at least one of them stands over numbers or dates. */
function namesTypedColumns(row: Row, below: Row[]): boolean {
  if (!hasNoValues(row)) return false;
  return columnKinds(below.slice(0, ROWS_AS_EVIDENCE)).some((kind, index) => kind && isLabel(row.cells[index]));
}

export function isHeader(row: Row, below: Row[], learned: LearnedColumn[] = [], learnedHeader = true): boolean {
  const known = new Set(learned.map(({ name }) => foldName(name)));
  const cells = filledCells(row);
  if (cells.filter((cell) => known.has(foldName(cell))).length * 2 >= cells.length) return true;

  // Each column votes by whether its first cell is like the cells below.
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
      votes += kind ? -1 : 0.5;
    } else if (patternOf(cell) && values.every((value) => patternOf(value) === patternOf(cell))) {
      votes -= 0.75;
    }
  });
  return votes === 0 ? learnedHeader && hasNoValues(row) : votes > 0;
}

/** A row under the header that holds units or a rule of dashes. */
export function isSubheader(row: Row, below: Row[]): boolean {
  if (row.flaw || !hasNoValues(row)) return false;
  if (filledCells(row).every((cell) => RULE.test(cell))) return true;
  const kinds = columnKinds(below.slice(0, ROWS_AS_EVIDENCE));
  if (row.cells.length > 1 && row.cells.every((cell) => /^\s*-?\s*$/.test(cell))) return kinds.some(Boolean);
  const units = row.cells.filter((cell, index) => kinds[index] && isLabel(cell));
  if (units.length === 0 || !row.cells.every((cell, index) => kinds[index] || UNIT.test(cell))) return false;
  // Alone in its row, a word among numbers is a stray value and must be kept.
  return row.cells.length > 1 || UNIT.test(units[0]!);
}

function isYear(cell: string): boolean {
  return /^\s*(?:19|20)\d\d\s*$/.test(cell);
}

/** The form of a code, an address or a link, which a column's name does not have. */
function patternOf(cell: string): string | undefined {
  if (/^https?:\/\//.test(cell)) return "link";
  if (/^[^\s@]+@[^\s@]+$/.test(cell)) return "address";
  return /\d\d/.test(cell) ? cell.replace(/\d+/g, "9") : undefined;
}

/** Distinct names. A column with none gets its number, and a repeated name a count. */
export function distinctNames(cells: readonly string[], firstNumber = 1): string[] {
  const typed = cells.map((cell) => cell.replace(/^\ufeff/, "").trim());
  const taken = new Set(typed);
  const counts = new Map<string, number>();
  return typed.map((name, index) => {
    const base = name || `column_${index + firstNumber}`;
    let count = counts.get(base) ?? 0;
    let unique = count++ === 0 ? base : `${base}_${count}`;
    while (unique !== name && taken.has(unique)) unique = `${base}_${++count}`;
    counts.set(base, count);
    taken.add(unique);
    return unique;
  });
}
