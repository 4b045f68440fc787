// The CSV fast path's kernel, in AssemblyScript. fast-rows.ts sets it up, and docs/large-files.md says why it exists.
import * as at from "../csv/kernel-layout";
import {
  byteAt,
  copyBoolean,
  copyDate,
  copyNumber,
  copyText,
  CR,
  dialect,
  endsCell,
  last,
  LF,
  NOT_PLAIN,
  skipCell,
  SPACE,
} from "./cells";
import { joinsRows, keepRow, opensTop, sampleCell, writeCell } from "./host";

const IRREGULAR = -1;
const NULL = 0x6c6c756e;
const CLOSING = 0x0a7d;

let columnsEnd: i32 = 0;
let flags: i32 = 0;
let tableWidth: i32 = 0;
let inputStart: i32 = 0;
let originsStart: i32 = 0;
/** Whether the host holds something of the current row. */
let hostHasCells: bool = false;

/** What `copyRows` reached. */
export let rowCount: i32 = 0;
export let line: i32 = 0;
export let outEnd: i32 = 0;
export let blankRows: i32 = 0;
export let firstBlankLine: i32 = 0;
/** The host sets this too. */
export let followsBlank: bool = false;

export function configure(columns: i32, width: i32, delimiter: i32, quote: i32, tableFlags: i32): void {
  columnsEnd = at.COLUMNS + columns * at.COLUMN_BYTES;
  tableWidth = width;
  flags = tableFlags;
  dialect.delimiter = delimiter;
  dialect.quote = quote;
  dialect.backslashEscapes = (tableFlags & at.BACKSLASH_ESCAPES) != 0;
}

/** Each call of `copyRows` lists the start, end and line of its rows at `origins`. */
export function openBlock(start: i32, end: i32, origins: i32): void {
  inputStart = start;
  dialect.inputEnd = end;
  originsStart = origins;
}

/** Copies rows until one is irregular, or starts at `limit`, or the output passes `outLimit`. Returns where it stopped. */
export function copyRows(from: i32, limit: i32, firstLine: i32, out: i32, outLimit: i32): i32 {
  let start = from;
  rowCount = blankRows = 0;
  line = firstLine;
  outEnd = out;
  while (start < limit && outEnd < outLimit) {
    hostHasCells = false;
    let end = start;
    while (byteAt(end) == dialect.delimiter) end++;
    const isBlank = endsCell(end) && end < dialect.inputEnd - 1;
    last.breaks = 0;
    if (!isBlank) end = copyRow(start);
    if (end == IRREGULAR) break;
    if (isBlank && blankRows++ == 0) firstBlankLine = line;
    if (hostHasCells) keepRow(line);
    const origin = originsStart + 12 * rowCount;
    store<i32>(origin, start - inputStart);
    store<i32>(origin, end - inputStart, 4);
    store<i32>(origin, line, 8);
    followsBlank = isBlank;
    start = end + 1 + <i32>(load<u16>(end) == (CR | (LF << 8)));
    line += 1 + last.breaks;
    rowCount += <i32>!isBlank;
  }
  return start;
}

/** Returns where the row's line end is. */
function copyRow(start: i32): i32 {
  const reorders = (flags & at.REORDERS) != 0;
  if (mayRepeatTop(start) || (reorders && !findCells(start))) return IRREGULAR;
  const quote = dialect.quote;
  const delimiter = dialect.delimiter;
  const afterBlank = followsBlank;
  const pastColumns = columnsEnd;
  let cell = start;
  let out = outEnd;
  let rowEnd = 0;
  let looks = 0;
  let valueLooks = 0;
  let filled = 0;
  let hasSureValue = false;
  last.breaks = 0;

  for (let column = at.COLUMNS; column < pastColumns; column += at.COLUMN_BYTES) {
    if (reorders) cell = load<i32>(column, at.CELL_AT);
    const quoted = byteAt(cell) == quote;
    const first = cell + <i32>quoted;
    const keyLength = load<i32>(column, at.KEY_LENGTH);
    const key = load<i32>(column, at.KEY_AT);
    v128.store(out, v128.load(key));
    for (let done = 16; done < keyLength; done += 16) v128.store(out + done, v128.load(key + done));
    out += keyLength;
    store<i32>(column, 0, at.LAST_COUNTER);

    let end: i32;
    if (quoted ? byteAt(first) == quote && endsCell(first + 1) : endsCell(first)) {
      end = first + <i32>quoted;
      store<u32>(out, NULL);
      if (keyLength > 0) out += 4;
    } else {
      const look = <i32>load<u8>(byteAt(first), at.LOOKS);
      const shown = byteAt(first) == SPACE ? lookPastSpaces(first) : look;
      looks |= shown;
      valueLooks |= -load<i32>(column, at.HOLDS_VALUES) & (shown | at.LOOKS_FILLED);
      // A call for each cell would show in the benchmark.
      end = inline.always(copyCell(column, cell, first, look, out));
      if (afterBlank) {
        filled += shown & at.LOOKS_FILLED;
        // A year may be a name.
        if (load<i32>(column, at.LAST_COUNTER) != 0 && end - first - <i32>quoted != 4) hasSureValue = true;
      }
      if (end == NOT_PLAIN) return giveUp(column);
      out = last.outEnd;
    }
    const isLast = load<i32>(column, at.IS_LAST) != 0;
    if (isLast == (byteAt(end) == delimiter)) return giveUp(column + at.COLUMN_BYTES);
    if (isLast) rowEnd = end;
    cell = end + 1;
  }
  const isData = valueLooks == 0 ? (looks & at.LOOKS_FILLED) != 0 : (valueLooks & at.LOOKS_TYPED) != 0;
  // After a blank row, anything less may be a second table's title or header.
  if (!isData || (afterBlank && !(hasSureValue && filled > 1))) return giveUp(pastColumns);
  // The last byte may be half of a CRLF.
  if (rowEnd >= dialect.inputEnd - 1 || (last.breaks > 0 && mayJoinRows(start, rowEnd))) return giveUp(pastColumns);
  store<u16>(out, CLOSING);
  outEnd = out + 2;
  return rowEnd;
}

/** Returns where the cell ends, after its quote if it has one. */
function copyCell(column: i32, cell: i32, first: i32, look: i32, out: i32): i32 {
  const action = load<i32>(column, at.ACTION);
  const quoted = first > cell;
  const breaks = last.breaks;
  let end = NOT_PLAIN;
  if (action <= at.EXPECT_EMPTY) {
    last.outEnd = out;
    return action == at.SKIP ? skipCell(cell) : NOT_PLAIN;
  }
  if ((look & at.NEEDS_STRING) == 0) {
    const marks = column + 8 * <i32>quoted;
    if (action == at.TEXT) end = copyText(first, out, quoted);
    else if (action == at.NUMBER)
      end = copyNumber(first, out, load<i32>(marks, at.MARKS), load<i32>(marks, at.MARKS + 4));
    else if (action == at.DATE)
      end = copyDate(first, out, load<i32>(column, at.DATE_ORDER), load<i32>(column, at.WITH_TIME) != 0);
    else if (action == at.BOOLEAN) end = copyBoolean(first, out);
  }
  if (end != NOT_PLAIN && quoted) end = byteAt(end) == dialect.quote ? end + 1 : NOT_PLAIN;
  if (end != NOT_PLAIN && endsCell(end)) {
    if (action != at.TEXT) {
      countShape(column, cell, end);
      return end;
    }
    if ((flags & at.TRIMS) == 0 || quoted || <u32>(byteAt(end - 1) - 0x21) < 0x5f) return end;
  }

  // A cell in another spelling costs a string, and no more.
  last.breaks = breaks;
  end = skipCell(cell);
  if (end == NOT_PLAIN) return NOT_PLAIN;
  hostHasCells = true;
  last.outEnd = writeCell(column, cell, end, out);
  return last.outEnd < 0 ? NOT_PLAIN : end;
}

function countShape(column: i32, cell: i32, end: i32): void {
  const counter = column + at.COUNTS + 4 * last.shape;
  const count = load<i32>(counter);
  store<i32>(counter, count + 1);
  store<i32>(column, counter, at.LAST_COUNTER);
  if (count >= at.SAMPLES || !load<i32>(column, at.IS_WATCHED)) return;
  hostHasCells = true;
  sampleCell(column, cell, end, counter);
}

/** Takes back what the cells before this column counted. */
function giveUp(reached: i32): i32 {
  for (let column = at.COLUMNS; column < reached; column += at.COLUMN_BYTES) {
    const counter = load<i32>(column, at.LAST_COUNTER);
    if (counter != 0) store<i32>(counter, load<i32>(counter) - 1);
  }
  return IRREGULAR;
}

function findCells(start: i32): bool {
  let cell = start;
  for (let place = at.COLUMNS; place < columnsEnd; place += at.COLUMN_BYTES) {
    const column = load<i32>(place, at.IN_FILE_ORDER);
    store<i32>(column, cell, at.CELL_AT);
    const end = skipCell(cell);
    if (end == NOT_PLAIN || (load<i32>(column, at.IS_LAST) != 0) == (byteAt(end) == dialect.delimiter)) return false;
    cell = end + 1;
  }
  return true;
}

function lookPastSpaces(from: i32): i32 {
  let first = from;
  while (byteAt(first) == SPACE) first++;
  return endsCell(first) || byteAt(first) == dialect.quote ? 0 : load<u8>(byteAt(first), at.LOOKS);
}

/** Whether the row may be a comment, a title or a header. */
function mayRepeatTop(start: i32): bool {
  if (load<u8>(byteAt(start + <i32>(byteAt(start) == dialect.quote)), at.MAY_OPEN_TOP) == 0) return false;
  const end = skipCell(start);
  return end == NOT_PLAIN || opensTop(start, end);
}

/** Lines that pass for rows each need a row's separators. */
function mayJoinRows(start: i32, end: i32): bool {
  let separators = 0;
  for (let i = end - 1; i >= start; i--) {
    const byte = byteAt(i);
    if (byte == dialect.delimiter) separators++;
    if (byte != LF && byte != CR) continue;
    if (separators < tableWidth - 1 && byteAt(i + 1) != LF && byteAt(i + 1) != CR) return false;
    separators = 0;
  }
  return separators >= tableWidth - 1 && joinsRows(start, end);
}
