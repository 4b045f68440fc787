// The CSV fast path's kernel, in AssemblyScript. fast-rows.ts sets it up, and docs/large-files.md says why it exists.
import * as at from "../csv/kernel-layout";
import { copyDate, copyTime, shortYearDateEnd } from "./cell-dates";
import { copyBoolean, copyNullWord, copyNumber, NULL } from "./cell-values";
import {
  byteAt,
  copyText,
  CR,
  dialect,
  endsCell,
  last,
  LF,
  lookOf,
  NOT_PLAIN,
  pastSpaces,
  skipCell,
  SPACE,
  trimText,
} from "./cells";
import { observeCell, opensTop, writeCell } from "./host";
import {
  fitsLeftOutColumns,
  holdsValue,
  isFilled,
  isSurelyText,
  mayHeadTable,
  mayJoinRows,
  mayOpenTop,
} from "./row-checks";

export { alignedLineCount, configureAligned, delimitLines } from "./aligned-lines";

const IRREGULAR = -1;
const HASH = 0x23;
const CLOSING = 0x0a7d;

let columnsEnd: i32 = 0;
let flags: i32 = 0;
let tableWidth: i32 = 0;
let columnCount: i32 = 0;
let inputStart: i32 = 0;
let originsStart: i32 = 0;

/** The row that was last copied. Its watched cells are listed from `columnsEnd` on, each as its counter and its start. */
namespace row {
  export let cellCount: i32 = 0;
  export let breaks: i32 = 0;
  export let watchedEnd: i32 = 0;
}

/** What `copyRows` reached. */
export let rowCount: i32 = 0;
export let line: i32 = 0;
export let outEnd: i32 = 0;
export let blankRows: i32 = 0;
export let firstBlankLine: i32 = 0;
export let shortRows: i32 = 0;
export let surplusRows: i32 = 0;
/** The index of the first such row. */
export let firstShortRow: i32 = 0;
export let firstSurplusRow: i32 = 0;
/** The host sets this too. */
export let followsBlank: bool = false;

export function configure(columns: i32, width: i32, delimiter: i32, quote: i32, tableFlags: i32): void {
  columnsEnd = at.COLUMNS + columns * at.COLUMN_BYTES;
  columnCount = columns;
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
  rowCount = blankRows = shortRows = surplusRows = 0;
  line = firstLine;
  outEnd = out;
  while (start < limit && outEnd < outLimit) {
    let end = start;
    while (byteAt(end) == dialect.delimiter) end++;
    const isBlank = endsCell(end) && isWhole(end);
    if (isBlank) {
      if (blankRows++ == 0) firstBlankLine = line;
    } else {
      end = copyRow(start);
      if (end == IRREGULAR) break;
      keepRow(start, end);
      line += row.breaks;
    }
    followsBlank = isBlank;
    start = nextLine(end);
    line++;
  }
  return start;
}

/** True only if this many rows surely follow, not counting blank rows and comments. */
export function hasRowsAhead(from: i32, count: i32): bool {
  let start = from;
  for (let found = 0; found < count;) {
    if (start >= dialect.inputEnd || mayBeComment(start)) return false;
    let hasContent = false;
    let cellCount = 0;
    let end = start - 1;
    last.breaks = 0;
    do {
      hasContent = hasContent || isFilled(end + 1);
      end = skipCell(end + 1);
      if (end == NOT_PLAIN) return false;
      cellCount++;
    } while (byteAt(end) == dialect.delimiter);
    if (!isWhole(end) || (last.breaks > 0 && mayJoinRows(start, end, cellCount, tableWidth))) return false;
    found += <i32>hasContent;
    start = nextLine(end);
  }
  return true;
}

/** Returns where the row's line end is. */
function copyRow(start: i32): i32 {
  const reorders = (flags & at.REORDERS) != 0;
  if (reorders && !findCells(start)) return IRREGULAR;
  let next = start;
  let out = outEnd;
  let watched = columnsEnd;
  let rowEnd = 0;
  let separators = 0;
  let looks = 0;
  last.breaks = 0;

  for (let column = at.COLUMNS; column < columnsEnd; column += at.COLUMN_BYTES) {
    const keyLength = load<i32>(column, at.KEY_LENGTH);
    const key = load<i32>(column, at.KEY_AT);
    v128.store(out, v128.load(key));
    for (let done = 16; done < keyLength; done += 16) v128.store(out + done, v128.load(key + done));
    out += keyLength;

    let cell = reorders ? load<i32>(column, at.CELL_AT) : next;
    if (byteAt(cell) == SPACE) cell = pastLeadingPadding(cell, load<i32>(column, at.ACTION));
    let end: i32;
    if (byteAt(cell) == dialect.quote) {
      end = cell + 1;
      const isEmpty = byteAt(end) == dialect.quote && byteAt(end + 1) != dialect.quote;
      if (isEmpty) {
        end = skipCell(cell);
        writeNull(out, keyLength);
      } else {
        looks |= looksInColumn(column, end);
        // A call for each cell would show in the benchmark.
        end = inline.always(copyCell(column, cell, out, true));
        watched = listWatched(watched, column, cell);
      }
    } else if (endsCell(cell)) {
      end = cell;
      writeNull(out, keyLength);
    } else {
      looks |= looksInColumn(column, cell);
      end = inline.always(copyCell(column, cell, out, false));
      watched = listWatched(watched, column, cell);
    }
    if (end == NOT_PLAIN) return IRREGULAR;
    out = last.outEnd;
    // The cells that a row leaves off all start at its line end, and so are empty.
    next = end;
    if (byteAt(end) == dialect.delimiter) {
      next++;
      separators++;
    }
    rowEnd = max(rowEnd, end);
  }
  if (separators == columnCount) {
    while (byteAt(++rowEnd) == dialect.delimiter) separators++;
    if (!(flags & at.TAKES_SURPLUS) || separators >= columnCount + at.MAX_SURPLUS || !endsCell(rowEnd))
      return IRREGULAR;
  }
  row.cellCount = separators + 1;
  row.breaks = last.breaks;
  row.watchedEnd = watched;
  if (!isWhole(rowEnd) || !isRecord(start, rowEnd, looks)) return IRREGULAR;
  if (row.breaks > 0 && mayJoinRows(start, rowEnd, row.cellCount, tableWidth)) return IRREGULAR;
  store<u16>(out, CLOSING);
  outEnd = out + 2;
  return rowEnd;
}

/** Spaces before a cell are padding if the table is trimmed, or if a quote or a typed value follows them. */
function pastLeadingPadding(cell: i32, action: i32): i32 {
  const first = pastSpaces(cell);
  const isPadding = flags & at.TRIMS || byteAt(first) == dialect.quote || (isTyped(action) && !endsCell(first));
  return isPadding ? first : cell;
}

function isTyped(action: i32): bool {
  return action >= at.NUMBER;
}

/** A column with no key writes nothing. */
function writeNull(out: i32, keyLength: i32): void {
  store<u32>(out, NULL);
  last.outEnd = out + 4 * <i32>(keyLength > 0);
}

/** What a cell that is not empty shows of its row. Only the columns of values show more than that the row is filled. */
function looksInColumn(column: i32, first: i32): i32 {
  return (inline.always(lookOf(first)) | at.HAS_VALUES) & load<i32>(column, at.LOOKS_MASK);
}

/** Always writes the entry, since that is cheaper than a branch. Returns where the list ends. */
function listWatched(listEnd: i32, column: i32, cell: i32): i32 {
  store<i32>(listEnd, column + at.COUNTS + 4 * last.shape);
  store<i32>(listEnd, cell, 4);
  return listEnd + at.WATCHED_CELL_BYTES * load<i32>(column, at.IS_WATCHED);
}

/** Returns where the cell ends, after its quote and its padding. */
function copyCell(column: i32, cell: i32, out: i32, quoted: bool): i32 {
  const action = load<i32>(column, at.ACTION);
  if (action <= at.EXPECT_EMPTY) {
    last.outEnd = out;
    return action == at.SKIP ? inline.always(skipCell(cell)) : NOT_PLAIN;
  }
  const first = cell + <i32>quoted;
  const breaks = last.breaks;
  let end = NOT_PLAIN;
  if ((inline.always(lookOf(first)) & at.NEEDS_STRING) == 0) {
    if (action == at.NUMBER) {
      const marks = column + 8 * <i32>quoted;
      end = inline.always(copyNumber(first, out, load<i32>(marks, at.MARKS), load<i32>(marks, at.MARKS + 4)));
    } else if (action == at.TEXT || (action == at.WATCHED_TEXT && hasTextShape(first, quoted))) {
      end = inline.always(copyText(first, out, quoted));
      if (!quoted && flags & at.TRIMS && !trimText(end)) end = NOT_PLAIN;
    } else if (action == at.DATE) {
      end = copyDate(first, out, load<i32>(column, at.DATE_ORDER), load<i32>(column, at.WITH_TIME) != 0);
    } else if (action == at.BOOLEAN) {
      end = inline.always(copyBoolean(first, out));
    } else if (action == at.TIME) {
      end = copyTime(first, out);
    }
  }
  end = inline.always(closeCell(end, quoted));
  if (end != NOT_PLAIN) return end;
  last.breaks = breaks;
  return copyOtherCell(column, cell, out, quoted);
}

/** Whether a value in a column of text has traits that are plain to see. If so, this sets its shape. */
function hasTextShape(first: i32, quoted: bool): bool {
  const isText = isSurelyText(first);
  const hasShape = isText || closeCell(shortYearDateEnd(first), quoted) != NOT_PLAIN;
  last.shape = <i32>!isText;
  return hasShape;
}

/** Goes from the end of a value to the end of its cell, if nothing else stands there. */
function closeCell(valueEnd: i32, quoted: bool): i32 {
  if (valueEnd == NOT_PLAIN || (quoted && byteAt(valueEnd) != dialect.quote)) return NOT_PLAIN;
  let end = valueEnd + <i32>quoted;
  if (endsCell(end)) return end;
  end = pastSpaces(end);
  return endsCell(end) ? end : NOT_PLAIN;
}

/** A null word, or a cell in another spelling, which costs a string and no more. */
function copyOtherCell(column: i32, cell: i32, out: i32, quoted: bool): i32 {
  if (flags & at.HAS_NULL_WORDS && isTyped(load<i32>(column, at.ACTION))) {
    const wordEnd = closeCell(copyNullWord(cell + <i32>quoted, out), quoted);
    if (wordEnd != NOT_PLAIN) return wordEnd;
  }
  const end = skipCell(cell);
  if (end == NOT_PLAIN) return NOT_PLAIN;
  last.shape = at.NO_SHAPE;
  last.outEnd = writeCell(column, cell, end, out);
  return last.outEnd < 0 ? NOT_PLAIN : end;
}

/** True only if the classifier would take the row as a record, and have no doubt of it. */
function isRecord(start: i32, end: i32, looks: i32): bool {
  if (byteAt(start + <i32>(byteAt(start) == dialect.quote)) == HASH && !holdsValue(start, false)) return false;
  const isShort = row.cellCount < tableWidth;
  const isPlainData = (looks & (looks & at.HAS_VALUES ? at.LOOKS_TYPED : at.LOOKS_FILLED)) != 0;
  const isUsual = !isShort && row.cellCount <= columnCount;
  const mayBeTop = mayOpenTop(start);
  const isComment = mayBeComment(start);
  if (isPlainData && isUsual && !followsBlank && !mayBeTop && !isComment) return true;

  const hasValue = holdsValue(start, followsBlank);
  if (!hasValue) {
    if (followsBlank || (looks & at.LOOKS_FILLED) == 0) return false;
    if (isUsual ? !isPlainData : mayHeadTable(start, row.cellCount, nextLine(end))) return false;
  }
  if (isShort && (byteAt(start) == HASH || (flags & at.CHECKS_LEFT_OUT && !fitsLeftOutColumns(start)))) return false;
  const mayRepeatTop = mayBeTop && !(hasValue && flags & at.TOP_HAS_NO_VALUES);
  return !((mayRepeatTop || isComment) && opensTop(start, skipCell(start)));
}

function mayBeComment(start: i32): bool {
  return byteAt(start) == load<i32>(at.COMMENT_BYTE);
}

/** Lists the row's origin, and counts the shapes of its watched cells. */
function keepRow(start: i32, end: i32): void {
  const isShort = <i32>(row.cellCount < tableWidth);
  if (shortRows == 0) firstShortRow = rowCount;
  shortRows += isShort;
  if (row.cellCount > columnCount && surplusRows++ == 0) firstSurplusRow = rowCount;
  const origin = originsStart + 12 * rowCount++;
  store<i32>(origin, start - inputStart);
  store<i32>(origin, end - inputStart, 4);
  store<i32>(origin, line, 8);

  for (let entry = columnsEnd; entry < row.watchedEnd; entry += at.WATCHED_CELL_BYTES) {
    const counter = load<i32>(entry) + 4 * at.SHAPES * isShort;
    const count = load<i32>(counter);
    store<i32>(counter, count + 1);
    if (count < at.SAMPLES) observeCell(counter, load<i32>(entry, 4), skipCell(load<i32>(entry, 4)), line);
  }
}

function findCells(start: i32): bool {
  let cell = start;
  for (let place = at.COLUMNS; place < columnsEnd; place += at.COLUMN_BYTES) {
    store<i32>(load<i32>(place, at.IN_FILE_ORDER), cell, at.CELL_AT);
    const end = inline.always(skipCell(cell));
    if (end == NOT_PLAIN) return false;
    cell = end + <i32>(byteAt(end) == dialect.delimiter);
  }
  return true;
}

/** The last byte of the input may be half of a CRLF. */
function isWhole(rowEnd: i32): bool {
  return rowEnd < dialect.inputEnd - 1;
}

function nextLine(rowEnd: i32): i32 {
  return rowEnd + 1 + <i32>(load<u16>(rowEnd) == (CR | (LF << 8)));
}
