// What formats/parquet/kernel-values.ts does for the kernel, for the column whose values are being written.

/** Writes the stored value at `start` through the column's own writer. Returns where the JSON ends, or `IRREGULAR`. */
export declare function writeValue(start: i32, end: i32, out: i32): i32;
/** Returns the zone's offset in seconds at this instant, and leaves its text, ended by a zero, at `text`. */
export declare function zoneOffset(instant: f64, text: i32): i32;
