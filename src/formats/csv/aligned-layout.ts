import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import { alignedDialect, WHITESPACE } from "./aligned-cells.js";
import {
  columnKinds,
  filledCells,
  hasNoValues,
  isBlankRow,
  isCommentLine,
  isLabel,
  isRule,
  kindOf,
  mostCommon,
} from "./cell-heuristics.js";
import { misfits } from "./header.js";
import { rawOf, type Row, RowSplitter, type RowStart, sampleRows } from "./rows.js";

// Recognises a table that is laid out with spaces, and tells its rows from the titles above them.

const SAMPLE_ROWS = 1000;
const SAMPLE_BYTES = 256 * 1024;
const MAX_HEADER_ROWS = 4;
/** The share of the rows that must keep to a layout. The others are damaged. */
const REGULAR_SHARE = 0.9;
const WIDE_GAP = /\S\s{2,}\S/;

/**
 * The dialect of space-aligned text, if the sample can hardly be anything else. `delimiter` is the one that was found,
 * which may be no more than a decimal comma or a title's.
 */
export function guessAligned(
  sample: Buffer,
  from: RowStart,
  delimiter: string,
  readContext: ReadContext,
): CsvDialect | undefined {
  const { options, inferred } = readContext;
  if (!sample.includes(" ", from.offset)) return undefined;
  const byWords = alignedDialect(undefined, options.csv?.quote);
  const splitter = RowSplitter.forGuesses(byWords, options.csv?.comment);
  const isExpected = inferred.delimiter === WHITESPACE;
  const count = delimiter === "" ? SAMPLE_ROWS : SAMPLE_ROWS / 10;
  const all = sampleRows(sample.subarray(0, from.offset + SAMPLE_BYTES), splitter, from, count);
  const rows = all.filter((row) => !row.flaw && !isBlankRow(row) && (row.ended || row.end === sample.length));
  const isSeparated = (row: Row): boolean => delimiter !== "" && withoutValues(row).includes(delimiter);
  if (rows.filter(isSeparated).length > rows.length / 2 || expectsOneColumn(rows, readContext)) return undefined;

  const body = bodyOf(rows);
  if (body.length === 0) return isExpected && delimiter === "" ? byWords : undefined;
  const above = rows.slice(0, rows.indexOf(body[0]!)).filter((row) => !isRule(row) && !isCommentLine(rawOf(row)));
  const { value: width = 0, count: regular } = mostCommon(body.map((row) => row.cells.length));
  // A row of units under the header may have gaps.
  const isFullHeader = (row: Row): boolean => row.cells.length === width && WIDE_GAP.test(rawOf(row));
  const names = above.filter(hasNoValues);
  const header = names.slice(-2).findLast(isFullHeader) ?? names.at(-1);
  if (header ? isSeparated(header) : body.some(isSeparated)) return undefined;
  const isRegular = regular >= REGULAR_SHARE * body.length && (isExpected || showsColumns(body, header, width));
  const isNamed = !header || header.cells.length === width;
  const namedWidths = widthsOf(body, header);
  // A line that names no columns may be the header of one column of addresses, and a comma may be a separator.
  const hasOtherReading = header ? !namedWidths && !isFullHeader(header) : delimiter !== "";
  const isAmbiguous = hasOtherReading && columnKinds(body).filter(Boolean).length < 3;
  if (isAmbiguous && !isExpected && !(header && isNamed && isRegular)) return undefined;
  const widths = namedWidths ?? (isRegular ? undefined : widthsOf(body));
  // Names and values may all have two words, as `site name` and `North Ridge` do.
  const hasPhrases = (row: Row): boolean =>
    rawOf(row).trim().split(/ {2,}/).length === widths?.length && widths.length < width;
  if (isRegular && isNamed && regular === body.length && !(header && [header, ...body].every(hasPhrases)))
    return byWords;
  if (widths) return { ...alignedDialect(widths), hasGuessedWidths: true };
  return isRegular || (isExpected && delimiter === "") ? byWords : undefined;
}

/** A comma inside a number is no separator. */
function withoutValues({ cells }: Row): string {
  return cells.filter((cell) => !/\d,\d/.test(cell) || !kindOf(cell)).join(" ");
}

function expectsOneColumn(rows: Row[], { options, fields = [], inferred }: ReadContext): boolean {
  const { header } = options.csv ?? {};
  if (inferred.delimiter === "" || (Array.isArray(header) && header.length === 1)) return true;
  const named = new Set([...Object.keys(options.columns ?? {}), ...fields].map(foldName));
  return named.size === 1 && rows.some((row) => named.has(foldName(rawOf(row))));
}

/** The longest run of rows with values. Titles and notes with a year or a date in them are too unlike the rest. */
function bodyOf(rows: Row[]): Row[] {
  const valueCount = (row: Row): number => row.cells.filter(kindOf).length;
  const runs: Row[][] = [[]];
  for (const row of rows) {
    if (isCommentLine(rawOf(row))) continue;
    if (valueCount(row) > 0) runs.at(-1)!.push(row);
    else runs.push([]);
  }
  const longest = runs.reduce((best, run) => (run.length > best.length ? run : best));
  const usual = mostCommon(longest.map(valueCount)).value ?? 0;
  const isAlike = (row: Row): boolean => 2 * valueCount(row) > usual;
  return longest.slice(longest.findIndex(isAlike), longest.findLastIndex(isAlike) + 1);
}

/** Whether the words are columns, and not the parts of an address, a phone number or a time stamp. */
function showsColumns(body: Row[], header: Row | undefined, width: number): boolean {
  const typed = columnKinds(body).filter(Boolean).length;
  const isNamed = header?.cells.length === width;
  if (width < 2 || typed === 0 || (body.length < 2 && !isNamed)) return false;
  if (body.some((row) => kindOf(rawOf(row)))) return false;
  const padded = body.filter((row) => WIDE_GAP.test(rawOf(row))).length;
  if (isNamed && padded > 0 && WIDE_GAP.test(rawOf(header))) return true;
  if (2 * typed <= width) return false;
  if (2 * padded > body.length) return header?.cells.length !== 1 || typed > 2;
  const hasFractions = body.some((row) => row.cells.some((cell) => /^-?\d+\.\d+$/.test(cell)));
  return width > 2 && hasFractions && (isNamed || !header || typed > 3);
}

/** The widths of columns that are set apart by character places which are blank in every row. */
function widthsOf(body: Row[], header?: Row): number[] | undefined {
  const lines = body.map((row) => [...rawOf(row)]);
  const names = header ? [...rawOf(header)] : [];
  if (lines.length < (header ? 1 : 3) || lines.some((line) => line.includes("\t"))) return undefined;
  if (header && !WIDE_GAP.test(rawOf(header))) return undefined;
  const length = Math.max(names.length, ...lines.map((line) => line.length));
  const isFilled = (line: string[], at: number): boolean => (line[at] ?? " ") !== " ";
  const mask = Array.from({ length }, (_, at) => ([names, ...lines].some((line) => isFilled(line, at)) ? "x" : " "));
  const textOf = (line: string[], { start, end }: Span): string => line.slice(start, end).join("").trim();
  const isTyped = (span: Span): boolean => {
    const cells = lines.map((line) => textOf(line, span)).filter(Boolean);
    return cells.filter(kindOf).length * 2 > cells.length;
  };

  const columns: Span[] = [];
  for (const { index, 0: run } of mask.join("").matchAll(/x+/g)) {
    const span = { start: index, end: index + run.length };
    const last = columns.at(-1);
    // Words with one space between them belong together, unless each is a column of values or has its own name.
    const isOwn = header ? textOf(names, span) !== "" && lines.some((line) => textOf(line, span)) : isTyped(span);
    if (last && span.start - last.end === 1 && !isOwn && (header || !isTyped(last))) last.end = span.end;
    else columns.push(span);
  }
  const hasWideGap = columns.some((span, i) => i > 0 && span.start - columns[i - 1]!.end > 1);
  const isPadded = hasWideGap || body.every((row) => WIDE_GAP.test(rawOf(row)));
  if (columns.length < 2 || !isPadded || columns.filter(isTyped).length < (header ? 1 : 2)) return undefined;
  if (header && columns.slice(1).some((span) => textOf(names, span) === "")) return undefined;

  // A gap goes to the column that may grow into it further down: the right one, if its values end at one place.
  const growsLeft = (span: Span): boolean =>
    isTyped(span) && lines.every((line) => isFilled(line, span.end - 1) || textOf(line, span) === "");
  const cuts = columns.slice(1).map((span, i) => {
    const before = columns[i]!;
    if (!growsLeft(span)) return span.start;
    return growsLeft(before) ? before.end : Math.floor((before.end + span.start) / 2);
  });
  return [...cuts, length].map((cut, i) => cut - (cuts[i - 1] ?? 0));
}

interface Span {
  start: number;
  end: number;
}

/**
 * How many rows stand above an aligned table's header. Any title splits into cells here, so the table is found from
 * below: its first record, and then the rows of names on top of that. Corrects the cells of those rows.
 */
export function countAlignedPreamble(rows: Row[], followsBlank: (row: Row) => boolean, dialect: CsvDialect): number {
  const isComment = (row: Row): boolean => row.flaw === "comment" || isCommentLine(rawOf(row));
  const content = rows.filter((row) => !isComment(row));
  const withValues = content.filter((row) => !hasNoValues(row));
  const evidence = withValues.length > 0 ? withValues : content;
  const width = dialect.widths?.length ?? mostCommon(evidence.map((row) => row.cells.length)).value;
  const kinds = columnKinds(evidence.filter((row) => row.cells.length === width));
  const isRecord = (row: Row): boolean =>
    !isComment(row) && !hasNoValues(row) && row.cells.length === width && misfits(row, kinds) === 0;
  const firstRecord = rows.findIndex(isRecord);
  if (firstRecord < 0) return Math.max(0, rows.indexOf(content.find((row) => row.cells.length === width)!));

  // Damaged rows above the first whole one are rows too.
  const isDamaged = (row: Row): boolean =>
    !isComment(row) && !hasNoValues(row) && (!isLabel(row.cells[0]) || 2 * row.cells.filter(kindOf).length >= width!);
  let top = firstRecord;
  while (top > 0 && !followsBlank(rows[top]!) && isDamaged(rows[top - 1]!)) top--;
  const firstRow = top;
  for (let at = firstRow - 1; at >= Math.max(0, firstRow - MAX_HEADER_ROWS); at--) {
    const row = rows[at]!;
    if (isRule(row) || rawOf(row).trim() === "#") continue;
    if (hasNoValues(row)) row.cells = namesIn(row, width!, dialect);
    const mayBeHeader = row.cells.length === width && 2 * filledCells(row).length > width;
    const isRightAbove = rows.slice(at + 1, top).every((between) => isRule(between) || isComment(between));
    if (top === firstRow && !mayBeHeader && !followsBlank(rows[at + 1]!) && !followsBlank(row)) continue;
    if (!mayBeHeader) break;
    const mayBeTitle = top < firstRow || !isRightAbove;
    if (mayBeTitle && (followsBlank(rows[at + 1]!) || isTitleOver(row, rows[top]!))) break;
    top = at;
  }
  return top;
}

/** A header's cells. Its names may stand after a `#`, or not keep to the widths of the columns. */
function namesIn(row: Row, width: number, { widths }: CsvDialect): string[] {
  const words = rawOf(row).trim().replace(/^#\s+/, "").split(/\s+/);
  const overhang =
    widths && row.cells.length > width ? [...rawOf(row)].slice(sum(widths.slice(0, -1))).join("") : undefined;
  // The last name may be longer than its column.
  if (words.length !== width)
    return overhang && WIDE_GAP.test(rawOf(row)) ? [...row.cells.slice(0, width - 1), overhang.trim()] : row.cells;
  if (!widths) return row.cells[0] === "#" || /\u00a0/.test(rawOf(row)) ? words : row.cells;
  const cutsWords = filledCells(row).join(" ").split(/\s+/).length > width;
  return cutsWords || row.cells.length !== width ? words : row.cells;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

/** A title has single spaces where the header is padded, or has values, or fewer cells. */
function isTitleOver(row: Row, header: Row): boolean {
  const isPadded = (each: Row): boolean => WIDE_GAP.test(rawOf(each));
  return (
    (isPadded(header) && !isPadded(row)) || !hasNoValues(row) || filledCells(row).length < filledCells(header).length
  );
}
