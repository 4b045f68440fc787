// What sheet-kernel.ts and kernels/sheet.ts agree on. Both compile this file, so it holds only constants.

export const MAX_COLUMNS = 16_384;
export const MAX_ROWS = 1_048_576;

/** A cell's `t` attribute. */
export const NUMBER_CELL = 0;
export const SHARED_CELL = 1;
export const BOOLEAN_CELL = 2;
export const DATE_CELL = 3;
export const ERROR_CELL = 4;
export const STRING_CELL = 5;
export const INLINE_CELL = 6;

/** What the kernel knows of a style. It asks the host for numbers of any other style. */
export const PLAIN_STYLE = 0;
export const DATE_STYLE = 1;
export const DATETIME_STYLE = 2;
export const OTHER_STYLE = 3;
export const MAX_STYLES = 65_536;

// The kernel's memory. Its own constants lie below `STYLES_AT`.

/** One byte for each style. */
export const STYLES_AT = 8192;
/** The cells of the row that is being copied. */
export const CELLS_AT = STYLES_AT + MAX_STYLES;
export const CELL_BYTES = 24;
export const INPUT_AT = CELLS_AT + CELL_BYTES * MAX_COLUMNS;
export const INPUT_BYTES = 512 * 1024;
/** The input is followed by zeros, at which every scan stops. */
export const INPUT_PADDING = 64;
export const OUTPUT_AT = INPUT_AT + INPUT_BYTES + INPUT_PADDING;
export const OUTPUT_BYTES = 1024 * 1024;
/** The address of each page of shared strings. A page has each string's address, the last one's end, and the strings. */
export const PAGES_AT = OUTPUT_AT + OUTPUT_BYTES;
export const STRINGS_A_PAGE = 1024;
export const MAX_PAGES = 65_537;
export const STRINGS_AT = PAGES_AT + 4 * MAX_PAGES;
