import { LIMITS } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { plural, quote } from "../../lib/words.js";
import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { countLineBreaks, CR, LF, lineEnd, nextLine } from "../ascii.js";
import { type Head, headOf } from "../content.js";
import { type Notify, type ReadContext, tooManyColumns } from "../read-context.js";
import type { Text } from "../text.js";
import { unmarkText } from "../values/sheet-cells.js";
import { isAligned } from "./aligned-cells.js";
import { countAlignedPreamble, guessAligned } from "./aligned-layout.js";
import {
  columnKinds,
  extentOf,
  filledCells,
  hasNoValues,
  isBlankRow,
  isCommentLine,
  isEmpty,
  isRule,
  mostCommon,
} from "./cell-heuristics.js";
import { guessDialect } from "./dialect.js";
import { isEmptyReport } from "./empty-report.js";
import { findEmptyTable } from "./empty-table.js";
import { countPreamble, countSubheaders, doubtHeader, isHeader, withoutHeaderRows } from "./header.js";
import { checkIsTable } from "./prose.js";
import { findRecordTypes } from "./record-types.js";
import { GUESSED_CELL_BYTES, rawOf, type Row, RowSplitter, type RowStart, sampleRows } from "./rows.js";
import type { Layout } from "./table-layout.js";
import { countRowsAboveMainTable, ownRows } from "./tables.js";

type PassOver = (line: number, text: string) => void;

const SAMPLE_ROWS = 300;
const SAMPLE_CELLS = 100_000;
const MIN_SAMPLE_LINES = 10;
/** A table with a smaller share of filled cells is sparse. */
const DENSE_SHARE = 0.75;

export async function findLayout(
  text: Text,
  readContext: ReadContext,
  passOver: PassOver,
  known?: CsvDialect,
): Promise<Layout> {
  const notices: Parameters<Notify>[] = [];
  const notify: Notify = (...notice) => notices.push(notice);
  const layout = await guessLayout(text, { ...readContext, notify }, passOver, known);
  // Notices are held until here, so that none is sent for a file that turns out not to be a table.
  for (const notice of notices) readContext.notify(...notice);
  return layout;
}

async function guessLayout(
  text: Text,
  readContext: ReadContext,
  passOver: PassOver,
  known?: CsvDialect,
): Promise<Layout> {
  const options = { ...readContext.options.csv, ...known };
  const { bytes: sample, complete } = await sampleOf(text, options.skip_rows ?? 0);
  const from = skipTopLines(sample, options, passOver);
  const empty = complete ? findEmptyTable(sample, from, options, readContext.inferred.columns) : undefined;
  if (empty) Object.assign(options, { delimiter: empty.delimiter, header: true });
  else if (complete && isEmptyReport(sample.subarray(from.offset), readContext)) return noTable(sample, from, passOver);
  const dialect = known ?? findDialect(sample, from, options, readContext);

  const splitter = new RowSplitter(dialect, options.comment);
  const firstRows = sampleRows(sample, RowSplitter.forGuesses(dialect, options.comment), from, 5);
  const firstWidth = Math.max(1, ...firstRows.map((row) => row.cells.length));
  const sampled = sampleRows(sample, splitter, from, Math.min(SAMPLE_ROWS, Math.ceil(SAMPLE_CELLS / firstWidth) + 5));
  const afterBlank = new Set(sampled.filter((_, index) => index > 0 && isBlankRow(sampled[index - 1]!)));
  const rows = sampled.filter((row) => !isBlankRow(row));
  if (rows[0]?.flaw === "too-wide") throw tooManyColumns();

  const followsBlank = (row: Row): boolean => afterBlank.has(row);
  const ofRecordTypes = empty ? undefined : findRecordTypes(sample, from, rows, dialect, readContext);
  if (ofRecordTypes) return ofRecordTypes;

  const countTop = (): number => {
    if (empty) return rows.findIndex((row) => row.line === empty.headerLine);
    if (options.skip_rows !== undefined)
      return Math.max(
        0,
        rows.findIndex((row) => row.flaw !== "comment"),
      );
    const preamble = isAligned(dialect)
      ? countAlignedPreamble(rows, followsBlank, dialect)
      : countPreamble(rows, followsBlank, options.comment === undefined);
    const titles = withoutHeaderRows(preamble, rows, options.header_rows);
    if (options.one_table || options.header === false || Array.isArray(options.header)) return titles;
    return titles + countRowsAboveMainTable(rows.slice(titles), followsBlank, readContext);
  };
  const top = rows.splice(0, countTop());
  for (const row of top) passOver(row.line, rawOf(row));
  const isComment = (row: Row): boolean =>
    options.comment === undefined && row.cells.length === 1 && isCommentLine(rawOf(row));
  const header = takeHeader(rows, options, dialect, readContext, passOver);
  const above = [...top, ...header.rows];

  const data = ownRows(rows, followsBlank).filter((row) => !row.flaw && (dialect.delimiter === "" || !isComment(row)));
  const usual = mostCommon(data.map((row) => row.cells.length)).value ?? 1;
  const kinds = columnKinds(data.slice(0, 100));
  const names = header.names ?? namesWithoutHeader(usual, kinds, readContext);
  const quotedHeader = header.rows.some((row) => rawOf(row).startsWith('"'));
  if (header.names) explainSpareColumn(names, usual, data, quotedHeader, readContext.notify);
  if (header.rows.length > 0 && options.header === undefined) doubtHeader(names, data, kinds, readContext);
  reportDialect(dialect, names, options, readContext.notify);

  const last = above.at(-1);
  const start = last
    ? { offset: nextLine(sample, last.end), line: last.line + 1 + countLineBreaks(sample, last.start, last.end) }
    : from;
  const isWhole = complete && nextLine(sample, sampled.at(-1)?.end ?? sample.length) === sample.length;
  const layout: Layout = {
    dialect,
    comment: options.comment,
    start,
    names,
    hasHeader: header.rows.length > 0,
    width: extentOf(names) || Math.max(1, ...data.map((row) => Math.min(names.length, extentOf(row.cells)))),
    commonCells: data.length > 0 ? usual : names.length,
    usualCells: Math.max(usual, names.length),
    kinds,
    isSparse: data.reduce((sum, row) => sum + filledCells(row).length, 0) < DENSE_SHARE * data.length * names.length,
    endsEmpty:
      data.length >= 10 && data.filter((row) => !isEmpty(row.cells[names.length - 1])).length <= data.length / 10,
    topLines: above.map(rawOf),
    sample: { rows: data.map((row) => row.cells.map((cell) => cell.slice(0, GUESSED_CELL_BYTES))), isWhole },
  };
  if (!dialect.isSheet) checkIsTable(sample.subarray(from.offset), layout, readContext);
  return layout;
}

function findDialect(sample: Buffer, from: RowStart, options: CsvOptions, readContext: ReadContext): CsvDialect {
  const dialect = guessDialect(sample, from, options);
  if (options.delimiter !== undefined || options.widths || !["", ","].includes(dialect.delimiter)) return dialect;
  return guessAligned(sample, from, dialect.delimiter, readContext) ?? dialect;
}

/** The layout of an empty report: skips every line, and gives a table with no rows whose header is the title. */
function noTable(text: Buffer, from: RowStart, passOver: PassOver): Layout {
  const dialect: CsvDialect = { delimiter: "", quote: "", escape: "double", trim: false };
  const rows = sampleRows(text, new RowSplitter(dialect), from, SAMPLE_ROWS).filter((row) => !isBlankRow(row));
  for (const row of rows) passOver(row.line, rawOf(row));
  return {
    dialect,
    start: { offset: text.length, line: from.line + countLineBreaks(text, from.offset) },
    names: [rawOf(rows[0]!)],
    hasHeader: true,
    isEmptyReport: true,
    width: 1,
    usualCells: 1,
    commonCells: 1,
    kinds: [],
    topLines: [],
    sample: { rows: [], isWhole: true },
  };
}

/** The start of the text, in whole lines, and enough of them to judge by. */
async function sampleOf(text: Text, skippedLines: number): Promise<Head> {
  let head = text.head;
  const isEnough = ({ bytes, complete }: Head): boolean =>
    complete || bytes.length > LIMITS.recordBytes || countLineBreaks(bytes) > skippedLines + MIN_SAMPLE_LINES;
  while (!isEnough(head)) head = await headOf(text.chunks(), Math.min(4 * head.bytes.length, LIMITS.recordBytes + 1));
  if (head.complete) return head;
  const lastBreak = Math.max(head.bytes.lastIndexOf(LF), head.bytes.lastIndexOf(CR, -2));
  return { bytes: lastBreak < 0 ? head.bytes : head.bytes.subarray(0, lastBreak + 1), complete: false };
}

/** Passes over `skip_rows` lines and Excel's `sep=` line, whose delimiter goes into `options`. */
function skipTopLines(sample: Buffer, options: CsvOptions, passOver: PassOver): RowStart {
  const place = { offset: 0, line: 1 };
  const separator = /^"?sep=([\t -~])"?[,;\t ]*(?:[\r\n]|$)/i.exec(sample.toString("utf8", 0, 200))?.[1];
  options.delimiter ??= separator;
  const skipped = Math.max(options.skip_rows ?? surplusComments(sample, options), separator ? 1 : 0);
  for (; place.line <= skipped; place.line++) {
    if (place.offset >= sample.length) {
      const message = `it has no header within reach after the ${plural(options.skip_rows ?? 1, "line")} to skip`;
      throw new HarvesterError("CSV_NO_TABLE", message, "Lower csv.skip_rows.");
    }
    const end = lineEnd(sample, place.offset);
    if (end > place.offset) passOver(place.line, sample.toString("utf8", place.offset, end));
    place.offset = nextLine(sample, end);
  }
  return place;
}

/**
 * How many leading comment lines to skip, so that they do not fill the sample. The last five stay, for header
 * detection.
 */
function surplusComments(sample: Buffer, { comment }: CsvOptions): number {
  const isComment = (line: string): boolean =>
    comment === undefined ? /^#(?:[#\s]|[,;]*$)/.test(line) : comment !== "" && line.startsWith(comment);
  let lastComment = 0;
  for (let at = 0, line = 1; at < sample.length; at = nextLine(sample, lineEnd(sample, at)), line++) {
    const text = sample.toString("utf8", at, lineEnd(sample, at));
    if (isComment(text)) lastComment = line;
    else if (/[^,;\s]/.test(text)) break;
  }
  return Math.max(0, lastComment - 5);
}

/** Removes the header's rows from `rows`. */
function takeHeader(
  rows: Row[],
  { header, header_rows }: CsvOptions,
  { isSheet }: CsvDialect,
  { inferred, notify }: ReadContext,
  passOver: PassOver,
): { rows: Row[]; names?: string[] } {
  const [first, ...below] = rows;
  const given = Array.isArray(header) ? [...header] : undefined;
  if (!first || header === false || first.flaw === "comment") return { rows: [], names: given };
  if (first.flaw === "too-wide") throw tooManyColumns();
  if (first.flaw && !given) {
    const message = `the header on line ${first.line} has a quote that is not closed: ${quote(rawOf(first))}`;
    throw new HarvesterError("CSV_HEADER_DAMAGED", message, 'Correct the line, or set csv.quote to "".');
  }
  const declared = header === true || header_rows !== undefined;
  const known = given?.map((name) => ({ name }));
  const found = (): boolean =>
    known
      ? isHeader(first, below, known, false) && !below.every(hasNoValues)
      : isHeader(first, below, inferred.columns, inferred.header);
  if (!declared && !found()) return { rows: [], names: given };

  const taken = rows.splice(0, header_rows ?? 1);
  const width = Math.max(...taken.map((row) => row.cells.length));
  const names = Array.from({ length: width }, (_, index) =>
    taken
      .map((row) => row.cells[index] ?? "")
      .map((cell) => (isSheet ? unmarkText(cell) : cell).trim())
      .filter((cell) => !isEmpty(cell))
      .join(" "),
  );
  const unused = given ? [...taken] : [];
  const subheaders = header_rows === undefined ? rows.splice(0, countSubheaders(rows)) : [];
  unused.push(...subheaders);
  taken.push(...subheaders);
  if (subheaders.filter((row) => !isRule(row)).length > 1) {
    const what = `The ${subheaders.length} rows under the header seem to describe the columns, and are passed over.`;
    notify(
      "CSV_HEADER_ROWS",
      `${what} To join them into the names, set csv.header_rows to ${taken.length}. If they are records, set it to 1.`,
    );
  }
  for (const row of unused) passOver(row.line, rawOf(row));
  return { rows: taken, names: given ?? names };
}

function namesWithoutHeader(
  width: number,
  kinds: Layout["kinds"],
  { options, inferred, notify }: ReadContext,
): string[] {
  const blank = Array<string>(width).fill("");
  if (options.csv?.header === false) return blank;
  const known = inferred.columns ?? [];
  const fits =
    known.length === width && known.every(({ type = "string" }, index) => type === "string" || type === kinds[index]);
  const source = fits ? "those of earlier files" : "column_1, column_2 and so on";
  notify(
    "CSV_NO_HEADER",
    `The first row looks like data, so the names are ${source}. If it is a header, set csv.header to true.`,
  );
  return fits ? known.map(({ name }) => name) : blank;
}

/** Deals with a header that is one cell shorter than the rows. */
function explainSpareColumn(names: string[], usual: number, data: Row[], quotedHeader: boolean, notify: Notify): void {
  if (usual <= names.length) return;
  // R's write.table quotes the header and each row's own name, and has no name for that column.
  const isNamed = (row: Row): boolean =>
    row.cells.length === usual && rawOf(row).startsWith('"') && !isEmpty(row.cells[0]);
  const distinct = new Set(data.map((row) => row.cells[0])).size === data.length;
  if (
    usual === names.length + 1 &&
    quotedHeader &&
    distinct &&
    data.every(isNamed) &&
    !data.every((row) => isEmpty(row.cells.at(-1)))
  ) {
    names.unshift("");
    notify("CSV_ROW_NAMES", "The header lacks one name, as in R's files with row names. Those are kept as column_1.");
    return;
  }
  const counts = `The header has ${plural(names.length, "name")}, and most rows have ${plural(usual, "cell")}.`;
  notify("CSV_HEADER_SHORT", `${counts} If the header lacks a separator, values stand under the wrong names.`);
}

function reportDialect(dialect: CsvDialect, names: string[], options: CsvOptions, notify: Notify): void {
  const { delimiter, quote: mark, escape, trim, widths } = dialect;
  const guessed = (what: string, setting: string): void =>
    notify("CSV_DIALECT_GUESSED", `${what} If not, set csv.${setting}.`);
  if (isAligned(dialect)) {
    if (options.delimiter !== undefined || options.widths) return;
    const found = widths
      ? `Columns seem to have the widths [${widths.join(", ")}].`
      : "Spaces seem to separate the cells.";
    guessed(found, 'widths, or set csv.delimiter to "" for one column');
    return;
  }
  if (options.delimiter === undefined && delimiter === "" && /[\s:~^,;|]/.test(names[0] ?? "")) {
    guessed(
      "No comma, semicolon, tab or pipe separates the cells, so the file is taken to have one column.",
      "delimiter",
    );
  }
  if (options.quote === undefined && mark === "'") guessed("Cells seem to be quoted with apostrophes.", "quote");
  if (options.escape === undefined && escape === "backslash")
    guessed("Quotes seem to be escaped with a backslash.", "escape");
  if (options.trim === undefined && trim)
    guessed("Spaces around unquoted cells seem to be padding, and are removed.", "trim");
}
