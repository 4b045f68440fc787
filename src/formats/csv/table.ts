import type { CsvTable, LearnedColumn } from "../../schema/learned.js";
import { plural, quote } from "../../schema/words.js";
import { learnColumns } from "../drift.js";
import { type Notify, type Reading, Unfit } from "../reading.js";
import { reportMissingColumns, reportMissingFields } from "../unmatched.js";
import { type CellWriter, cellWriter, type ColumnPlan } from "../values/cells.js";
import { decideTypes } from "./column-types.js";
import { type Column, type ColumnSet, resolveColumns } from "./columns.js";
import { distinctNames } from "./header.js";
import type { Layout } from "./layout.js";
import { isEmpty, isMissing, kindOf } from "./looks.js";
import { observe, type Profile } from "./profile.js";
import type { Verdict } from "./sorter.js";

export interface OutputColumn {
  index: number;
  key: string;
  plan: ColumnPlan;
}

/** What the first pass finds out about a table's values. */
export class TableSurvey {
  private readonly columns: ColumnSet;
  private readonly profiles = new Map<Column, { full: Profile; short: Profile }>();
  /** Columns at the edges that have no name, and so far no value: what a leading or trailing separator leaves. */
  private readonly unused = new Set<number>();

  constructor(
    private readonly layout: Layout,
    private readonly reading: Reading,
  ) {
    const { names } = layout;
    const [first, last] = [names.findIndex(Boolean), names.findLastIndex(Boolean)];
    names.forEach(
      (_, index) => (first < 0 ? index >= layout.width : index < first || index > last) && this.unused.add(index),
    );
    this.columns = resolveColumns(distinctNames(names), reading);
    for (const column of this.columns.kept) this.profiles.set(column, { full: new Map(), short: new Map() });
  }

  add({ row, is }: Verdict): void {
    if (is !== "full" && is !== "surplus" && is !== "short") return;
    for (const index of this.unused) if (!isEmpty(row.cells[index])) this.unused.delete(index);
    for (const [{ index, rules }, { full, short }] of this.profiles) {
      observe(is === "short" ? short : full, row.cells[index] ?? "", row.line, rules);
    }
  }

  /** Decides the output's columns, and what the pipeline learns from this table. */
  conclude(notify: Notify): { output: OutputColumn[]; learned: LearnedColumn[]; table: CsvTable } {
    const { layout, reading } = this;
    const isUsed = (column: Column): boolean => !this.unused.has(column.index) || column.known !== undefined;
    const [all, kept] = [this.columns.all.filter(isUsed), this.columns.kept.filter(isUsed)];
    const names = all.map(({ name }) => name);
    if (reading.fields) reportMissingFields(this.columns.missingFields, reading.fields, names, notify);
    reportMissingColumns(this.columns.missingPins, names, notify);

    const evidence = kept.map((column) => {
      // A short row may be shifted, so it has a say only where nothing else has.
      const { full, short } = this.profiles.get(column)!;
      return { ...column, profile: full.size > 0 || column.known?.type ? full : short };
    });
    const typings = decideTypes(evidence, reading.options.csv ?? {}, layout.dialect.delimiter, notify);
    const lessons = new Map(kept.map((column, i) => [column, typings[i]!.lesson]));

    const columns = Array<LearnedColumn | null>(layout.names.length).fill(null);
    for (const column of all)
      columns[column.index] = lessons.get(column) ?? { name: column.name, type: layout.kinds[column.index] };
    const found = all.map((column) => lessons.get(column) ?? { name: column.name });
    return {
      output: kept.map(({ index, key }, i) => ({ index, key: key!, plan: typings[i]!.plan })),
      learned: learnColumns(found, reading.learned.columns, notify),
      table: { dialect: layout.dialect, columns },
    };
  }
}

/** Turns a row's cells into a record. */
export class RecordWriter {
  private readonly columns: { index: number; key: string; prefix: string; write: CellWriter }[];
  private readonly leftOut: number[];

  constructor(
    output: OutputColumn[],
    private readonly layout: Layout,
  ) {
    this.columns = output.map(({ index, key, plan }, i) => ({
      index,
      key,
      prefix: `${i === 0 ? "" : ","}${JSON.stringify(key)}:`,
      write: cellWriter(plan),
    }));
    const kept = new Set(output.map(({ index }) => index));
    this.leftOut = layout.names.map((_, index) => index).filter((index) => layout.kinds[index] && !kept.has(index));
  }

  write(cells: string[]): string | Unfit {
    const { width, kinds, names } = this.layout;
    const unfit = (name: string, reason: string): Unfit => {
      const short = cells.length < width ? `it has only ${plural(cells.length, "cell")} of ${width}, and in ` : "";
      return new Unfit(`${short}column ${quote(name)}: ${reason}`);
    };
    // Columns that `fields` leaves out still show that a short row is shifted.
    for (const index of cells.length < width ? this.leftOut : []) {
      const cell = cells[index];
      if (!isMissing(cell) && kindOf(cell!) !== kinds[index])
        return unfit(names[index]!, `${quote(cell!)} is not a ${kinds[index]}`);
    }
    let json = "{";
    for (const { index, key, prefix, write } of this.columns) {
      const value = write(cells[index] ?? "");
      if (value instanceof Unfit) return unfit(key, value.reason);
      json += prefix + value;
    }
    return `${json}}`;
  }
}
