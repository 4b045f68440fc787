// Turns a single-byte code page into UTF-8, by a table at the start of the memory. single-byte.ts fills the table.

/**
 * Returns where the output ends, or -1 for a byte that the code page lacks. Each entry of the table is up to three
 * bytes of UTF-8, and their count in the fourth.
 */
export function transcode(from: i32, end: i32, out: i32): i32 {
  let at = from;
  let to = out;
  while (at < end) {
    const bytes = v128.load(at);
    const stop = min(at + 16, end);
    if (i8x16.bitmask(bytes) == 0) {
      v128.store(to, bytes);
      to += stop - at;
      at = stop;
    }
    for (; at < stop; at++) {
      const entry = load<u32>(4 * <i32>load<u8>(at));
      if (entry == 0) return -1;
      store<u32>(to, entry);
      to += entry >> 24;
    }
  }
  return to;
}
