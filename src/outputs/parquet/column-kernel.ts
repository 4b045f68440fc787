import { loadKernel } from "../../formats/kernel.js";
import { copyInto } from "../../lib/chunks.js";
import { MIB } from "../../lib/limits.js";
import type { ColumnType, ParquetTypes } from "./column-types.js";

/** Of formats/kernels/columns.ts. All but the counts are addresses. */
interface Exports {
  memory: WebAssembly.Memory;
  top: WebAssembly.Global;
  rowCount: WebAssembly.Global;
  reset(nodeCount: number): number;
  allocate(bytes: number): number;
  release(address: number): void;
  shred(start: number, end: number, expectedRows: number, whole: number): number;
  encodeLeaf(leaf: number): number;
  decodeLeaf(leaf: number, entries: number, dictionary: number, distinct: number, page: number, notes: number): void;
  assemble(bytes: number, whole: number): number;
  snappy(start: number, end: number, out: number): number;
  unsnappy(start: number, end: number, out: number, outEnd: number): number;
}

/** The members of the kernel's `Node` that are set here, in its order. `end` and `parent` count nodes. */
interface Node {
  kind: number;
  definition: number;
  repetition: number;
  detail: number;
  end: number;
  parent: number;
  name?: string;
}

const KINDS = ["boolean", "int64", "double", "date", "timestamp", "decimal", "string", "json", "list", "map", "struct"];
const NODE_BYTES = 64;
/** A kernel's memory never shrinks, so a larger one is not kept. */
const KEPT_BYTES = 128 * MIB;
let spare: ColumnKernel | undefined;

/** Holds the columns of one row group. */
export class ColumnKernel {
  readonly exports: Exports;
  /** The addresses of the leaves, and of the field for whole records or else 0. */
  leaves: number[] = [];
  whole = 0;
  private view = Buffer.alloc(0);

  private constructor() {
    const host = {
      parseDouble: (start: number, end: number): number => Number(this.bytes.toString("latin1", start, end)),
      printDouble: (value: number, out: number): number =>
        out + this.bytes.write(Object.is(value, -0) ? "-0" : String(value), out, 32),
    };
    this.exports = loadKernel("columns", { "column-host": host }) as Exports;
  }

  /** Call `giveBack` afterwards. */
  static take(): ColumnKernel {
    const kernel = spare ?? new ColumnKernel();
    spare = undefined;
    return kernel;
  }

  static giveBack(kernel: ColumnKernel): void {
    if (kernel.bytes.length <= KEPT_BYTES) spare = kernel;
  }

  /** Valid until the next call to the kernel, which may grow the memory. */
  get bytes(): Buffer {
    if (this.view.length === 0) this.view = Buffer.from(this.exports.memory.buffer);
    return this.view;
  }

  get top(): number {
    return this.exports.top.value as number;
  }

  /** Returns the address of the copy. */
  add(bytes: Buffer): number {
    const start = this.exports.allocate(bytes.length);
    copyInto(this.bytes, start, bytes);
    return start;
  }

  /** Starts a row group, with no rows. */
  open(types: ParquetTypes): void {
    const nodes = nodesOf(types);
    const root = this.exports.reset(nodes.length);
    const addressOf = (index: number): number => root + NODE_BYTES * index;
    this.leaves = [];
    for (const [index, { kind, definition, repetition, detail, end, parent, name }] of nodes.entries()) {
      const nameBytes = Buffer.from(name ?? "");
      const nameAddress = name === undefined ? 0 : this.add(nameBytes);
      const words = [
        kind,
        definition,
        repetition,
        detail,
        addressOf(end),
        addressOf(parent),
        nameAddress,
        nameBytes.length,
      ];
      new Int32Array(this.bytes.buffer, addressOf(index), words.length).set(words);
      if (kind < KINDS.indexOf("list")) this.leaves.push(addressOf(index));
    }
    const lastField = nodes.findLastIndex(({ parent }) => parent === 0);
    this.whole = types.hasWholeRecords ? addressOf(lastField) : 0;
  }
}

function nodesOf({ fields }: ParquetTypes): Node[] {
  const nodes: Node[] = [];
  function add(type: ColumnType, parent: number, definition: number, around: number, name?: string): void {
    const index = nodes.length;
    const repetition = type.type === "list" || type.type === "map" ? around + 1 : around;
    const kind = KINDS.indexOf(type.type === "mixed" ? "string" : type.type);
    const node: Node = { kind, definition, repetition, detail: detailOf(type), end: 0, parent, name };
    nodes.push(node);
    if (type.type === "struct") {
      for (const field of type.fields) add(field.type, index, definition + 1, repetition, field.name);
    } else if (type.type === "list") {
      add(type.element, index, definition + 2, repetition);
    } else if (type.type === "map") {
      add({ type: "string" }, index, definition + 1, repetition);
      add(type.value, index, definition + 2, repetition);
    }
    node.end = nodes.length;
  }
  add({ type: "struct", fields }, -1, 0, 0);
  return nodes;
}

function detailOf(type: ColumnType): number {
  if (type.type === "decimal") return type.scale;
  return Number(type.type === "timestamp" ? type.utc : type.type === "mixed");
}
