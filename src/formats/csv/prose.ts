import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { foldName } from "../drift.js";
import type { ReadContext } from "../read-context.js";
import { isAligned } from "./aligned-cells.js";
import { isCommentLine } from "./cell-heuristics.js";
import { saysNoRows } from "./footer.js";
import type { Layout } from "./table-layout.js";

// Detects prose. Any text splits into rows, so a note or a licence would otherwise be read as a narrow table.

const SAMPLE_BYTES = 16 * 1024;
const NAME_OF_PROSE =
  /(?:^|\/)(?:read[ _-]?me|liesmich|licen[cs]e|copying|notice|changelog)(?:\.(?![ct]sv|gz)\w+)?$|\.(?:md|markdown|eml)$/i;
/** A separator with no space after it, other than the comma of `1,000`. */
const TIGHT_SEPARATOR = /\S\t|[;|](?=\S)|(?<!\d),(?=[^\s"'”])|,(?=[^\s\d"'”])|^"[^"]*(?:""[^"]*)*"?$/;
/** A number or a date, as in a log or a table with spaces between its cells. The `1.` of a list is none. */
const OPENS_WITH_VALUE = /^\d\S*(?<![.)]) /;
const SENTENCE_END = /[.!?:]["')”]?$/;
const TITLE_OF_PROSE =
  /^\W*(?:read ?me|(?:\S+ ){1,4}licen[cs]e(?: \(.*\))?)\W*$|^(?:copyright|hello|hi|dear|hallo)[ ,]/i;
const MAIL_HEADER = /^(?:from|to|subject|date|sent|cc): /i;
const MARKDOWN = /^(?:#{1,6} \S|[-*] \S|```|={3,}$|-{3,}$)/;

/** Fails a file that is prose. `text` is its start, from the first line that `skip_rows` leaves. */
export function checkIsTable(text: Buffer, layout: Layout, readContext: ReadContext): void {
  const lines = text
    .toString("utf8", 0, SAMPLE_BYTES)
    .trim()
    .split(/\r*\n|\r/)
    .map((line) => line.trim());
  if (isExpected(layout, readContext) || !isProse(lines, layout, readContext)) return;
  throw new HarvesterError(
    "FORMAT_MISMATCH",
    `it is prose, which starts with ${quote(lines[0]!, 40)}, and no table`,
    'Remove it from this pipeline\'s files. If it is a table of one column, set csv.delimiter to "".',
  );
}

/** Whether the config or the earlier files say that a table looks like this. */
function isExpected(
  { names, hasHeader, sample }: Layout,
  { options, fields = [], inferred, fileName }: ReadContext,
): boolean {
  // A reply with no rows is checked by the API handler instead, and a file that says "No data" is an empty table.
  if (sample.rows.length === 0 && (fileName === undefined || saysNoRows(names.join(" ")))) return true;
  const { delimiter, header, widths } = options.csv ?? {};
  const isDeclared = widths !== undefined || delimiter === "" || (Array.isArray(header) && header.length === 1);
  if (isDeclared && !NAME_OF_PROSE.test(fileName ?? "")) return true;
  if (!hasHeader || Array.isArray(header)) return false;
  const expected = [
    ...(inferred.columns ?? []).map(({ name }) => name),
    ...Object.keys(options.columns ?? {}),
    ...fields,
  ];
  const folded = new Set(expected.map(foldName));
  // A README may show the header as an example.
  return names.some((name) => folded.has(foldName(name))) && !NAME_OF_PROSE.test(fileName ?? "");
}

function isProse(lines: string[], layout: Layout, { inferred, fileName = "" }: ReadContext): boolean {
  const filled = lines.filter((line) => line !== "" && !isCommentLine(line));
  const sentences = filled.filter(isSentence);
  const isNamedProse = NAME_OF_PROSE.test(fileName);
  const { delimiter } = layout.dialect;
  const hasFreeSentence = sentences.some((line) => delimiter === "" || !line.includes(delimiter));
  if (hasFreeSentence && (isNamedProse || isMarkdown(lines))) return true;
  if (hasColumns(filled, layout) || layout.kinds.some(Boolean)) return false;
  if (isNamedProse) return true;
  if (lengthOf(sentences) * 2 < lengthOf(filled) || sentences.length * 3 < filled.length || sentences.length === 0)
    return false;
  // What is left is prose, or one column of sentences. Such a column has a name, and then one value a line.
  const expectsColumns = (inferred.columns?.length ?? 0) > 1;
  const body = lines.slice(lines.findIndex((line) => !isCommentLine(line)));
  return expectsColumns || !isColumnName(body[0]!) || hasParagraphs(body) || isWrapped(body);
}

/** It opens with a heading, and has a table's rule, a code fence or a heading of the second level further down. */
function isMarkdown([first = "", ...rest]: string[]): boolean {
  const isMarkup = (line: string, index: number): boolean =>
    /^\|[ :]*---|^```/.test(line) || (line.startsWith("## ") && rest[index - 1] === "");
  return /^#{1,2} \S/.test(first) && rest.some(isMarkup);
}

/** Whether the rows split evenly, and not at the commas of sentences. */
function hasColumns(lines: string[], { names, kinds, dialect, sample, hasHeader }: Layout): boolean {
  if (names.length < 2) return false;
  if (isAligned(dialect)) return sample.rows.every((cells) => cells.length === names.length) && sample.rows.length > 0;
  const { rows } = sample;
  const split = rows.filter((cells) => cells.length > 1);
  const hasPlainHeader = hasHeader && names.every((name) => name === "" || isColumnName(name));
  if (!/^[,;]$/.test(dialect.delimiter)) return hasPlainHeader || split.length * 2 >= rows.length;
  if (split.length * 2 >= rows.length && kinds.some(Boolean)) return true;
  if (lines.filter((line) => TIGHT_SEPARATOR.test(line)).length * 2 > rows.length) return true;
  return hasPlainHeader && rows.every((cells) => cells.length === names.length) && !TITLE_OF_PROSE.test(lines[0]!);
}

function isSentence(line: string): boolean {
  if (TIGHT_SEPARATOR.test(line) || OPENS_WITH_VALUE.test(line)) return false;
  if (/[。！]/.test(line)) return true;
  const words = line.split(/\s+/).filter((word) => /^\P{L}?\p{L}[\p{L}\p{M}'’-]*\P{L}{0,2}$/u.test(word));
  if (SENTENCE_END.test(line)) return words.length >= 3;
  // Names, addresses and titles start most of their words with a capital.
  return words.length >= 4 && words.filter((word) => !/^\p{Lu}\p{Ll}/u.test(word)).length * 2 >= words.length;
}

/** A few words, or a survey's question. */
function isColumnName(line: string): boolean {
  if (line === "" || TITLE_OF_PROSE.test(line) || MAIL_HEADER.test(line) || MARKDOWN.test(line)) return false;
  return line.endsWith("?") || (line.split(/\s+/).length <= 5 && !/[.!,:。]$/.test(line));
}

/**
 * Whether the lines look like Markdown, or a title with a blank line or a rule under it. An empty value is a blank line
 * too, but a real column has few of them.
 */
function hasParagraphs(lines: string[]): boolean {
  const [title = "", second = ""] = lines;
  if (lines.filter((line) => MARKDOWN.test(line)).length > lines.length / 10 || /^(?:={3,}|-{3,})$/.test(second))
    return true;
  const isIdentifier = /^[\p{Ll}\d_]+$/u.test(title);
  return !isIdentifier && second === "" && lines.filter((line) => line === "").length * 10 >= lines.length;
}

/** Whether sentences run on from one line to the next. */
function isWrapped(lines: string[]): boolean {
  const runsOn = (line: string, next = ""): boolean =>
    line.length >= 50 && !SENTENCE_END.test(line) && /^\p{Ll}.*[.!?](?: |$)/u.test(next);
  const startsSentence = (line: string): boolean => /^\p{Lu}/u.test(line);
  const wrapped = lines.filter((line, index) => startsSentence(line) && runsOn(line, lines[index + 1]));
  return wrapped.length * 4 >= lines.filter(startsSentence).length && wrapped.length > 0;
}

function lengthOf(lines: string[]): number {
  return lines.reduce((sum, line) => sum + line.length, 0);
}
