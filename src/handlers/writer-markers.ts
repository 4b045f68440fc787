import { matchesAny } from "../lib/words.js";
import { type Config, readOptionsOf } from "../schema/config/config.js";

// Only whole names that programs are known to write. A leading `_` or `.` is not enough: `_2026.csv` is a user's data.

const MARKER_FILES = [
  // Hadoop, Spark and the summaries of a Parquet dataset
  /^_(SUCCESS|metadata|common_metadata)$/,
  /^\..+\.crc$/,
  // Databricks
  /^_(started|committed)_(vacuum)?\d+$/,
  // What Amazon EMR writes in place of a folder
  /_\$folder\$$/,
  // What Office keeps beside a workbook while it is open
  /^~\$.+\.xls[xm]$/i,
  // File managers
  /^(\.DS_Store|\._.+|Thumbs\.db|desktop\.ini)$/,
];

/** Folders of uncommitted output, or of a writer's own notes. */
const WORK_FOLDERS = [
  /^(_temporary|_spark_metadata|_impala_insert_staging|__MACOSX)$/,
  /^__magic(_job-.+)?$/,
  /^\.(spark|hive)-staging/,
];

/** Whether a file holds no records, and was left beside the data by its writer. The format `other` keeps every file. */
export function isWriterMarker(path: string, config: Config): boolean {
  if (readOptionsOf(config).format === "other") return false;
  const folders = path.split("/");
  const name = folders.pop()!;
  return matchesAny(name, MARKER_FILES) || folders.some((folder) => matchesAny(folder, WORK_FOLDERS));
}
