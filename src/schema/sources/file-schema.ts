export type { ColumnOptions } from "./read-options.js";
