import { copyInto } from "../lib/chunks.js";
import { growTo, loadKernel } from "./kernel.js";

// Every byte of output comes through here, and a loop over `indexOf` is slow for short records.

interface Kernel {
  memory: WebAssembly.Memory;
  countLineEnds(length: number): number;
  addCommas(length: number, out: number): number;
}

/** Bytes are copied to the kernel in pieces that stay in the processor's cache. */
const PIECE_BYTES = 32 * 1024;

let loaded: { kernel: Kernel; memory: Buffer } | undefined;

/** Counts LF bytes. */
export function countLineEnds(bytes: Buffer): number {
  const { kernel, memory } = (loaded ??= load());
  let count = 0;
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const length = copyInto(memory, 0, bytes.subarray(at, at + PIECE_BYTES));
    count += kernel.countLineEnds(length);
  }
  return count;
}

/**
 * Copies `lines` into `target` from `start` on, with a comma before each LF. Returns where the copy ends. The copy is
 * at most twice as long as `lines`.
 */
export function copyWithCommas(target: Buffer, start: number, lines: Buffer): number {
  const { kernel, memory } = (loaded ??= load());
  let end = start;
  for (let at = 0; at < lines.length; at += PIECE_BYTES) {
    const length = copyInto(memory, 0, lines.subarray(at, at + PIECE_BYTES));
    const copyEnd = kernel.addCommas(length, PIECE_BYTES);
    end += copyInto(target, end, memory.subarray(PIECE_BYTES, copyEnd));
  }
  return end;
}

function load(): { kernel: Kernel; memory: Buffer } {
  const kernel = loadKernel("lines") as Kernel;
  // A piece, and its copy with commas.
  growTo(kernel.memory, 3 * PIECE_BYTES);
  return { kernel, memory: Buffer.from(kernel.memory.buffer) };
}
