import { digest } from "../../lib/digest.js";

/** The type of a Parquet column, or of a value in one. Every value may be null. Plain data. */
export type ColumnType =
  /** `json` is a string column that holds each value as JSON text. `mixed` is one that also takes numbers and booleans. */
  | { type: "boolean" | "int64" | "double" | "string" | "date" | "json" | "mixed" }
  /** `scale` of its digits are after the point. */
  | { type: "decimal"; precision: number; scale: number }
  /** In microseconds. `utc` is false for a time without a zone. */
  | { type: "timestamp"; utc: boolean }
  | { type: "list"; element: ColumnType }
  /** Its keys are strings. */
  | { type: "map"; value: ColumnType }
  | { type: "struct"; fields: Field[] };

export interface Field {
  /** The key in the records. */
  name: string;
  /** The name in the file, where readers could not tell `name` from another field's. */
  storedAs?: string;
  type: ColumnType;
}

/** The columns of a file. */
export interface ParquetTypes {
  fields: Field[];
  /** Whether the last field holds whole each record that the others cannot, such as one that is not an object. */
  hasWholeRecords?: true;
}

export type Compression = "none" | "gzip" | "snappy";

/** Equal for files that have the same columns. */
export function digestOfTypes(types: ParquetTypes): string {
  return digest(types);
}
