import { copyInto } from "../../lib/chunks.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { LF, SPACE, TAB } from "../ascii.js";
import { MAX_BLOCK_OUTPUT, type TextJob } from "../blocks/text-job.js";
import { foldName } from "../drift.js";
import { growTo, loadKernel } from "../kernel.js";
import { type CellWriter, cellWriter } from "../values/cells.js";
import { AlignedBlock, type AlignedKernel, kernelDialect } from "./aligned-block.js";
import { isAligned } from "./aligned-cells.js";
import { kindOf } from "./cell-heuristics.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";
import * as at from "./kernel-layout.js";
import { byteOf, type KernelTables, kernelTables } from "./kernel-tables.js";
import type { OriginList } from "./origins.js";
import { type Group, observe, type ValueRules } from "./profile.js";
import { type ClassifierState, firstCellsOf } from "./row-classifier.js";
import { noteBlankRows, noteRows, type RowNotes } from "./row-notes.js";
import { RowScanner } from "./row-scanner.js";
import { fitsKind } from "./row-work.js";
import type { QuoteJudge, RowStart } from "./rows.js";
import type { Layout } from "./table-layout.js";

interface Kernel extends AlignedKernel {
  rowCount: { value: number };
  line: { value: number };
  outEnd: { value: number };
  blankRows: { value: number };
  firstBlankLine: { value: number };
  shortRows: { value: number };
  firstShortRow: { value: number };
  surplusRows: { value: number };
  firstSurplusRow: { value: number };
  followsBlank: { value: number };
  configure(columns: number, width: number, delimiter: number, quote: number, flags: number): void;
  openBlock(inputStart: number, inputEnd: number, originsStart: number): void;
  copyRows(from: number, limit: number, firstLine: number, out: number, outLimit: number): number;
  hasRowsAhead(from: number, count: number): number;
}

interface Column {
  index: number;
  write?: CellWriter;
  /** Set while its values are still being surveyed. */
  rules?: ValueRules;
  /** The cell that `write` was last given. */
  lastText?: string;
}

/** Where the rows of a block are accounted for. */
interface Accounts {
  findings: Findings;
  padded: RowNotes;
  origins?: OriginList;
}

interface OpenBlock extends Accounts {
  inputAt: number;
  originsAt: number;
  outAt: number;
  /** The address before which a row must start. */
  limitAt: number;
  aligned?: AlignedBlock;
}

/** Longer rows go to csv-parse, which bounds the room that one row can need. */
const MAX_OVERHANG = 64 * 1024;
/** Output is fetched in pieces that stay in the processor's cache. */
const PIECE_BYTES = 128 * 1024;
/** A record's origin takes twelve bytes, and its JSON more than six. */
const ORIGINS_BYTES = 2 * PIECE_BYTES;

// Each thread has one kernel instance. Tables can share it, because a block is converted synchronously.
let kernel: Kernel | undefined;
let host: FastRows;

const IMPORTS = {
  host: {
    writeCell: (column: number, start: number, end: number, out: number) => host.writeCell(column, start, end, out),
    observeCell: (counter: number, start: number, end: number, line: number) =>
      host.observeCell(counter, start, end, line),
    opensTop: (start: number, end: number) => host.opensTop(start, end),
    joinsRows: (start: number, end: number, cellCount: number) => host.joinsRows(start, end, cellCount),
    isValue: (start: number, end: number) => host.isValue(start, end),
    fitsKind: (column: number, start: number, end: number) => host.fitsKind(column, start, end),
  },
};

/**
 * The fast path. Its kernel copies regular rows from CSV bytes into JSON bytes, with no string or object for a plain
 * cell, and stops at the first row that is anything else. Bytes and findings are those that csv-parse's path would give.
 */
export class FastRows {
  private readonly firstCells: Set<string>;
  private readonly tables: KernelTables;
  private readonly columns: Column[];
  private readonly dialect: CsvDialect;
  private readonly scanner: RowScanner;
  private memory: Buffer = Buffer.alloc(0);
  private block!: OpenBlock;
  /** The group that each of the kernel's counters adds to. */
  private readonly groups = new Map<number, Group>();

  static suits(layout: Layout, output: OutputColumn[]): boolean {
    const { usualCells, width } = layout;
    const { widths } = layout.dialect;
    if (widths && (widths.length < width || widths.length > usualCells)) return false;
    const dialect = kernelDialect(layout.dialect);
    // These could be taken for part of a number or a date.
    if (/[\w.:/+ -]/.test(dialect.delimiter + dialect.quote)) return false;
    return output.length > 0 && output.every(({ index }) => index < usualCells);
  }

  constructor(
    private readonly layout: Layout,
    output: OutputColumn[],
    watch: Watch,
    private readonly judge: QuoteJudge,
  ) {
    this.firstCells = firstCellsOf(layout);
    this.dialect = kernelDialect(layout.dialect);
    this.scanner = new RowScanner(this.dialect);
    this.tables = kernelTables(layout, output, watch, this.firstCells);
    const writers = new Map(output.map(({ index, plan }) => [index, cellWriter(plan)]));
    const rules = new Map(watch.columns.map((column) => [column.index, column.rules]));
    this.columns = this.tables.order.map((index) => ({ index, write: writers.get(index), rules: rules.get(index) }));
  }

  /** Hands the kernel a block. */
  open(input: Buffer, job: TextJob, accounts: Accounts): void {
    const { image, flags, rowOverhead } = this.tables;
    const { dialect, layout } = this;
    const text = input.subarray(0, Math.min(job.length, job.limit + MAX_OVERHANG));
    const inputAt = image.length;
    kernel ??= loadKernel("rows", IMPORTS) as Kernel;
    const aligned = isAligned(layout.dialect) ? new AlignedBlock(kernel, text, inputAt, layout) : undefined;
    const { length } = aligned ?? text;
    const originsAt = 64 * Math.ceil((inputAt + length) / 64 + 1);
    const outAt = originsAt + ORIGINS_BYTES;
    // eslint-disable-next-line @typescript-eslint/no-this-alias
    host = this;
    growTo(kernel.memory, outAt + PIECE_BYTES + rowOverhead + 6 * length);
    this.memory = Buffer.from(kernel.memory.buffer);
    image.copy(this.memory);
    if (!aligned) copyInto(this.memory, inputAt, text);
    this.memory[inputAt + length] = LF;
    kernel.configure(this.columns.length, layout.width, byteOf(dialect.delimiter), byteOf(dialect.quote), flags);
    kernel.openBlock(inputAt, inputAt + length, originsAt);
    const limitAt = aligned ? aligned.addressOf(aligned.lineFrom(job.limit)) : inputAt + job.limit;
    this.block = { ...accounts, inputAt, originsAt, outAt, limitAt, aligned };
    this.groups.clear();
  }

  /** Moves `place` past the regular rows ahead, and returns how many there were. */
  run(place: RowStart, state: ClassifierState, out: OutputBuffer): number {
    const { inputAt, outAt, limitAt, aligned } = this.block;
    kernel!.followsBlank.value = Number(state.followsBlank);
    let count = 0;
    for (let length = PIECE_BYTES; length >= PIECE_BYTES && out.length < MAX_BLOCK_OUTPUT;) {
      const stop = kernel!.copyRows(this.addressOf(place), limitAt, place.line, outAt, outAt + PIECE_BYTES);
      place.line = kernel!.line.value;
      place.offset = aligned ? aligned.offsetOf(place.line) : stop - inputAt;
      count += kernel!.rowCount.value;
      this.accountForRows();
      length = kernel!.outEnd.value - outAt;
      out.append(this.memory, outAt, outAt + length);
    }
    state.followsBlank = kernel!.followsBlank.value !== 0;
    return count;
  }

  /** Completes the block's findings. Samples were counted as they were observed, and the kernel has counted the rest. */
  close(): void {
    for (const [counter, group] of this.groups)
      group.count += Math.max(0, this.memory.readInt32LE(counter) - at.SAMPLES);
  }

  /** True only if this many rows surely follow, not counting blank rows and comments. */
  hasRowsAhead(place: RowStart, count: number): boolean {
    return kernel!.hasRowsAhead(this.addressOf(place), count) !== 0;
  }

  private addressOf({ offset, line }: RowStart): number {
    return this.block.aligned?.addressOf(line) ?? this.block.inputAt + offset;
  }

  /** Takes the origins and the notes of the rows that the kernel has just copied. */
  private accountForRows(): void {
    const { inputAt, originsAt, findings, padded, origins } = this.block;
    const { rowCount, blankRows, firstBlankLine, shortRows, firstShortRow, surplusRows, firstSurplusRow } = kernel!;
    const listed = new Int32Array(this.memory.buffer, originsAt, 3 * rowCount.value);
    if (origins) this.block.aligned?.restoreOrigins(listed);
    origins?.add(listed);
    if (blankRows.value > 0) noteBlankRows(findings.notes, firstBlankLine.value, blankRows.value);
    const rowAt = (index: number): { line: number; raw: string } => {
      const [start, end, line] = listed.subarray(3 * index);
      return { line: line!, raw: this.memory.toString("utf8", inputAt + start!, inputAt + end!) };
    };
    if (shortRows.value > 0) noteRows(padded, "short", rowAt(firstShortRow.value), shortRows.value);
    if (surplusRows.value > 0) noteRows(findings.notes, "surplus", rowAt(firstSurplusRow.value), surplusRows.value);
    findings.hasShortRows ||= shortRows.value > 0;
  }

  // Callbacks from the kernel; see src/formats/kernels/host.ts.

  writeCell(address: number, start: number, end: number, out: number): number {
    const column = this.columnAt(address);
    column.lastText = this.textOf(start, end);
    const json = column.write!(column.lastText);
    return typeof json === "string" ? out + this.memory.write(json, out) : -1;
  }

  observeCell(counter: number, start: number, end: number, line: number): void {
    const { index, rules, lastText } = this.columnAt(counter);
    const slot = (((counter - at.COLUMNS) % at.COLUMN_BYTES) - at.COUNTS) / 4;
    const hasShape = slot % at.SHAPES !== at.NO_SHAPE;
    const text = hasShape ? this.textOf(start, end) : lastText!;
    const group = observe(this.block.findings.columns[index]!, slot < at.SHAPES ? "full" : "short", text, line, rules!);
    if (!hasShape) this.memory.writeInt32LE(0, counter);
    else if (group) this.groups.set(counter, group);
  }

  opensTop(start: number, end: number): boolean {
    const { comment } = this.layout;
    if (comment && this.memory.toString("utf8", start, start + Buffer.byteLength(comment)) === comment) return true;
    return this.firstCells.has(foldName(this.textOf(start, end)));
  }

  joinsRows(start: number, end: number, cellCount: number): boolean {
    return this.judge.joinsRows(this.memory.toString("utf8", start, end), cellCount) !== "no";
  }

  isValue(start: number, end: number): boolean {
    return kindOf(this.textOf(start, end)) !== undefined;
  }

  fitsKind(address: number, start: number, end: number): boolean {
    return fitsKind(this.textOf(start, end), this.layout.kinds[this.columnAt(address).index]);
  }

  /** The column whose descriptor holds this address. */
  private columnAt(address: number): Column {
    return this.columns[Math.floor((address - at.COLUMNS) / at.COLUMN_BYTES)]!;
  }

  private textOf(start: number, end: number): string {
    const { memory } = this;
    const { quote, trim } = this.dialect;
    let open = start;
    while (open < end && (memory[open] === SPACE || memory[open] === TAB)) open++;
    if (memory[open] === byteOf(quote)) {
      let close = end - 1;
      while (memory[close] !== memory[open]) close--;
      return this.scanner.unescaped(memory.toString("utf8", open + 1, close));
    }
    const text = memory.toString("utf8", start, end);
    return trim ? text.trim() : text;
  }
}
