// Compresses in Snappy's raw format.
import { writeVarint } from "./column-runs";

const TABLE_BITS = 14;
const MAX_DISTANCE = 0xffff;
/** The low 16 bits of where each hash of four bytes was last seen. */
const TABLE = i32(memory.data(2 << TABLE_BITS));

/** Needs room for the input, a sixth more, and 32 bytes. Returns where the output ends. */
export function snappy(start: i32, end: i32, out: i32): i32 {
  out = writeVarint(end - start, out);
  // A small page clears only a small table.
  const bits = min(TABLE_BITS, 32 - clz((end - start) | 16));
  memory.fill(TABLE, 0, 2 << bits);
  let literal = start;
  let misses = 32;
  for (let at = start + 1; at + 8 <= end;) {
    const word = load<u32>(at);
    const slot = TABLE + 2 * i32((word * 0x9e3779b1) >> (32 - bits));
    const distance = (at - start - load<u16>(slot)) & MAX_DISTANCE;
    store<u16>(slot, at - start);
    if (distance == 0 || load<u32>(at - distance) != word) {
      // The longer nothing has matched, the larger the step.
      at += misses++ >> 5;
      continue;
    }
    const length = inline.always(matchLength(at, distance, end));
    out = inline.always(writeCopies(distance, length, inline.always(writeLiteral(literal, at - literal, out))));
    at += length;
    literal = at;
    misses = 32;
  }
  return writeLiteral(literal, end - literal, out);
}

function matchLength(start: i32, distance: i32, end: i32): i32 {
  let at = start + 4;
  for (; at + 8 <= end; at += 8) {
    const difference = load<u64>(at) ^ load<u64>(at - distance);
    if (difference != 0) return at - start + (i32(ctz(difference)) >> 3);
  }
  return at - start;
}

function writeLiteral(start: i32, length: i32, out: i32): i32 {
  if (length == 0) return out;
  const lengthBytes = length <= 60 ? 0 : (39 - clz(length - 1)) >> 3;
  store<u8>(out, (lengthBytes == 0 ? length - 1 : 59 + lengthBytes) << 2);
  store<u32>(out + 1, length - 1);
  out += 1 + lengthBytes;
  if (length <= 16) v128.store(out, v128.load(start));
  else memory.copy(out, start, length);
  return out + length;
}

function writeCopies(distance: i32, length: i32, out: i32): i32 {
  if (length < 12 && distance < 2048) {
    store<u16>(out, 1 | ((length - 4) << 2) | ((distance >> 8) << 5) | (distance << 8));
    return out + 2;
  }
  for (; length > 0; length -= 64) {
    store<u32>(out, 2 | ((min(length, 64) - 1) << 2) | (distance << 8));
    out += 3;
  }
  return out;
}
