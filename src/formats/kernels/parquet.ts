// Turns Parquet's flat columns into JSON Lines. Each column first fills its place in a table of cells, with a row of
// the table for each record. The rows are then assembled from the keys and the cells.
import { CELL_BYTES } from "../parquet/kernel-layout";

export { joinedSize, joinStreams, joinValues, readDeltas } from "./parquet-encodings";
export { countDefined, readBits, readIndexes, readLevels, skipValues } from "./parquet-pages";
export { unsnappy } from "./parquet-snappy";
export { writeValues } from "./parquet-values";

/** `}` and a line feed, in the order of memory. */
const ROW_END: u16 = 0x0a7d;

let assembledEnd = 0;

/** The host lays out the memory from here on. */
export function heapStart(): i32 {
  return i32(__heap_base);
}

/**
 * Fills `rows` cells of a column, `stride` bytes apart. A row whose level is 0 gets `nullCell`. Each other row gets the
 * next of `values`, or the one that the next of `indexes` names. Either of `levels` and `indexes` may be 0, for none.
 */
export function placeCells(
  levels: i32,
  indexes: i32,
  values: i32,
  nullCell: i32,
  rows: i32,
  cells: i32,
  stride: i32,
): void {
  let next = 0;
  for (let row = 0; row < rows; row++) {
    const level: i32 = levels == 0 ? 1 : load<u8>(levels + row);
    const index = indexes == 0 ? next : load<i32>(indexes + 4 * next);
    store<u64>(cells, load<u64>(select(values + CELL_BYTES * index, nullCell, level)));
    next += level;
    cells += stride;
  }
}

/** Writes whole rows, for as long as they fit before `limit`. Returns how many it wrote. */
export function assembleRows(keys: i32, cells: i32, columns: i32, rows: i32, out: i32, limit: i32): i32 {
  const keysEnd = keys + CELL_BYTES * columns;
  assembledEnd = out;
  for (let row = 0; row < rows; row++) {
    for (let key = keys; key < keysEnd; key += CELL_BYTES) {
      const keyLength = load<i32>(key, 4);
      const length = load<i32>(cells, 4);
      if (keyLength + length + 2 > limit - out) return row;
      v128.store(out, v128.load(load<i32>(key)));
      if (keyLength > 16) inline.always(copyRest(out, load<i32>(key), 16, keyLength));
      out += keyLength;
      const value = load<i32>(cells);
      v128.store(out, v128.load(value));
      v128.store(out, v128.load(value, 16), 16);
      if (length > 32) inline.always(copyRest(out, value, 32, length));
      out += length;
      cells += CELL_BYTES;
    }
    store<u16>(out, ROW_END);
    out += 2;
    assembledEnd = out;
  }
  return rows;
}

/** Where the last whole row of `assembleRows` ends. */
export function rowsEnd(): i32 {
  return assembledEnd;
}

function copyRest(out: i32, start: i32, done: i32, length: i32): void {
  for (let i = done; i < length; i += 16) v128.store(out + i, v128.load(start + i));
}
