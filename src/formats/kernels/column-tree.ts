// The columns of one row group: a tree of types, whose leaves hold entries and values. Nothing is freed until `reset`.

// The order of `KINDS` in outputs/parquet/column-kernel.ts.
export const BOOLEAN = 0;
export const INT64 = 1;
export const DOUBLE = 2;
export const DATE = 3;
export const TIMESTAMP = 4;
export const DECIMAL = 5;
export const STRING = 6;
export const JSON_TEXT = 7;
export const LIST = 8;
export const MAP = 9;
export const STRUCT = 10;

// An entry is 32 bits: Parquet's definition and repetition levels, and a note of how the JSON was spelled.
export const LEVEL_MASK = 0x7f;
export const REPETITION_SHIFT = 7;
export const NOTE_SHIFT = 14;
/** The note of a null that stands for a missing key. */
export const MISSING = 1;
/** The note of a string with a lone surrogate. UTF-8 cannot hold one, so the string keeps its JSON escapes. */
export const ESCAPED = 1;
/** The note of a number or a boolean in a column of strings. */
export const UNQUOTED = 2;
/** A number's note is its digits after the point, and this bit for a zero with a minus sign. */
export const MINUS_ZERO = 64;
/** A timestamp's note is its digits after the point and, above them, its zone: one of these, or more for an offset. */
export const ZONE_SHIFT = 4;
export const NO_ZONE = 0;
export const ZONE_Z = 1;
/** An offset is this, twice its minutes, and 1 for a minus sign. */
export const FIRST_OFFSET = 2;
/** Stands for the digits of a timestamp that ends with its minutes. */
export const NO_SECONDS = 15;
/** The bit above the zone, for a timestamp with a space in place of the `T`. */
export const SPACED = 1 << 16;

/** Loads and stores may run this far past the end of what they need. */
const SLACK = 64;
const GOLDEN_RATIO: u64 = (u64(0x9e3779b9) << 32) | 0x7f4a7c15;

/** Nodes lie in memory in depth-first order. A map's children are its key and its value. */
@unmanaged
export class Node {
  kind: i32;
  /** The definition level of a value that is not null. */
  definition: i32;
  /** The repetition level of a list's or map's items, or else that of the nearest one around the node. */
  repetition: i32;
  /** A decimal's scale. 1 for a timestamp in UTC, and for strings among which numbers and booleans may stand. */
  detail: i32;
  /** The address after the node's last descendant. */
  end: i32;
  parent: i32;
  name: i32;
  nameLength: i32;
  /** The number of the last object that had this key. */
  seenIn: i32;
  entries: i32;
  entryCount: i32;
  /** Eight bytes each, or sixteen for a decimal. A string is its address and its length. */
  values: i32;
  valueCount: i32;
  capacity: i32;
  nextEntry: i32;
  nextValue: i32;
}

export const NODE_BYTES = 64;
export let root = 0;
export let top = 0;

export function nodeAt(address: i32): Node {
  return changetype<Node>(address);
}

export function addressOf(node: Node): i32 {
  return changetype<i32>(node);
}

/** Drops everything, and makes room for this many nodes. Returns the address of the first. */
export function reset(nodeCount: i32): i32 {
  top = i32(__heap_base + 15) & ~15;
  root = allocateZeroed(NODE_BYTES * nodeCount);
  return root;
}

/** Grows the memory to hold this address. Traps at 2 GiB. */
export function reach(end: i32): void {
  if (end < 0 || end + SLACK < 0) unreachable();
  const missing = ((end + SLACK) >> 16) + 1 - memory.size();
  if (missing > 0 && memory.grow(max(missing, memory.size() >> 2)) < 0) unreachable();
}

export function allocate(bytes: i32): i32 {
  const start = top;
  top = (top + bytes + 15) & ~15;
  reach(top);
  return start;
}

export function allocateZeroed(bytes: i32): i32 {
  const start = allocate(bytes);
  memory.fill(start, 0, bytes);
  return start;
}

/** Frees all from this address on. */
export function release(address: i32): void {
  top = address;
}

export function valueShift(leaf: Node): i32 {
  return leaf.kind == DECIMAL ? 4 : 3;
}

export function setCapacity(leaf: Node, capacity: i32): void {
  const entries = allocate(4 * capacity);
  const values = allocate(capacity << valueShift(leaf));
  memory.copy(entries, leaf.entries, 4 * leaf.entryCount);
  memory.copy(values, leaf.values, leaf.valueCount << valueShift(leaf));
  leaf.entries = entries;
  leaf.values = values;
  leaf.capacity = capacity;
}

export function sameBytes(a: i32, b: i32, length: i32): bool {
  for (; length > 8; length -= 8) {
    if (load<u64>(a) != load<u64>(b)) return false;
    a += 8;
    b += 8;
  }
  return length == 0 || (load<u64>(a) ^ load<u64>(b)) << (64 - 8 * length) == 0;
}

export function mix(hash: u64, word: u64): u64 {
  const product = (hash ^ word) * GOLDEN_RATIO;
  return product ^ (product >> 32);
}

export function hashBytes(start: i32, length: i32): u64 {
  let hash = u64(length);
  for (; length > 8; length -= 8) {
    hash = mix(hash, load<u64>(start));
    start += 8;
  }
  return length == 0 ? hash : mix(mix(hash, load<u64>(start) << (64 - 8 * length)), 0);
}
