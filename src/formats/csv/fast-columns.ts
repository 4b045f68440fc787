import { type CellWriter, cellWriter, type ColumnPlan } from "../values/cells.js";
import { DAY_FIRST, MARKS, MONTH_FIRST, NO_ORDER } from "./fast-cells.js";
import type { Layout } from "./layout.js";
import type { ValueRules } from "./profile.js";
import { valueColumnsOf } from "./sorter.js";
import type { OutputColumn, Watch } from "./table.js";

// What the fast path does with a column's cells.
export const SKIP = 0;
export const EXPECT_EMPTY = 1;
export const TEXT = 2;
export const NUMBER = 3;
export const BOOLEAN = 4;
export const DATE = 5;
/** Every cell becomes a string and goes to the column's writer. */
export const BY_WRITER = 6;

// What a cell's first byte shows.
export const LOOKS_FILLED = 1;
export const LOOKS_TYPED = 2;

export interface FastColumn {
  index: number;
  action: number;
  /** The number of its key among the snippets, or -1. */
  key: number;
  /** Whether it is the last in the file's rows. */
  isLast: boolean;
  /** The look that shows a row to be data; see `RowSorter.isPlainData`. */
  evidence: number;
  /** Bytes, or -1: the decimal and thousands marks in an unquoted cell, and in a quoted one. */
  mark: number;
  thousands: number;
  quotedMark: number;
  quotedThousands: number;
  order: number;
  withTime: boolean;
  write?: CellWriter;
  /** Set while its values are still being surveyed. */
  rules?: ValueRules;
}

/** One for each cell of a row, in the order in which they are handled. */
export function fastColumns(layout: Layout, output: OutputColumn[], watch: Watch): FastColumn[] {
  const { commonCells, names, dialect } = layout;
  const keys = new Map(output.map(({ index }, key) => [index, key]));
  const watched = new Map(watch.columns.map(({ index, rules }) => [index, rules]));
  const typed = new Set(valueColumnsOf(layout));
  const unused = new Set(watch.unused);

  const columns = Array.from({ length: commonCells }, (_, index): FastColumn => {
    const key = keys.get(index) ?? -1;
    const plan = output[key]?.plan;
    const decimal = plan?.type === "number" ? plan.decimal : undefined;
    const other = decimal === "." ? "," : ".";
    const thousands = decimal && (plan!.thousands ?? other) === other ? other : undefined;
    const byteOf = (mark?: "." | ",", unless?: string): number => (mark && mark !== unless ? MARKS[mark] : -1);
    const mustBeEmpty = index >= names.length || unused.has(index);
    return {
      index,
      action: mustBeEmpty ? EXPECT_EMPTY : plan ? actionOf(plan, watched.has(index)) : SKIP,
      key,
      isLast: index === commonCells - 1,
      evidence: typed.size === 0 ? LOOKS_FILLED : typed.has(index) ? LOOKS_TYPED : 0,
      mark: byteOf(decimal, dialect.delimiter),
      thousands: byteOf(thousands, dialect.delimiter),
      quotedMark: byteOf(decimal),
      quotedThousands: byteOf(thousands),
      order: plan?.date_order === "dmy" ? DAY_FIRST : plan?.date_order === "mdy" ? MONTH_FIRST : NO_ORDER,
      withTime: plan?.type === "datetime",
      write: plan && cellWriter(plan),
      rules: watched.get(index),
    };
  });
  const inFileOrder = output.every(({ index }, key) => key === 0 || output[key - 1]!.index < index);
  return inFileOrder ? columns : columns.sort((a, b) => a.key - b.key);
}

function actionOf({ type, formats, strip }: ColumnPlan, watched: boolean): number {
  if (formats || strip?.length) return BY_WRITER;
  if (type === "string") return watched ? BY_WRITER : TEXT;
  if (type === "boolean") return BOOLEAN;
  return type === "number" || type === "integer" ? NUMBER : type === "time" ? BY_WRITER : DATE;
}
