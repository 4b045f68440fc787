// Works on the line ends of output, sixteen bytes at a time. The input is the first `length` bytes of the memory.

const LF: u8 = 0x0a;
const COMMA: u8 = 0x2c;

export function countLineEnds(length: i32): i32 {
  const lineEnds = i8x16.splat(LF);
  let count = 0;
  let at = 0;
  for (; at + 32 <= length; at += 32) {
    const low = i8x16.bitmask(i8x16.eq(v128.load(at), lineEnds));
    const high = i8x16.bitmask(i8x16.eq(v128.load(at, 16), lineEnds));
    count += popcnt(low | (high << 16));
  }
  for (; at < length; at++) count += i32(load<u8>(at) === LF);
  return count;
}

/** Copies the input to `out`, with a comma before each LF. Returns where the copy ends. */
export function addCommas(length: i32, out: i32): i32 {
  const lineEnds = i8x16.splat(LF);
  let at = 0;
  while (at + 16 <= length) {
    const bytes = v128.load(at);
    v128.store(out, bytes);
    const found = i8x16.bitmask(i8x16.eq(bytes, lineEnds));
    if (found === 0) {
      at += 16;
      out += 16;
      continue;
    }
    const before = ctz(found);
    store<u8>(out + before, COMMA);
    store<u8>(out + before + 1, LF);
    at += before + 1;
    out += before + 2;
  }
  for (; at < length; at++) {
    const byte = load<u8>(at);
    if (byte === LF) store<u8>(out++, COMMA);
    store<u8>(out++, byte);
  }
  return out;
}
