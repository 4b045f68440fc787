import { LIMITS } from "../../lib/limits.js";
import { plural } from "../../lib/words.js";
import type { CsvOptions } from "../../schema/sources/read-options.js";
import { foldName } from "../drift.js";
import { isAligned } from "./aligned-cells.js";
import {
  extentOf,
  filledCells,
  hasNoValues,
  isBlankRow,
  isCommentCell,
  isCommentLine,
  isLabel,
  isRule,
  isYear,
  mayBeNames,
} from "./cell-heuristics.js";
import { hasTotalLabel, isFooter, isInClosingNotes } from "./footer.js";
import { misfits } from "./header.js";
import { rawOf, type Row, RowSplitter, sampleRows } from "./rows.js";
import type { Layout } from "./table-layout.js";

export type Verdict =
  /** `surplus` is a full row with more empty cells at its end than the others have. */
  | { row: Row; is: "full" | "surplus" | "short" | "blank" | "passed" }
  | { row: Row; is: "reject"; reason: string; retryable: boolean };

/** The state that earlier rows leave for classifying the next row. */
export interface ClassifierState {
  seenData: boolean;
  followsBlank: boolean;
  /** The line of an open quote whose cell may still be going on. */
  openQuoteLine?: number;
  otherTable?: { line: number; cells: number };
}

export const MAX_FOOTER_ROWS = 20;

/** What the first cell of a repeated title or header may be, folded. */
export function firstCellsOf(layout: Layout): Set<string> {
  const { names } = layout;
  const firstCells = topCellsOf(layout).map((cells) => cells[0] ?? "");
  return new Set([...names.slice(0, extentOf(names)), ...firstCells].map(foldName));
}

/** The cells of each line above the data. */
export function topCellsOf({ topLines, dialect }: Layout): string[][] {
  const splitter = new RowSplitter(dialect);
  return topLines.map((line) => sampleRows(Buffer.from(line), splitter, { offset: 0, line: 1 }, 1)[0]?.cells ?? []);
}

/** The columns in which a leading digit or minus shows that a row is data. */
export function valueColumnsOf({ kinds }: Layout): number[] {
  return kinds.flatMap((kind, index) => (kind && kind !== "boolean" ? [index] : []));
}

/** Whether data has begun, with no open quote or second table to affect the next row. Ignores `followsBlank`. */
export function isClean({ seenData, openQuoteLine, otherTable }: ClassifierState): boolean {
  return seenData && openQuoteLine === undefined && otherTable === undefined;
}

/** Classifies the rows below the header as data or not. It uses no inferred column types, so both passes agree. */
export class RowClassifier {
  state: ClassifierState = { seenData: false, followsBlank: false };
  /** Whether the state or a reject's reason contains a line number, which is right only if `firstLine` was known. */
  namedLines = false;
  private firstLine = 0;
  private held: Row[] = [];
  private readonly header: string[];
  private readonly headerNames: Set<string>;
  private readonly topLines: Set<string>;
  private readonly firstCells: Set<string>;
  private readonly valueColumns: number[];
  private readonly opensWithComments: boolean;

  constructor(
    private readonly layout: Layout,
    private readonly options: CsvOptions,
  ) {
    this.header = layout.names.slice(0, extentOf(layout.names)).map(foldName);
    this.headerNames = new Set(this.header.filter(Boolean));
    this.topLines = new Set(layout.topLines);
    this.firstCells = firstCellsOf(layout);
    this.valueColumns = valueColumnsOf(layout);
    this.opensWithComments = topCellsOf(layout).some((cells) => extentOf(cells) === 1 && isCommentLine(cells[0]!));
  }

  /** Starts on rows that count their lines from `firstLine`. */
  restart(state: ClassifierState, firstLine = 0): void {
    Object.assign(this, { state: { ...state }, firstLine, namedLines: false, held: [] });
  }

  /** Holds back the last rows, which may turn out to be a footer. */
  push(rows: Row[]): Verdict[] {
    const all = this.held.concat(rows);
    let keepFrom = all.length;
    for (let kept = 0; keepFrom > 0 && kept <= (this.options.skip_footer ?? MAX_FOOTER_ROWS);) {
      if (!isBlankRow(all[--keepFrom]!)) kept++;
    }
    const verdicts = all.slice(0, keepFrom).map((row, index) => this.judge(row, () => all[index + 1]));
    // Hold only the first of consecutive blank rows: the rest add no information, and must not pile up in memory.
    this.held = all.slice(keepFrom).filter((row, index, kept) => {
      const repeats = index > 0 && this.isGap(row) && this.isGap(kept[index - 1]!);
      if (repeats) verdicts.push({ row, is: "blank" });
      return !repeats;
    });
    return verdicts;
  }

  end(): Verdict[] {
    const { held } = this;
    const footerRows = this.options.skip_footer;
    const footer = new Set<Row>();
    for (let index = held.length - 1; index >= 0; index--) {
      const row = held[index]!;
      if (isBlankRow(row) || row.flaw === "comment") continue;
      if (footerRows === undefined && hasTotalLabel(row)) row.doubt = "total";
      if (footerRows === undefined ? !this.isFooterAt(index) : footer.size >= footerRows) break;
      footer.add(row);
    }
    return held.map((row, index) => (footer.has(row) ? { row, is: "passed" } : this.judge(row, () => held[index + 1])));
  }

  private isFooterAt(index: number): boolean {
    const { held, layout } = this;
    const followsBlank = index > 0 && isBlankRow(held[index - 1]!);
    return (
      this.isComment(held[index]!) ||
      isFooter(held[index]!, followsBlank, layout) ||
      isInClosingNotes(held, index, layout)
    );
  }

  /** Whether a row is a comment, though the config names no mark. */
  private isComment(row: Row): boolean {
    const { comment, dialect, width } = this.layout;
    if (comment !== undefined || width === 1) return false;
    const line = rawOf(row);
    if (line.startsWith("#") && isCommentLine(line) && (row.cells.length < width || isAligned(dialect))) return true;
    return this.opensWithComments && /^"?#/.test(line) && isCommentCell(row);
  }

  judge(row: Row, next: () => Row | undefined): Verdict {
    const { state } = this;
    if (this.isGap(row)) {
      state.followsBlank = true;
      return { row, is: "blank" };
    }
    const verdict = this.judgeContent(row, next);
    // A rejected one-cell row may be a title, so the header below it still counts as following the blank row.
    state.followsBlank &&= verdict.is === "reject" && filledCells(row).length === 1;
    if (row.flaw === "open-quote") state.openQuoteLine = this.firstLine + row.line;
    if (verdict.is === "full" || verdict.is === "surplus") state.openQuoteLine = undefined;
    state.seenData ||= verdict.is !== "passed";
    return verdict;
  }

  /** In a table of one column, `""` is how a null is written. */
  private isGap(row: Row): boolean {
    return isBlankRow(row) && !(this.layout.names.length === 1 && rawOf(row) === '""');
  }

  private judgeContent(row: Row, next: () => Row | undefined): Verdict {
    const { state, layout } = this;
    const reject = (reason: string, retryable = true): Verdict => ({ row, is: "reject", reason, retryable });
    if (row.flaw === "comment") return { row, is: "passed" };
    if (row.flaw === "too-wide") return reject(`it has more cells than the limit of ${LIMITS.columns}`, false);
    if (row.flaw && !state.otherTable) return reject("a quote opens a cell and does not close it");

    if (!state.otherTable && this.isComment(row)) return { row, is: "passed" };

    const count = row.cells.length;
    const isShort = count < layout.width;
    if (isClean(state) && !state.followsBlank && this.isUsual(count) && this.isPlainData(row)) {
      if (extentOf(row.cells) <= layout.names.length) return { row, is: "full" };
    }
    if (this.repeatsHeader(row)) {
      state.otherTable = undefined;
      return { row, is: "passed" };
    }
    if (layout.width > 1 && this.topLines.has(rawOf(row))) return { row, is: "passed" };

    if (state.otherTable && this.isUsual(count) && !this.isUsual(state.otherTable.cells)) state.otherTable = undefined;
    if (!state.otherTable && this.opensTable(row, state.followsBlank, next)) {
      state.otherTable = { line: this.firstLine + row.line, cells: count };
      this.namedLines = true;
    }
    if (state.otherTable) {
      const advice = "csv.skip_rows reads that table instead, and csv.one_table reads both as one";
      return reject(
        `it belongs to a second table, whose header is on line ${state.otherTable.line} (${advice})`,
        false,
      );
    }
    const below = state.followsBlank && filledCells(row).length === 1 ? next() : undefined;
    if (below && !this.repeatsHeader(below) && this.opensTable(below, true, () => undefined)) {
      return reject("it is the title of a second table", false);
    }
    const couldBeHeader = state.seenData && state.followsBlank && count > 1 && !this.options.one_table;
    if (couldBeHeader && row.cells.every((cell) => isLabel(cell) || isYear(cell))) row.doubt = "header";

    const cells = (): string => `it has ${plural(count, "cell")}, and the table has ${plural(layout.width, "column")}`;
    const isShifted = layout.endsEmpty && count > layout.usualCells && extentOf(row.cells) === layout.names.length;
    if (isShifted || extentOf(row.cells) > layout.names.length)
      return reject(layout.dialect.widths ? "it goes on after the last of csv.widths" : cells(), !isShifted);
    if (!isShort) return { row, is: count > layout.usualCells ? "surplus" : "full" };
    if (!row.ended) return reject(`${cells()}; with no line end, the file may be cut short`, false);
    if (isAligned(layout.dialect)) {
      if (isRule(row)) return { row, is: "passed" };
      // Unlike a separator, spaces do not show which cell is missing.
      const why = layout.dialect.widths ? "it does not keep to the columns of the first rows" : cells();
      return reject(`${why}; csv.widths says where each cell stands`);
    }
    this.namedLines ||= state.openQuoteLine !== undefined;
    if (state.openQuoteLine !== undefined)
      return reject(`${cells()}; it may be the rest of the cell left open on line ${state.openQuoteLine}`, false);
    return { row, is: "short" };
  }

  private isUsual(cells: number): boolean {
    return cells >= this.layout.width && cells <= this.layout.usualCells;
  }

  /** Whether a row is clearly data. The fast path makes the same test on bytes. */
  private isPlainData({ cells }: Row): boolean {
    const values = this.valueColumns.map((index) => cells[index] ?? "");
    if (values.some(Boolean) && !values.some((cell) => /^ *[\d-]/.test(cell))) return false;
    return !this.firstCells.has(foldName(cells[0]!));
  }

  private repeatsHeader({ cells }: Row): boolean {
    // In a single column of text, the name may be a value too.
    if (this.header.length < 2 && !this.layout.kinds[0]) return false;
    return (
      this.header.length > 0 &&
      extentOf(cells) === this.header.length &&
      this.header.every((name, index) => name === foldName(cells[index]!))
    );
  }

  private opensTable(row: Row, followsBlank: boolean, next: () => Row | undefined): boolean {
    const { kinds, width } = this.layout;
    if (!this.state.seenData || this.options.one_table || !filledCells(row).every(isLabel)) return false;
    const names = filledCells(row).map(foldName);
    if (names.length < 2 || new Set(names).size < names.length) return false;
    const shared = names.filter((name) => this.headerNames.has(name)).length;
    const count = row.cells.length;
    const isUsual = this.isUsual(count);
    const hasKnownNames = shared >= 2 && shared * 2 >= names.length;
    if ((followsBlank || !isUsual) && hasKnownNames) return true;
    if (!hasKnownNames && !mayBeNames(row)) return false;

    if (isUsual) {
      const overValues = row.cells.filter((cell, index) => kinds[index] && /^\s*\p{L}/u.test(cell)).length;
      if (hasKnownNames) return overValues > 0 || (shared === names.length && shared > 2);
      const overAllValues = overValues === kinds.filter(Boolean).length && overValues >= Math.min(3, width);
      const standsOut = followsBlank || shared > 0 ? overValues > 0 : overAllValues;
      return standsOut && !this.tableGoesOn(row, followsBlank, next());
    }
    const below = next();
    if (count < width && this.layout.isSparse && this.tableGoesOn(row, followsBlank, below)) return false;
    const headsRows = below ? below.cells.length === count : followsBlank;
    return headsRows && (followsBlank || (below !== undefined && !hasNoValues(below)));
  }

  /** Whether the row below a row of only text belongs to this table, so that the text is no header. */
  private tableGoesOn(row: Row, followsBlank: boolean, below: Row | undefined): boolean {
    const { kinds, isSparse } = this.layout;
    if (below && misfits(below, kinds) > 0) return false;
    const hasUnnamedCell = below !== undefined && extentOf(below.cells) > extentOf(row.cells);
    return hasUnnamedCell || (isSparse === true && !followsBlank);
  }
}
