// Lays out values in Parquet's delta and split encodings as plain ones.
import { IRREGULAR, VARIABLE_WIDTH } from "../parquet/kernel-layout";

const MAX_BLOCK_VALUES: u64 = 1 << 20;

/** Where `readVarint` reads. It is past the page's end if a number was cut off or too long. */
let at = 0;

/** DELTA_BINARY_PACKED, to integers of `width` bytes. Returns where the encoded bytes end, or `IRREGULAR`. */
export function readDeltas(start: i32, end: i32, count: i32, width: i32, out: i32): i32 {
  at = start;
  const blockValues = readVarint(end);
  const miniblocks = readVarint(end);
  const declared = readVarint(end);
  let value = readSigned(end);
  if (declared != u64(count) || blockValues > MAX_BLOCK_VALUES) return IRREGULAR;
  if (miniblocks == 0 || miniblocks > blockValues || blockValues % (32 * miniblocks) != 0) return IRREGULAR;
  const miniblockValues = i32(blockValues / miniblocks);

  // Eight bytes are stored for any width. The next value overwrites those that are too many.
  store<i64>(out, value);
  let left = count - 1;
  while (left > 0) {
    const minDelta = readSigned(end);
    const bitWidths = at;
    at += i32(miniblocks);
    if (at > end) return IRREGULAR;
    for (let miniblock = 0; miniblock < i32(miniblocks) && left > 0; miniblock++) {
      const bitWidth: i32 = load<u8>(bitWidths + miniblock);
      const bytes = (miniblockValues >> 3) * bitWidth;
      if (bitWidth > 64 || bytes > end - at) return IRREGULAR;
      const taken = min(miniblockValues, left);
      const mask = bitWidth == 64 ? u64.MAX_VALUE : (u64(1) << bitWidth) - 1;
      for (let i = 0; i < taken; i++) {
        value += minDelta + (inline.always(bitsAt(at, i * bitWidth)) & mask);
        out += width;
        store<i64>(out, value);
      }
      at += bytes;
      left -= taken;
    }
  }
  return at <= end ? at : IRREGULAR;
}

/** The 64 bits from this one on. */
function bitsAt(start: i32, bit: i32): u64 {
  const byte = start + (bit >> 3);
  const shift = u64(bit & 7);
  return (load<u64>(byte) >> shift) | ((u64(load<u8>(byte, 8)) << 56) << (8 - shift));
}

function readVarint(end: i32): u64 {
  let value: u64 = 0;
  for (let shift: u64 = 0; at < end && shift < 64; shift += 7) {
    const byte = load<u8>(at++);
    value |= u64(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  at = end + 1;
  return 0;
}

function readSigned(end: i32): i64 {
  const zigzag = readVarint(end);
  return (zigzag >> 1) ^ -i64(zigzag & 1);
}

/**
 * Checks values that each repeat a prefix of the one before, and add a suffix from the `available` bytes. `prefixes`
 * and `suffixes` hold the lengths, and `prefixes` may be 0, for none. Returns the plain size, or `IRREGULAR`.
 */
export function joinedSize(prefixes: i32, suffixes: i32, count: i32, available: i32, width: i32): f64 {
  let size: i64 = 0;
  let length: u32 = 0;
  for (let i = 0; i < count; i++) {
    const prefix: u32 = prefixes == 0 ? 0 : load<u32>(prefixes + 4 * i);
    const suffix = load<u32>(suffixes + 4 * i);
    if (prefix > length || suffix > u32(available)) return IRREGULAR;
    available -= suffix;
    length = prefix + suffix;
    if (width != VARIABLE_WIDTH && length != u32(width)) return IRREGULAR;
    size += width == VARIABLE_WIDTH ? length + 4 : length;
  }
  return f64(size);
}

/** Writes the values that `joinedSize` has checked. Their suffixes are at `start`. */
export function joinValues(prefixes: i32, suffixes: i32, count: i32, start: i32, width: i32, out: i32): void {
  let previous = out;
  for (let i = 0; i < count; i++) {
    const prefix = prefixes == 0 ? 0 : load<i32>(prefixes + 4 * i);
    const suffix = load<i32>(suffixes + 4 * i);
    if (width == VARIABLE_WIDTH) {
      store<i32>(out, prefix + suffix);
      out += 4;
    }
    inline.always(copyBytes(out, previous, prefix));
    inline.always(copyBytes(out + prefix, start, suffix));
    previous = out;
    start += suffix;
    out += prefix + suffix;
  }
}

function copyBytes(out: i32, start: i32, length: i32): void {
  for (let i = 0; i < length; i += 16) v128.store(out + i, v128.load(start + i));
}

/** BYTE_STREAM_SPLIT, which has every value's first byte, then every value's second, and so on. */
export function joinStreams(start: i32, count: i32, width: i32, out: i32): void {
  for (let byte = 0; byte < width; byte++)
    for (let i = 0; i < count; i++) store<u8>(out + width * i + byte, load<u8>(start++));
}
