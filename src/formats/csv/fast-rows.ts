import * as ascii from "../ascii.js";
import { foldName } from "../drift.js";
import { type Output, Snippets } from "../parallel/output.js";
import { MAX_BLOCK_OUTPUT, type TextJob } from "../parallel/text-blocks.js";
import { MAX_TYPED_LENGTH } from "../values/traits.js";
import { CellCopier, NOT_PLAIN, SHAPES } from "./fast-cells.js";
import * as actions from "./fast-columns.js";
import { type FastColumn, fastColumns } from "./fast-columns.js";
import type { Layout } from "./layout.js";
import { type Group, MAX_EXAMPLES, observe } from "./profile.js";
import type { Place, QuoteJudge } from "./rows.js";
import { firstCellsOf } from "./sorter.js";
import type { Findings, OutputColumn, Watch } from "./table.js";

const { CLOSE_BRACE, CR, LF, SPACE } = ascii;
const { BOOLEAN, BY_WRITER, DATE, EXPECT_EMPTY, LOOKS_FILLED, LOOKS_TYPED, NUMBER, SKIP, TEXT } = actions;
const NULL = 0x6c6c756e;
const IRREGULAR = -1;
/** Longer rows go to csv-parse, which bounds the room that one row can need. */
const MAX_OVERHANG = 64 * 1024;
/** A cell that may start with white space, be a listed null, or need trimming. */
const NEEDS_STRING = 4;

/**
 * The fast path. It copies regular rows from CSV bytes into JSON bytes, with no string or object for a plain cell, and
 * stops at the first row that is anything else. Its bytes and findings are those that csv-parse's path would give.
 */
export class FastRows {
  private readonly cells: CellCopier;
  private readonly keys: Snippets;
  /** The most that a row adds beyond six bytes for each of its own. */
  private readonly rowOverhead: number;
  private readonly looks = new Uint8Array(256);
  private readonly mayOpenTop = new Uint8Array(256);
  private readonly firstCells: Set<string>;
  /** Where each cell starts, when the columns are not written in the file's order. */
  private readonly starts?: Int32Array;
  /** How many values of each column had each shape, in all and before the current row. */
  private readonly counts: Int32Array;
  private readonly lastCounted: Int32Array;
  private readonly groups: (Group | undefined)[] = [];
  /** Cells of the current row to observe, once the row is known to be regular. */
  private readonly unobserved: { column: FastColumn; text: string; counter: number }[] = [];

  /** Undefined for a table whose usual row is not a plain one. */
  static create(layout: Layout, output: OutputColumn[], watch: Watch, judge: QuoteJudge): FastRows | undefined {
    const { commonCells, width, dialect } = layout;
    const isPlain = commonCells >= width && output.length > 0 && output.every(({ index }) => index < commonCells);
    // These could be taken for part of a number or a date.
    return isPlain && !/[\w.:/+ -]/.test(dialect.delimiter + dialect.quote)
      ? new FastRows(layout, output, fastColumns(layout, output, watch), judge)
      : undefined;
  }

  private constructor(
    private readonly layout: Layout,
    output: OutputColumn[],
    private readonly columns: FastColumn[],
    private readonly judge: QuoteJudge,
  ) {
    this.cells = new CellCopier(layout.dialect);
    this.keys = new Snippets(output.map(({ key }, i) => `${i === 0 ? "{" : ","}${JSON.stringify(key)}:`));
    this.rowOverhead = this.keys.lengths.reduce((sum, length) => sum + length + 32, 64);
    this.starts = columns.some(({ index }, i) => index !== i) ? new Int32Array(columns.length) : undefined;
    this.counts = new Int32Array(SHAPES * columns.length);
    this.lastCounted = new Int32Array(columns.length);

    const { looks, mayOpenTop } = this;
    // Characters with these first bytes are never white space.
    looks
      .fill(LOOKS_FILLED, 0x21, 0x7f)
      .fill(LOOKS_FILLED, 0xc3, 0xe1)
      .fill(LOOKS_FILLED, 0xe4, 0xef)
      .fill(LOOKS_FILLED, 0xf0);
    for (const byte of Buffer.from("0123456789-")) looks[byte]! |= LOOKS_TYPED;
    const nullValues = output[0]!.plan.nullValues ?? [];
    for (const text of nullValues) if (text) looks[Buffer.from(text)[0]!]! |= NEEDS_STRING;
    looks.forEach((look, byte) => {
      const mayBeSpace = !(look & LOOKS_FILLED);
      if (mayBeSpace && (nullValues.length > 0 || layout.dialect.trim || byte === SPACE || byte === ascii.TAB))
        looks[byte]! |= NEEDS_STRING;
    });

    this.firstCells = firstCellsOf(layout);
    mayOpenTop.fill(1, 0, 0x21).fill(1, 0x80);
    for (const cell of this.firstCells) {
      const initial = cell.normalize("NFD")[0] ?? layout.dialect.delimiter;
      for (const byte of Buffer.from(initial + initial.toUpperCase() + layout.dialect.quote)) mayOpenTop[byte] = 1;
    }
  }

  /** Moves `place` past the regular rows that start before the job's limit, and returns how many there were. */
  run(input: Buffer, job: TextJob, place: Place, out: Output, findings: Findings, origins?: number[]): number {
    const { cells } = this;
    const end = Math.min(job.length, job.limit + MAX_OVERHANG);
    const displaced = input[end]!;
    input[end] = LF;
    if (cells.bytes !== input)
      Object.assign(cells, { bytes: input, words: new DataView(input.buffer, input.byteOffset, input.length) });
    cells.end = end;

    let count = 0;
    let { offset, line } = place;
    while (offset < job.limit && out.length < MAX_BLOCK_OUTPUT) {
      out.reserve(this.rowOverhead + 6 * (end - offset));
      cells.out = out.bytes;
      cells.outWords = out.view;
      cells.at = out.length;
      const rowEnd = this.copyRow(offset);
      if (rowEnd === IRREGULAR) break;
      if (this.unobserved.length > 0) this.observe(findings, line);
      origins?.push(offset, rowEnd, line);
      out.length = cells.at;
      offset = rowEnd + (input[rowEnd] === CR && input[rowEnd + 1] === LF ? 2 : 1);
      line += 1 + cells.breaks;
      count++;
    }
    input[end] = displaced;
    Object.assign(place, { offset, line });
    this.settleCounts();
    return count;
  }

  /** Returns where the row's line end is. */
  private copyRow(start: number): number {
    const { cells, columns, starts, looks, lastCounted } = this;
    const { bytes, ends, quote } = cells;
    if (this.mayRepeatTop(start) || (starts && !this.findStarts(start, starts))) return IRREGULAR;
    cells.breaks = 0;
    let [at, rowEnd, evidence] = [start, 0, 0];

    for (let i = 0; i < columns.length; i++) {
      const column = columns[i]!;
      const cell = starts ? starts[column.index]! : at;
      const quoted = bytes[cell] === quote;
      const first = quoted ? cell + 1 : cell;
      const look = looks[bytes[first]!]!;
      if (column.key >= 0) cells.at = this.keys.copy(column.key, cells.outWords, cells.at);
      lastCounted[i] = -1;

      if (quoted ? bytes[first] === quote && ends[bytes[first + 1]!] === 1 : ends[bytes[first]!] === 1) {
        at = quoted ? first + 1 : first;
        if (column.key >= 0) {
          cells.outWords.setInt32(cells.at, NULL, true);
          cells.at += 4;
        }
      } else {
        evidence |= column.evidence & (bytes[first] === SPACE ? this.lookPastSpaces(first) : look);
        at = this.copyCell(i, column, cell, first, look);
        if (at === NOT_PLAIN) return this.giveUp(i);
      }
      if (column.isLast === (bytes[at] === cells.delimiter) || at >= cells.end - 1) return this.giveUp(i + 1);
      if (column.isLast) rowEnd = at;
      at++;
    }
    if (evidence === 0 || (cells.breaks > 0 && this.mayJoinRows(start, rowEnd))) return this.giveUp(columns.length);
    cells.out[cells.at] = CLOSE_BRACE;
    cells.out[cells.at + 1] = LF;
    cells.at += 2;
    return rowEnd;
  }

  /** Returns where the cell ends, after its quote if it has one. */
  private copyCell(i: number, column: FastColumn, cell: number, first: number, look: number): number {
    const { cells } = this;
    const { action } = column;
    const { at: outStart, breaks } = cells;
    const quoted = first > cell;
    let end = NOT_PLAIN;
    if (action === SKIP) return cells.skip(cell);
    if (action === EXPECT_EMPTY) return NOT_PLAIN;
    if (action !== BY_WRITER && (look & NEEDS_STRING) === 0) {
      if (action === TEXT) end = cells.text(first, quoted);
      else if (action === NUMBER)
        end = cells.number(
          first,
          quoted ? column.quotedMark : column.mark,
          quoted ? column.quotedThousands : column.thousands,
        );
      else if (action === DATE) end = cells.date(first, column.order, column.withTime);
      else if (action === BOOLEAN) end = cells.boolean(first);
    }
    if (end !== NOT_PLAIN && quoted) end = cells.bytes[end] === cells.quote ? end + 1 : NOT_PLAIN;
    if (end !== NOT_PLAIN && cells.ends[cells.bytes[end]!] === 1) {
      if (action !== TEXT && end - cell < MAX_TYPED_LENGTH) {
        if (column.rules) this.count(i, column, cell, end);
        return end;
      }
      if (
        action === TEXT &&
        !(this.layout.dialect.trim && !quoted && (cells.bytes[end - 1]! <= SPACE || cells.bytes[end - 1]! >= 0x80))
      )
        return end;
    }
    cells.at = outStart;
    cells.breaks = breaks;
    return this.writeCell(column, cell);
  }

  /** A cell in another spelling costs a string, and no more. */
  private writeCell(column: FastColumn, cell: number): number {
    const { cells } = this;
    const end = cells.skip(cell);
    if (end === NOT_PLAIN) return end;
    const text = this.textOf(cell, end);
    const json = column.write!(text);
    if (typeof json !== "string") return NOT_PLAIN;
    cells.at += cells.out.write(json, cells.at);
    if (column.rules) this.unobserved.push({ column, text, counter: -1 });
    return end;
  }

  private textOf(cell: number, end: number): string {
    const { bytes, quote } = this.cells;
    const { quote: mark, trim } = this.layout.dialect;
    if (bytes[cell] === quote) return bytes.toString("utf8", cell + 1, end - 1).replaceAll(mark + mark, () => mark);
    const text = bytes.toString("utf8", cell, end);
    return trim ? text.trim() : text;
  }

  /** The first values of each shape are observed as any other. The rest are only counted. */
  private count(i: number, column: FastColumn, cell: number, end: number): void {
    const counter = SHAPES * i + this.cells.shape;
    this.lastCounted[i] = counter;
    if (this.counts[counter]!++ < MAX_EXAMPLES) this.unobserved.push({ column, text: this.textOf(cell, end), counter });
  }

  private observe(findings: Findings, line: number): void {
    for (const { column, text, counter } of this.unobserved.splice(0)) {
      const group = observe(findings.columns[column.index]!, "full", text, line, column.rules!);
      if (counter >= 0) this.groups[counter] = group;
    }
  }

  private settleCounts(): void {
    const { counts, groups } = this;
    groups.forEach((group, counter) => (group!.count += Math.max(0, counts[counter]! - MAX_EXAMPLES)));
    groups.length = 0;
    counts.fill(0);
  }

  /** Takes back what the row's first cells counted. */
  private giveUp(cellsDone: number): number {
    for (let i = 0; i < cellsDone; i++) if (this.lastCounted[i]! >= 0) this.counts[this.lastCounted[i]!]!--;
    this.unobserved.length = 0;
    return IRREGULAR;
  }

  private findStarts(start: number, starts: Int32Array): boolean {
    const { cells } = this;
    for (let index = 0, at = start; index < starts.length; index++, at++) {
      starts[index] = at;
      at = cells.skip(at);
      if (at === NOT_PLAIN || (index === starts.length - 1) === (cells.bytes[at] === cells.delimiter)) return false;
    }
    return true;
  }

  private lookPastSpaces(from: number): number {
    const { bytes, ends, quote } = this.cells;
    let at = from;
    while (bytes[at] === SPACE) at++;
    return ends[bytes[at]!] === 1 || bytes[at] === quote ? 0 : this.looks[bytes[at]!]!;
  }

  /** Whether the row may be a comment, a title or a header. */
  private mayRepeatTop(start: number): boolean {
    const { cells, layout } = this;
    if (
      layout.comment &&
      cells.bytes.toString("utf8", start, start + Buffer.byteLength(layout.comment)) === layout.comment
    )
      return true;
    if (this.mayOpenTop[cells.bytes[cells.bytes[start] === cells.quote ? start + 1 : start]!] === 0) return false;
    const end = cells.skip(start);
    return end === NOT_PLAIN || this.firstCells.has(foldName(this.textOf(start, end)));
  }

  /** Lines that pass for rows need that many separators. */
  private mayJoinRows(start: number, end: number): boolean {
    const { bytes, delimiter } = this.cells;
    const wanted = this.layout.width - 1;
    let separators = 0;
    for (let at = start; at < end; at++) {
      if (bytes[at] === delimiter) separators++;
      if (bytes[at] !== LF && bytes[at] !== CR) continue;
      if (separators < wanted && bytes[at - 1] !== LF && bytes[at - 1] !== CR) return false;
      separators = 0;
    }
    return (
      separators >= wanted && this.judge.joinsRows(bytes.toString("utf8", start, end), this.columns.length) !== "no"
    );
  }
}
