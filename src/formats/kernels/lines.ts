// Counts the line ends of output, sixteen bytes at a time.

const LF: u8 = 0x0a;

/** Counts in the first `length` bytes of the memory. */
export function countLineEnds(length: i32): i32 {
  const lineEnds = i8x16.splat(LF);
  let count = 0;
  let at = 0;
  for (; at + 16 <= length; at += 16) count += popcnt(i8x16.bitmask(i8x16.eq(v128.load(at), lineEnds)));
  for (; at < length; at++) count += i32(load<u8>(at) === LF);
  return count;
}
