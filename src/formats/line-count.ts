import { copyInto } from "../lib/chunks.js";
import { growTo, loadKernel } from "./kernel.js";

interface Kernel {
  memory: WebAssembly.Memory;
  countLineEnds(length: number): number;
}

/** Bytes are copied to the kernel in pieces that stay in the processor's cache. */
const PIECE_BYTES = 64 * 1024;

let counter: { kernel: Kernel; piece: Buffer } | undefined;

/** Counts LF bytes. Every byte of output comes through here, and a loop over `indexOf` is slow for short records. */
export function countLineEnds(bytes: Buffer): number {
  const { kernel, piece } = (counter ??= loadCounter());
  let count = 0;
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const length = copyInto(piece, 0, bytes.subarray(at, at + PIECE_BYTES));
    count += kernel.countLineEnds(length);
  }
  return count;
}

function loadCounter(): { kernel: Kernel; piece: Buffer } {
  const kernel = loadKernel("lines") as Kernel;
  growTo(kernel.memory, PIECE_BYTES);
  return { kernel, piece: Buffer.from(kernel.memory.buffer, 0, PIECE_BYTES) };
}
