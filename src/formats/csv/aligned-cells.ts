import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { SPACE, TAB } from "../ascii.js";

// Cuts a line of aligned text into cells. src/formats/kernels/aligned-lines.ts does the same for the fast path.

export const WHITESPACE = "whitespace";

/** Whether cells are told apart by spaces or by their places, so that each row is one line. */
export function isAligned({ delimiter }: CsvDialect): boolean {
  return delimiter === WHITESPACE;
}

export function alignedDialect(widths?: number[], quote = '"'): CsvDialect {
  const dialect: CsvDialect = { delimiter: WHITESPACE, quote, escape: "double", trim: true };
  return widths ? { ...dialect, quote: "", widths } : dialect;
}

/** Adds each cell's start and end to `spans`, and 1 or 0 for whether it is quoted. Stops after `maxCells`. */
export function addAlignedSpans(
  bytes: Buffer,
  line: { start: number; end: number },
  dialect: CsvDialect,
  spans: number[],
  maxCells: number,
): void {
  if (dialect.widths) addFixedSpans(bytes, line.start, line.end, dialect, spans);
  else addWordSpans(bytes, line.start, line.end, dialect.quote.charCodeAt(0), spans, maxCells);
  if (spans.length === 0) spans.push(line.start, line.start, 0);
}

function addWordSpans(bytes: Buffer, start: number, end: number, quote: number, spans: number[], max: number): void {
  for (let at = start; at < end && spans.length <= 3 * max; at++) {
    if (isBlank(bytes[at])) continue;
    const first = at;
    const close = bytes[at] === quote ? closingQuote(bytes, at, end) : undefined;
    if (close === undefined) {
      while (at < end && !isBlank(bytes[at])) at++;
      spans.push(first, at, 0);
    } else {
      spans.push(first + 1, close, 1);
      at = close;
    }
  }
}

/** Undefined if the word only starts with a quote. */
function closingQuote(bytes: Buffer, open: number, end: number): number | undefined {
  for (let at = open + 1; at < end; at++) {
    if (bytes[at] !== bytes[open]) continue;
    if (at + 1 === end || isBlank(bytes[at + 1])) return at;
    if (bytes[++at] !== bytes[open]) break;
  }
  return undefined;
}

/** Text beyond the last width is one more cell. A line that does not keep to guessed widths is a single cell. */
function addFixedSpans(bytes: Buffer, start: number, end: number, dialect: CsvDialect, spans: number[]): void {
  const { widths = [], hasGuessedWidths } = dialect;
  let at = start;
  for (const [index, width] of widths.entries()) {
    // Editors strip trailing spaces, so a line may end early. With no line end, it may have been cut short instead.
    if (at === bytes.length) return;
    const first = at;
    at = hasGuessedWidths && index === widths.length - 1 ? end : pastCharacters(bytes, at, end, width);
    if (hasGuessedWidths && at < end && bytes[at - 1] !== SPACE && bytes[at] !== SPACE) {
      spans.splice(0, spans.length, start, end, 0);
      return;
    }
    spans.push(first, at, 0);
  }
  if (bytes.toString("utf8", at, end).trim() !== "") spans.push(at, end, 0);
}

function pastCharacters(bytes: Buffer, from: number, end: number, count: number): number {
  let at = from;
  for (let left = count; left > 0 && at < end; left--) {
    at++;
    while (at < end && (bytes[at]! & 0xc0) === 0x80) at++;
  }
  return at;
}

function isBlank(byte: number | undefined): boolean {
  return byte === SPACE || byte === TAB;
}

/** A fixed-width line with a space between its cells, whose values may otherwise touch. */
export function withCellsApart(line: string, widths: number[]): string {
  const characters = [...line];
  return [...widths.map((width) => characters.splice(0, width).join("")), characters.join("")].join(" ");
}
