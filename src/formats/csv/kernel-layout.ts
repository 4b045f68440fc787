// The memory that src/formats/kernels shares with fast-rows.ts. Both compilers read this file, so it holds plain constants only.

// Tables by byte value.
export const ENDS_CELL = 0;
export const LOOKS = 256;
export const MAY_OPEN_TOP = 512;
/** Eight bytes each: a JSON escape, with its length in the last. */
export const ESCAPES = 768;
export const COLUMNS = 2816;

// What a cell's first byte shows.
export const LOOKS_FILLED = 1;
export const LOOKS_TYPED = 2;
/** It may start with white space, be a listed null, or need trimming. */
export const NEEDS_STRING = 4;

// A column's 32-bit fields, as offsets.
export const ACTION = 0;
export const KEY_AT = 4;
export const KEY_LENGTH = 8;
export const IS_LAST = 12;
/** Whether its cells show a row to be data; see `RowSorter.isPlainData`. */
export const HOLDS_VALUES = 16;
/** Bytes, or -1: the decimal and thousands marks of an unquoted cell, and then of a quoted one. */
export const MARKS = 20;
export const DATE_ORDER = 36;
export const WITH_TIME = 40;
export const IS_WATCHED = 44;
/** The address of the descriptor of the column at this position in the file, and where its cell starts. */
export const IN_FILE_ORDER = 48;
export const CELL_AT = 52;
export const LAST_COUNTER = 56;
/** How many values had each shape. All values of one shape in a column have the same traits. */
export const COUNTS = 64;
export const COLUMN_BYTES = 96;
/** How many values of each shape are observed as strings. */
export const SAMPLES = 3;

// Actions.
export const SKIP = 0;
export const EXPECT_EMPTY = 1;
export const TEXT = 2;
export const NUMBER = 3;
export const BOOLEAN = 4;
export const DATE = 5;
/** Every cell becomes a string and goes to the column's writer. */
export const BY_WRITER = 6;

// Date orders.
export const NO_ORDER = 0;
export const DAY_FIRST = 1;
export const MONTH_FIRST = 2;

// Flags of a table.
export const BACKSLASH_ESCAPES = 1;
export const TRIMS = 2;
export const REORDERS = 4;
