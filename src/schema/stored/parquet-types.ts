import type { RecordSchema } from "./record-schema.js";

/** The one set of column types that all of a pipeline's Parquet files have. */
export interface ParquetFact {
  /** The digest of the types. */
  types: string;
  /** Some files are yet to be rewritten under them. */
  unfinished?: true;
  /** The schema that the types are chosen from, while that covers records which are not committed yet. */
  ahead?: RecordSchema;
}
