import { copyInto } from "../../lib/chunks.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { LF } from "../ascii.js";
import { MAX_BLOCK_OUTPUT, type TextJob } from "../blocks/text-job.js";
import { foldName } from "../drift.js";
import { growTo, loadKernel } from "../kernel.js";
import { type CellWriter, cellWriter } from "../values/cells.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";
import * as at from "./kernel-layout.js";
import { byteOf, type KernelTables, kernelTables } from "./kernel-tables.js";
import type { OriginList } from "./origins.js";
import { type Group, observe, type ValueRules } from "./profile.js";
import { type ClassifierState, firstCellsOf } from "./row-classifier.js";
import { noteBlankRows } from "./row-notes.js";
import type { QuoteJudge, RowStart } from "./rows.js";
import type { Layout } from "./table-layout.js";

interface Kernel {
  memory: WebAssembly.Memory;
  rowCount: { value: number };
  line: { value: number };
  outEnd: { value: number };
  blankRows: { value: number };
  firstBlankLine: { value: number };
  followsBlank: { value: number };
  configure(columns: number, width: number, delimiter: number, quote: number, flags: number): void;
  openBlock(inputStart: number, inputEnd: number, originsStart: number): void;
  copyRows(from: number, limit: number, firstLine: number, out: number, outLimit: number): number;
}

interface Column {
  index: number;
  write?: CellWriter;
  /** Set while its values are still being surveyed. */
  rules?: ValueRules;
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
    sampleCell: (column: number, start: number, end: number, counter: number) =>
      host.sampleCell(column, start, end, counter),
    opensTop: (start: number, end: number) => host.opensTop(start, end),
    joinsRows: (start: number, end: number) => host.joinsRows(start, end),
    keepRow: (line: number) => host.keepRow(line),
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
  private memory: Buffer = Buffer.alloc(0);
  private block!: {
    inputAt: number;
    originsAt: number;
    outAt: number;
    limit: number;
    findings: Findings;
    origins?: OriginList;
  };
  /** Cells of the current row to observe, once the row is known to be regular. */
  private unobserved: { column: Column; text: string; counter?: number }[] = [];
  /** The group that each of the kernel's counters adds to. */
  private readonly groups = new Map<number, Group>();

  static suits({ commonCells, width, dialect }: Layout, output: OutputColumn[]): boolean {
    // These could be taken for part of a number or a date.
    if (/[\w.:/+ -]/.test(dialect.delimiter + dialect.quote)) return false;
    return commonCells >= width && output.length > 0 && output.every(({ index }) => index < commonCells);
  }

  constructor(
    private readonly layout: Layout,
    output: OutputColumn[],
    watch: Watch,
    private readonly judge: QuoteJudge,
  ) {
    this.firstCells = firstCellsOf(layout);
    this.tables = kernelTables(layout, output, watch, this.firstCells);
    const writers = new Map(output.map(({ index, plan }) => [index, cellWriter(plan)]));
    const rules = new Map(watch.columns.map((column) => [column.index, column.rules]));
    this.columns = this.tables.order.map((index) => ({ index, write: writers.get(index), rules: rules.get(index) }));
  }

  /** Hands the kernel a block. */
  open(input: Buffer, job: TextJob, findings: Findings, origins?: OriginList): void {
    const { image, flags, rowOverhead } = this.tables;
    const { dialect, width } = this.layout;
    const length = Math.min(job.length, job.limit + MAX_OVERHANG);
    const inputAt = image.length;
    const originsAt = 64 * Math.ceil((inputAt + length) / 64 + 1);
    const outAt = originsAt + ORIGINS_BYTES;
    kernel ??= loadKernel("rows", IMPORTS) as Kernel;
    // eslint-disable-next-line @typescript-eslint/no-this-alias
    host = this;
    growTo(kernel.memory, outAt + PIECE_BYTES + rowOverhead + 6 * length);
    this.memory = Buffer.from(kernel.memory.buffer);
    image.copy(this.memory);
    this.memory[inputAt + copyInto(this.memory, inputAt, input.subarray(0, length))] = LF;
    kernel.configure(this.columns.length, width, byteOf(dialect.delimiter), byteOf(dialect.quote), flags);
    kernel.openBlock(inputAt, inputAt + length, originsAt);
    this.block = { inputAt, originsAt, outAt, limit: job.limit, findings, origins };
    this.groups.clear();
  }

  /** Moves `place` past the regular rows ahead, and returns how many there were. */
  run(place: RowStart, state: ClassifierState, out: OutputBuffer): number {
    const { inputAt, originsAt, outAt, limit, findings, origins } = this.block;
    kernel!.followsBlank.value = Number(state.followsBlank);
    let count = 0;
    for (let length = PIECE_BYTES; length >= PIECE_BYTES && out.length < MAX_BLOCK_OUTPUT;) {
      place.offset =
        kernel!.copyRows(inputAt + place.offset, inputAt + limit, place.line, outAt, outAt + PIECE_BYTES) - inputAt;
      place.line = kernel!.line.value;
      count += kernel!.rowCount.value;
      origins?.add(new Int32Array(this.memory.buffer, originsAt, 3 * kernel!.rowCount.value));
      if (kernel!.blankRows.value > 0)
        noteBlankRows(findings.notes, kernel!.firstBlankLine.value, kernel!.blankRows.value);
      length = kernel!.outEnd.value - outAt;
      out.append(this.memory, outAt, outAt + length);
    }
    state.followsBlank = kernel!.followsBlank.value !== 0;
    this.unobserved = [];
    // Samples were counted as they were observed. The kernel has counted the rest.
    for (const [counter, group] of this.groups) {
      const counted = this.memory.readInt32LE(counter);
      group.count += Math.max(0, counted - at.SAMPLES);
      this.memory.writeInt32LE(Math.min(counted, at.SAMPLES), counter);
    }
    return count;
  }

  // Callbacks from the kernel; see src/formats/kernels/host.ts.

  writeCell(address: number, start: number, end: number, out: number): number {
    const column = this.columnAt(address);
    const text = this.textOf(start, end);
    const json = column.write!(text);
    if (typeof json !== "string") return -1;
    if (column.rules) this.unobserved.push({ column, text });
    return out + this.memory.write(json, out);
  }

  sampleCell(address: number, start: number, end: number, counter: number): void {
    this.unobserved.push({ column: this.columnAt(address), text: this.textOf(start, end), counter });
  }

  opensTop(start: number, end: number): boolean {
    const { comment } = this.layout;
    if (comment && this.memory.toString("utf8", start, start + Buffer.byteLength(comment)) === comment) return true;
    return this.firstCells.has(foldName(this.textOf(start, end)));
  }

  joinsRows(start: number, end: number): boolean {
    return this.judge.joinsRows(this.memory.toString("utf8", start, end), this.columns.length) !== "no";
  }

  keepRow(line: number): void {
    const { findings } = this.block;
    for (const { column, text, counter } of this.unobserved) {
      const group = observe(findings.columns[column.index]!, "full", text, line, column.rules!);
      if (counter !== undefined) this.groups.set(counter, group!);
    }
    this.unobserved.length = 0;
  }

  private columnAt(address: number): Column {
    return this.columns[(address - at.COLUMNS) / at.COLUMN_BYTES]!;
  }

  private textOf(start: number, end: number): string {
    const { quote, trim } = this.layout.dialect;
    if (this.memory[start] === byteOf(quote))
      return this.memory.toString("utf8", start + 1, end - 1).replaceAll(quote + quote, () => quote);
    const text = this.memory.toString("utf8", start, end);
    return trim ? text.trim() : text;
  }
}
