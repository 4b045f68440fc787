import type { Span } from "../../schema/linear-regex.js";

/** Text that stands below a heading. */
export interface Cell extends Span {
  /** False for a row whose cells cannot be matched to the headings, such as one from a PDF. It is then the whole row. */
  isAligned: boolean;
}

interface Header {
  delimiter?: string;
  width: number;
  /** The indexes of the columns that have the heading. */
  columns: number[];
}

const DELIMITERS = ["\t", ";", ",", "|"];
const MAX_HEADING_WORDS = 4;
const MAX_HEADER_WORDS = 20;
/** A table without delimiters ends after this many lines with no number. */
const MAX_LINES_WITHOUT_NUMBER = 2;
const NUMBER = /\d{3}/;
const LONG_NUMBER = /\d{5}|\d{3}\W\d{3}/;
const LONE_NUMBER = /^"?[\d.]+"?$/;

/** `HomePhone` and `employeeSSN` as separate words. `iPhone` is one. */
export function withWordsApart(name: string): string {
  return name.replace(/\p{Lu}(?:(?<=\p{Ll}{2}.)|(?=\p{Ll}{2})(?<=\p{Lu}{3}))/gu, " $&");
}

/** The cells below each heading that `heading` matches, in order. A column has its label only once. */
export function* cellsBelow(text: string, heading: RegExp): Generator<Cell> {
  let header: Header | undefined;
  let linesWithoutNumber = 0;
  for (const { index, 0: line } of text.matchAll(/.+/g)) {
    const found = headerIn(line, heading);
    if (found) {
      // A row that has the heading's word, such as "mobile", may pass for a header.
      const isSameTable = found.delimiter === header?.delimiter && found.width === header?.width;
      const columns = new Set([...(isSameTable ? header!.columns : []), ...found.columns]);
      header = { ...found, columns: [...columns].sort((a, b) => a - b) };
      linesWithoutNumber = 0;
      continue;
    }
    if (!header) continue;
    const isInTable = linesWithoutNumber <= MAX_LINES_WITHOUT_NUMBER;
    if (!NUMBER.test(line)) {
      linesWithoutNumber++;
      continue;
    }
    if (isInTable) linesWithoutNumber = 0;
    const cells = header.delimiter ? cellsOf(line, header.delimiter) : [];
    if (cells.length === header.width) {
      linesWithoutNumber = 0;
      for (const column of header.columns) {
        const { start, end } = cells[column]!;
        yield { start: index + start, end: index + end, isAligned: true };
      }
    } else if (isInTable || LONE_NUMBER.test(line)) {
      // A spreadsheet's text has one cell a line, and none for an empty cell.
      yield { start: index, end: index + line.length, isAligned: false };
    }
  }
}

function headerIn(line: string, heading: RegExp): Header | undefined {
  // A heading may have a year, and no longer number.
  if (LONG_NUMBER.test(line) || !heading.test(withWordsApart(line))) return undefined;
  const delimiter = DELIMITERS.find((mark) => line.includes(mark));
  if (!delimiter) return isRowOfHeadings(line) ? { width: 1, columns: [] } : undefined;
  const names = cellsOf(line, delimiter).map(({ start, end }) => withWordsApart(line.slice(start, end)));
  const isProse = line.includes(`${delimiter} `) && wordsIn(line).length > 2 * names.length && delimiter !== "|";
  if (isProse) return undefined;
  const columns = names.flatMap((name, i) =>
    heading.test(name) && wordsIn(name).length <= MAX_HEADING_WORDS ? i : [],
  );
  return columns.length > 0 ? { delimiter, width: names.length, columns } : undefined;
}

/** With no delimiter, headings differ from a sentence by being few, or by their capitals. */
function isRowOfHeadings(line: string): boolean {
  const words = wordsIn(line);
  if (NUMBER.test(line) || words.length > MAX_HEADER_WORDS) return false;
  return words.length <= MAX_HEADING_WORDS || 2 * words.filter((word) => /^\p{Lu}/u.test(word)).length > words.length;
}

function wordsIn(text: string): string[] {
  return text.trim().split(" ");
}

/** A delimiter between double quotes is text. */
function cellsOf(line: string, delimiter: string): Span[] {
  const cells: Span[] = [];
  let start = 0;
  let isQuoted = false;
  for (let at = 0; at < line.length; at++) {
    if (line[at] === '"') isQuoted = !isQuoted;
    if (line[at] !== delimiter || isQuoted) continue;
    cells.push({ start, end: at });
    start = at + 1;
  }
  cells.push({ start, end: line.length });
  return cells;
}
