// What excel/sheet-kernel.ts does for the kernel.

/** Writes a cell as the row builder spells it. Returns where the output ends. */
export declare function writeCell(row: i32, column: i32, type: i32, style: i32, start: i32, end: i32, out: i32): i32;
