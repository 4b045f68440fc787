// Snappy's raw format, decompressed straight into the memory where the page is read.

/** Returns whether the input was well formed and filled the output exactly. */
export function unsnappy(start: i32, end: i32, outStart: i32, outEnd: i32): bool {
  let at = start;
  let declared: u64 = 0;
  for (let shift: u64 = 0; ; shift += 7) {
    if (at >= end || shift > 28) return false;
    const byte = load<u8>(at++);
    declared |= u64(byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  if (declared != u64(outEnd - outStart)) return false;

  let out = outStart;
  while (at < end) {
    const tag: i32 = load<u8>(at++);
    const kind = tag & 3;
    let length = (tag >> 2) + 1;
    if (kind == 0) {
      if (length > 60) {
        const lengthBytes = length - 60;
        length = i32(load<u32>(at) & (u32.MAX_VALUE >> (32 - 8 * lengthBytes))) + 1;
        at += lengthBytes;
      }
      if (length <= 0 || length > end - at || length > outEnd - out) return false;
      if (length <= 16) v128.store(out, v128.load(at));
      else memory.copy(out, at, length);
      at += length;
      out += length;
      continue;
    }

    const isShort = kind == 1;
    const distanceBytes = 1 << (kind - 1);
    const stored = i32(load<u32>(at) & (u32.MAX_VALUE >> (32 - 8 * distanceBytes)));
    const distance = stored | (select(tag >> 5, 0, isShort) * 256);
    length = select(((tag >> 2) & 7) + 4, length, isShort);
    at += distanceBytes;
    if (u32(distance - 1) >= u32(out - outStart) || length > outEnd - out) return false;
    inline.always(copyMatch(out, distance, length));
    out += length;
  }
  return at == end && out == outEnd;
}

/** A match may overlap its own output, and then repeats the bytes before it. */
function copyMatch(out: i32, distance: i32, length: i32): void {
  const from = out - distance;
  if (distance >= 8 || distance >= length) {
    store<u64>(out, load<u64>(from));
    for (let i = 8; i < length; i += 8) store<u64>(out + i, load<u64>(from + i));
  } else {
    for (let i = 0; i < length; i++) store<u8>(out + i, load<u8>(from + i));
  }
}
