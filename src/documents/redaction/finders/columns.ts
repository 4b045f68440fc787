import type { Span } from "../../../lib/linear-regex.js";

/** Text that stands below a heading. */
export interface Cell extends Span {
  /** False for a row whose cells cannot be matched to the headings, such as one from a PDF. It is then the whole row. */
  isAligned: boolean;
  row: Span;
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
const LONG_NUMBER = /\d{5}|\d{3}[^\w\t;,|]\d{3}/;
const SPREADSHEET_ROW = /\S;\S/;
const LONE_NUMBER = /^"?[\d.]+"?$/;

/** `HomePhone` and `employeeSSN` as separate words. `iPhone` is one. */
export function withWordsApart(name: string): string {
  return name.replace(/\p{Lu}(?:(?<=\p{Ll}{2}.)|(?=\p{Ll}{2})(?<=\p{Lu}{3}))/gu, " $&");
}

/**
 * The cells below each column heading that `heading` matches, in order. A table labels a column once, and not each
 * value.
 */
export function* cellsBelow(text: string, heading: RegExp): Generator<Cell> {
  let header: Header | undefined;
  let linesWithoutNumber = 0;
  for (const { index, 0: line } of text.matchAll(/.+/g)) {
    // A header may contain a year. A longer number marks a data row, except in the first line and in a spreadsheet's
    // first row of its width.
    const hasNoData = index === 0 || !LONG_NUMBER.test(line);
    const mayBeHeader = hasNoData || (SPREADSHEET_ROW.test(line) && !(header && alignedCells(line, header)));
    const found = mayBeHeader ? headerIn(line, heading) : undefined;
    if (found) {
      // A data row that contains a heading's word, such as "mobile", can look like a header, so keep the table's
      // earlier columns.
      const isSameTable = found.delimiter === header?.delimiter && found.width === header?.width;
      const columns = new Set([...(isSameTable ? header!.columns : []), ...found.columns]);
      header = { ...found, columns: [...columns].sort((a, b) => a - b) };
      linesWithoutNumber = 0;
      if (hasNoData) continue;
    }
    if (!header) continue;
    const isInTable = linesWithoutNumber <= MAX_LINES_WITHOUT_NUMBER;
    if (!NUMBER.test(line)) {
      linesWithoutNumber++;
      continue;
    }
    if (isInTable) linesWithoutNumber = 0;
    const row = { start: index, end: index + line.length };
    const cells = alignedCells(line, header);
    if (cells) {
      linesWithoutNumber = 0;
      for (const column of header.columns) {
        const { start, end } = cells[column] ?? { start: 0, end: 0 };
        yield { start: index + start, end: index + end, isAligned: true, row };
      }
    } else if (isInTable || LONE_NUMBER.test(line)) {
      // The text of a table in a letter or a web page has one cell a line, and none for an empty cell.
      yield { ...row, isAligned: false, row };
    }
  }
}

/** A line's cells by column. A row with a line break in a quoted cell has some on its first line, and the rest on its last. */
function alignedCells(line: string, { delimiter, width }: Header): (Span | undefined)[] | undefined {
  if (!delimiter) return undefined;
  const cells = cellsOf(line, delimiter);
  if (cells.length === width) return cells;
  const hasOpenQuote = line.split('"').length % 2 === 0;
  if (!hasOpenQuote) return undefined;
  const opensCell = line[line.lastIndexOf('"') - 1] === delimiter;
  const closesCell = line[line.indexOf('"') + 1] === delimiter;
  if (opensCell === closesCell) return undefined;
  const part = opensCell ? cells : cellsOf(line, delimiter, true);
  if (part.length > width) return undefined;
  return opensCell ? part : [...Array<undefined>(width - part.length), ...part];
}

function headerIn(line: string, heading: RegExp): Header | undefined {
  if (!heading.test(withWordsApart(line))) return undefined;
  const delimiter = DELIMITERS.find((mark) => line.includes(mark));
  if (!delimiter) return isRowOfHeadings(line) ? { width: 1, columns: [] } : undefined;
  const names = cellsOf(line, delimiter).map(({ start, end }) => withWordsApart(line.slice(start, end)));
  const isProse = line.includes(`${delimiter} `) && wordsIn(line).length > 2 * names.length && delimiter !== "|";
  if (isProse) return undefined;
  const columns = names.flatMap((name, i) => (heading.test(name) && isHeading(name) ? i : []));
  return columns.length > 0 ? { delimiter, width: names.length, columns } : undefined;
}

function isHeading(name: string): boolean {
  return !LONG_NUMBER.test(name) && (wordsIn(name).length <= MAX_HEADING_WORDS || isRowOfHeadings(name));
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
function cellsOf(line: string, delimiter: string, startsQuoted = false): Span[] {
  const cells: Span[] = [];
  let start = 0;
  let isQuoted = startsQuoted;
  for (let at = 0; at < line.length; at++) {
    if (line[at] === '"') isQuoted = !isQuoted;
    if (line[at] !== delimiter || isQuoted) continue;
    cells.push({ start, end: at });
    start = at + 1;
  }
  cells.push({ start, end: line.length });
  return cells;
}
