// Parquet's hybrid of run-length encoding and bit packing, for some bits of each of `count` 32-bit words.

/** Packed groups of eight that one header byte can count. */
const MAX_GROUPS = 63;

export function bitWidth(largest: i32): i32 {
  return 32 - clz(largest);
}

export function writeVarint(value: u32, out: i32): i32 {
  for (; value >= 0x80; value >>= 7) store<u8>(out++, value | 0x80);
  store<u8>(out, value);
  return out + 1;
}

function runLength(at: i32, end: i32, mask: u32): i32 {
  const first = load<u32>(at);
  let next = at + 4;
  while (next < end && ((load<u32>(next) ^ first) & mask) == 0) next += 4;
  return (next - at) >> 2;
}

/** Writes the `width` bits from `shift` up. Returns where the output ends. */
export function writeRuns(at: i32, count: i32, shift: i32, width: i32, out: i32): i32 {
  const end = at + 4 * count;
  const mask = u32((1 << width) - 1) << shift;
  while (at < end) {
    const run = runLength(at, end, mask);
    if (run >= 8 || at + 4 * run == end) {
      out = writeVarint(run << 1, out);
      store<u32>(out, (load<u32>(at) & mask) >> shift);
      out += (width + 7) >> 3;
      at += 4 * run;
      continue;
    }
    const header = out++;
    let groups = 0;
    do {
      let bits: u64 = 0;
      let held = 0;
      for (let i = 0; i < 8; i++) {
        if (at < end) bits |= u64((load<u32>(at) & mask) >> shift) << held;
        at += 4;
        held += width;
        store<u64>(out, bits);
        out += held >> 3;
        bits >>= held & ~7;
        held &= 7;
      }
      groups++;
    } while (at < end && groups < MAX_GROUPS && runLength(at, min(end, at + 32), mask) < 8);
    store<u8>(header, (groups << 1) | 1);
  }
  return out;
}

/** Adds the bits to the words at `out`, from `shift` up. */
export function readRuns(at: i32, count: i32, shift: i32, width: i32, out: i32): void {
  const end = out + 4 * count;
  const mask = u32((1 << width) - 1);
  while (out < end) {
    let header = 0;
    for (let bits = 0, byte = 0x80; byte >= 0x80; bits += 7) {
      byte = load<u8>(at++);
      header |= (byte & 0x7f) << bits;
    }
    const isPacked = (header & 1) == 1;
    const length = isPacked ? 8 * (header >> 1) : header >> 1;
    const step = isPacked ? width : 0;
    for (let i = 0; i < length && out < end; i++) {
      const value = u32(load<u64>(at + ((i * step) >> 3)) >> ((i * step) & 7)) & mask;
      store<u32>(out, load<u32>(out) | (value << shift));
      out += 4;
    }
    at += isPacked ? (header >> 1) * width : (width + 7) >> 3;
  }
}
