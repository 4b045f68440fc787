import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { alignedDialect, WHITESPACE } from "./aligned-cells.js";
import { filledCells, hasNoValues, isBlankRow, isCommentLine, kindOf, mostCommon } from "./cell-heuristics.js";
import { rawOf, type Row, RowSplitter, type RowStart, sampleRows } from "./rows.js";

// On a tie the comma loses, since it is the one that also turns up inside values.
export const DELIMITERS = ["\t", ";", "|", ","];
const SAMPLE_ROWS = 100;
const TOP_ROWS = 20;

interface Trial {
  dialect: CsvDialect;
  rows: Row[];
  score: number;
}

/**
 * Guesses the dialect options that the config leaves unset: parses the first rows with each candidate, and keeps the
 * most regular result.
 */
export function guessDialect(sample: Buffer, from: RowStart, options: CsvOptions): CsvDialect {
  if (options.widths || options.delimiter === WHITESPACE) return alignedDialect(options.widths, options.quote);
  const attempt = (dialect: CsvDialect): Trial => {
    const all = sampleRows(sample, RowSplitter.forGuesses(dialect, options.comment), from, SAMPLE_ROWS);
    const content = all.filter((row) => !isBlankRow(row) && row.flaw !== "comment");
    const uncommented = content.filter((row) => !isCommentLine(rawOf(row)));
    const rows = uncommented.length > 0 ? uncommented : content;
    return { dialect, rows, score: scoreOf(rows) };
  };
  const base = { quote: options.quote ?? '"', escape: options.escape ?? "double", trim: false };

  let best: Trial;
  if (options.delimiter !== undefined) {
    best = attempt({ ...base, delimiter: options.delimiter });
  } else {
    const trials = DELIMITERS.filter((delimiter) => sample.includes(delimiter, from.offset))
      .map((delimiter) => attempt({ ...base, delimiter }))
      .filter(splitsIntoColumns);
    best = trials.toSorted((a, b) => b.score - a.score)[0] ?? attempt({ ...base, delimiter: "" });
  }

  if (options.quote === undefined && !best.rows.some((row) => rawOf(row).startsWith('"'))) {
    // Judged by the header, since data cells may be wrapped in apostrophes on purpose.
    const header = best.rows.find((row) => filledCells(row).length > 1);
    const wrapped = header?.cells.filter((cell) => /^\s*'[^']+'\s*$/.test(cell)) ?? [];
    if (wrapped.length > 1) best = attempt({ ...best.dialect, quote: "'" });
  }
  if (options.escape === undefined && best.dialect.quote && sample.includes(`\\${best.dialect.quote}`)) {
    const escaped = attempt({ ...best.dialect, escape: "backslash" });
    if (strayQuotes(escaped) < strayQuotes(best)) best = escaped;
  }
  return { ...best.dialect, trim: options.trim ?? isPadded(best) };
}

function scoreOf(rows: Row[]): number {
  const top = rows.slice(0, TOP_ROWS);
  const split = top.filter((row) => row.cells.length > 1 || row.flaw === "too-wide");
  const cells = split.flatMap((row) => row.cells.slice(0, 50));
  const typedShare = cells.filter(kindOf).length / (cells.length || 1);
  return (2 * split.length) / (top.length || 1) + regularity(rows).share + typedShare / 20;
}

function regularity(rows: Row[]): { width: number; share: number } {
  const { value = 0, count } = mostCommon(rows.filter((row) => row.cells.length > 1).map((row) => row.cells.length));
  return { width: value, share: count / (rows.length || 1) };
}

/** False when the separator is better explained as part of the values of one column. */
function splitsIntoColumns({ dialect, rows }: Trial): boolean {
  const [first, ...rest] = rows;
  if (!first) return false;
  if (first.cells.length > 1 || rows.some((row) => row.flaw === "too-wide")) return true;
  const split = rest.filter((row) => row.cells.length > 1);
  const { width, share } = regularity(rest.slice(rest.indexOf(split[0]!)));
  if (endsInTable(rest)) return true;
  if (split.length === 0 || share < 0.5) return false;
  if (dialect.delimiter !== ",") return split.length > 1;
  // Under a one-cell line, `12,5` and `Smith, Ann` are values, unless a header of that width says otherwise.
  if (split.every((row) => kindOf(rawOf(row)) === "number")) return false;
  const confirmed = hasNoValues(split[0]!) && !split.every(hasNoValues);
  const prose = split.every((row) => row.cells.slice(1).every((cell) => cell.startsWith(" ")));
  return confirmed || (split.length > 1 && (!prose || width > 3));
}

/** Whether the last rows are alike and hold several values each, however much text stands above them. */
function endsInTable(rows: Row[]): boolean {
  const last = rows.slice(-2);
  const isRecord = (row: Row): boolean =>
    row.cells.length === last[0]!.cells.length && row.cells.filter(kindOf).length > 2 && !kindOf(rawOf(row));
  return last.length === 2 && last.every(isRecord);
}

/** Rows that are damaged, or keep a quote at the start of a cell. */
function strayQuotes({ dialect: { quote }, rows }: Trial): number {
  const isStray = (cell: string): boolean => cell.startsWith(quote) && cell.includes(`\\${quote}`);
  const { width } = regularity(rows);
  return rows.filter((row) => row.flaw || row.cells.length !== (width || 1) || row.cells.some(isStray)).length;
}

/** Whether spaces around cells are the file's layout, as in `a, b, c` or aligned columns, and not part of values. */
function isPadded({ dialect: { delimiter, quote }, rows }: Trial): boolean {
  const table = rows.filter((row) => row.cells.length > 1 || delimiter === "").slice(0, TOP_ROWS);
  const isPaddedRow = (row: Row): boolean => {
    const pieces = quote ? rawOf(row).split(quote) : [rawOf(row)];
    const unquoted = pieces.filter((_, index) => index % 2 === 0).join("x");
    return (delimiter ? unquoted.split(delimiter) : [unquoted]).some((cell) => /^ | $/.test(cell));
  };
  return table.length > 0 && isPaddedRow(table[0]!) && table.filter(isPaddedRow).length >= 0.8 * table.length;
}
