// The XML kernel's memory: a bump allocator, and operations on bytes that go sixteen at a time.

/** Every region is this much longer than asked for, since loads and stores reach past the bytes that they mean. */
const MARGIN = 64;
const PAGE_BITS = 16;

let free = i32(__heap_base);

export function allocate(bytes: i32): i32 {
  const start = (free + 15) & ~15;
  free = start + bytes + MARGIN;
  const missingPages = (free >> PAGE_BITS) + 1 - memory.size();
  if (missingPages > 0) memory.grow(missingPages);
  return start;
}

/** Frees the region at `start` and all later ones. */
export function freeFrom(start: i32): void {
  free = start;
}

export function byteAt(at: i32): i32 {
  return load<u8>(at);
}

/** Returns where the copy ends. Up to 16 bytes after that are overwritten too. */
export function copy(out: i32, from: i32, length: i32): i32 {
  v128.store(out, v128.load(from));
  for (let done = 16; done < length; done += 16) v128.store(out + done, v128.load(from + done));
  return out + length;
}

export function areEqual(first: i32, second: i32, length: i32): bool {
  let done = 0;
  while (true) {
    const differences = i8x16.bitmask(i8x16.eq(v128.load(first + done), v128.load(second + done))) ^ 0xffff;
    if (differences !== 0) return done + ctz(differences) >= length;
    done += 16;
    if (done >= length) return true;
  }
}

/** Whether the bytes at `at` start with an ASCII text. */
export function startsWith(at: i32, text: string): bool {
  for (let i = 0; i < text.length; i++) {
    if (byteAt(at + i) !== i32(load<u16>(changetype<usize>(text) + 2 * i))) return false;
  }
  return true;
}

/** Whether the bytes from `start` to `end` are an ASCII text. */
export function spells(start: i32, end: i32, text: string): bool {
  return end - start === text.length && startsWith(start, text);
}
