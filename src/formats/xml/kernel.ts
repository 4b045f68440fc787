import { isAscii } from "node:buffer";
import { copyInto } from "../../lib/chunks.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { CR, LF } from "../ascii.js";
import { loadKernel } from "../kernel.js";
import type { Extent } from "./parser.js";

export interface XmlSetup {
  kind: "xml";
  /** The shapes from index 1 on. Index 0 is the shape above the root element. */
  shapes: { parent: number; key: string; array: boolean; object: boolean; isRecord: boolean }[];
  /** Whether there is no `records_path`. */
  isWholeDocument: boolean;
}

/** All that the kernel must know of the text before a run, besides the shapes. */
export interface Scope {
  /** The shape index of the open element. */
  parent: number;
  /** The prefixes that are bound to the namespace of `xsi`, each before a space. */
  xsiPrefixes: string;
  writesRecords: boolean;
}

/** Whole sibling elements that the kernel has read. */
export interface Run {
  bytes: number;
  extent: Extent;
  /** The line of each record that was written, counted from 0. */
  recordLines: Int32Array;
  /** The shape index of each element that is not inside a record. */
  outerShapes: Int32Array;
  /** The shape index of the last sibling, or 0 if there were only comments. */
  lastSibling: number;
}

/** The exports of kernels/xml.ts. */
interface Exports {
  memory: WebAssembly.Memory;
  json: WebAssembly.Global;
  recordLines: WebAssembly.Global;
  outerShapes: WebAssembly.Global;
  done: WebAssembly.Global;
  allocate(bytes: number): number;
  allocateInput(start: number, length: number): number;
  clearShapes(count: number): void;
  setShape(
    index: number,
    parent: number,
    key: number,
    keyLength: number,
    array: boolean,
    object: boolean,
    isRecord: boolean,
    isWrapped: boolean,
  ): void;
  convert(from: number, parent: number, prefixes: number, prefixesEnd: number, writesRecords: boolean): number;
  convertRoot(from: number, end: number, prefixes: number, prefixesEnd: number): number;
  countBytes(start: number, end: number, min: number, max: number): number;
}

/** The fields of the kernel's `Progress`. */
type Progress = [json: number, records: number, outer: number, tagLine: number, lineBreaks: number, sibling: number];
const PROGRESS_FIELDS = 6;
const MAX_PREFIX_BYTES = 1024;

/** The XML kernel. It keeps the last shapes and the last input, so that several runs need only one copy of them. */
class XmlKernel {
  private readonly exports = loadKernel("xml") as Exports;
  private memory: Buffer = Buffer.from(this.exports.memory.buffer);
  private setup?: XmlSetup;
  private input?: Buffer;
  private addresses = { prefixes: 0, free: 0, input: 0 };

  /** Appends a run's records to `out`. The bytes of one `input` object must not change between calls. */
  convert(setup: XmlSetup, input: Buffer, from: number, scope: Scope, out: OutputBuffer): Run | undefined {
    if (Buffer.byteLength(scope.xsiPrefixes) > MAX_PREFIX_BYTES) return undefined;
    if (setup !== this.setup) this.loadShapes(setup);
    if (input !== this.input) this.loadInput(input);
    const { exports, memory } = this;
    const { prefixes } = this.addresses;
    const prefixesEnd = prefixes + memory.write(scope.xsiPrefixes, prefixes);
    const start = this.addresses.input + from;
    const end = exports.convert(start, scope.parent, prefixes, prefixesEnd, scope.writesRecords);
    if (end === start) return undefined;

    const progress = [...this.numbersAt(exports.done, PROGRESS_FIELDS)] as Progress;
    const [jsonEnd, records, outerElements, tagLine, lineBreaks, lastSibling] = progress;
    out.append(memory, exports.json.value as number, jsonEnd);
    return {
      bytes: end - start,
      extent: { ...this.measure(start, end, lineBreaks), tagLine: outerElements > 0 ? tagLine : undefined },
      recordLines: this.numbersAt(exports.recordLines, records).slice(),
      outerShapes: this.numbersAt(exports.outerShapes, outerElements).slice(),
      lastSibling,
    };
  }

  /** The records of a document whose root element starts at `from`. They are valid until the kernel's next call. */
  convertRoot(setup: XmlSetup, document: Buffer, from: number, xsiPrefixes: string): Buffer | undefined {
    if (setup !== this.setup) this.loadShapes(setup);
    this.loadInput(document);
    const { exports, memory } = this;
    const { prefixes, input } = this.addresses;
    const prefixesEnd = prefixes + memory.write(xsiPrefixes, prefixes);
    const end = exports.convertRoot(input + from, input + document.length, prefixes, prefixesEnd);
    return end === 0 ? undefined : memory.subarray(exports.json.value as number, end);
  }

  private loadShapes(setup: XmlSetup): void {
    const { exports } = this;
    const keys = Buffer.from(setup.shapes.map(({ key }) => key).join(""));
    exports.clearShapes(setup.shapes.length + 1);
    let address = exports.allocate(keys.length);
    this.addresses = { prefixes: exports.allocate(MAX_PREFIX_BYTES), free: exports.allocate(0), input: 0 };
    this.store(keys, address);
    for (const [index, { parent, key, array, object, isRecord }] of setup.shapes.entries()) {
      const length = Buffer.byteLength(key);
      exports.setShape(index + 1, parent, address, length, array, object, isRecord, setup.isWholeDocument);
      address += length;
    }
    this.setup = setup;
    this.input = undefined;
  }

  private loadInput(input: Buffer): void {
    this.addresses.input = this.exports.allocateInput(this.addresses.free, input.length);
    this.store(input, this.addresses.input);
    this.input = input;
  }

  private store(bytes: Buffer, address: number): void {
    // An allocation may have grown the memory, which detaches its views.
    if (this.memory.length === 0) this.memory = Buffer.from(this.exports.memory.buffer);
    copyInto(this.memory, address, bytes);
  }

  private numbersAt(address: WebAssembly.Global, count: number): Int32Array {
    return new Int32Array(this.memory.buffer, address.value as number, count);
  }

  private measure(start: number, end: number, lineBreaks: number): Extent {
    const { memory } = this;
    let lineStart = lineBreaks > 0 ? end : start;
    while (lineStart > start && memory[lineStart - 1] !== LF && memory[lineStart - 1] !== CR) lineStart--;
    if (isAscii(memory.subarray(start, end))) return { length: end - start, lineBreaks, columns: end - lineStart };

    const codePointsFrom = (from: number): number => end - from - this.exports.countBytes(from, end, 0x80, 0xbf);
    const surrogatePairs = this.exports.countBytes(start, end, 0xf0, 0xff);
    return { length: codePointsFrom(start) + surrogatePairs, lineBreaks, columns: codePointsFrom(lineStart) };
  }
}

let shared: XmlKernel | undefined;

/** This thread's kernel. */
export function xmlKernel(): XmlKernel {
  return (shared ??= new XmlKernel());
}
