// SHA-256 of many short messages, four at a time: each 32-bit lane of a vector works on a message of its own.
// handlers/api/batch-hasher.ts fills the memory.

/** 8 words of initial state, then 64 round constants. */
export const CONSTANTS = 0x100;
const ROUND_CONSTANTS = CONSTANTS + 32;
/** 8 vectors. */
const STATE = 0x400;
/** 64 vectors. */
const SCHEDULE = 0x500;
/** For each lane: its next block, the end of its padded message, and the address of its digest, or 0 if it is idle. */
const NEXT_BLOCKS = 0x900;
const ENDS = 0x910;
const TARGETS = 0x920;
/** Each lane's padded message. */
const PADDED = 0x1000;
const PADDED_BYTES = 0x400;
/** The memory from here on is the caller's. */
export const FREE = 0x2000;

const LANES = 4;
const JOB_BYTES = 12;
const BLOCK_BYTES = 64;

/**
 * A job is three words: a message's address, its length of up to 900 bytes, and the address for the first 12 bytes of
 * its digest.
 */
export function hashAll(jobs: i32, count: i32): void {
  const jobsEnd = jobs + count * JOB_BYTES;
  let job = jobs;
  while (true) {
    let isBusy = false;
    for (let lane = 0; lane < LANES; lane++) {
      if (load<i32>(4 * lane, TARGETS) === 0 && job < jobsEnd) {
        begin(lane, job);
        job += JOB_BYTES;
      }
      if (load<i32>(4 * lane, TARGETS) !== 0) isBusy = true;
    }
    if (!isBusy) return;
    fillSchedule();
    compress();
    for (let lane = 0; lane < LANES; lane++) if (load<i32>(4 * lane, TARGETS) !== 0) advance(lane);
  }
}

function begin(lane: i32, job: i32): void {
  const start = load<i32>(job);
  const length = load<i32>(job, 4);
  const padded = PADDED + lane * PADDED_BYTES;
  const end = padded + ((length + 8 + BLOCK_BYTES) & -BLOCK_BYTES);
  for (let i = 0; i < length; i += 16) v128.store(padded + i, v128.load(start + i));
  for (let at = padded + length; at < end; at += 16) v128.store(at, i32x4.splat(0));
  store<u8>(padded + length, 0x80);
  store<i32>(end - 4, bswap<i32>(8 * length));

  store<i32>(4 * lane, padded, NEXT_BLOCKS);
  store<i32>(4 * lane, end, ENDS);
  store<i32>(4 * lane, load<i32>(job, 8), TARGETS);
  for (let i = 0; i < 8; i++) store<i32>(16 * i + 4 * lane, load<i32>(4 * i, CONSTANTS), STATE);
}

function advance(lane: i32): void {
  const next = load<i32>(4 * lane, NEXT_BLOCKS) + BLOCK_BYTES;
  store<i32>(4 * lane, next, NEXT_BLOCKS);
  if (next < load<i32>(4 * lane, ENDS)) return;
  const target = load<i32>(4 * lane, TARGETS);
  for (let i = 0; i < 3; i++) store<i32>(target + 4 * i, bswap<i32>(load<i32>(16 * i + 4 * lane, STATE)));
  store<i32>(4 * lane, 0, TARGETS);
}

function fillSchedule(): void {
  // Four words of each lane's block become four vectors, each with one word of every lane.
  for (let offset = 0; offset < BLOCK_BYTES; offset += 16) {
    const first = inline.always(wordsOf(0, offset));
    const second = inline.always(wordsOf(1, offset));
    const third = inline.always(wordsOf(2, offset));
    const fourth = inline.always(wordsOf(3, offset));
    const lowLeft = i32x4.shuffle(first, second, 0, 4, 1, 5);
    const lowRight = i32x4.shuffle(third, fourth, 0, 4, 1, 5);
    const highLeft = i32x4.shuffle(first, second, 2, 6, 3, 7);
    const highRight = i32x4.shuffle(third, fourth, 2, 6, 3, 7);
    v128.store(4 * offset, i64x2.shuffle(lowLeft, lowRight, 0, 2), SCHEDULE);
    v128.store(4 * offset, i64x2.shuffle(lowLeft, lowRight, 1, 3), SCHEDULE + 16);
    v128.store(4 * offset, i64x2.shuffle(highLeft, highRight, 0, 2), SCHEDULE + 32);
    v128.store(4 * offset, i64x2.shuffle(highLeft, highRight, 1, 3), SCHEDULE + 48);
  }
  for (let at = 16 * 16; at < 64 * 16; at += 16) {
    const far = v128.load(at, SCHEDULE - 15 * 16);
    const near = v128.load(at, SCHEDULE - 2 * 16);
    const sigma0 = v128.xor(inline.always(rotations(far, 7, 18)), i32x4.shr_u(far, 3));
    const sigma1 = v128.xor(inline.always(rotations(near, 17, 19)), i32x4.shr_u(near, 10));
    const earlier = i32x4.add(v128.load(at, SCHEDULE - 16 * 16), v128.load(at, SCHEDULE - 7 * 16));
    v128.store(at, i32x4.add(i32x4.add(earlier, sigma0), sigma1), SCHEDULE);
  }
}

/** Four big-endian words of a lane's next block. */
function wordsOf(lane: i32, offset: i32): v128 {
  const bytes = v128.load(load<i32>(4 * lane, NEXT_BLOCKS) + offset);
  return i8x16.shuffle(bytes, bytes, 3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
}

function compress(): void {
  let a = v128.load(STATE);
  let b = v128.load(STATE + 16);
  let c = v128.load(STATE + 32);
  let d = v128.load(STATE + 48);
  let e = v128.load(STATE + 64);
  let f = v128.load(STATE + 80);
  let g = v128.load(STATE + 96);
  let h = v128.load(STATE + 112);
  for (let at = 0; at < 4 * 64; at += 4) {
    const input = i32x4.add(v128.load(4 * at, SCHEDULE), v128.load32_splat(at, ROUND_CONSTANTS));
    const sum1 = v128.xor(inline.always(rotations(e, 6, 11)), inline.always(rotate(e, 25)));
    const choice = v128.xor(g, v128.and(e, v128.xor(f, g)));
    const sum0 = v128.xor(inline.always(rotations(a, 2, 13)), inline.always(rotate(a, 22)));
    const majority = v128.or(v128.and(a, v128.or(b, c)), v128.and(b, c));
    const mixed = i32x4.add(i32x4.add(i32x4.add(h, input), choice), sum1);
    h = g;
    g = f;
    f = e;
    e = i32x4.add(d, mixed);
    d = c;
    c = b;
    b = a;
    a = i32x4.add(mixed, i32x4.add(sum0, majority));
  }
  inline.always(addTo(STATE, a));
  inline.always(addTo(STATE + 16, b));
  inline.always(addTo(STATE + 32, c));
  inline.always(addTo(STATE + 48, d));
  inline.always(addTo(STATE + 64, e));
  inline.always(addTo(STATE + 80, f));
  inline.always(addTo(STATE + 96, g));
  inline.always(addTo(STATE + 112, h));
}

function addTo(address: i32, words: v128): void {
  v128.store(address, i32x4.add(v128.load(address), words));
}

function rotate(words: v128, bits: i32): v128 {
  return v128.or(i32x4.shr_u(words, bits), i32x4.shl(words, 32 - bits));
}

function rotations(words: v128, bits: i32, otherBits: i32): v128 {
  return v128.xor(inline.always(rotate(words, bits)), inline.always(rotate(words, otherBits)));
}
