// Decodes what a page holds beside its values, and checks that all of it lies inside the page.
import { IRREGULAR, VARIABLE_WIDTH } from "../parquet/kernel-layout";

const MAX_BIT_WIDTH = 24;

/** Definition levels of a flat column, one byte each. Returns how many are 1, or `IRREGULAR`. */
export function readLevels(start: i32, end: i32, count: i32, out: i32): i32 {
  if (!readHybrid<u8>(start, end, 1, count, 2, out)) return IRREGULAR;
  return countDefined(out, count);
}

export function countDefined(levels: i32, count: i32): i32 {
  let defined = 0;
  let row = 0;
  for (; row + 8 <= count; row += 8) defined += i32(popcnt(load<u64>(levels + row)));
  for (; row < count; row++) defined += load<u8>(levels + row);
  return defined;
}

/** Indexes into a dictionary, four bytes each. Returns whether they are all there, and all below `entries`. */
export function readIndexes(start: i32, end: i32, bitWidth: i32, count: i32, entries: i32, out: i32): bool {
  return bitWidth <= MAX_BIT_WIDTH && readHybrid<u32>(start, end, bitWidth, count, entries, out);
}

/** Plain booleans, as indexes of 0 or 1. */
export function readBits(start: i32, end: i32, count: i32, out: i32): bool {
  if ((count + 7) >> 3 > end - start) return false;
  unpack<u32>(start, 1, count, out);
  return true;
}

/** Returns where `count` plain values end, or `IRREGULAR` if that is past `end`. */
export function skipValues(start: i32, end: i32, width: i32, count: i32): i32 {
  if (width != VARIABLE_WIDTH) return i64(width) * count <= end - start ? start + width * count : IRREGULAR;
  let at = start;
  for (let i = 0; i < count; i++) {
    const length = load<u32>(at);
    at += 4;
    if (at > end || length > u32(end - at)) return IRREGULAR;
    at += length;
  }
  return at;
}

/** Parquet's hybrid of repeated and bit-packed runs. Every value must be below `limit`. */
function readHybrid<T>(start: i32, end: i32, bitWidth: i32, count: i32, limit: u32, out: i32): bool {
  let at = start;
  let left = count;
  while (left > 0) {
    let header = 0;
    for (let shift = 0; ; shift += 7) {
      if (at >= end || shift > 21) return false;
      const byte: i32 = load<u8>(at++);
      header |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    const size = header >> 1;
    const isPacked = (header & 1) != 0;
    const bytes = isPacked ? i64(size) * bitWidth : i64((bitWidth + 7) >> 3);
    if (size == 0 || bytes > end - at) return false;

    const taken = isPacked ? min(8 * size, left) : size;
    if (taken > left) return false;
    const largest = isPacked ? unpack<T>(at, bitWidth, taken, out) : repeat<T>(at, i32(bytes), taken, out);
    if (largest >= limit) return false;
    at += i32(bytes);
    out += taken * sizeof<T>();
    left -= taken;
  }
  return true;
}

/** Returns the largest value. */
function unpack<T>(start: i32, bitWidth: i32, count: i32, out: i32): u32 {
  const mask: u32 = (1 << bitWidth) - 1;
  let largest: u32 = 0;
  let bit: u64 = 0;
  for (let i = 0; i < count; i++) {
    const value = (load<u32>(start + i32(bit >> 3)) >> u32(bit & 7)) & mask;
    store<T>(out + i * sizeof<T>(), value);
    largest = max(largest, value);
    bit += bitWidth;
  }
  return largest;
}

/** Returns the repeated value. */
function repeat<T>(start: i32, bytes: i32, count: i32, out: i32): u32 {
  const value = load<u32>(start) & ((1 << (8 * bytes)) - 1);
  const lanes = sizeof<T>() == 1 ? i8x16.splat(i8(value)) : i32x4.splat(value);
  const end = out + count * i32(sizeof<T>());
  for (let at = out; at < end; at += 16) v128.store(at, lanes);
  return value;
}
