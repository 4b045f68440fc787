import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { InferredColumn } from "../../schema/stored/inferred-schema.js";
import { foldName } from "../drift.js";
import { filledCells, isBlankRow, isLabel } from "./cell-heuristics.js";
import { DELIMITERS } from "./dialect.js";
import { hasTotalLabel, isClosingNote } from "./footer.js";
import { rawOf, type Row, RowSplitter, type RowStart, sampleRows } from "./rows.js";

// An export with no rows still has a title and a header. Without data rows as evidence, the title would be mistaken for
// the header.

const MAX_ROWS = 30;

/** The header of a table that has lines above it and no rows, if `text`, a whole file, is such a table. */
export function findEmptyTable(
  text: Buffer,
  from: RowStart,
  options: CsvOptions,
  known: InferredColumn[] = [],
): { delimiter: string; headerLine: number } | undefined {
  const { header, header_rows, skip_rows, comment, quote = '"', escape = "double" } = options;
  if (header === false || Array.isArray(header) || header_rows !== undefined || skip_rows !== undefined)
    return undefined;
  if (options.widths) return undefined;
  const knownNames = new Set(known.map(({ name }) => foldName(name)));
  for (const delimiter of options.delimiter === undefined ? DELIMITERS : [options.delimiter]) {
    const splitter = RowSplitter.forGuesses({ delimiter, quote, escape, trim: false }, comment);
    const rows = sampleRows(text, splitter, from, MAX_ROWS);
    if (rows.length >= MAX_ROWS) continue;
    const last = rows.findLastIndex((row) => !isBlankRow(row) && !isNote(row));
    if (last > 0 && isHeaderUnderTitles(rows[last]!, rows.slice(0, last), knownNames))
      return { delimiter, headerLine: rows[last]!.line };
  }
  return undefined;
}

function isNote(row: Row): boolean {
  return row.flaw === "comment" || hasTotalLabel(row) || (filledCells(row).length <= 2 && isClosingNote(row));
}

function isHeaderUnderTitles(row: Row, above: Row[], knownNames: Set<string>): boolean {
  const names = filledCells(row);
  const titles = above.filter((each) => !isBlankRow(each));
  if (names.length < 2 || !names.every(isLabel) || titles.length === 0) return false;
  const isKnown = (cells: string[]): boolean =>
    cells.filter((cell) => knownNames.has(foldName(cell))).length * 2 > cells.length;
  if (titles.some((title) => isKnown(filledCells(title)))) return false;
  if (isKnown(names)) return true;

  if (isSplitSentence(row) || !titles.every((title) => isTitle(title, names.length))) return false;
  if (isBlankRow(above.at(-1)!)) return true;
  // With no blank line above the header, the file could also be one column whose last value contains delimiters.
  const isLoneTitle = titles.length === 1 && (names.length > 2 || /\d/.test(rawOf(titles[0]!)));
  return isLoneTitle && hasWords(titles[0]!) && (filledCells(titles[0]!).length === 1 || isSplitSentence(titles[0]!));
}

/** A line of one cell, a detail such as `Exported:;2026-05-31`, or a title such as `Open orders, May 2026`. */
function isTitle(row: Row, width: number): boolean {
  const cells = filledCells(row);
  if (cells.length <= 1) return true;
  if (cells.length === 2 && (/:\s*$/.test(cells[0]!) || (width > 2 && !isLabel(cells[1])))) return true;
  return isSplitSentence(row) && (cells.length < width || /\d/.test(rawOf(row)));
}

function isSplitSentence({ cells }: Row): boolean {
  return cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(" "));
}

function hasWords(row: Row): boolean {
  return /\S\s+\S/.test(filledCells(row).join());
}
