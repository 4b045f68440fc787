import { readPlain } from "hyparquet/src/plain.js";
import type { ColumnDecoder } from "hyparquet/src/types.js";
import { MIB } from "../../lib/limits.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { RecordTooLarge } from "./cursor.js";
import type { ValueStream } from "./encodings.js";
import { CELL_BYTES } from "./kernel-layout.js";
import { type Kernel, Region } from "./kernel-memory.js";
import { KernelValues } from "./kernel-values.js";
import { readerOf } from "./pages.js";
import { appendBytes, PlainBatch, widthOf } from "./plain-values.js";
import { InvalidValue, type Leaf } from "./values.js";

/** All of a thread's leaf columns together decode about this many entries ahead, so wide groups get short batches. */
const ENTRIES_AHEAD = 256 * 1024;
const MAX_BATCH_ENTRIES = 2048;
const MIN_BATCH_ENTRIES = 16;
/** A batch of long values ends early, once it has this many bytes for each entry that it could have. */
const ENTRY_BYTES = 32;
/** A buffer that a long value has grown past this size is not kept. */
const KEPT_BYTES = MIB;

/** What the streamed leaf columns of a row group share. */
export class Workspace {
  readonly batchEntries: number;
  readonly plain = new PlainBatch();
  readonly inKernel?: { kernel: Kernel; plain: Region; json: Region; cells: Region };

  constructor(leafCount: number, kernel?: Kernel) {
    const share = Math.floor(ENTRIES_AHEAD / leafCount);
    this.batchEntries = Math.min(MAX_BATCH_ENTRIES, Math.max(MIN_BATCH_ENTRIES, share));
    this.inKernel = kernel && {
      kernel,
      plain: new Region(kernel),
      json: new Region(kernel),
      cells: new Region(kernel),
    };
  }
}

/** Turns a leaf column's values into JSON a batch at a time, and gives them in turn. */
export class JsonValues {
  readonly width: number;
  private readonly kernelValues?: KernelValues;
  private json = new OutputBuffer();
  /** Where each value's JSON starts. The entry after the last value is where that value ends. */
  private readonly starts: Int32Array;
  /** What to throw in place of a value, by its index in the batch. */
  private faults?: Map<number, Error>;
  private next = 0;
  private count = 0;

  constructor(
    private readonly workspace: Workspace,
    private readonly decoder: ColumnDecoder,
    private readonly leaf: Leaf,
  ) {
    const width = widthOf(decoder);
    if (width === undefined) throw new Error("a column has no valid type");
    this.width = width;
    this.starts = new Int32Array(workspace.batchEntries + 1);
    this.kernelValues = workspace.inKernel && new KernelValues(workspace.inKernel.kernel, decoder, leaf);
  }

  get isEmpty(): boolean {
    return this.next === this.count;
  }

  /** Moves on to the next value even when it throws. */
  writeNext(out: OutputBuffer): void {
    const index = this.next++;
    const fault = this.faults?.get(index);
    if (fault) throw fault;
    const start = this.starts[index]!;
    appendBytes(out, this.json.view, start, this.starts[index + 1]! - start);
  }

  /** Drops up to `most` values of the batch. Returns how many. */
  drop(most: number): number {
    const dropped = Math.min(most, this.count - this.next);
    this.next += dropped;
    return dropped;
  }

  /** Moves the stream past `count` values, without turning them into JSON. */
  skip(stream: ValueStream, count: number): void {
    for (let left = count; left > 0;) left -= this.decode(stream, left);
  }

  /** Starts a new batch, with at least one value and at most `most`. */
  refill(stream: ValueStream, most: number): void {
    this.count = this.decode(stream, most);
    this.next = 0;
    this.faults = undefined;
    if (this.json.bytes.length > KEPT_BYTES) this.json = new OutputBuffer();
    this.json.length = 0;
    if (!this.convertInKernel()) this.convert();
    if (this.workspace.plain.hasOversized) this.addFault(this.count - 1, new RecordTooLarge());
  }

  /** Fills the shared batch of plain values. Returns how many it holds. */
  private decode(stream: ValueStream, most: number): number {
    const { plain, batchEntries } = this.workspace;
    const maxBytes = ENTRY_BYTES * batchEntries;
    plain.reset(this.width);
    let count = 0;
    for (; count < most && plain.out.length < maxBytes && !plain.hasOversized; count++) stream(plain);
    return count;
  }

  /** Returns false if the kernel cannot vouch for the batch. */
  private convertInKernel(): boolean {
    const { kernelValues, count, starts, workspace } = this;
    if (!kernelValues) return false;
    const { kernel, plain, json, cells } = workspace.inKernel!;
    try {
      const plainEnd = plain.copy(workspace.plain.out.contents());
      const jsonEnd = kernelValues.writeJson(plain.start, plainEnd, count, json, cells.reserve(CELL_BYTES * count));
      this.json.append(kernel.bytes, json.start, jsonEnd);
    } catch {
      return false;
    }
    const { view } = kernel;
    for (let index = 0; index < count; index++)
      starts[index] = view.getInt32(cells.start + CELL_BYTES * index, true) - json.start;
    starts[count] = this.json.length;
    return true;
  }

  /** The reference for `convertInKernel`. */
  private convert(): void {
    const { json, starts } = this;
    const reader = readerOf(this.workspace.plain.out.contents());
    for (let index = 0; index < this.count; index++) {
      const values: ArrayLike<unknown> = readPlain(reader, this.decoder.type, 1, this.width);
      try {
        json.write(this.leaf.write(values[0] as never));
      } catch (error) {
        if (!(error instanceof InvalidValue)) throw error;
        this.addFault(index, error);
      }
      starts[index + 1] = json.length;
    }
  }

  private addFault(index: number, fault: Error): void {
    (this.faults ??= new Map()).set(index, fault);
  }
}
