import { foldName } from "../drift.js";
import { numberReader } from "../values/numbers.js";
import { isAligned } from "./aligned-cells.js";
import { extentOf, filledCells, hasNoValues, isBlankRow, isEmpty, isLabel, isRule, kindOf } from "./cell-heuristics.js";
import { misfits } from "./header.js";
import { rawOf, type Row } from "./rows.js";
import type { Layout } from "./table-layout.js";

const TOTAL_WORD = "(?:(?:grand|sub)[ -]?)?(?:totals?|totaa?le?|sum|summe|somme|suma|gesamt(?:summe|ergebnis)?)";
const TOTAL = new RegExp(`^\\W*${TOTAL_WORD}\\W*$`, "i");
/** `Total sales`, or the stars that SAP puts before a sum. */
const TOTAL_OF = new RegExp(`^(?:${TOTAL_WORD}\\s.*|\\*+)$`, "i");
const CLOSING_NOTE =
  /^\W*(?:end of (?:report|file|data|list|table|export|statement)|(?:report |file )?(?:generated|exported|printed|created) (?:on|at|by|from|with|\d)|(?:generated|exported|printed|sources?|notes?|rows|records|count|total[\w ]*)\s*:|page \d+ of|\d+ (?:rows?|records?)\b|total (?:rows|records)|copyright )|^\s*(?:©|\*\*\*|---|===|```|#\s)/i;
const NO_ROWS =
  /^\W*(?:there (?:are|is|were|was) )?(?:no|keine) (?:\w+ )?(?:data|rows|records|results|entries|daten)\b/i;
/** `temp: air temperature`, `TG = daily mean`, or a heading such as `Legend:`. */
const LEGEND = /^\s*([^:=]{1,40}?)\s*(?::|\s=)(?:\s|$)/;

export function isClosingNote(row: Row): boolean {
  return CLOSING_NOTE.test(rawOf(row)) || (filledCells(row).length === 1 && saysNoRows(rawOf(row)));
}

/** What an export has in place of rows, such as "No records found". */
export function saysNoRows(line: string): boolean {
  return NO_ROWS.test(line);
}

/** Whether a row at the end of the file is a total or a closing note, and no record. */
export function isFooter(row: Row, followsBlank: boolean, layout: Layout): boolean {
  if (row.flaw) return false;
  if (isAligned(layout.dialect) && isRule(row)) return true;
  const filled = filledCells(row);
  const at = row.cells.findIndex((cell) => !isEmpty(cell));
  const label = row.cells[at]?.trim() ?? "";
  if (!isLabel(label)) return false;
  const inTypedColumn = layout.kinds[at] !== undefined;
  if (layout.width === 1) return inTypedColumn && (CLOSING_NOTE.test(label) || TOTAL.test(label));
  if (TOTAL.test(label) || TOTAL_OF.test(label)) {
    const onlyFigures = filled.slice(1).every((cell) => kindOf(cell) === "number");
    if (onlyFigures && (inTypedColumn || (TOTAL.test(label) && isIncomplete(row, at, layout)))) return true;
    if (addsUp(row, at, layout)) return true;
  }

  const isShort = row.cells.length < layout.width;
  if (CLOSING_NOTE.test(rawOf(row)))
    return (
      isShort || inTypedColumn || filled.length === 1 || (isAligned(layout.dialect) && misfits(row, layout.kinds) > 0)
    );
  if (filled.length > 1 || at > 0) return false;
  if (saysNoRows(label) && layout.sample.rows.every((cells) => cells.filter((cell) => !isEmpty(cell)).length < 2))
    return true;
  // One word with no line end may be what is left of a cut row, and is rejected as such.
  const words = label.split(/\s+/).length;
  if (!inTypedColumn) return words > 1 && followsBlank;
  return isShort ? words > 1 || followsBlank : words > 3 || (words > 1 && followsBlank);
}

/** Whether `rows[index]` is in a paragraph of notes below the table, such as a legend. */
export function isInClosingNotes(rows: Row[], index: number, layout: Layout): boolean {
  if (layout.width === 1) return false;
  const names = new Set(layout.names.map(foldName));
  const explainsColumn = (note: string): boolean =>
    names.has(foldName(LEGEND.exec(note)?.[1] ?? note)) && LEGEND.test(note);
  const notes: string[] = [];
  for (let at = index; at >= 0; at--) {
    if (isBlankRow(rows[at]!)) return notes.length > 0;
    const note = noteIn(rows[at]!, layout) ?? headingAt(rows, at, layout);
    if (note === undefined) break;
    notes.push(note);
  }
  return notes.some(explainsColumn);
}

/** A single word such as `Legend`, if a legend's line follows it. */
function headingAt(rows: Row[], index: number, layout: Layout): string | undefined {
  const { cells } = rows[index]!;
  const below = rows[index + 1];
  const isHeading = extentOf(cells) === 1 && isLabel(cells[0]) && below && LEGEND.test(noteIn(below, layout) ?? "");
  return isHeading ? cells[0] : undefined;
}

/** A row's text, if the row is a line of words and not of cells. */
function noteIn(row: Row, { dialect, kinds, width }: Layout): string | undefined {
  const [first = "", ...rest] = row.cells.slice(0, extentOf(row.cells));
  if (row.flaw || !isLabel(first)) return undefined;
  const isShort = row.cells.length < width;
  // In a padded row, words in a column of text may be a record's only value.
  const standsOut = isShort || kinds[0] !== undefined || /[.!]\s*$/.test(first);
  if (rest.length === 0) return LEGEND.test(first) || (standsOut && /\S\s+\S/.test(first)) ? first : undefined;
  const line = rawOf(row).trim();
  const isOutOfPlace = row.cells.length !== width || misfits(row, kinds) > 0;
  const isWords = isAligned(dialect)
    ? 2 * row.cells.filter(isLabel).length > filledCells(row).length && (LEGEND.test(line) || !/ {2}/.test(line))
    : hasNoValues(row) && LEGEND.test(first) && rest.every((cell) => cell.startsWith(" ") || dialect.trim);
  return isWords && isOutOfPlace ? line : undefined;
}

/** Whether a row that is kept as a record has a total's label. */
export function hasTotalLabel(row: Row): boolean {
  return TOTAL.test(filledCells(row)[0]?.trim() ?? "");
}

function otherRows(row: Row, labelAt: number, { sample }: Layout): string[][] {
  return sample.rows.filter((cells) => cells[labelAt] !== row.cells[labelAt]);
}

function isIncomplete(row: Row, labelAt: number, layout: Layout): boolean {
  const others = otherRows(row, labelAt, layout);
  const isUsuallyFilled = (index: number): boolean =>
    others.filter((cells) => !isEmpty(cells[index])).length >= 0.9 * others.length;
  return layout.names.some((_, index) => isEmpty(row.cells[index]) && isUsuallyFilled(index));
}

/**
 * Whether a row's figure is its column's sum, or in a long table at least the sum of the sampled rows. The label alone
 * is not enough, since "Total" is also a company's name.
 */
function addsUp(row: Row, labelAt: number, layout: Layout): boolean {
  const others = otherRows(row, labelAt, layout);
  return [numberReader("."), numberReader(",")].some((read) => {
    const valueOf = (cell = ""): number => Number(read(cell.replace(/[\s$£€]/g, ""))?.json ?? 0);
    return row.cells.some((cell, index) => {
      if (layout.kinds[index] !== "number" || valueOf(cell) === 0 || others.length < 2) return false;
      const sum = others.reduce((total, cells) => total + valueOf(cells[index]), 0);
      if (layout.sample.isWhole) return Math.abs(sum - valueOf(cell)) <= Math.abs(sum) / 1000;
      return sum !== 0 && Math.abs(valueOf(cell)) >= Math.abs(sum);
    });
  });
}
