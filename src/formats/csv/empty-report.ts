import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import { isLabel } from "./cell-heuristics.js";
import { saysNoRows } from "./footer.js";

// An empty report may have no header either. Its title would be mistaken for the header, and its notes for records.

const MAX_BYTES = 2048;
const MAX_LINES = 8;
const SEPARATOR = /[,;|\t]/;
const YEAR = /\b(?:19|20)\d\d\b/;
const ZERO_TOTAL =
  /^(?:(?:grand )?total|sum|summe|count|rows|records)[:,;|\t ]+0(?:[.,]0+)?(?:[,;|\t]+0(?:[.,]0+)?)*$/i;
const ZERO_ROWS = /^\W*0 (?:rows|records|results)\b/i;
const STAMP = /^(?:report )?(?:generated|exported|printed|created)\b.*\b(?:19|20)\d\d\b/i;
/** `Period: May 2026`, `Page 1 of 1` or `End of report`. */
const DETAIL = /^\p{L}[\p{L} ]*:[\s,;|]|^page \d+ of \d+$|^\W*end of report\W*$/iu;

/** Whether `text`, a whole file, is a title and notes with no table. Fails a file that may as well be one column. */
export function isEmptyReport(text: Buffer, readContext: ReadContext): boolean {
  const { delimiter, header, widths } = readContext.options.csv ?? {};
  const isDeclared = delimiter === "" || header === false || (Array.isArray(header) && header.length === 1);
  if (isDeclared || widths || text.length > MAX_BYTES) return false;
  const lines = text
    .toString()
    .split(/\r*\n|\r/)
    .map(withoutPadding);
  const [title = "", ...below] = lines.filter(Boolean);
  if (below.length === 0 || below.length >= MAX_LINES || !isTitleLine(title)) return false;

  const notes = below.map(withoutQuotes);
  const others = notes.filter((line) => !saysEmpty(line) && !STAMP.test(line) && !DETAIL.test(line));
  const emptyAt = lines.findLastIndex((line) => saysEmpty(withoutQuotes(line)));
  const saysSo = notes.some(saysEmpty);
  const known = readContext.inferred.columns ?? [];
  const names = new Set([title, ...title.split(SEPARATOR)].map((name) => foldName(withoutQuotes(name))));
  const isNamed = (name: string): boolean => names.has(foldName(name));
  const column = known.find(({ name }) => isNamed(name));
  // In a column of text, "No data available" may be a value.
  if (column) return saysSo && others.length === 0 && names.size === 1 && (column.type ?? "string") !== "string";
  if ([...Object.keys(readContext.options.columns ?? {}), ...(readContext.fields ?? [])].some(isNamed)) return false;

  const expectsColumns = known.length > 1;
  if (others.length === 0 && saysSo) return true;
  const hasOneStamp = others.length === 0 && notes.filter((line) => STAMP.test(line)).length === 1;
  const hasMoreTitles = saysSo && others.every(isTitleLine) && (expectsColumns || lines[emptyAt - 1] === "");
  if (hasOneStamp && expectsColumns) return true;
  if (!hasOneStamp && !hasMoreTitles) return false;
  throw new HarvesterError(
    "FORMAT_MISMATCH",
    `it may be an empty report under the title ${quote(withoutQuotes(title), 40)}, or a table of one column`,
    'If it is a report, remove it from this pipeline\'s files. If it is a table, set csv.delimiter to "".',
  );
}

/** One cell of words, or a name and a period such as `Report;May 2026`. Excel pads either with separators. */
export function isTitleLine(line: string): boolean {
  const text = withoutPadding(line);
  const cells = /^"[^"]*"$/.test(text) ? [withoutQuotes(text)] : text.split(SEPARATOR);
  if (!cells.every(isLabel)) return false;
  return cells.length === 1 || (cells.length === 2 && YEAR.test(cells[1]!));
}

function saysEmpty(line: string): boolean {
  return ZERO_TOTAL.test(line) || ((saysNoRows(line) || ZERO_ROWS.test(line)) && !/[,;|\t]\S/.test(line));
}

function withoutPadding(line: string): string {
  return line.replace(/(?<![,;|\s])[,;|\s]+$/, "").trim();
}

function withoutQuotes(line: string): string {
  return line.replace(/^"([^"]*)"$/, "$1");
}
