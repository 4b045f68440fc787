// Turns a sheet's rows into lines of CSV, as excel/row-builder.ts and excel/sheet-lines.ts do. It stops before a row that it is
// not sure of, and has no errors of its own.
import {
  BOOLEAN_CELL,
  DATE_STYLE,
  INLINE_CELL,
  MAX_ROWS,
  MAX_STYLES,
  NUMBER_CELL,
  OTHER_STYLE,
  OUTPUT_AT,
  OUTPUT_BYTES,
  PAGES_AT,
  PLAIN_STYLE,
  SHARED_CELL,
  STRING_CELL,
  STRINGS_A_PAGE,
  STYLES_AT,
} from "../excel/kernel-layout";
import { IRREGULAR } from "../parquet/kernel-layout";
import { FIRST_DAY, LAST_DAY, writeDay, writeSeconds } from "./iso-text";
import { writeDouble } from "./number-text";
import { readDouble } from "./read-double";
import { writeCell } from "./sheet-host";
import { at, Cell, cellAt, cellCount, hasSum, readRow, rowNumber } from "./sheet-xml";

const LF = 0x0a;
const SPACE = 0x20;
const COMMA = 0x2c;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const UPPER_T = 0x54;
const DAY_MS: i64 = 86_400_000;
/** Up to here the 1900 epoch is off by its false leap day. */
const LAST_ODD_DAY = 60;
/** From here on, a number that is not whole is written with an exponent. */
const MAX_PLAIN_NUMBER: f64 = 1e15;
const MAX_SERIAL: f64 = 1e7;
const LOWER_TRUE: u32 = 0x65757274;
const LOWER_FALS: u32 = 0x736c6166;
/** A cell's text grows by less than this many times, plus the bytes of a date and time. */
const MAX_GROWTH = 3;
const MAX_VALUE_BYTES = 64;

let stringCount = 0;
/** 1 January 1970 as a serial number. */
let unixDay = 0;
let awaitsCalculation = false;

/** What the last `copyRows` got to: its place in the input and output, the last row, and the last that had a value. */
export let inputEnd = 0;
export let outputEnd = 0;
export let lastRow = 0;
export let lastLine = 0;

export function configure(strings: i32, epoch: i32, awaits: bool): void {
  stringCount = strings;
  unixDay = epoch;
  awaitsCalculation = awaits;
}

export function copyRows(from: i32, row: i32, line: i32, width: i32): void {
  inputEnd = from;
  outputEnd = OUTPUT_AT;
  lastRow = row;
  lastLine = line;
  while (readRow(inputEnd)) {
    const number = rowNumber == 0 ? lastRow + 1 : rowNumber;
    if (number <= lastRow || number - lastRow > MAX_ROWS || !canWrite(number, width)) return;
    writeRow(number, width);
    lastRow = number;
    inputEnd = at;
  }
}

/** Checks all that could stop the row, since the host's notes on a cell cannot be taken back. */
function canWrite(number: i32, width: i32): bool {
  let bytes = i64(number - lastLine) + width;
  let mayBeTotal = hasSum;
  for (let index = 0; index < cellCount; index++) {
    const cell = cellAt(index);
    if (cell.style >= MAX_STYLES || (cell.hasFormula && !hasResult(cell))) return false;
    bytes += MAX_GROWTH * (cell.end - cell.start) + MAX_VALUE_BYTES;
    if (cell.type == SHARED_CELL) {
      const string = sharedString(cell);
      if (string == IRREGULAR) return false;
      const length = load<i32>(string, 4) - load<i32>(string);
      bytes += length;
      if (!cell.hasFormula && length > 0) mayBeTotal = false;
    } else if (!cell.hasFormula && load<i8>(cell.start) > SPACE && cell.end > cell.start) {
      mayBeTotal = false;
    }
  }
  if (cellCount > 0) bytes += cellAt(cellCount - 1).column;
  return !mayBeTotal && bytes <= OUTPUT_AT + OUTPUT_BYTES - outputEnd;
}

function hasResult(cell: Cell): bool {
  const first = load<i8>(cell.start);
  const length = cell.end - cell.start;
  if (awaitsCalculation && length == 1 && first == ZERO) return false;
  if (isText(cell)) return true;
  return length > 0 && first > SPACE && load<i8>(cell.end - 1) > SPACE;
}

function isText(cell: Cell): bool {
  return cell.type == STRING_CELL || cell.type == INLINE_CELL;
}

function writeRow(number: i32, width: i32): void {
  let out = fill(LF, number - lastLine - 1, outputEnd);
  let lastColumn = 0;
  for (let index = 0; index < cellCount; index++) {
    const cell = cellAt(index);
    const start = fill(COMMA, cell.column - max(lastColumn, 1), out);
    let end = writeValue(cell, start);
    if (end == IRREGULAR) end = writeCell(number, cell.column, cell.type, cell.style, cell.start, cell.end, start);
    if (end == start) continue;
    out = end;
    lastColumn = cell.column;
  }
  if (lastColumn == 0) return;
  outputEnd = fill(LF, 1, fill(COMMA, width - lastColumn, out));
  lastLine = number;
}

function writeValue(cell: Cell, out: i32): i32 {
  if (cell.type == SHARED_CELL) {
    const string = sharedString(cell);
    return copy(load<i32>(string), load<i32>(string, 4), out);
  }
  if (cell.type == BOOLEAN_CELL && cell.end == cell.start + 1) return writeBoolean(load<u8>(cell.start), out);
  if (isText(cell)) return isPlainText(cell.start, cell.end) ? copy(cell.start, cell.end, out) : IRREGULAR;
  const style = load<u8>(STYLES_AT + cell.style);
  if (cell.type != NUMBER_CELL || style == OTHER_STYLE) return IRREGULAR;
  if (style != PLAIN_STYLE) return writeSerial(cell.start, cell.end, style == DATE_STYLE, out);
  return writeNumber(cell.start, cell.end, out);
}

/** The address of the string's address. */
function sharedString(cell: Cell): i32 {
  if (cell.end == cell.start || cell.end > cell.start + 9) return IRREGULAR;
  let index = 0;
  for (let next = cell.start; next < cell.end; next++) {
    if (!isDigit(next)) return IRREGULAR;
    index = 10 * index + load<u8>(next) - ZERO;
  }
  if (index >= stringCount) return IRREGULAR;
  return load<i32>(PAGES_AT + 4 * (index / STRINGS_A_PAGE)) + 4 * (index % STRINGS_A_PAGE);
}

function writeBoolean(digit: i32, out: i32): i32 {
  if (digit != ZERO && digit != ZERO + 1) return IRREGULAR;
  const word = digit == ZERO ? "FALSE" : "TRUE";
  for (let index = 0; index < word.length; index++) store<u8>(out + index, word.charCodeAt(index));
  return out + word.length;
}

/** A whole number keeps its digits. */
function writeNumber(start: i32, end: i32, out: i32): i32 {
  const isNegative = load<u8>(start) == MINUS;
  const first = start + i32(isNegative);
  const isWhole = afterDigits(first) == end && end > first;
  if (isWhole && (load<u8>(first) != ZERO || end == start + 1)) return copy(start, end, out);
  const size = readDouble(first, end);
  if (!(size > 0 && size < MAX_PLAIN_NUMBER)) return IRREGULAR;
  return writeDouble(isNegative ? -size : size, out);
}

/** Text that needs no decoding, no quotes and no mark: it starts with a letter, has no digit, and is no boolean. */
function isPlainText(start: i32, end: i32): bool {
  const word = load<u32>(start) | 0x20202020;
  if (u32((word & 0xff) - 0x61) >= 26 || word == LOWER_TRUE || word == LOWER_FALS) return false;
  for (let next = start; next < end; next++) {
    const byte = i32(load<u8>(next));
    const isLetter = u32((byte | 0x20) - 0x61) < 26 || (byte >= 0x80 && byte < 0xe0);
    if (!isLetter && byte != SPACE && byte != DOT && byte != MINUS) return false;
  }
  return true;
}

/** A date, or a date and time in whole seconds. */
function writeSerial(start: i32, end: i32, hidesTime: bool, out: i32): i32 {
  const serial = readDouble(start, end);
  if (!(serial < MAX_SERIAL)) return IRREGULAR;
  const ms = i64(Math.round(serial * f64(DAY_MS)));
  if (ms % 1000 != 0) return IRREGULAR;
  const day = ms / DAY_MS;
  if (day <= LAST_ODD_DAY || day - unixDay > LAST_DAY) return IRREGULAR;
  // The day's writer starts with one byte, so it is given the one that is there.
  const dayEnd = writeDay(load<u8>(out - 1), u32(day - unixDay - FIRST_DAY), out - 1);
  const seconds = u32((ms % DAY_MS) / 1000);
  return hidesTime && seconds == 0 ? dayEnd : writeSeconds(UPPER_T, seconds, dayEnd);
}

function afterDigits(start: i32): i32 {
  let next = start;
  while (isDigit(next)) next++;
  return next;
}

function isDigit(address: i32): bool {
  return u32(load<u8>(address) - ZERO) < 10;
}

/** May read and write up to 15 bytes too many. */
function copy(start: i32, end: i32, out: i32): i32 {
  for (let done = 0; done < end - start; done += 16) v128.store(out + done, v128.load(start + done));
  return out + end - start;
}

function fill(byte: i32, count: i32, out: i32): i32 {
  for (let done = 0; done < count; done++) store<u8>(out + done, byte);
  return out + max(count, 0);
}
