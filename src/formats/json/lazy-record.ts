import { copyInto } from "../../lib/chunks.js";
import { growTo, loadKernel } from "../kernel.js";
import * as layout from "./index-layout.js";
import { textOf } from "./tree.js";

// Local constants, which V8 folds into the code that uses them. It does not fold imported ones.
const { AFTER, DEPTH_SHIFT, END, ESCAPED, FLAG_BITS, INPUT, KEY_SHIFT, KIND_BITS, NODE, NOT_ASCII, START, TAG } =
  layout;

/** A value in the current record. It is valid until the next record is indexed. */
export type JsonNode = number;
export const ROOT: JsonNode = 0;
export const ABSENT: JsonNode = -1;

/** A name to look up in objects. Each place that looks one up should have a `Key` of its own. */
export interface Key {
  readonly number: number;
  /** How far from its object the member was the last time, which is where it is looked for first. */
  distance: number;
}

interface Kernel {
  memory: WebAssembly.Memory;
  index(start: number): number;
  isHalfFull(): number;
  forgetShapes(): void;
  copy(to: number, from: number, length: number): void;
}

const MAX_KEY_NUMBER = 0x7fff;
const SPECIAL_NAME = /^(\d+$|__proto__$|_jsonata_)/;
const MAX_EXACT_DIGITS = 15;
const POWERS_OF_TEN = Float64Array.from({ length: MAX_EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;

/** JSONata tells its functions from data by such keys. */
export function isReservedName(name: string): boolean {
  return name.startsWith("_jsonata_");
}

/** One record of JSON Lines at a time, as bytes. It is scanned once, and a value is decoded only when it is asked for. */
export class LazyRecord {
  /** The kernel's whole memory. Every position is an index into it. */
  readonly bytes: Buffer;
  /** Copies within `bytes`. It may overwrite 15 bytes past the end. */
  readonly copy: Kernel["copy"];
  private readonly kernel: Kernel;
  private readonly scan: Kernel["index"];
  private readonly nodes: Int32Array;
  /** By number. The items of arrays have the number 0. */
  private readonly names = [""];
  private readonly numbers = new Map<string, number>();
  /** The names up to here have a `Key`, so they are never forgotten. */
  private lastingNames = 1;
  private hasSeenReservedKey = false;
  private inputEnd = INPUT;
  /** The input with one character for each byte. Cutting a string from it is quicker than decoding one. */
  private inputText: string | undefined;

  constructor() {
    const tagOfKey = (start: number, end: number): number => this.tagOfKey(this.bytes.toString("utf8", start, end));
    this.kernel = loadKernel("record-index", { "record-index": { tagOfKey } }) as Kernel;
    const { memory } = this.kernel;
    growTo(memory, layout.CONSTANTS_END + 64);
    this.bytes = Buffer.from(memory.buffer);
    this.nodes = new Int32Array(memory.buffer, 0, layout.NODES_END / 4);
    /* eslint-disable @typescript-eslint/unbound-method -- a kernel's functions have no `this` */
    this.scan = this.kernel.index;
    this.copy = this.kernel.copy;
    /* eslint-enable @typescript-eslint/unbound-method */
  }

  /** Call it before the first record is indexed. */
  key(name: string): Key {
    const number = this.numberOf(name);
    this.lastingNames = this.names.length;
    return { number, distance: NODE };
  }

  /** A key for the current record only. Undefined if no record has had the name. */
  knownKey(name: string): Key | undefined {
    const number = this.numbers.get(name);
    return number === undefined ? undefined : { number, distance: NODE };
  }

  /** Whether the record has a key that starts with `_jsonata_`, at any depth. */
  hasReservedKey(): boolean {
    if (!this.hasSeenReservedKey || (this.flagsOf(ROOT) & layout.SPECIAL_KEY) === 0) return false;
    for (let node = NODE; node < this.after(ROOT); node += NODE) if (isReservedName(this.nameOf(node))) return true;
    return false;
  }

  /** Copies whole lines, `MAX_INPUT_BYTES` at most, to the position `INPUT`. */
  load(lines: Buffer): void {
    this.inputEnd = INPUT + copyInto(this.bytes, INPUT, lines);
    this.inputText = undefined;
    if (!this.kernel.isHalfFull() && this.names.length < MAX_KEY_NUMBER / 2) return;
    this.kernel.forgetShapes();
    for (const name of this.names.splice(this.lastingNames)) this.numbers.delete(name);
  }

  /**
   * Makes the line at `start` the current record, and returns the position of its LF. Returns 0 for a record that has a
   * key twice, or is too large or too deep to be indexed.
   */
  index(start: number): number {
    return this.scan(start);
  }

  /** One of the kinds in index-layout.ts. */
  kindOf(node: JsonNode): number {
    return this.nodes[node + TAG]! & KIND_BITS;
  }

  flagsOf(node: JsonNode): number {
    return this.nodes[node + TAG]! & FLAG_BITS;
  }

  startOf(node: JsonNode): number {
    return this.nodes[node + START]!;
  }

  endOf(node: JsonNode): number {
    return this.nodes[node + END]!;
  }

  /** To walk an array or object: `for (let item = first(node); item < after(node); item = after(item))`. */
  first(node: JsonNode): JsonNode {
    return node + NODE;
  }

  after(node: JsonNode): JsonNode {
    return this.nodes[node + AFTER]!;
  }

  /** The `Key.number` of a member. */
  keyNumberOf(member: JsonNode): number {
    return this.nodes[member + TAG]! >> KEY_SHIFT;
  }

  nameOf(member: JsonNode): string {
    return this.names[this.keyNumberOf(member)]!;
  }

  /** `ABSENT` if the node has no such member, or is no object. */
  member(object: JsonNode, key: Key): JsonNode {
    const { nodes } = this;
    const after = nodes[object + AFTER]!;
    const depth = ((nodes[object + TAG]! >> DEPTH_SHIFT) & 0xff) + 1;
    const wanted = (key.number << (KEY_SHIFT - DEPTH_SHIFT)) | depth;
    const likely = object + key.distance;
    if (likely < after && nodes[likely + TAG]! >> DEPTH_SHIFT === wanted) return likely;
    for (let member = object + NODE; member < after; member = nodes[member + AFTER]!) {
      if (nodes[member + TAG]! >> DEPTH_SHIFT !== wanted) continue;
      key.distance = member - object;
      return member;
    }
    return ABSENT;
  }

  /** The value as the record spells it. */
  json(node: JsonNode): string {
    return this.decode(node, this.startOf(node), this.endOf(node));
  }

  /** Whether the record spells the value with these very bytes. */
  isSpelt(node: JsonNode, json: Uint8Array): boolean {
    const { bytes } = this;
    const start = this.startOf(node);
    if (this.endOf(node) - start !== json.length) return false;
    for (let i = 0; i < json.length; i++) if (bytes[start + i] !== json[i]) return false;
    return true;
  }

  /** A string's text. */
  text(node: JsonNode): string {
    if (this.flagsOf(node) & ESCAPED) return textOf(this.json(node));
    return this.decode(node, this.startOf(node) + 1, this.endOf(node) - 1);
  }

  /**
   * A number of up to 15 digits with no exponent, as the nearest double. No two such numbers share a double, so comparing
   * the doubles is exact. NaN for any other number.
   */
  number(node: JsonNode): number {
    const { bytes } = this;
    const end = this.endOf(node);
    const isNegative = bytes[this.startOf(node)] === MINUS;
    const start = this.startOf(node) + (isNegative ? 1 : 0);
    let digits = 0;
    let decimals = 0;
    for (let at = start; at < end; at++) {
      const digit = bytes[at]! - ZERO;
      if (digit === DOT - ZERO) decimals = end - at - 1;
      else if (digit > 9) return NaN;
      else digits = 10 * digits + digit;
    }
    if (end - start > MAX_EXACT_DIGITS + (decimals > 0 ? 1 : 0)) return NaN;
    const size = decimals === 0 ? digits : digits / POWERS_OF_TEN[decimals]!;
    return isNegative ? -size : size;
  }

  private decode(node: JsonNode, start: number, end: number): string {
    if (this.flagsOf(node) & NOT_ASCII || this.kindOf(node) > layout.STRING || end > this.inputEnd)
      return this.bytes.toString("utf8", start, end);
    this.inputText ??= this.bytes.toString("latin1", INPUT, this.inputEnd);
    return this.inputText.substring(start - INPUT, end - INPUT);
  }

  private tagOfKey(json: string): number {
    const name = textOf(json);
    const number = this.numberOf(name);
    if (number > MAX_KEY_NUMBER) return 0;
    this.hasSeenReservedKey ||= isReservedName(name);
    const isRespelt = json.includes("\\") && json !== JSON.stringify(name);
    return (
      (number << KEY_SHIFT) | (isRespelt ? layout.RESPELT_KEY : 0) | (SPECIAL_NAME.test(name) ? layout.SPECIAL_KEY : 0)
    );
  }

  private numberOf(name: string): number {
    let number = this.numbers.get(name);
    if (number === undefined) {
      number = this.names.push(name) - 1;
      this.numbers.set(name, number);
    }
    return number;
  }
}
