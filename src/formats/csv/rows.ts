import { parse } from "csv-parse/sync";
import { LIMITS } from "../../lib/limits.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import type { Origin } from "../../schema/stored/reject.js";
import { countLineBreaks, CR, LF, lineEnd, nextLine, SPACE } from "../ascii.js";
import { recordTooLarge, truncated } from "../read-context.js";
import { isAligned } from "./aligned-cells.js";
import { RowScanner } from "./row-scanner.js";

export interface Row {
  cells: string[];
  line: number;
  /** Its number among the rejects, in a retry. */
  record?: number;
  /** How many blank lines it stands for, if more than one. */
  times?: number;
  /** False for a last row with no line end. */
  ended: boolean;
  /** Why the row has no cells. It then covers one line. */
  flaw?: "open-quote" | "too-wide" | "comment";
  /** Why the row, though read, deserves a notice. */
  doubt?: "joined" | "stray" | "header" | "total";
  bytes: Buffer;
  start: number;
  end: number;
}

export interface RowStart {
  offset: number;
  line: number;
}

/** Uses the table's known layout to tell a real multi-line cell from rows joined by stray quotes. */
export interface QuoteJudge {
  /** Whether these lines are rows of their own, joined only by stray quotes. */
  joinsRows(lines: string, cellCount: number): "surely" | "perhaps" | "no";
  isWholeRow(line: string): boolean;
}

/** No guess about a table needs more of a cell. */
export const GUESSED_CELL_BYTES = 256 * 1024;
const ROWS_A_BATCH = 2000;
const BYTES_A_BATCH = 256 * 1024;
/** Stands in for the delimiter of a one-column file. Valid UTF-8 never holds this byte. */
const NO_DELIMITER = Buffer.from([0xff]);

export function rawOf({ bytes, start, end }: Row): string {
  return bytes.toString("utf8", start, end);
}

export function originOf(row: Row): Origin {
  return { position: { line: row.line, record: row.record }, raw: rawOf(row) };
}

export class RowSplitter {
  /** The line number that rows' lines are relative to. Used in error messages. */
  firstLine = 0;
  private maxCellBytes = Infinity;
  private readonly scanner: RowScanner;
  private readonly comment?: Buffer;

  constructor(
    private readonly dialect: CsvDialect,
    comment?: string,
    private readonly judge?: QuoteJudge,
  ) {
    this.scanner = new RowScanner(dialect);
    this.comment = comment ? Buffer.from(comment) : undefined;
  }

  /** A splitter for rows that are only looked at, and not stored. It cuts very long cells short. */
  static forGuesses(dialect: CsvDialect, comment?: string): RowSplitter {
    const splitter = new RowSplitter(dialect, comment);
    splitter.maxCellBytes = GUESSED_CELL_BYTES;
    return splitter;
  }

  /** Reads a batch of whole rows from `place` on, and moves `place` past them. `isLast` says that no bytes follow. */
  split(bytes: Buffer, place: RowStart, isLast: boolean, maxRows = ROWS_A_BATCH, before = bytes.length): Row[] {
    const rows: Row[] = [];
    // csv-parse builds an error for each row whose width differs from the first, so each width is parsed apart.
    const byWidth = new Map<number, { rows: Row[]; lines: Buffer[] }>();
    const limit = Math.min(before, place.offset + BYTES_A_BATCH);
    while (place.offset < limit && rows.length < maxRows) {
      const blank = this.blankRun(bytes, place, limit);
      if (blank) {
        rows.push(blank);
        continue;
      }
      const found = this.next(bytes, place, isLast);
      if (!found) break;
      const { row, isUntidy } = found;
      rows.push(row);
      const plainCells = row.flaw ? undefined : this.cellsWithoutParser(row, isUntidy);
      if (plainCells) {
        row.cells = plainCells;
      } else if (!row.flaw) {
        let group = byWidth.get(this.scanner.cellCount);
        if (!group) byWidth.set(this.scanner.cellCount, (group = { rows: [], lines: [] }));
        group.rows.push(row);
        group.lines.push(
          isUntidy ? Buffer.from(this.scanner.tidied(bytes)) : bytes.subarray(row.start, row.end),
          NEWLINE,
        );
      }
      place.line += 1 + (!row.flaw && this.scanner.multiline ? countLineBreaks(bytes, row.start, row.end) : 0);
      place.offset = nextLine(bytes, row.end);
    }
    const quote = this.dialect.quote || '"';
    const delimiter = this.dialect.delimiter || NO_DELIMITER;
    for (const group of byWidth.values()) {
      const options = { delimiter, quote, escape: quote, record_delimiter: "\n", relax_quotes: true };
      const records: string[][] = parse(Buffer.concat(group.lines), options);
      group.rows.forEach((row, index) => (row.cells = records[index]!));
    }
    return rows;
  }

  /**
   * A row with no quote in it needs no parser, which is slow until V8 has optimised it. Nor is a very long row given to
   * the parser, which would copy it several times.
   */
  private cellsWithoutParser(row: Row, isUntidy: boolean): string[] | undefined {
    if (row.end - row.start > BYTES_A_BATCH || isAligned(this.dialect))
      return this.scanner.cells(row.bytes, this.maxCellBytes);
    if (isUntidy) return undefined;
    const { delimiter, quote } = this.dialect;
    const text = rawOf(row);
    if (text.includes(quote)) return undefined;
    return delimiter === "" ? [text] : text.split(delimiter);
  }

  /** Collapses consecutive lines of only delimiters into one row, since a spreadsheet may end in a million of them. */
  private blankRun(bytes: Buffer, place: RowStart, limit: number): Row | undefined {
    const delimiter = isAligned(this.dialect) ? SPACE : this.dialect.delimiter.charCodeAt(0);
    const { offset: start, line } = place;
    let end = start;
    for (let at = start; place.offset < limit; at = place.offset) {
      while (bytes[at] === delimiter) at++;
      // The last byte may be half of a CRLF.
      if ((bytes[at] !== LF && bytes[at] !== CR) || at >= bytes.length - 1) break;
      end = at;
      place.offset = nextLine(bytes, at);
      place.line++;
    }
    return place.line > line
      ? { cells: [""], line, times: place.line - line, ended: true, bytes, start, end }
      : undefined;
  }

  private next(
    bytes: Buffer,
    { offset: start, line }: RowStart,
    isLast: boolean,
  ): { row: Row; isUntidy: boolean } | undefined {
    const { scanner, comment } = this;
    const row: Row = { cells: [], line, ended: true, bytes, start, end: start };
    const isComment = comment && bytes.subarray(start, start + comment.length).equals(comment);
    const shape = isComment ? "comment" : scanner.scan(bytes, start);

    if (shape === "regular" || shape === "untidy") {
      row.end = scanner.end;
      const joined = scanner.multiline && (isLast || row.end < bytes.length - 1);
      const joins = joined ? this.judge?.joinsRows(rawOf(row), scanner.cellCount) : undefined;
      if (joins === "surely") row.flaw = "open-quote";
      row.doubt = joins === "perhaps" ? "joined" : scanner.keptQuote ? "stray" : undefined;
    } else if (shape === "unclosed") {
      if (!isLast && bytes.length - start <= LIMITS.recordBytes) return undefined;
      this.checkUnclosed(row, isLast);
      row.flaw = "open-quote";
    } else {
      row.flaw = shape === "open" ? "open-quote" : shape;
    }
    if (row.flaw) row.end = lineEnd(bytes, start);
    if (row.end - start > LIMITS.recordBytes) throw tooLarge(this.firstLine + line);
    // The last byte may be half of a CRLF.
    if (!isLast && row.end >= bytes.length - 1) return undefined;
    row.ended = row.end < bytes.length;
    return { row, isUntidy: shape === "untidy" };
  }

  /**
   * Fails the file for a quote that never closes, unless a whole row follows or the file ends with a line break. In
   * those cases only this row is broken.
   */
  private checkUnclosed({ bytes, start, line }: Row, isLast: boolean): void {
    const second = nextLine(bytes, lineEnd(bytes, start));
    if (!this.judge || this.judge.isWholeRow(bytes.toString("utf8", second, lineEnd(bytes, second)))) return;
    if (!isLast) throw tooLarge(this.firstLine + line);
    if (lineEnd(bytes, bytes.length - 1) === bytes.length) {
      throw truncated(`it ends inside the quoted cell that opens on line ${this.firstLine + line}`);
    }
  }
}

const NEWLINE = Buffer.from("\n");

function tooLarge(line: number): Error {
  return recordTooLarge(`on line ${line}`, "Check the file's line ends and quotes, and source.format.");
}

/** The first rows of a sample. */
export function sampleRows(bytes: Buffer, splitter: RowSplitter, from: RowStart, count: number): Row[] {
  const place = { ...from };
  const rows: Row[] = [];
  while (rows.length < count && place.offset < bytes.length)
    rows.push(...splitter.split(bytes, place, true, count - rows.length));
  return rows;
}
