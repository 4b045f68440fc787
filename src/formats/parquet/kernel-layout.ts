// What the Parquet kernel and its host agree on. Both compilers read this file, so it holds plain constants only.

/** A kernel function returns this for input that it cannot vouch for. */
export const IRREGULAR = -1;

/** A cell is where a value's JSON is in the kernel's memory: its start and its length, as 32-bit integers. */
export const CELL_BYTES = 8;
/** The kernel may read or write this far past the end of any range that it is given. */
export const SLACK_BYTES = 64;
/** A value's JSON takes at most `VALUE_BYTES`, and `BYTE_GROWTH` more for each of its stored bytes. */
export const VALUE_BYTES = 48;
export const BYTE_GROWTH = 6;
/** The width of values that each start with their length. */
export const VARIABLE_WIDTH = 0;

// How a column's values are written.
export const BY_HOST = 0;
export const TEXT = 1;
export const SCALED = 2;
export const UNSIGNED = 3;
/** A decimal that is stored as big-endian bytes. */
export const SCALED_BYTES = 4;
export const DURATION = 5;
export const DOUBLE = 6;
export const FLOAT = 7;
export const DATE = 8;
export const TIME = 9;
export const TIMESTAMP = 10;
export const INT96 = 11;
/** A boolean that is stored as a whole byte. */
export const BOOLEAN = 12;

// What follows a timestamp.
export const NO_ZONE = 0;
export const IN_UTC = 1;
export const IN_ZONE = 2;
