// What fast-rows.ts does for the kernel. Columns are given by their addresses.

/** Writes a cell through its column's writer. Returns where the output ends, or -1 if the cell does not fit. */
export declare function writeCell(column: i32, start: i32, end: i32, out: i32): i32;
/** Observes a cell of a regular row: one of the first of its shape, or one with no shape. */
export declare function observeCell(counter: i32, start: i32, end: i32, line: i32): void;
/** Whether a row with this first cell may be a comment, a title or a header. */
export declare function opensTop(start: i32, end: i32): bool;
export declare function joinsRows(start: i32, end: i32, cellCount: i32): bool;
/** Whether a cell is a number, a date, a time or a boolean. */
export declare function isValue(start: i32, end: i32): bool;
/** Whether a cell is missing, or of its column's kind. */
export declare function fitsKind(column: i32, start: i32, end: i32): bool;
