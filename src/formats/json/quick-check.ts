import { copyInto } from "../../lib/chunks.js";
import { growTo, loadKernel } from "../kernel.js";
import { INPUT } from "./copier-layout.js";

export const SPACED = 1;
export const NOT_ASCII = 2;
export const DOUBTFUL = -1;

/** The kernel reads a little past the end. */
const MARGIN = 64;

interface Kernel {
  memory: WebAssembly.Memory;
  check(start: number, end: number): number;
}

/** Checks many small JSON texts in WebAssembly, several times faster than `JsonScanner`. */
export class QuickCheck {
  private readonly kernel = loadKernel("json") as Kernel;

  /** Copies `bytes` into the kernel's memory. The copy is valid until the next call. */
  load(bytes: Buffer): Buffer {
    const { memory } = this.kernel;
    growTo(memory, INPUT + bytes.length + MARGIN);
    const copy = Buffer.from(memory.buffer, INPUT, bytes.length);
    copyInto(copy, 0, bytes);
    return copy;
  }

  /** Checks a slice of the buffer that `load` returned. With `NOT_ASCII`, the caller must still validate the UTF-8. */
  flagsOf({ byteOffset, length }: Buffer): number {
    return this.kernel.check(byteOffset, byteOffset + length);
  }
}
