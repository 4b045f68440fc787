import { plural, quoteAll } from "../../lib/words.js";
import { foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import {
  columnKinds,
  extentOf,
  filledCells,
  hasNoValues,
  isCommentLine,
  isMissing,
  type Kind,
  kindOf,
  mayBeNames,
} from "./cell-heuristics.js";
import { misfits, namesTypedColumns } from "./header.js";
import { rawOf, type Row } from "./rows.js";

// Divides a file's first rows into tables, and chooses the one to read. `rows` are never blank.

/** A later table must have this many times the rows of the first, to be taken for the main one by its size. */
const MAIN_TABLE_FACTOR = 3;
const MIN_MAIN_ROWS = 10;
/** Fewer words over numbers, in a row as wide as the table, are stray values. */
const MIN_NAMES_OVER_VALUES = 3;
const ROWS_AS_EVIDENCE = 20;

/** The rows of the table at `rows[0]`, up to the first that may be a note or another table's. They decide its layout. */
export function ownRows(rows: Row[], followsBlank: (row: Row) => boolean): Row[] {
  const table = rows.slice(0, endOfTable(rows, followsBlank));
  const notes = table.findIndex((row, index) => index > 0 && followsBlank(row) && hasNoValues(row));
  return notes < 0 || hasNoValues(table[0]!) ? table : table.slice(0, notes);
}

/** The index of the row that starts the next table after the one at `rows[0]`, or else the number of rows. */
function endOfTable(rows: Row[], followsBlank: (row: Row) => boolean): number {
  const firstValues = rows.findIndex((row) => !hasNoValues(row));
  if (firstValues < 0) return rows.length;
  const width = Math.max(extentOf(rows[0]!.cells), extentOf(rows[firstValues]!.cells));
  const end = rows.findIndex((row, index) => {
    if (index <= firstValues || !mayBeNames(row) || isCommentLine(rawOf(row))) return false;
    const below = rows.slice(index + 1, index + 1 + ROWS_AS_EVIDENCE);
    const gap = below.findIndex(followsBlank);
    const block = gap < 0 ? below : below.slice(0, gap);
    const names = extentOf(row.cells);
    if (block.some((other) => extentOf(other.cells) > names)) return false;
    if (followsBlank(row)) return true;
    if (names !== width) return namesTypedColumns(row, block);
    return misfits(row, columnKinds(block)) >= MIN_NAMES_OVER_VALUES && differInKinds(rows.slice(0, index), block);
  });
  return end < 0 ? rows.length : end;
}

/** Whether the records of two tables have different kinds of value in some column. */
function differInKinds(a: Row[], b: Row[]): boolean {
  const kindsOf = (rows: Row[], index: number): (Kind | undefined)[] =>
    rows.flatMap(({ cells }) => (isMissing(cells[index]) ? [] : [kindOf(cells[index]!)]));
  const [first, second] = [a, b].map((rows) => rows.filter((row) => !hasNoValues(row)).slice(0, ROWS_AS_EVIDENCE));
  return (second![0]?.cells ?? []).some((_, index) => {
    const before = kindsOf(first!, index);
    const after = kindsOf(second!, index);
    return before.length > 0 && after.length > 0 && !after.some((kind) => before.includes(kind));
  });
}

/**
 * How many rows stand above the main table, where `rows[0]` starts the first. The main table is the one with the names
 * that the config or earlier files expect, or else one that is far larger than the first.
 */
export function countRowsAboveMainTable(
  rows: Row[],
  followsBlank: (row: Row) => boolean,
  { options, fields = [], inferred, notify }: ReadContext,
): number {
  const tables: Row[][] = [];
  for (let rest = rows; rest.length > 0; rest = rest.slice(tables.at(-1)!.length))
    tables.push(rest.slice(0, endOfTable(rest, followsBlank)));
  const [first, ...later] = tables;
  if (!first) return 0;

  const namesOf = (table: Row[]): string[] => filledCells(table[0]!).map(foldName);
  const isAmong = (names: string[], table: Row[]): boolean =>
    2 * namesOf(table).filter((name) => names.includes(name)).length >= Math.min(names.length, namesOf(table).length);
  const known = (inferred.columns ?? []).map(({ name }) => name);
  const expected = [...new Set([...known, ...Object.keys(options.columns ?? {}), ...fields].map(foldName))];
  // A table with the first one's names holds more of the same records, so neither is a mere preface.
  const others = later.filter((table) => !isAmong(namesOf(first), table));
  const sizeOf = (table: Row[]): number => table.filter((row) => !hasNoValues(row)).length;
  // Below a row of only text, the first table may simply go on.
  const isUnlike = (table: Row[]): boolean =>
    extentOf(table[0]!.cells) > extentOf(first[0]!.cells) || differInKinds(first, table);
  const [largest] = others.filter(isUnlike).toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const above = (table: Row[]): Row[] => rows.slice(0, rows.indexOf(table[0]!));
  const isFarLarger = (table: Row[]): boolean =>
    sizeOf(table) >= Math.max(MIN_MAIN_ROWS, MAIN_TABLE_FACTOR * sizeOf(above(table)));

  if (expected.length > 0 && isAmong(expected, first)) return 0;
  // The expected table may have no rows this time, so that only its names show where it starts.
  const namedAt = rows.findIndex(
    (row) => expected.length > 0 && mayBeNames(row) && isAmong(expected, [row]) && !isAmong(namesOf(first), [row]),
  );
  const named = namedAt > 0 ? rows.slice(namedAt) : undefined;
  const main = named ?? (largest && inferred.header !== false && isFarLarger(largest) ? largest : undefined);
  if (!main) return 0;
  const { line } = first[0]!;
  notify(
    "CSV_TABLE_CHOSEN",
    `The table on line ${main[0]!.line} is read, as ${named ? "it has the expected names" : "it is far larger"}. ` +
      `The table of ${plural(sizeOf(first), "row")} on line ${line}, with ${quoteAll(filledCells(first[0]!), 5)}, is passed over. ` +
      `To read that one instead, set csv.skip_rows to ${line - 1}.`,
  );
  return above(main).length;
}
