import { LIMITS } from "../../schema/limits.js";
import { plural } from "../../schema/words.js";
import { foldName } from "../drift.js";
import { isFooter } from "./footer.js";
import type { Layout } from "./layout.js";
import { extentOf, filledCells, hasNoValues, isBlankRow, isLabel } from "./looks.js";
import { rawOf, type Row } from "./rows.js";

export type Verdict =
  /** `surplus` is a full row with more empty cells at its end than the others have. */
  | { row: Row; is: "full" | "surplus" | "short" | "blank" | "passed" }
  | { row: Row; is: "reject"; reason: string; retryable: boolean };

/** What the rows so far mean for the next one. */
export interface SorterState {
  seenData: boolean;
  followsBlank: boolean;
  /** The line of an open quote whose cell may still be going on. */
  openQuoteLine?: number;
  otherTable?: { line: number; cells: number };
}

const MAX_FOOTER_ROWS = 8;

/** Tells data rows from everything else under the header. It needs no column types, so both passes agree. */
export class RowSorter {
  private held: Row[] = [];
  private readonly header: string[];
  private readonly headerNames: Set<string>;
  private readonly topLines: Set<string>;
  private readonly firstTyped: number;

  constructor(
    private readonly layout: Layout,
    private readonly footerRows?: number,
    readonly state: SorterState = { seenData: false, followsBlank: false },
  ) {
    this.header = layout.names.slice(0, extentOf(layout.names)).map(foldName);
    this.headerNames = new Set(this.header.filter(Boolean));
    this.topLines = new Set(layout.topLines);
    this.firstTyped = layout.kinds.findIndex(Boolean);
  }

  /** Holds back the last rows, which may turn out to be a footer. */
  push(rows: Row[]): Verdict[] {
    const all = this.held.concat(rows);
    let keepFrom = all.length;
    for (let kept = 0; keepFrom > 0 && kept <= (this.footerRows ?? MAX_FOOTER_ROWS);) {
      if (!isBlankRow(all[--keepFrom]!)) kept++;
    }
    const verdicts = all.slice(0, keepFrom).map((row, index) => this.judge(row, all[index + 1]));
    // A run of blank rows says no more than its first, and must not pile up.
    this.held = all.slice(keepFrom).filter((row, index, kept) => {
      const repeats = index > 0 && this.isGap(row) && this.isGap(kept[index - 1]!);
      if (repeats) verdicts.push({ row, is: "blank" });
      return !repeats;
    });
    return verdicts;
  }

  end(): Verdict[] {
    const { held, footerRows } = this;
    const footer = new Set<Row>();
    for (let index = held.length - 1; index >= 0; index--) {
      const row = held[index]!;
      if (isBlankRow(row) || row.flaw === "comment") continue;
      const followsBlank = index > 0 && isBlankRow(held[index - 1]!);
      if (footerRows === undefined ? !isFooter(row, followsBlank, this.layout) : footer.size >= footerRows) break;
      footer.add(row);
    }
    return held.map((row, index) => (footer.has(row) ? { row, is: "passed" } : this.judge(row, held[index + 1])));
  }

  judge(row: Row, next?: Row): Verdict {
    const { state } = this;
    if (this.isGap(row)) {
      state.followsBlank = true;
      return { row, is: "blank" };
    }
    const verdict = this.judgeContent(row, next);
    // A title keeps the gap open for the header under it.
    state.followsBlank &&= verdict.is === "reject" && filledCells(row).length === 1;
    if (row.flaw === "open-quote") state.openQuoteLine = row.line;
    if (verdict.is === "full" || verdict.is === "surplus") state.openQuoteLine = undefined;
    state.seenData ||= verdict.is !== "passed";
    return verdict;
  }

  /** In a table of one column, `""` is how a null is written. */
  private isGap(row: Row): boolean {
    return isBlankRow(row) && !(this.layout.names.length === 1 && rawOf(row) === '""');
  }

  private judgeContent(row: Row, next?: Row): Verdict {
    const { state, layout } = this;
    const reject = (reason: string, retryable = true): Verdict => ({ row, is: "reject", reason, retryable });
    if (row.flaw === "comment") return { row, is: "passed" };
    if (row.flaw === "too-wide") return reject(`it has more cells than the limit of ${LIMITS.columns}`, false);
    if (row.flaw && !state.otherTable) return reject("a quote opens a cell and does not close it");

    const count = row.cells.length;
    const isShort = count < layout.width;
    const hasValue = this.firstTyped >= 0 && !isShort && !isLabel(row.cells[this.firstTyped]) && !hasNoValues(row);
    if (!hasValue && this.repeatsHeader(row)) {
      state.otherTable = undefined;
      return { row, is: "passed" };
    }
    if (!hasValue && layout.width > 1 && this.topLines.has(rawOf(row))) return { row, is: "passed" };

    const isUsual = (cells: number): boolean => cells >= layout.width && cells <= layout.usualCells;
    if (state.otherTable && isUsual(count) && !isUsual(state.otherTable.cells)) state.otherTable = undefined;
    if (!state.otherTable && !hasValue && this.opensTable(row, state.followsBlank, next)) {
      state.otherTable = { line: row.line, cells: count };
    }
    if (state.otherTable) {
      return reject(`it belongs to a second table, whose header is on line ${state.otherTable.line}`, false);
    }
    if (
      state.followsBlank &&
      next &&
      filledCells(row).length === 1 &&
      !this.repeatsHeader(next) &&
      this.opensTable(next, true)
    ) {
      return reject("it is the title of a second table", false);
    }

    const cells = `it has ${plural(count, "cell")}, and the table has ${plural(layout.width, "column")}`;
    const isShifted = layout.endsEmpty && count > layout.usualCells && extentOf(row.cells) === layout.names.length;
    if (isShifted || extentOf(row.cells) > layout.names.length) return reject(cells, !isShifted);
    if (!isShort) return { row, is: count > layout.usualCells ? "surplus" : "full" };
    if (layout.comment === undefined && /^#\s/.test(rawOf(row))) return { row, is: "passed" };
    if (!row.ended) return reject(`${cells}; with no line end, the file may be cut short`, false);
    if (state.openQuoteLine)
      return reject(`${cells}; it may be the rest of the cell left open on line ${state.openQuoteLine}`, false);
    return { row, is: "short" };
  }

  private repeatsHeader({ cells }: Row): boolean {
    // In a single column of text, the name may be a value too.
    if (this.header.length < 2 && this.firstTyped < 0) return false;
    return (
      this.header.length > 0 &&
      extentOf(cells) === this.header.length &&
      this.header.every((name, index) => name === foldName(cells[index]!.replace(/^\ufeff/, "")))
    );
  }

  private opensTable(row: Row, followsBlank: boolean, next?: Row): boolean {
    const { kinds, width, usualCells } = this.layout;
    const names = filledCells(row).map(foldName);
    if (!this.state.seenData || names.length < 2 || new Set(names).size < names.length) return false;
    if (!filledCells(row).every(isLabel)) return false;
    const shared = names.filter((name) => this.headerNames.has(name)).length;
    if (shared >= 2 && shared * 2 >= names.length) return true;

    const overValues = row.cells.filter((cell, index) => kinds[index] && isLabel(cell)).length;
    const count = row.cells.length;
    if (count >= width && count <= usualCells) return overValues >= (followsBlank || shared > 0 ? 1 : 3);
    const headsRows = next ? next.cells.length === count : followsBlank;
    return headsRows && (followsBlank || (next !== undefined && !hasNoValues(next)));
  }
}
