// What fast-rows.ts does for the kernel. Columns are given by their addresses.

/** Writes a cell through its column's writer. Returns where the output ends, or -1 if the cell does not fit. */
export declare function writeCell(column: i32, start: i32, end: i32, out: i32): i32;
/** One of the first values of a shape. */
export declare function sampleCell(column: i32, start: i32, end: i32, counter: i32): void;
export declare function opensTop(start: i32, end: i32): bool;
export declare function joinsRows(start: i32, end: i32): bool;
/** The row was regular, so what its cells showed counts. */
export declare function keepRow(line: i32): void;
