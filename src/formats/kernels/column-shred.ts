// Splits valid JSON Lines into the entries and values of the leaves.
import {
  hasLoneSurrogate,
  high,
  low,
  MISFIT,
  note,
  QUOTE,
  readDay,
  readDoubleBits,
  readScaled,
  readString,
  readTimestamp,
  skipValue,
  textLength,
  textStart,
} from "./column-scalars";
import {
  addressOf,
  allocateZeroed,
  BOOLEAN,
  DATE,
  DECIMAL,
  DOUBLE,
  ESCAPED,
  hashBytes,
  INT64,
  JSON_TEXT,
  LEVEL_MASK,
  LIST,
  MAP,
  MISSING,
  mix,
  Node,
  NODE_BYTES,
  nodeAt,
  NOTE_SHIFT,
  REPETITION_SHIFT,
  root,
  sameBytes,
  setCapacity,
  STRING,
  STRUCT,
  UNQUOTED,
} from "./column-tree";

const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const COMMA = 0x2c;
const LOWER_N = 0x6e;
const LOWER_T = 0x74;
const LOWER_F = 0x66;
/** Sparse records can give far more entries than they have bytes. */
const MAX_ENTRIES = 4_000_000;

export let rowCount = 0;
let entryTotal = 0;
let objectCount = 0;
/** A hash table of the fields of all structs. */
let fields = 0;
let fieldMask = 0;

/**
 * Takes records until the row group is full. Returns where it stopped, or `MISFIT`. `whole` is the field for whole
 * records, or 0.
 */
export function shred(at: i32, end: i32, expectedRows: i32, whole: i32): i32 {
  const record = nodeAt(root);
  prepare(expectedRows);
  for (; at < end && entryTotal < MAX_ENTRIES; rowCount++) {
    at = skipSpace(at);
    if (whole != 0 && (load<u8>(at) != OPEN_OBJECT || whole == root + NODE_BYTES)) {
      for (let field = root + NODE_BYTES; field < whole; field = nodeAt(field).end)
        addAbsent(nodeAt(field), 0, 0, MISSING);
      at = addValue(nodeAt(whole), at, 0);
    } else {
      at = addStruct(record, at, 0);
    }
    if (at == MISFIT) return MISFIT;
    while (at < end && load<u8>(at++) != 0x0a);
  }
  return at;
}

function prepare(expectedRows: i32): void {
  const end = nodeAt(root).end;
  const nodeCount = (end - root) / NODE_BYTES;
  rowCount = 0;
  entryTotal = 0;
  objectCount = 0;
  fieldMask = (4 << (31 - clz(nodeCount))) - 1;
  fields = allocateZeroed(4 * (fieldMask + 1));
  for (let address = root + NODE_BYTES; address < end; address += NODE_BYTES) {
    const node = nodeAt(address);
    if (node.kind < LIST) setCapacity(node, min(expectedRows, MAX_ENTRIES / nodeCount) + 1);
    if (node.name == 0) continue;
    let slot = slotOf(node.parent, node.name, node.nameLength);
    while (load<i32>(fields + 4 * slot) != 0) slot = (slot + 1) & fieldMask;
    store<i32>(fields + 4 * slot, address);
  }
}

function slotOf(parent: i32, name: i32, length: i32): i32 {
  return i32(mix(hashBytes(name, length), parent)) & fieldMask;
}

function hasKeyJustRead(field: Node): bool {
  const name = field.name;
  return field.nameLength == textLength && inline.always(sameBytes(name, textStart, textLength));
}

function findField(parent: i32): i32 {
  let slot = slotOf(parent, textStart, textLength);
  while (true) {
    const field = load<i32>(fields + 4 * slot);
    if (field == 0 || (nodeAt(field).parent == parent && hasKeyJustRead(nodeAt(field)))) return field;
    slot = (slot + 1) & fieldMask;
  }
}

function skipSpace(at: i32): i32 {
  while (load<u8>(at) <= 0x20) at++;
  return at;
}

/** Moves past the comma after an item, if there is one. */
function nextItem(at: i32): i32 {
  at = skipSpace(at);
  return load<u8>(at) == COMMA ? skipSpace(at + 1) : at;
}

function addEntry(leaf: Node, definition: i32, repetition: i32, entryNote: i32): void {
  if (leaf.entryCount == leaf.capacity) setCapacity(leaf, 2 * leaf.capacity);
  store<i32>(
    leaf.entries + 4 * leaf.entryCount++,
    definition | (repetition << REPETITION_SHIFT) | (entryNote << NOTE_SHIFT),
  );
  entryTotal++;
}

function addAbsent(node: Node, definition: i32, repetition: i32, entryNote: i32): void {
  for (let at = addressOf(node); at < node.end; at += NODE_BYTES)
    if (nodeAt(at).kind < LIST) addEntry(nodeAt(at), definition, repetition, entryNote);
}

function addWord(leaf: Node, repetition: i32, entryNote: i32, word: u64): void {
  const definition = leaf.definition;
  inline.always(addEntry(leaf, definition, repetition, entryNote));
  store<u64>(leaf.values + 8 * leaf.valueCount++, word);
}

function addText(leaf: Node, repetition: i32, entryNote: i32, start: i32, length: i32): void {
  inline.always(addWord(leaf, repetition, entryNote, u64(start) | (u64(length) << 32)));
}

function addString(leaf: Node, at: i32, repetition: i32): i32 {
  const end = inline.always(readString(at));
  inline.always(addText(leaf, repetition, hasLoneSurrogate ? ESCAPED : 0, textStart, textLength));
  return end;
}

function addUnquoted(leaf: Node, at: i32, repetition: i32): i32 {
  if (leaf.detail == 0 || load<u8>(at) == OPEN_LIST || load<u8>(at) == OPEN_OBJECT) return MISFIT;
  const end = skipValue(at);
  addText(leaf, repetition, UNQUOTED, at, end - at);
  return end;
}

function addValue(node: Node, at: i32, repetition: i32): i32 {
  const first = load<u8>(at);
  const kind = node.kind;
  if (first == LOWER_N) {
    addAbsent(node, node.definition - 1, repetition, 0);
    return at + 4;
  }
  if (kind == STRING)
    return first == QUOTE ? inline.always(addString(node, at, repetition)) : addUnquoted(node, at, repetition);
  if (kind == STRUCT) return addStruct(node, at, repetition);
  if (kind >= LIST) return addItems(node, at, repetition);
  if (kind == INT64) {
    const end = readScaled(at, 0);
    addWord(node, repetition, note, low);
    return i64(high) == i64(low) >> 63 ? end : MISFIT;
  }
  if (kind == DECIMAL) {
    const end = readScaled(at, node.detail);
    addEntry(node, node.definition, repetition, note);
    const value = node.values + 16 * node.valueCount++;
    store<u64>(value, low);
    store<u64>(value, high, 8);
    return end;
  }
  if (kind == BOOLEAN) {
    addWord(node, repetition, 0, u64(first == LOWER_T));
    return first == LOWER_T ? at + 4 : first == LOWER_F ? at + 5 : MISFIT;
  }
  if (kind == DOUBLE) {
    const end = readDoubleBits(at);
    addWord(node, repetition, 0, low);
    return end;
  }
  if (kind == JSON_TEXT) {
    const end = skipValue(at);
    addText(node, repetition, 0, at, end - at);
    return end;
  }
  if (first != QUOTE) return MISFIT;
  const end = readString(at);
  const fits =
    kind == DATE
      ? textLength == 10 && readDay(textStart)
      : readTimestamp(textStart, textStart + textLength, node.detail == 1);
  addWord(node, repetition, kind == DATE ? 0 : note, low);
  return fits ? end : MISFIT;
}

/** A list or a map. */
function addItems(node: Node, at: i32, repetition: i32): i32 {
  const isMap = node.kind == MAP;
  const close = isMap ? CLOSE_OBJECT : CLOSE_LIST;
  const child = addressOf(node) + NODE_BYTES;
  if (load<u8>(at) != (isMap ? OPEN_OBJECT : OPEN_LIST)) return MISFIT;
  at = skipSpace(at + 1);
  if (load<u8>(at) == close) addAbsent(node, node.definition, repetition, 0);
  while (load<u8>(at) != close) {
    if (isMap) at = skipSpace(skipSpace(addString(nodeAt(child), at, repetition)) + 1);
    at = addValue(nodeAt(isMap ? child + NODE_BYTES : child), at, repetition);
    if (at == MISFIT) return MISFIT;
    at = nextItem(at);
    repetition = node.repetition;
  }
  return at + 1;
}

function addStruct(node: Node, at: i32, repetition: i32): i32 {
  if (load<u8>(at) != OPEN_OBJECT) return MISFIT;
  const object = ++objectCount;
  const firstField = addressOf(node) + NODE_BYTES;
  let expected = firstField;
  at = skipSpace(at + 1);
  while (load<u8>(at) != CLOSE_OBJECT) {
    at = skipSpace(skipSpace(inline.always(readString(at))) + 1);
    const isExpected = expected < node.end && inline.always(hasKeyJustRead(nodeAt(expected)));
    const address = isExpected ? expected : findField(addressOf(node));
    if (address == 0) return MISFIT;
    const field = nodeAt(address);
    if (field.seenIn == object) dropLastValue(field, node.repetition);
    field.seenIn = object;
    at = addValue(field, at, repetition);
    if (at == MISFIT) return MISFIT;
    at = inline.always(nextItem(at));
    expected = field.end;
  }
  for (let field = firstField; field < node.end; field = nodeAt(field).end)
    if (nodeAt(field).seenIn != object) addAbsent(nodeAt(field), node.definition, repetition, MISSING);
  return at + 1;
}

/** For a key that is repeated in its object: the last value counts, as for any reader of JSON. */
function dropLastValue(field: Node, repetition: i32): void {
  for (let at = addressOf(field); at < field.end; at += NODE_BYTES) {
    const leaf = nodeAt(at);
    if (leaf.kind >= LIST) continue;
    let entry: i32;
    do {
      entry = load<i32>(leaf.entries + 4 * --leaf.entryCount);
      if ((entry & LEVEL_MASK) == leaf.definition) leaf.valueCount--;
    } while (((entry >> REPETITION_SHIFT) & LEVEL_MASK) > repetition);
  }
}
