import { readFileSync } from "node:fs";
import { builtFile } from "../lib/built-file.js";

const PAGE_BYTES = 64 * 1024;
const modules = new Map<string, WebAssembly.Module>();

/** The exports of a new instance of a kernel from src/formats/kernels/. A thread compiles each kernel once. */
export function loadKernel(name: string, imports?: WebAssembly.Imports): unknown {
  if (!modules.has(name))
    modules.set(name, new WebAssembly.Module(readFileSync(builtFile(`formats/kernels/${name}.wasm`))));
  return new WebAssembly.Instance(modules.get(name)!, imports).exports;
}

/** Grows the memory to at least this size. Growing detaches every existing view of the memory. */
export function growTo(memory: WebAssembly.Memory, bytes: number): void {
  const missing = bytes - memory.buffer.byteLength;
  if (missing > 0) memory.grow(Math.ceil(missing / PAGE_BYTES));
}
