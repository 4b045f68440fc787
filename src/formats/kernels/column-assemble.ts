// Joins the leaves' entries and values into JSON Lines, after all that has been allocated.
import { printDouble } from "./column-host";
import { BACKSLASH, QUOTE } from "./column-scalars";
import {
  addressOf,
  BOOLEAN,
  DATE,
  DECIMAL,
  DOUBLE,
  ESCAPED,
  FIRST_OFFSET,
  INT64,
  LEVEL_MASK,
  LIST,
  MAP,
  MINUS_ZERO,
  MISSING,
  NO_SECONDS,
  Node,
  NODE_BYTES,
  nodeAt,
  NOTE_SHIFT,
  reach,
  REPETITION_SHIFT,
  root,
  SPACED,
  STRING,
  STRUCT,
  top,
  valueShift,
  ZONE_SHIFT,
  ZONE_Z,
} from "./column-tree";
import { FIRST_DAY, writeDay, writeSeconds } from "./iso-text";
import { writePadded, writeScaled, writeScaledBytes } from "./number-text";

const COMMA = 0x2c;
const MINUS = 0x2d;
const COLON = 0x3a;
const MICROS_A_DAY: i64 = 86_400_000_000;
/** Enough for any value but text, and for the brackets that can close after it. */
const SCALAR_BYTES = 256;

let out = 0;
/** The memory holds at least this much. */
let limit = 0;

/** Writes records at `top` until it has `bytes`, or none is left. Returns where they end. `whole` is as for `shred`. */
export function assemble(bytes: i32, whole: i32): i32 {
  const record = nodeAt(root);
  const leaf = firstLeaf(record);
  out = top;
  while (leaf.nextEntry < leaf.entryCount && out - top < bytes) {
    if (whole != 0 && !isMissing(nodeAt(whole))) {
      skipEntry(root, whole);
      writeValue(nodeAt(whole));
    } else {
      writeStruct(record);
    }
    put(0x0a);
  }
  return out;
}

function makeRoom(bytes: i32): void {
  if (out + bytes + SCALAR_BYTES <= limit) return;
  limit = out + bytes + SCALAR_BYTES + 0x10000;
  reach(limit);
}

function put(byte: i32): void {
  store<u8>(out++, byte);
}

function firstLeaf(node: Node): Node {
  while (node.kind >= LIST) node = nodeAt(addressOf(node) + NODE_BYTES);
  return node;
}

function peek(node: Node): i32 {
  const leaf = inline.always(firstLeaf(node));
  return leaf.nextEntry < leaf.entryCount ? load<i32>(leaf.entries + 4 * leaf.nextEntry) : 0;
}

function isMissing(node: Node): bool {
  const entry = peek(node);
  return (entry & LEVEL_MASK) < node.definition && entry >>> NOTE_SHIFT == MISSING;
}

function skipEntry(start: i32, end: i32): void {
  for (let at = start; at < end; at += NODE_BYTES) nodeAt(at).nextEntry++;
}

function writeStruct(node: Node): void {
  makeRoom(0);
  put(0x7b);
  const start = out;
  for (let at = addressOf(node) + NODE_BYTES; at < node.end; at = nodeAt(at).end) {
    const field = nodeAt(at);
    if (isMissing(field)) {
      skipEntry(at, field.end);
      continue;
    }
    if (out > start) put(COMMA);
    writeString(field.name, field.nameLength);
    put(COLON);
    writeValue(field);
  }
  put(0x7d);
}

/** A list or a map. */
function writeItems(node: Node): void {
  const isMap = node.kind == MAP;
  const child = addressOf(node) + NODE_BYTES;
  put(isMap ? 0x7b : 0x5b);
  let hasItem = (peek(node) & LEVEL_MASK) > node.definition;
  if (!hasItem) skipEntry(child, node.end);
  while (hasItem) {
    writeValue(nodeAt(child));
    if (isMap) {
      put(COLON);
      writeValue(nodeAt(child + NODE_BYTES));
    }
    hasItem = ((peek(node) >> REPETITION_SHIFT) & LEVEL_MASK) == node.repetition;
    if (hasItem) put(COMMA);
  }
  put(isMap ? 0x7d : 0x5d);
}

function writeValue(node: Node): void {
  makeRoom(0);
  const entry = peek(node);
  if ((entry & LEVEL_MASK) < node.definition) {
    skipEntry(addressOf(node), node.end);
    store<u32>(out, 0x6c6c756e);
    out += 4;
  } else if (node.kind == STRUCT) {
    writeStruct(node);
  } else if (node.kind >= LIST) {
    writeItems(node);
  } else {
    node.nextEntry++;
    writeScalar(node, node.values + (node.nextValue++ << valueShift(node)), entry >>> NOTE_SHIFT);
  }
}

function writeScalar(leaf: Node, value: i32, note: i32): void {
  const kind = leaf.kind;
  if (kind == STRING && note == 0) {
    writeString(load<i32>(value), load<i32>(value, 4));
  } else if (kind >= STRING) {
    const length = load<i32>(value, 4);
    makeRoom(length);
    if (note == ESCAPED) put(QUOTE);
    memory.copy(out, load<i32>(value), length);
    out += length;
    if (note == ESCAPED) put(QUOTE);
  } else if (kind == INT64 || kind == DECIMAL) {
    if (note & MINUS_ZERO) put(MINUS);
    const decimals = note & ~MINUS_ZERO;
    out = kind == INT64 ? writeScaled(load<i64>(value), 0, out) : writeScaledBytes(value, 16, leaf.detail, out);
    out -= leaf.detail - decimals + i32(leaf.detail > 0 && decimals == 0);
  } else if (kind == BOOLEAN) {
    const isTrue = load<i32>(value) == 1;
    store<u64>(out, isTrue ? 0x65757274 : 0x65736c6166);
    out += isTrue ? 4 : 5;
  } else if (kind == DOUBLE) {
    out = printDouble(load<f64>(value), out);
  } else {
    if (kind == DATE) out = writeDay(QUOTE, u32(load<i64>(value) - FIRST_DAY), out);
    else writeTimestamp(load<i64>(value), note);
    put(QUOTE);
  }
}

function writeTimestamp(instant: i64, note: i32): void {
  const digits = note & ((1 << ZONE_SHIFT) - 1);
  const zone = (note & ~SPACED) >> ZONE_SHIFT;
  const minutes = max(0, zone - FIRST_OFFSET) >> 1;
  const isBehind = (zone & 1) == 1;
  const micros = instant + 60_000_000 * i64(isBehind ? -minutes : minutes) - FIRST_DAY * MICROS_A_DAY;
  out = writeDay(QUOTE, u32(micros / MICROS_A_DAY), out);
  out = writeSeconds(note & SPACED ? 0x20 : 0x54, u32((micros % MICROS_A_DAY) / 1_000_000), out);
  if (digits == NO_SECONDS) {
    out -= 3;
  } else if (digits > 0) {
    put(0x2e);
    writePadded(1000 * (micros % 1_000_000), 9, out);
    out += digits;
  }
  if (zone == ZONE_Z) put(0x5a);
  // Without its seconds.
  if (zone >= FIRST_OFFSET) out = writeSeconds(isBehind ? MINUS : 0x2b, 60 * minutes, out) - 3;
}

/** Escapes as `JSON.stringify` does. */
function writeString(at: i32, length: i32): void {
  const end = at + length;
  makeRoom(length);
  put(QUOTE);
  while (at < end) {
    const bytes = v128.load(at);
    const isMark = v128.or(i8x16.eq(bytes, i8x16.splat(0x22)), i8x16.eq(bytes, i8x16.splat(0x5c)));
    const found = i8x16.bitmask(v128.or(isMark, i8x16.lt_u(bytes, i8x16.splat(0x20))));
    const plain = min(ctz(found | 0x10000), end - at);
    v128.store(out, bytes);
    at += plain;
    out += plain;
    if (plain == 16 || at == end) continue;
    writeEscape(load<u8>(at++));
    makeRoom(end - at);
  }
  put(QUOTE);
}

function writeEscape(byte: i32): void {
  put(BACKSLASH);
  // The letters of the escapes for 8 to 13: b, t, n, none, f and r.
  const letter = byte >= 8 && byte <= 13 ? i32((u64(0x7266006e7462) >> (8 * (byte - 8))) & 0xff) : 0;
  if (byte >= 0x20 || letter != 0) {
    put(byte >= 0x20 ? byte : letter);
    return;
  }
  store<u32>(out, 0x30303075 + ((byte >> 4) << 24));
  out += 4;
  put((byte & 15) + ((byte & 15) < 10 ? 0x30 : 0x57));
}
