// A leaf's entries and values as the bodies of a dictionary page and a data page, and its notes. And back.
import { bitWidth, readRuns, writeRuns } from "./column-runs";
import {
  allocate,
  allocateZeroed,
  BOOLEAN,
  DATE,
  DECIMAL,
  DOUBLE,
  hashBytes,
  LEVEL_MASK,
  mix,
  Node,
  nodeAt,
  NOTE_SHIFT,
  REPETITION_SHIFT,
  sameBytes,
  setCapacity,
  STRING,
  valueShift,
} from "./column-tree";

const MAX_DICTIONARY_VALUES = 32_768;
/** A dictionary is given up if nearly all of this many first values differ. */
const SAMPLE = 4096;
/** Text statistics are cut to this length. It is one more than the footer keeps, so that its writer sees the cut. */
const STATISTIC_BYTES = 65;

/** What `encodeLeaf` gives. Each part ends where the next starts. */
@unmanaged
class Encoded {
  entryCount: i32;
  valueCount: i32;
  dictionaryCount: i32;
  dictionary: i32;
  page: i32;
  notes: i32;
  least: i32;
  greatest: i32;
  end: i32;
}

function isText(leaf: Node): bool {
  return leaf.kind >= STRING;
}

export function encodeLeaf(address: i32): i32 {
  const leaf = nodeAt(address);
  const encoded = changetype<Encoded>(allocate(offsetof<Encoded>()));
  const indexes = allocate(4 * leaf.valueCount);
  const distinct = allocate(MAX_DICTIONARY_VALUES << valueShift(leaf));
  const dictionaryCount = leaf.kind == BOOLEAN ? 0 : buildDictionary(leaf, distinct, indexes);
  const values = dictionaryCount > 0 ? distinct : leaf.values;
  const count = dictionaryCount > 0 ? dictionaryCount : leaf.valueCount;
  let out = allocate(plainBytes(leaf, values, count) + 10 * leaf.entryCount + 512);
  encoded.entryCount = leaf.entryCount;
  encoded.valueCount = leaf.valueCount;
  encoded.dictionaryCount = dictionaryCount;
  encoded.dictionary = out;
  out = writePlain(leaf, distinct, dictionaryCount, out);

  encoded.page = out;
  out = writeLevels(leaf, REPETITION_SHIFT, leaf.repetition, out);
  out = writeLevels(leaf, 0, leaf.definition, out);
  if (dictionaryCount > 0) out = writeWithWidth(indexes, leaf.valueCount, 0, max(1, dictionaryCount - 1), out);
  else out = writePlain(leaf, values, count, out);

  encoded.notes = out;
  let allBits = 0;
  for (let i = 0; i < leaf.entryCount; i++) allBits |= load<i32>(leaf.entries + 4 * i);
  if (allBits >>> NOTE_SHIFT != 0)
    out = writeWithWidth(leaf.entries, leaf.entryCount, NOTE_SHIFT, allBits >>> NOTE_SHIFT, out);
  writeStatistics(leaf, values, count, encoded, out);
  return changetype<i32>(encoded);
}

function writeLevels(leaf: Node, shift: i32, largest: i32, out: i32): i32 {
  if (largest == 0) return out;
  const end = writeRuns(leaf.entries, leaf.entryCount, shift, bitWidth(largest), out + 4);
  store<i32>(out, end - out - 4);
  return end;
}

function writeWithWidth(words: i32, count: i32, shift: i32, largest: i32, out: i32): i32 {
  store<u8>(out, bitWidth(largest));
  return writeRuns(words, count, shift, bitWidth(largest), out + 1);
}

function hashOf(kind: i32, value: i32): i32 {
  if (kind >= STRING) return i32(inline.always(hashBytes(load<i32>(value), load<i32>(value, 4))));
  return i32(mix(mix(0, load<u64>(value)), kind == DECIMAL ? load<u64>(value, 8) : 0));
}

function isEqual(kind: i32, a: i32, b: i32): bool {
  if (kind < STRING) return load<u64>(a) == load<u64>(b) && (kind != DECIMAL || load<u64>(a, 8) == load<u64>(b, 8));
  return load<i32>(a, 4) == load<i32>(b, 4) && inline.always(sameBytes(load<i32>(a), load<i32>(b), load<i32>(a, 4)));
}

/** Returns the number of distinct values, or 0 if a dictionary would not pay. */
function buildDictionary(leaf: Node, distinct: i32, indexes: i32): i32 {
  const kind = leaf.kind;
  const shift = valueShift(leaf);
  const limit = min(leaf.valueCount >> 1, MAX_DICTIONARY_VALUES);
  const mask = (2 << bitWidth(limit)) - 1;
  const table = allocateZeroed(2 * (mask + 1));
  let count = 0;
  for (let i = 0; i < leaf.valueCount; i++) {
    const value = leaf.values + (i << shift);
    let slot = inline.always(hashOf(kind, value)) & mask;
    let found: i32 = load<u16>(table + 2 * slot);
    while (found != 0 && !inline.always(isEqual(kind, value, distinct + ((found - 1) << shift)))) {
      slot = (slot + 1) & mask;
      found = load<u16>(table + 2 * slot);
    }
    if (found == 0) {
      if (count == limit || (count == SAMPLE && i < SAMPLE + SAMPLE / 16)) return 0;
      v128.store(distinct + (count << shift), v128.load(value));
      found = ++count;
      store<u16>(table + 2 * slot, found);
    }
    store<i32>(indexes + 4 * i, found - 1);
  }
  return count;
}

/** At least the size of the values in the plain encoding. */
function plainBytes(leaf: Node, values: i32, count: i32): i32 {
  let bytes = count << valueShift(leaf);
  if (isText(leaf)) for (let i = 0; i < count; i++) bytes += load<i32>(values + 8 * i, 4);
  return bytes;
}

function reversed(bytes: v128): v128 {
  return i8x16.shuffle(bytes, bytes, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
}

function writePlain(leaf: Node, values: i32, count: i32, out: i32): i32 {
  if (isText(leaf)) {
    for (let i = 0; i < count; i++) {
      const start = load<i32>(values + 8 * i);
      const length = load<i32>(values + 8 * i, 4);
      store<i32>(out, length);
      for (let copied = 0; copied < length; copied += 16) v128.store(out + copied, v128.load(start + copied), 4);
      out += 4 + length;
    }
    return out;
  }
  if (leaf.kind == BOOLEAN) {
    memory.fill(out, 0, (count + 7) >> 3);
    for (let i = 0; i < count; i++)
      store<u8>(out + (i >> 3), load<u8>(out + (i >> 3)) | (load<i32>(values + 8 * i) << (i & 7)));
    return out + ((count + 7) >> 3);
  }
  if (leaf.kind == DATE) {
    for (let i = 0; i < count; i++) store<i32>(out + 4 * i, load<i32>(values + 8 * i));
    return out + 4 * count;
  }
  if (leaf.kind == DECIMAL)
    for (let i = 0; i < count; i++) v128.store(out + 16 * i, reversed(v128.load(values + 16 * i)));
  else memory.copy(out, values, 8 * count);
  return out + (count << valueShift(leaf));
}

function isLess(kind: i32, a: i32, b: i32): bool {
  if (kind == DOUBLE) return load<f64>(a) < load<f64>(b);
  if (kind < DECIMAL) return load<i64>(a) < load<i64>(b);
  if (kind == DECIMAL)
    return load<i64>(a, 8) == load<i64>(b, 8) ? load<u64>(a) < load<u64>(b) : load<i64>(a, 8) < load<i64>(b, 8);
  const shared = min(load<i32>(a, 4), load<i32>(b, 4));
  for (let i = 0; i < shared; i += 8) {
    const difference = load<u64>(load<i32>(a) + i) ^ load<u64>(load<i32>(b) + i);
    const at = i + (i32(ctz(difference)) >> 3);
    if (difference != 0 && at < shared) return load<u8>(load<i32>(a) + at) < load<u8>(load<i32>(b) + at);
  }
  return load<i32>(a, 4) < load<i32>(b, 4);
}

function writeStatistics(leaf: Node, values: i32, count: i32, encoded: Encoded, out: i32): void {
  const kind = leaf.kind;
  let least = values;
  let greatest = values;
  for (let i = 1; i < count; i++) {
    const value = values + (i << valueShift(leaf));
    if (inline.always(isLess(kind, value, least))) least = value;
    else if (inline.always(isLess(kind, greatest, value))) greatest = value;
  }
  encoded.least = out;
  encoded.greatest = count == 0 ? out : writeStatistic(leaf, least, out);
  encoded.end = count == 0 ? out : writeStatistic(leaf, greatest, encoded.greatest);
}

function writeStatistic(leaf: Node, value: i32, out: i32): i32 {
  if (!isText(leaf)) return writePlain(leaf, value, 1, out);
  const length = min(load<i32>(value, 4), STATISTIC_BYTES);
  memory.copy(out, load<i32>(value), length);
  return out + length;
}

/** Fills a leaf from what `encodeLeaf` gave, which must stay in memory. `notes` is 0 if there are none. */
export function decodeLeaf(
  address: i32,
  entryCount: i32,
  dictionary: i32,
  dictionaryCount: i32,
  page: i32,
  notes: i32,
): void {
  const leaf = nodeAt(address);
  const shift = valueShift(leaf);
  setCapacity(leaf, entryCount + 1);
  leaf.entryCount = entryCount;
  memory.fill(leaf.entries, 0, 4 * entryCount);
  page = readLevels(leaf, 0, leaf.definition, readLevels(leaf, REPETITION_SHIFT, leaf.repetition, page));
  if (notes != 0) readRuns(notes + 1, entryCount, NOTE_SHIFT, load<u8>(notes), leaf.entries);
  let count = 0;
  for (let i = 0; i < entryCount; i++) count += i32((load<i32>(leaf.entries + 4 * i) & LEVEL_MASK) == leaf.definition);
  if (dictionaryCount == 0) {
    readPlain(leaf, page, count, leaf.values);
    return;
  }
  const distinct = allocate(dictionaryCount << shift);
  const indexes = allocateZeroed(4 * count);
  readPlain(leaf, dictionary, dictionaryCount, distinct);
  readRuns(page + 1, count, 0, load<u8>(page), indexes);
  for (let i = 0; i < count; i++)
    v128.store(leaf.values + (i << shift), v128.load(distinct + (load<i32>(indexes + 4 * i) << shift)));
}

function readLevels(leaf: Node, shift: i32, largest: i32, at: i32): i32 {
  if (largest == 0) return at;
  readRuns(at + 4, leaf.entryCount, shift, bitWidth(largest), leaf.entries);
  return at + 4 + load<i32>(at);
}

/** A decimal stays big-endian, which is how it is printed. */
function readPlain(leaf: Node, at: i32, count: i32, values: i32): void {
  if (isText(leaf)) {
    for (let i = 0; i < count; i++) {
      store<i32>(values + 8 * i, at + 4);
      store<i32>(values + 8 * i, load<i32>(at), 4);
      at += 4 + load<i32>(at);
    }
  } else if (leaf.kind == BOOLEAN) {
    for (let i = 0; i < count; i++) store<i64>(values + 8 * i, (load<u8>(at + (i >> 3)) >> u8(i & 7)) & 1);
  } else if (leaf.kind == DATE) {
    for (let i = 0; i < count; i++) store<i64>(values + 8 * i, i64(load<i32>(at + 4 * i)));
  } else {
    memory.copy(values, at, count << valueShift(leaf));
  }
}
