import { plural, quote } from "../../lib/words.js";
import { RecordError } from "../read-context.js";
import { type CellWriter, cellWriter } from "../values/cells.js";
import { isEmpty, isMissing, type Kind, kindOf } from "./cell-heuristics.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";
import { noObservations, observe } from "./profile.js";
import type { Verdict } from "./row-classifier.js";
import { noteOddity, notePassedOver } from "./row-notes.js";
import { rawOf } from "./rows.js";
import type { Layout } from "./table-layout.js";

export function emptyFindings({ columns, unused }: Watch): Findings {
  return {
    columns: Object.fromEntries(columns.map(({ index }) => [index, noObservations()])),
    unused,
    notes: [],
    hasShortRows: false,
  };
}

/** Adds one row's observations and notes to `findings`. */
export function surveyRow({ row, is }: Verdict, watch: Watch, findings: Findings): void {
  if (is === "passed") notePassedOver(findings.notes, row.line, rawOf(row));
  if (is === "blank" || is === "surplus") noteOddity(findings.notes, is, row);
  if (is !== "full" && is !== "surplus" && is !== "short") return;
  if (row.doubt) noteOddity(findings.notes, row.doubt, row);
  surveyCells(row.cells, is === "short" ? "short" : "full", row.line, watch, findings);
}

export function surveyCells(
  cells: string[],
  is: "full" | "short",
  line: number,
  watch: Watch,
  findings: Findings,
): void {
  findings.hasShortRows ||= is === "short";
  if (findings.unused.length > 0) findings.unused = findings.unused.filter((index) => isEmpty(cells[index]));
  for (const { index, rules } of watch.columns) observe(findings.columns[index]!, is, cells[index] ?? "", line, rules);
}

/** The columns that have a kind, and that `fields` leaves out. */
export function leftOutColumns(output: OutputColumn[], { names, kinds }: Layout): number[] {
  const kept = new Set(output.map(({ index }) => index));
  return [...names.keys()].filter((index) => kinds[index] && !kept.has(index));
}

export function fitsKind(cell: string | undefined, kind: Kind | undefined): boolean {
  return isMissing(cell) || kindOf(cell!) === kind;
}

interface Refusal {
  reason: string;
  retryable: boolean;
}

/** Turns a row's cells into a record. This is the reference that the fast path must match. */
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
    this.leftOut = leftOutColumns(output, layout);
  }

  /** The record, or why there is none, or undefined for a row that is no record. */
  write(verdict: Verdict): string | Refusal | undefined {
    if (verdict.is === "reject") return verdict;
    if (verdict.is === "blank" || verdict.is === "passed") return undefined;
    const { cells } = verdict.row;
    const { width, kinds, names } = this.layout;
    const unfit = (name: string, reason: string): Refusal => {
      const short = cells.length < width ? `it has only ${plural(cells.length, "cell")} of ${width}, and in ` : "";
      return { reason: `${short}column ${quote(name)}: ${reason}`, retryable: true };
    };
    // Check the columns that `fields` leaves out too, since a wrong type there reveals that a short row is shifted.
    if (cells.length < width) {
      for (const index of this.leftOut) {
        const cell = cells[index];
        if (!fitsKind(cell, kinds[index])) return unfit(names[index]!, `${quote(cell!)} is not a ${kinds[index]}`);
      }
    }
    let json = "{";
    for (const { index, key, prefix, write } of this.columns) {
      const value = write(cells[index] ?? "");
      if (value instanceof RecordError) return unfit(key, value.reason);
      json += prefix + value;
    }
    return `${json}}`;
  }
}
