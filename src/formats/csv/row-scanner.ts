import { LIMITS } from "../../lib/limits.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { BACKSLASH, CR, LF, lineEnd, SPACE, TAB } from "../ascii.js";
import { addAlignedSpans, isAligned } from "./aligned-cells.js";

/**
 * `regular` rows are RFC 4180, but for quotes inside unquoted cells. `untidy` ones can be made so by `tidied`.
 * `open` means that a quoted cell has no proper end, and `unclosed` that it runs to the end of the bytes.
 */
export type Shape = "regular" | "untidy" | "open" | "unclosed" | "too-wide";

const PIECE_LENGTH = 65_536;

/** Finds where a row ends. csv-parse is not trusted with that, since one unclosed quote would swallow the rest. */
export class RowScanner {
  /** After `scan`: where the row's line end stands, or the end of the bytes. */
  end = 0;
  multiline = false;
  /** Whether a cell starts with a quote and is not a quoted cell. */
  keptQuote = false;
  /** Each cell's start and end, and whether it is quoted. */
  private readonly spans: number[] = [];
  private readonly delimiter: number;
  private readonly quote: number;
  private readonly escapes: RegExp;
  /** Cuts a cell's text into pieces, and never inside an escape. */
  private readonly pieces: RegExp;

  constructor(private readonly dialect: CsvDialect) {
    this.delimiter = dialect.delimiter === "" ? -1 : dialect.delimiter.charCodeAt(0);
    this.quote = dialect.quote === "" ? -1 : dialect.quote.charCodeAt(0);
    const code = `\\x${(dialect.quote || '"').charCodeAt(0).toString(16)}`;
    this.escapes = new RegExp(`${code}${code}${dialect.escape === "backslash" ? `|\\\\[\\\\${code}]` : ""}`, "g");
    this.pieces = new RegExp(`(?:${this.escapes.source}|[^]){1,${PIECE_LENGTH}}`, "g");
  }

  get cellCount(): number {
    return this.spans.length / 3;
  }

  scan(bytes: Buffer, start: number): Shape {
    if (isAligned(this.dialect)) return this.scanAligned(bytes, start);
    const { delimiter, quote, spans } = this;
    const backslash = this.dialect.escape === "backslash" ? BACKSLASH : -1;
    const length = bytes.length;
    const endsCell = (at: number): boolean =>
      at >= length || bytes[at] === delimiter || bytes[at] === LF || bytes[at] === CR;
    let untidy = this.dialect.trim || quote < 0;
    spans.length = 0;
    this.multiline = this.keptQuote = false;

    for (let cell = start; ; cell = this.end + 1) {
      if (spans.length >= 3 * LIMITS.columns) return "too-wide";
      const open = this.skipPadding(bytes, cell);
      let at = open;
      let quoted = bytes[open] === quote;
      if (quoted) {
        let plain = true;
        for (at++; ; at++) {
          this.end = at;
          if (at >= length) return "unclosed";
          const byte = bytes[at];
          const escaped = bytes[at + 1] === quote || (byte === backslash && bytes[at + 1] === backslash);
          if ((byte === quote || byte === backslash) && escaped) {
            untidy ||= byte === backslash;
            plain = false;
            at++;
          } else if (byte === quote) break;
          else if (byte === delimiter) plain = false;
          else if (byte === LF || byte === CR) {
            plain = false;
            this.multiline = true;
          }
        }
        const close = at;
        at = this.skipPadding(bytes, close + 1);
        quoted = endsCell(at);
        // `"Big" Al` is a cell that merely starts with a quote. With a separator inside, its extent is unknown.
        if (!quoted && !plain) return "open";
        untidy ||= !quoted || open > cell || at > close + 1;
        this.keptQuote ||= !quoted;
        if (quoted) spans.push(open + 1, close, 1);
      }
      if (!quoted) {
        while (!endsCell(at)) at++;
        // `"5" pipe, long"` is one cell with an unescaped quote in it, or two with stray ones.
        if (this.keptQuote && bytes[open] !== quote && at > cell && bytes[at - 1] === quote) return "open";
        spans.push(cell, at, 0);
      }
      this.end = at;
      if (bytes[at] !== delimiter) return untidy ? "untidy" : "regular";
    }
  }

  private scanAligned(bytes: Buffer, start: number): Shape {
    this.end = lineEnd(bytes, start);
    this.spans.length = 0;
    addAlignedSpans(bytes, { start, end: this.end }, this.dialect, this.spans, LIMITS.columns);
    return this.cellCount > LIMITS.columns ? "too-wide" : "untidy";
  }

  /** The values of the row just scanned, each made from at most `maxBytes` of its text. */
  cells(bytes: Buffer, maxBytes = Infinity): string[] {
    const cells: string[] = [];
    for (let i = 0; i < this.spans.length; i += 3) {
      const start = this.spans[i]!;
      const text = bytes.toString("utf8", start, Math.min(start + maxBytes, this.spans[i + 1]!));
      if (this.spans[i + 2]) cells.push(this.unescaped(text));
      else cells.push(this.dialect.trim ? text.trim() : text);
    }
    return cells;
  }

  /** The row just scanned, with every cell quoted in the regular way. */
  tidied(bytes: Buffer): string {
    const quote = this.dialect.quote || '"';
    return this.cells(bytes)
      .map((text) => quote + text.split(quote).join(quote + quote) + quote)
      .join(this.dialect.delimiter);
  }

  /** The value of a quoted cell, given the text between its quotes. */
  unescaped(text: string): string {
    const unescape = (piece: string): string => piece.replace(this.escapes, (pair) => pair[1]!);
    if (text.length <= PIECE_LENGTH) return unescape(text);
    // `replace` holds all its matches at once, so it is given a long text in pieces.
    return text.search(this.escapes) < 0 ? text : text.match(this.pieces)!.map(unescape).join("");
  }

  private skipPadding(bytes: Buffer, from: number): number {
    let at = from;
    while ((bytes[at] === SPACE || bytes[at] === TAB) && bytes[at] !== this.delimiter) at++;
    return at;
  }
}
