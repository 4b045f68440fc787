import type { ColumnPlan } from "../values/cells.js";
import type { Observations, ValueRules } from "./profile.js";
import type { RowNotes } from "./row-notes.js";

export interface OutputColumn {
  index: number;
  key: string;
  plan: ColumnPlan;
}

/** Observations collected from some rows. Plain data, so that it can cross threads and be stored. */
export interface Findings {
  /** By column index. */
  columns: Record<number, Observations>;
  /** Columns at the edges that have no name and no value: what a leading or trailing separator leaves. */
  unused: number[];
  notes: RowNotes;
  hasShortRows: boolean;
}

/** The columns that still need observing: those whose type may change, and those that may be unused. */
export interface Watch {
  columns: { index: number; rules: ValueRules }[];
  unused: number[];
}
