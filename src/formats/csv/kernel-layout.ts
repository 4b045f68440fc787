// The memory that src/formats/kernels shares with fast-rows.ts. Both compilers read this file, so it holds plain constants only.

// Tables by byte value.
export const ENDS_CELL = 0;
export const LOOKS = 256;
export const MAY_OPEN_TOP = 512;
/** Eight bytes each: a JSON escape, with its length in the last. */
export const ESCAPES = 768;

/** The first three letters of the months and then of the weekdays, in four bytes each. */
export const DATE_WORDS = 2816;
export const DATE_WORD_COUNT = 19;
/** The first byte of a comment line, or -1. */
export const COMMENT_BYTE = 2892;
/** Room for a value that is copied only to see whether it can be. */
export const SCRATCH = 2896;
/** The columns' descriptors. The list of a row's watched cells follows them. */
export const COLUMNS = 3200;
export const WATCHED_CELL_BYTES = 8;

// What a cell's first byte shows.
export const LOOKS_FILLED = 1;
export const LOOKS_TYPED = 2;
/** It may start with white space, be a listed null, or need trimming. */
export const NEEDS_STRING = 4;
/** Of a row: a column of values has a cell that is not empty. */
export const HAS_VALUES = 8;

// A column's 32-bit fields, as offsets.
export const ACTION = 0;
export const KEY_AT = 4;
export const KEY_LENGTH = 8;
/** For a column that `fields` leaves out: the action that suits its kind, or 0. */
export const LEFT_OUT_KIND = 12;
/** The looks of its cells that tell whether a row is data; see `RowClassifier.isPlainData`. */
export const LOOKS_MASK = 16;
/** Bytes, or -1: the decimal and thousands marks of an unquoted cell, and then of a quoted one. */
export const MARKS = 20;
export const DATE_ORDER = 36;
export const WITH_TIME = 40;
export const IS_WATCHED = 44;
/** The address of the descriptor of the column at this position in the file, and where its cell starts. */
export const IN_FILE_ORDER = 48;
export const CELL_AT = 52;
/** How many values had each shape: in full rows, and then in short ones. */
export const COUNTS = 56;
export const COLUMN_BYTES = 152;

// All values of one shape in a column have the same traits.
export const SHAPES = 12;
export const NULL_SHAPE = 7;
/** A cell that the host wrote. Its counter stays at 0, so each is observed. */
export const NO_SHAPE = 11;
/** How many values of each shape are observed as strings. */
export const SAMPLES = 3;

// Actions.
export const SKIP = 0;
export const EXPECT_EMPTY = 1;
export const TEXT = 2;
export const WATCHED_TEXT = 3;
/** Every cell becomes a string and goes to the column's writer. */
export const BY_WRITER = 4;
// The actions from here on are for typed values.
export const NUMBER = 5;
export const BOOLEAN = 6;
export const DATE = 7;
export const TIME = 8;

// Date orders.
export const NO_ORDER = 0;
export const DAY_FIRST = 1;
export const MONTH_FIRST = 2;

// Flags of a table.
export const BACKSLASH_ESCAPES = 1;
export const TRIMS = 2;
export const REORDERS = 4;
export const HAS_NULL_WORDS = 8;
export const CHECKS_LEFT_OUT = 16;
/** No cell of the title or the header is a number, a date, a time or a boolean. */
export const TOP_HAS_NO_VALUES = 32;
/** A row may end in up to `MAX_SURPLUS` more separators than the others. */
export const TAKES_SURPLUS = 64;
export const MAX_SURPLUS = 64;
