// What row-classifier.ts and row-work.ts ask of a row that is not plainly data, as far as bytes can answer it.
// Each function takes the start of a row whose cells are known to be regular.
import * as at from "../csv/kernel-layout";
import { copyDate, copyTime, dateWordAt } from "./cell-dates";
import { copyBoolean, copyNullWord, copyNumber, digitsAt, DOT, isLetter } from "./cell-values";
import {
  byteAt,
  CR,
  dialect,
  endsCell,
  LF,
  lineEndsAt,
  lookOf,
  NOT_PLAIN,
  pastSpaces,
  placesOf,
  skipCell,
} from "./cells";
import { fitsKind, isValue, joinsRows, opensTop } from "./host";

const COMMA = 0x2c;
const NO_KIND = 0;

/**
 * Whether the row has a cell that cannot be a column's name. After a blank row a second table may start, so a year does
 * not count, and neither does a row of one cell.
 */
export function holdsValue(start: i32, followsBlank: bool): bool {
  let hasValue = false;
  let filled = 0;
  let cell = start;
  while (true) {
    hasValue = hasValue || (kindOf(cell) != NO_KIND && !(followsBlank && mayBeYear(valueStart(cell))));
    if (followsBlank && isFilled(cell)) filled++;
    if (hasValue && (!followsBlank || filled > 1)) return true;
    const end = skipCell(cell);
    if (byteAt(end) != dialect.delimiter) return false;
    cell = end + 1;
  }
}

/**
 * Whether a row of an unusual width may be the header of a second table. That needs a row of only labels, with either
 * this table's names among them, or a row of values below that has as many cells.
 */
export function mayHeadTable(start: i32, cellCount: i32, below: i32): bool {
  if (hasAnyValue(start)) return false;
  let end = start - 1;
  do {
    const cell = end + 1;
    end = skipCell(cell);
    if (end > cell && mayOpenTop(cell) && opensTop(cell, end)) return true;
  } while (byteAt(end) == dialect.delimiter);

  let cellsBelow = 0;
  end = below - 1;
  do {
    end = skipCell(end + 1);
    if (end == NOT_PLAIN || end >= dialect.inputEnd - 1) return true;
    cellsBelow++;
  } while (byteAt(end) == dialect.delimiter);
  return cellsBelow == cellCount && hasAnyValue(below);
}

/** Unlike `holdsValue`, this asks the host about the cells in other spellings, and so is exact. */
function hasAnyValue(start: i32): bool {
  let end = start - 1;
  do {
    const cell = end + 1;
    end = skipCell(cell);
    if (end > cell && !isSurelyText(valueStart(cell)) && isValue(cell, end)) return true;
  } while (byteAt(end) == dialect.delimiter);
  return false;
}

/** Whether a cell starts as a column's name or a title does. */
export function mayOpenTop(cell: i32): bool {
  return load<u8>(byteAt(cell + <i32>(byteAt(cell) == dialect.quote)), at.MAY_OPEN_TOP) != 0;
}

/** Whether the cells that `fields` leaves out are of their columns' kinds. If not, a short row may be shifted. */
export function fitsLeftOutColumns(start: i32): bool {
  let cell = start;
  let place = at.COLUMNS;
  while (true) {
    const column = load<i32>(place, at.IN_FILE_ORDER);
    const kind = load<i32>(column, at.LEFT_OUT_KIND);
    const end = skipCell(cell);
    if (kind != NO_KIND && end > cell && kindOf(cell) != kind && !fitsKind(column, cell, end)) return false;
    if (byteAt(end) != dialect.delimiter) return true;
    cell = end + 1;
    place += at.COLUMN_BYTES;
  }
}

/** Whether the lines of a row with quoted line breaks may be rows of their own. Each would need a row's separators. */
export function mayJoinRows(start: i32, end: i32, cellCount: i32, width: i32): bool {
  if (separatorsInLastLine(end) < width - 1) return false;
  let separators = 0;
  for (let i = end - 1; i >= start; i--) {
    const byte = byteAt(i);
    if (byte == dialect.delimiter) separators++;
    if (byte != LF && byte != CR) continue;
    if (separators < width - 1 && byteAt(i + 1) != LF && byteAt(i + 1) != CR) return false;
    separators = 0;
  }
  return separators >= width - 1 && joinsRows(start, end, cellCount);
}

/** True only if the cell surely has more than white space. */
export function isFilled(cell: i32): bool {
  const first = valueStart(cell);
  return !endsCell(first) && byteAt(first) != dialect.quote && (lookOf(first) & at.LOOKS_FILLED) != 0;
}

/** Whether a value starts as no number, date, boolean or null word does. */
export function isSurelyText(first: i32): bool {
  const isOtherLetter = byteAt(first) >= 0x80 && (lookOf(first) & at.LOOKS_FILLED) != 0;
  if (!isOtherLetter && (!isLetter(first) || dateWordAt(first) != 0)) return false;
  return !isWord(copyBoolean(first, at.SCRATCH)) && !isWord(copyNullWord(first, at.SCRATCH));
}

function isWord(end: i32): bool {
  return end != NOT_PLAIN && !isLetter(end);
}

function separatorsInLastLine(end: i32): i32 {
  let separators = 0;
  let from = end;
  while (true) {
    from -= 16;
    const places = placesOf(from, dialect.delimiter);
    const lineEnds = lineEndsAt(from);
    if (lineEnds != 0) return separators + popcnt(places >> (32 - clz(lineEnds)));
    separators += popcnt(places);
  }
}

/** The action that can copy the cell, or NO_KIND if its kind is not plain to see. */
function kindOf(cell: i32): i32 {
  const first = valueStart(cell);
  const isQuoted = byteAt(pastSpaces(cell)) == dialect.quote;
  const digits = digitsAt(first);
  if (digits > 0 && endsValue(first + digits, isQuoted)) return at.NUMBER;
  if (endsValue(copyNumber(first, at.SCRATCH, DOT, -1), isQuoted)) return at.NUMBER;
  if (endsValue(copyBoolean(first, at.SCRATCH), isQuoted)) return at.BOOLEAN;
  if (digits == 0) return NO_KIND;
  if (endsValue(copyDate(first, at.SCRATCH, at.DAY_FIRST, true), isQuoted)) return at.DATE;
  if (endsValue(copyDate(first, at.SCRATCH, at.MONTH_FIRST, true), isQuoted)) return at.DATE;
  if (endsValue(copyTime(first, at.SCRATCH), isQuoted)) return at.TIME;
  const mayHaveComma = isQuoted || dialect.delimiter != COMMA;
  return mayHaveComma && endsValue(copyNumber(first, at.SCRATCH, COMMA, DOT), isQuoted) ? at.NUMBER : NO_KIND;
}

function valueStart(cell: i32): i32 {
  const first = pastSpaces(cell);
  return first + <i32>(byteAt(first) == dialect.quote);
}

function endsValue(end: i32, isQuoted: bool): bool {
  if (end == NOT_PLAIN) return false;
  return isQuoted ? byteAt(end) == dialect.quote && byteAt(end + 1) != dialect.quote : endsCell(pastSpaces(end));
}

/** A year may be a column's name. */
function mayBeYear(first: i32): bool {
  const century = load<u16>(first);
  return (century == 0x3931 || century == 0x3032) && digitsAt(first) == 4 && !isMark(byteAt(first + 4));
}

/** `-`, `.` or `/`. */
function isMark(byte: i32): bool {
  return <u32>(byte - 0x2d) < 3;
}
