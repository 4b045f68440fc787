import { copyInto } from "../../lib/chunks.js";
import { MIB } from "../../lib/limits.js";
import { growTo, loadKernel } from "../kernel.js";
import { CELL_BYTES, IRREGULAR, SLACK_BYTES } from "./kernel-layout.js";

/** The exports of src/formats/kernels/parquet.ts. */
interface Exports {
  memory: WebAssembly.Memory;
  heapStart(): number;
  unsnappy(start: number, end: number, outStart: number, outEnd: number): number;
  readLevels(start: number, end: number, count: number, out: number): number;
  countDefined(levels: number, count: number): number;
  readIndexes(start: number, end: number, bitWidth: number, count: number, entries: number, out: number): number;
  readBits(start: number, end: number, count: number, out: number): number;
  readDeltas(start: number, end: number, count: number, width: number, out: number): number;
  joinedSize(prefixes: number, suffixes: number, count: number, available: number, width: number): number;
  joinValues(prefixes: number, suffixes: number, count: number, start: number, width: number, out: number): void;
  joinStreams(start: number, count: number, width: number, out: number): void;
  skipValues(start: number, end: number, width: number, count: number): number;
  writeValues(
    form: number,
    width: number,
    digits: number,
    zone: number,
    start: number,
    count: number,
    out: number,
    cells: number,
  ): number;
  placeCells(
    levels: number,
    indexes: number,
    values: number,
    nullCell: number,
    rows: number,
    cells: number,
    stride: number,
  ): void;
  assembleRows(keys: number, cells: number, columns: number, rows: number, out: number, limit: number): number;
  rowsEnd(): number;
}

/** What src/formats/kernels/parquet-host.ts declares. */
export interface Host {
  writeValue(start: number, end: number, out: number): number;
  zoneOffset(instant: number, text: number): number;
}

/** The kernel's addresses are signed 32-bit integers. Columns leave room for assembling the largest rows. */
const COLUMNS_LIMIT = 1024 * MIB;

/** Thrown where the kernel cannot vouch for a column, which then goes to `FlatCursor`. */
export class Irregular extends Error {}

export function ensure(isRegular: unknown): asserts isRegular {
  if (!isRegular) throw new Irregular();
}

/** Passes on a kernel function's result, unless it is `IRREGULAR`. */
export function regular(result: number): number {
  ensure(result !== IRREGULAR);
  return result;
}

/** An instance of the kernel, and its memory. Memory is handed out in order, and taken back all at once. */
export class Kernel {
  readonly exports: Exports;
  /** These views are replaced when the memory grows. */
  bytes: Buffer;
  view: DataView;
  /** Answers the kernel's calls during `writeValues`. */
  host?: Host;
  private used: number;

  constructor() {
    const host: Host = {
      writeValue: (start, end, out) => this.host!.writeValue(start, end, out),
      zoneOffset: (instant, text) => this.host!.zoneOffset(instant, text),
    };
    this.exports = loadKernel("parquet", { "parquet-host": { ...host } }) as Exports;
    this.bytes = Buffer.from(this.exports.memory.buffer);
    this.view = new DataView(this.bytes.buffer);
    this.used = this.exports.heapStart();
  }

  freeAll(): void {
    this.used = this.exports.heapStart();
  }

  allocate(size: number): number {
    const start = 16 * Math.ceil(this.used / 16);
    this.used = start + size + SLACK_BYTES;
    if (this.used > this.bytes.length) {
      // Growing is slow, and memory that is never written costs nothing.
      growTo(this.exports.memory, this.used + Math.min(this.used, 64 * MIB));
      this.bytes = Buffer.from(this.exports.memory.buffer);
      this.view = new DataView(this.bytes.buffer);
    }
    return start;
  }

  /** Takes back what follows this address in the last allocation. */
  freeAfter(end: number): void {
    this.used = end + SLACK_BYTES;
  }

  hasRoomFor(size: number): boolean {
    return this.used + size <= COLUMNS_LIMIT;
  }

  setCell(cell: number, start: number, length: number): void {
    this.view.setInt32(cell, start, true);
    this.view.setInt32(cell + 4, length, true);
  }

  /** Puts the texts into new memory, and returns the address of their cells. */
  addTexts(texts: string[]): number {
    const cells = this.allocate(CELL_BYTES * texts.length);
    let at = this.allocate(Buffer.byteLength(texts.join("")));
    for (const [index, text] of texts.entries()) {
      const length = this.bytes.write(text, at, Buffer.byteLength(text));
      this.setCell(cells + CELL_BYTES * index, at, length);
      at += length;
    }
    return cells;
  }
}

/** A piece of the kernel's memory for one purpose, which is used again while it is large enough. */
export class Region {
  start = 0;
  private size = -1;

  constructor(private readonly kernel: Kernel) {}

  /** Returns the start, which may have moved without the contents. */
  reserve(size: number): number {
    if (size <= this.size) return this.start;
    this.size = Math.ceil(1.25 * size);
    this.start = this.kernel.allocate(this.size);
    return this.start;
  }

  /** As `reserve`, for a size that the file claims. */
  reserveClaimed(size: number): number {
    ensure(Number.isInteger(size) && size >= 0 && (size <= this.size || this.kernel.hasRoomFor(size)));
    return this.reserve(size);
  }

  /** Returns where the copy ends. */
  copy(source: Uint8Array): number {
    const start = this.reserveClaimed(source.length);
    return start + copyInto(this.kernel.bytes, start, Buffer.from(source.buffer, source.byteOffset, source.length));
  }
}
