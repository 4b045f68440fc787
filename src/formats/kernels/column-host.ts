// What outputs/parquet/column-kernel.ts does for the kernel.

/** The double nearest to a JSON number. */
export declare function parseDouble(start: i32, end: i32): f64;
/** Writes a double as JSON. Returns where the text ends. */
export declare function printDouble(value: f64, out: i32): i32;
