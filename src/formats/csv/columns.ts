import { asList } from "../../schema/building-blocks.js";
import type { ColumnOptions } from "../../schema/file-source.js";
import type { LearnedColumn } from "../../schema/learned.js";
import { parsePath } from "../../schema/path.js";
import { alignColumns, matchNames } from "../drift.js";
import type { Reading } from "../reading.js";
import { pinnedPlan } from "../values/cells.js";
import type { ValueRules } from "./profile.js";

/** A column of the file, with what the config and the earlier files say about it. */
export interface Column {
  index: number;
  name: string;
  /** Its key in the records; absent when `fields` leaves it out. */
  key?: string;
  pin?: ColumnOptions;
  known?: LearnedColumn;
  rules: ValueRules;
}

export interface ColumnSet {
  /** In the order of the pipeline's earlier files. */
  all: Column[];
  /** Those that records hold, in their order there. */
  kept: Column[];
  missingFields: string[];
  missingPins: string[];
}

export function resolveColumns(names: string[], delimiter: string, { options, fields, learned }: Reading): ColumnSet {
  // Another separator means another program or locale, whose marks and date order may differ too.
  const sameSource = (learned.delimiter ?? delimiter) === delimiter;
  const { thousands, null_values: nullValues } = options.csv ?? {};
  const all: Column[] = alignColumns(names, learned.columns).map((column) => ({
    ...column,
    known: sameSource ? column.known : column.known && { ...column.known, decimal: undefined, date_order: undefined },
    key: fields ? undefined : column.name,
    rules: { thousands, nullValues, strip: [], pinned: false },
  }));

  const pins = Object.entries(options.columns ?? {});
  const pinned = find(
    pins.map(([path]) => path),
    all,
  );
  pins.forEach(([, pin], i) => {
    const column = pinned[i]?.column;
    if (!column) return;
    column.pin = pin;
    column.rules = { thousands, nullValues, strip: asList(pin.strip), pinned: pinnedPlan(pin)?.pinned ?? false };
  });

  const chosen = find(fields ?? [], all);
  // The key is spelt as in `fields`, so that it is the same whatever case a file uses.
  for (const match of chosen) if (match) match.column.key = match.name;
  return {
    all,
    kept: fields ? [...new Set(chosen.flatMap((match) => (match ? [match.column] : [])))] : all,
    missingFields: (fields ?? []).filter((_, i) => !chosen[i]),
    missingPins: pins.filter((_, i) => !pinned[i]).map(([path]) => path),
  };
}

/** A table has no nesting, so `net.price` names a column with or without quotes around it. */
function find(paths: string[], columns: Column[]): ({ name: string; column: Column } | undefined)[] {
  const wanted = paths.map((path) => {
    const [only, more] = parsePath(path);
    return typeof only === "string" && more === undefined ? only : path;
  });
  const indexes = matchNames(
    wanted,
    columns.map(({ name }) => name),
  );
  return indexes.map((index, i) => (index === undefined ? undefined : { name: wanted[i]!, column: columns[index]! }));
}
