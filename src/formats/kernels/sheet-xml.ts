// Reads one row of a sheet's XML into a list of cells, if it is spelt as the usual programs spell it. It accepts nothing that
// an XML parser would refuse or read otherwise, but for a repeated attribute that says nothing about the value.
import {
  BOOLEAN_CELL,
  CELL_BYTES,
  CELLS_AT,
  DATE_CELL,
  ERROR_CELL,
  INLINE_CELL,
  MAX_COLUMNS,
  NUMBER_CELL,
  SHARED_CELL,
  STRING_CELL,
} from "../excel/kernel-layout";

const SPACE = 0x20;
const QUOTE = 0x22;
const AMPERSAND = 0x26;
const DOT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const LESS = 0x3c;
const GREATER = 0x3e;
const ABSENT = -1;

/** A cell with a value. The value is still XML. */
@unmanaged
export class Cell {
  column: i32;
  type: i32;
  style: i32;
  start: i32;
  end: i32;
  hasFormula: i32;
}

/** Where reading goes on. */
export let at = 0;
/** The row's `r`, or 0 if it has none. */
export let rowNumber = 0;
export let cellCount = 0;
/** Whether a formula in the row is a sum. */
export let hasSum = false;
/** Whether this row's tags start with `x:`, as those of Microsoft's Open XML SDK do. */
let hasPrefix = false;

export function cellAt(index: i32): Cell {
  return changetype<Cell>(CELLS_AT + CELL_BYTES * index);
}

export function readRow(from: i32): bool {
  at = from;
  cellCount = 0;
  hasSum = false;
  rowNumber = 0;
  hasPrefix = load<u8>(at, 2) == COLON;
  if (!take(hasPrefix ? "<x:row" : "<row")) return false;
  if (take(' r="')) {
    rowNumber = readNumber();
    if (rowNumber <= 0 || !take('"')) return false;
  }
  while (skipAttribute());
  if (takeEmptyEnd()) return true;
  if (!take(">")) return false;
  let column = 0;
  while (take(hasPrefix ? "<x:c" : "<c")) {
    column = readCell(column);
    if (column == ABSENT) return false;
  }
  return take(hasPrefix ? "</x:row>" : "</row>");
}

/** Returns the cell's column. */
function readCell(lastColumn: i32): i32 {
  let column = ABSENT;
  let style = ABSENT;
  let type = ABSENT;
  while (true) {
    if (column == ABSENT && take(' r="')) {
      column = readColumn();
    } else if (style == ABSENT && take(' s="')) {
      style = readNumber();
      if (style == ABSENT) return ABSENT;
    } else if (type == ABSENT && take(' t="')) {
      type = readType();
      if (type == ABSENT) return ABSENT;
    } else break;
    if (!take('"')) return ABSENT;
  }
  if (column == ABSENT) column = lastColumn + 1;
  if (column <= lastColumn || column > MAX_COLUMNS) return ABSENT;
  if (!take(">")) return takeEmptyEnd() ? column : ABSENT;
  if (take(hasPrefix ? "</x:c>" : "</c>")) return column;

  const cell = cellAt(cellCount++);
  cell.column = column;
  cell.style = max(style, 0);
  cell.type = max(type, NUMBER_CELL);
  cell.hasFormula = i32(take(hasPrefix ? "<x:f" : "<f"));
  if (cell.hasFormula && !skipFormula()) return ABSENT;
  return readValue(cell) ? column : ABSENT;
}

/** Reads on to the end of the cell. */
function readValue(cell: Cell): bool {
  const isInline = !take(hasPrefix ? "<x:v>" : "<v>");
  if (isInline) {
    if (!take(hasPrefix ? "<x:is><x:t" : "<is><t")) return false;
    while (skipAttribute());
    if (!take(">")) return false;
  }
  cell.start = at;
  skipText();
  cell.end = at;
  if (isInline) return take(hasPrefix ? "</x:t></x:is>" : "</t></is>") && take(hasPrefix ? "</x:c>" : "</c>");
  return take(hasPrefix ? "</x:v></x:c>" : "</v></c>");
}

function skipFormula(): bool {
  while (skipAttribute());
  if (takeEmptyEnd()) return true;
  if (!take(">")) return false;
  if (isNext("SUM(") || isNext("SUBTOTAL(")) hasSum = true;
  skipText();
  return take(hasPrefix ? "</x:f>" : "</f>");
}

/** Stops at a tag, and at whatever XML forbids or would change, such as a carriage return. */
function skipText(): void {
  while (true) {
    let next = at;
    while (u32(load<u8>(next) - DOT) <= u32(COLON - DOT)) next++;
    at = next;
    const byte = i32(load<u8>(at));
    if (byte == LESS || byte == GREATER || (byte < SPACE && byte != 0x09 && byte != 0x0a)) return;
    // U+FFFE and U+FFFF
    if (byte == 0xef && (load<u16>(at, 1) | 0x100) == 0xbfbf) return;
    if (byte != AMPERSAND) at++;
    else if (!(take("&amp;") || take("&lt;") || take("&gt;") || take("&quot;") || take("&apos;"))) return;
  }
}

/** An attribute other than `r`, in ASCII with no reference. */
function skipAttribute(): bool {
  if (load<u8>(at) != SPACE || !isLetter(load<u8>(at, 1)) || isNext(' r="')) return false;
  const start = at++;
  while (isLetter(load<u8>(at)) || u32(load<u8>(at) - ZERO) <= u32(COLON - ZERO)) at++;
  if (take('="')) {
    for (let byte = load<i8>(at); byte >= SPACE && byte != LESS && byte != AMPERSAND; byte = load<i8>(at)) {
      at++;
      if (byte == QUOTE) return true;
    }
  }
  at = start;
  return false;
}

/** Gives 0 for a reference with no letter. */
function readColumn(): i32 {
  let column = 0;
  while (u32(load<u8>(at) - 0x41) < 26 && column <= MAX_COLUMNS) column = 26 * column + load<u8>(at++) - 0x40;
  readNumber();
  return column;
}

function readType(): i32 {
  if (take("str")) return STRING_CELL;
  if (take("s")) return SHARED_CELL;
  if (take("n")) return NUMBER_CELL;
  if (take("b")) return BOOLEAN_CELL;
  if (take("d")) return DATE_CELL;
  if (take("e")) return ERROR_CELL;
  return take("inlineStr") ? INLINE_CELL : ABSENT;
}

/** Up to nine digits. */
function readNumber(): i32 {
  const start = at;
  let next = start;
  let number = 0;
  while (u32(load<u8>(next) - ZERO) < 10 && next < start + 9) number = 10 * number + load<u8>(next++) - ZERO;
  at = next;
  return next == start ? ABSENT : number;
}

function isLetter(byte: i32): bool {
  return u32((byte | 0x20) - 0x61) < 26;
}

function takeEmptyEnd(): bool {
  return take("/>") || take(" />");
}

function take(text: string): bool {
  const isFound = inline.always(isNext(text));
  if (isFound) at += text.length;
  return isFound;
}

/** `text` is ASCII, of up to 16 characters. */
function isNext(text: string): bool {
  const characters = changetype<usize>(text);
  const wanted = i8x16.narrow_i16x8_u(v128.load(characters), v128.load(characters, 16));
  return ctz(~i8x16.bitmask(i8x16.eq(v128.load(at), wanted))) >= text.length;
}
