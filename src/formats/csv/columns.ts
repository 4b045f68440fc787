import { parsePath } from "../../lib/path.js";
import { asList } from "../../schema/config/building-blocks.js";
import type { ColumnOptions } from "../../schema/sources/read-options.js";
import type { Assumption, InferredColumn } from "../../schema/stored/inferred-schema.js";
import { alignColumns, foldName, matchNames } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import { pinnedPlan } from "../values/cells.js";
import type { Answers } from "./locale-inference.js";
import type { ValueRules } from "./profile.js";
import { Proofs } from "./proofs.js";
import type { Layout } from "./table-layout.js";

/** A column of the file, with what the config and the earlier files say about it. */
export interface Column {
  index: number;
  name: string;
  /** Its key in the records; absent when `fields` leaves it out. */
  key?: string;
  pin?: ColumnOptions;
  known?: InferredColumn;
  /** The decimal mark and date order that the last conversion of this same file assumed. */
  readBefore?: Answers;
  /** The decimal mark and date order that earlier files were read with, if it is unknown whether they were proved. */
  unsure?: Answers;
  /** Later files made the column text. This file was stored before that, and keeps its own type. */
  predatesText?: boolean;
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

export function resolveColumns(
  names: string[],
  { dialect: { delimiter, isSheet }, hasRecordTypes }: Layout,
  readContext: ReadContext,
): ColumnSet {
  const { options, fields, inferred } = readContext;
  const historyOf = columnHistory(delimiter, readContext);
  const { thousands, null_values: nullValues } = options.csv ?? {};
  const all: Column[] = alignColumns(names, inferred.columns).map((column) => ({
    ...column,
    ...historyOf(column.name, column.known),
    key: fields ? undefined : column.name,
    pin: hasRecordTypes && { type: "string" },
    rules: { thousands, nullValues, strip: [], pinned: false, isSheet },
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
    column.rules = { ...column.rules, strip: asList(pin.strip), pinned: pinnedPlan(pin)?.pinned ?? false };
  });

  const chosen = find(fields ? [...fields, ...(readContext.extraFields ?? [])] : [], all);
  // The key is spelt as in `fields`, so that it is the same whatever case a file uses.
  for (const match of chosen) if (match) match.column.key = match.name;
  const folders = (readContext.partitionKeys ?? []).map((name) => ({ name }));
  const notInFolders = (paths: string[]): string[] => {
    const found = find(paths, folders);
    return paths.filter((_, i) => !found[i]);
  };
  return {
    all,
    kept: fields ? [...new Set(chosen.flatMap((match) => (match ? [match.column] : [])))] : all,
    missingFields: notInFolders((fields ?? []).filter((_, i) => !chosen[i])),
    missingPins: notInFolders(pins.filter((_, i) => !pinned[i]).map(([path]) => path)),
  };
}

type History = Pick<Column, "known" | "readBefore" | "unsure" | "predatesText">;

/** Looks up what other files, and the last conversion of this one, say about a column. */
function columnHistory(
  delimiter: string,
  { inferred, assumedBefore }: ReadContext,
): (name: string, known?: InferredColumn) => History {
  const proofs = new Proofs({ delimiter, ...inferred });
  const assumed = new Map(assumedBefore?.map(({ key, column, value }) => [`${key} ${foldName(column)}`, value]));
  return (name, known) => {
    const before = (key: Assumption["key"]): string | undefined => assumed.get(`${key} ${foldName(name)}`);
    const readBefore = { decimal: before("decimal"), date_order: before("date_order") } as Answers;
    const mark = proofs.find({ column: name, delimiter, key: "decimal" });
    const order = proofs.find({ column: name, delimiter, key: "date_order" });
    const unsureMark = proofs.findUnsure({ column: name, delimiter, key: "decimal" });
    const unsureOrder = proofs.findUnsure({ column: name, delimiter, key: "date_order" });
    const unsure = { decimal: unsureMark?.value, date_order: unsureOrder?.value } as Answers;
    if (!known && !mark && !order) return { readBefore, unsure };
    const proved = { decimal: mark?.value, date_order: order?.value } as Answers;
    const anyMark = mark ?? unsureMark;
    const contested = (anyMark && !anyMark.value) || undefined;
    const predatesText = assumedBefore !== undefined && known?.type === "string" && before("type") === undefined;
    const typed = predatesText ? {} : { type: known?.type, mixed: known?.mixed };
    return { known: { name, ...typed, ...proved, contested }, readBefore, unsure, predatesText };
  };
}

/** A table has no nesting, so `net.price` names a column with or without quotes around it. */
function find<C extends { name: string }>(paths: string[], columns: C[]): ({ name: string; column: C } | undefined)[] {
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
