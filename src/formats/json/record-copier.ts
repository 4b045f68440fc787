import { copyInto } from "../../lib/chunks.js";
import { EACH, type PathStep } from "../../lib/path.js";
import { growTo, loadKernel } from "../kernel.js";
import {
  EACH_STEP,
  INPUT,
  JUMPS,
  JUMPS_END,
  MAX_STEPS,
  OUTPUT,
  PATH,
  STEP_BYTES,
  WINDOW_BYTES,
} from "./copier-layout.js";
import type { RecordSink } from "./record-sink.js";

interface Kernel {
  memory: WebAssembly.Memory;
  recordCount: { value: number };
  outputEnd: { value: number };
  jumpsEnd: { value: number };
  lineCount: { value: number };
  setPathLength(steps: number): void;
  endOfValue(start: number): number;
  countLineBreaks(start: number, end: number): number;
  copyLines(start: number, limit: number, end: number): number;
  copyElements(start: number, limit: number, depth: number): number;
  copyDocuments(start: number, limit: number): number;
}

/** One instance serves all copiers of a thread, so that a file or a page costs no set-up. */
let shared: { kernel: Kernel; memory: Buffer; loads: number } | undefined;

/**
 * Checks records and copies them to a sink, many at a time, in WebAssembly. Each method stops before the first thing
 * that it doubts and returns that position, from which `JsonScanner` or `JsonWalker` must go on.
 *
 * The kernel keeps a copy of the last `Buffer` that it was given, so changed bytes must come in another `Buffer` object.
 */
export class RecordCopier {
  private readonly shared = (shared ??= startKernel());
  private readonly kernel = this.shared.kernel;
  /** The bytes that this copier put into the kernel. They are still there if `loads` has not moved on. */
  private window?: { bytes: Buffer; start: number; end: number; loads: number };

  private constructor(private readonly steps: Buffer[]) {}

  /** Undefined for a path that is too long for the kernel. */
  static for(path: readonly PathStep[]): RecordCopier | undefined {
    const keys = path.map((step) => (step === EACH ? undefined : Buffer.from(JSON.stringify(step))));
    if (keys.length > MAX_STEPS || keys.some((key) => key && key.length >= STEP_BYTES)) return undefined;
    return new RecordCopier(keys.map((key) => (key ? Buffer.of(key.length, ...key) : Buffer.of(EACH_STEP))));
  }

  /** Takes the JSON Lines that start before `limit`. It adds their number to `sink.line`. */
  copyLines(bytes: Buffer, from: number, limit: number, sink: RecordSink): number {
    return this.copy(bytes, from, limit, sink, (start, stop, end) => this.kernel.copyLines(start, stop, end));
  }

  /** Takes the elements of a list, each with the comma after it. `depth` steps of the path lead to them. */
  copyElements(bytes: Buffer, from: number, depth: number, sink: RecordSink): number {
    return this.copy(bytes, from, bytes.length, sink, (start, stop) => this.kernel.copyElements(start, stop, depth));
  }

  /** Takes whole documents. */
  copyDocuments(bytes: Buffer, from: number, sink: RecordSink): number {
    return this.copy(bytes, from, bytes.length, sink, (start, stop) => this.kernel.copyDocuments(start, stop));
  }

  /** The end of the array or object at `start`, or undefined if in doubt. */
  endOfContainer(bytes: Buffer, start: number): number | undefined {
    const shift = INPUT - this.load(bytes, start).start;
    const end = this.kernel.endOfValue(start + shift);
    return end === 0 ? undefined : end - shift;
  }

  /** Like `countLineBreaks` in ascii.ts, from the first byte on. */
  countLineBreaks(bytes: Buffer, to: number): number {
    let count = 0;
    for (let at = 0; at < to;) {
      const { start, end } = this.load(bytes, at);
      // The byte after a CR must be in the window too.
      const stop = Math.min(to, end < bytes.length ? end - 1 : end);
      count += this.kernel.countLineBreaks(INPUT + at - start, INPUT + stop - start);
      at = stop;
    }
    return count;
  }

  private copy(
    bytes: Buffer,
    from: number,
    limit: number,
    sink: RecordSink,
    run: (start: number, limit: number, end: number) => number,
  ): number {
    const { kernel } = this;
    const { memory } = this.shared;
    let at = from;
    while (at < limit) {
      const { start, end } = this.load(bytes, at);
      const shift = INPUT - start;
      const stop = Math.min(limit, end < bytes.length ? start + WINDOW_BYTES / 2 : end);
      at = run(at + shift, stop + shift, end + shift) - shift;
      const count = kernel.recordCount.value;
      if (count > 0) {
        const jumps = new Int32Array(memory.buffer, JUMPS, (kernel.jumpsEnd.value - JUMPS) / 4);
        sink.addLines(memory.subarray(OUTPUT, kernel.outputEnd.value), count, jumps);
      }
      if (sink.line !== undefined) sink.line += kernel.lineCount.value;
      if (at < stop) break;
    }
    return at;
  }

  /** Makes sure that the kernel has the bytes from `at` on: all of them, or more than half a window. */
  private load(bytes: Buffer, at: number): { start: number; end: number } {
    const { shared, window } = this;
    if (window?.bytes === bytes && window.loads === shared.loads && at >= window.start) {
      if (window.end === bytes.length || at < window.start + WINDOW_BYTES / 2) return window;
    }
    const start = bytes.length <= WINDOW_BYTES ? 0 : at;
    const length = copyInto(shared.memory, INPUT, bytes.subarray(start, start + WINDOW_BYTES));
    shared.memory[INPUT + length] = 0;
    this.steps.forEach((step, index) => shared.memory.set(step, PATH + index * STEP_BYTES));
    this.kernel.setPathLength(this.steps.length);
    this.window = { bytes, start, end: start + length, loads: ++shared.loads };
    return this.window;
  }
}

function startKernel(): NonNullable<typeof shared> {
  const kernel = loadKernel("json") as Kernel;
  growTo(kernel.memory, JUMPS_END);
  return { kernel, memory: Buffer.from(kernel.memory.buffer), loads: 0 };
}
