// Turns JSON Lines into the column chunks of a Parquet row group, and back. Its host is outputs/parquet/column-kernel.ts.
export { assemble } from "./column-assemble";
export { decodeLeaf, encodeLeaf } from "./column-pages";
export { rowCount, shred } from "./column-shred";
export { snappy } from "./column-snappy";
export { allocate, release, reset, top } from "./column-tree";
export { unsnappy } from "./parquet-snappy";
