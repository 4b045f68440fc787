import { hasIndex, pathKeys } from "../../lib/path.js";
import { type ColumnOptions, isReadAsCsv } from "../sources/read-options.js";
import { type Config, outputOf, readOptionsOf } from "./config.js";

/** A pin of `source.columns` that holds for a column of the output. Plain data. */
export type OutputPin = {
  path: string;
  /** The keys that lead to the column. Lists on the way are passed through. */
  keys: string[];
  /** Set for a table, whose one key is matched whatever its case and spacing. */
  isOfTable: boolean;
} & PinnedType;

export type PinnedType =
  | { type: "string" | "integer" | "double" | "boolean" | "date" | "datetime" }
  | { type: "decimal"; precision: number; scale: number };

const WIDE_DECIMAL = { precision: 38, scale: 18 };

/**
 * `decimal` and `double` say how a column is stored, so they hold for the output's column of their name, even one that
 * `transform` computes. The other types say how the source is read. They hold for Parquet, unless `transform` may have
 * made something else of the column.
 */
export function outputPinsOf(config: Config): OutputPin[] {
  const { format, columns = {} } = readOptionsOf(config);
  const holdsAll = outputOf(config).format === "parquet" && !config.transform;
  return Object.entries(columns).flatMap(([path, column]) => {
    const pinned = pinnedTypeOf(column);
    const isOfTable = isReadAsCsv(format) && !config.transform;
    if (!pinned || !(holdsAll || saysHowToStore(column)) || (hasIndex(path) && !isOfTable)) return [];
    const keys = pathKeys(path);
    return { path, keys: isOfTable && keys.length > 1 ? [path] : keys, isOfTable, ...pinned };
  });
}

/** The pins that may name a column which only `transform` gives. */
export function computedPinsOf(config: Config): string[] {
  return config.transform ? outputPinsOf(config).map(({ path }) => path) : [];
}

function saysHowToStore({ type }: ColumnOptions): boolean {
  return type === "decimal" || type === "double";
}

function pinnedTypeOf({
  type,
  format,
  precision = WIDE_DECIMAL.precision,
  scale,
}: ColumnOptions): PinnedType | undefined {
  if (type === "number") return { type: "decimal", ...WIDE_DECIMAL };
  if (type === "decimal") return { type, precision, scale: scale! };
  if (type) return { type };
  return format === undefined ? undefined : { type: "datetime" };
}
