// Numbers as JSON. Each writer returns where its output ends, or `IRREGULAR`.
import { IRREGULAR } from "../parquet/kernel-layout";

const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const EIGHT_ZEROS: u64 = (u64(0x30303030) << 32) | 0x30303030;
const TEN_TO_8: u64 = 100_000_000;
/** The largest power of ten in 64 bits. */
const MAX_POWER = 19;
/** The largest power of ten that a double holds exactly. */
export const MAX_EXACT_POWER = 22;
/** 128 bits have at most 39 digits. */
const WIDE_DIGITS = 40;

const POWERS_OF_FIVE = memory.data(8 * (MAX_EXACT_POWER + 1), 8);
const DOUBLE_POWERS = memory.data(8 * (MAX_EXACT_POWER + 1), 8);
const wideDigits = i32(memory.data(WIDE_DIGITS));
fillPowers();

function fillPowers(): void {
  let five: u64 = 1;
  let ten: f64 = 1;
  for (let exponent = 0; exponent <= MAX_EXACT_POWER; exponent++) {
    store<u64>(POWERS_OF_FIVE + 8 * exponent, five);
    store<f64>(DOUBLE_POWERS + 8 * exponent, ten);
    five *= 5;
    ten *= 10;
  }
}

export function powerOfFive(exponent: i32): u64 {
  return load<u64>(8 * exponent, POWERS_OF_FIVE);
}

export function powerOfTen(exponent: i32): u64 {
  return powerOfFive(exponent) << exponent;
}

export function doublePower(exponent: i32): f64 {
  return load<f64>(8 * exponent, DOUBLE_POWERS);
}

/** The eight digits of a value below 10^8, one in each byte, the first in the lowest. Each step halves all groups. */
function eightDigits(value: u32): u64 {
  const high = value / 10_000;
  const fours = u64(high) | (u64(value - 10_000 * high) << 32);
  const hundreds = ((fours * 10_486) >> 20) & 0x0000007f0000007f;
  const twos = ((fours - 100 * hundreds) << 16) + hundreds;
  const tens = ((twos * 103) >> 10) & 0x000f000f000f000f;
  return ((twos - 10 * tens) << 8) + tens;
}

export function writeUnsigned(value: u64, out: i32): i32 {
  if (value >= TEN_TO_8) {
    const high = value / TEN_TO_8;
    return writePadded(value - high * TEN_TO_8, 8, writeUnsigned(high, out));
  }
  const digits = inline.always(eightDigits(u32(value)));
  const zeros = ctz(digits | (u64(1) << 56)) >> 3;
  store<u64>(out, (digits | EIGHT_ZEROS) >> (8 * zeros));
  return out + 8 - i32(zeros);
}

/** Exactly `count` digits, which must be enough, and at least one. */
export function writePadded(value: u64, count: i32, out: i32): i32 {
  if (count > 8) {
    const high = value / TEN_TO_8;
    return writePadded(value - high * TEN_TO_8, 8, writePadded(high, count - 8, out));
  }
  store<u64>(out, (inline.always(eightDigits(u32(value))) | EIGHT_ZEROS) >> (64 - 8 * count));
  return out + count;
}

function writeSign(isNegative: bool, out: i32): i32 {
  store<u8>(out, MINUS);
  return out + i32(isNegative);
}

/** An integer, with a point before its last `scale` digits. */
export function writeScaled(value: i64, scale: i32, out: i32): i32 {
  const size = u64(abs(value));
  const start = writeSign(value < 0, out);
  if (scale == 0) return writeUnsigned(size, start);
  const whole = scale > MAX_POWER ? 0 : size / powerOfTen(scale);
  const point = writeUnsigned(whole, start);
  store<u8>(point, DOT);
  return writePadded(whole == 0 ? size : size - whole * powerOfTen(scale), scale, point + 1);
}

/** As `writeScaled`, with no zeros at the end of the decimals. */
export function writeTrimmed(value: i64, scale: i32, out: i32): i32 {
  let end = writeScaled(value, scale, out);
  if (scale == 0) return end;
  while (load<u8>(end - 1) == ZERO) end--;
  return load<u8>(end - 1) == DOT ? end - 1 : end;
}

/** As `writeScaled`, for a big-endian integer of up to 16 bytes. */
export function writeScaledBytes(start: i32, length: i32, scale: i32, out: i32): i32 {
  if (length < 1 || length > 16) return IRREGULAR;
  const first = bswap(load<i64>(start));
  if (length <= 8) return writeScaled(first >> (64 - 8 * length), scale, out);
  const high = first >> (128 - 8 * length);
  const low = bswap(load<i64>(start + length - 8));
  if (high == low >> 63) return writeScaled(low, scale, out);
  if (high >= 0) return writeWide(high, low, scale, out);
  return writeWide(~high + i64(low == 0), -low, scale, writeSign(true, out));
}

/** An unsigned integer of 128 bits, by long division. */
function writeWide(high: u64, low: u64, scale: i32, out: i32): i32 {
  for (let at = WIDE_DIGITS - 8; at >= 0; at -= 8) {
    const middle = ((high % TEN_TO_8) << 32) | (low >> 32);
    const last = ((middle % TEN_TO_8) << 32) | (low & 0xffffffff);
    high /= TEN_TO_8;
    low = ((middle / TEN_TO_8) << 32) | (last / TEN_TO_8);
    store<u64>(wideDigits + at, eightDigits(u32(last % TEN_TO_8)) | EIGHT_ZEROS);
  }
  const point = WIDE_DIGITS - scale;
  let digit = 0;
  while (digit < point - 1 && load<u8>(wideDigits + digit) == ZERO) digit++;
  for (; digit < WIDE_DIGITS; digit++) {
    if (digit == point) store<u8>(out++, DOT);
    store<u8>(out++, load<u8>(wideDigits + digit));
  }
  return out;
}

/** The shortest text that reads back as the same double, for those that JavaScript spells with no exponent. */
export function writeDouble(value: f64, out: i32): i32 {
  const start = writeSign(reinterpret<i64>(value) < 0, out);
  const size = abs(value);
  const millionths = nearest(size * 1e6);
  // Two texts of up to 15 digits never give the same double, so one that reads back is the shortest.
  if (millionths < 1e15 && millionths / 1e6 == size) return inline.always(writeMillionths(size, millionths, start));
  return size >= 1e-6 && size < 9007199254740992.0 ? writeShortest(size, start) : IRREGULAR;
}

function writeMillionths(size: f64, millionths: f64, out: i32): i32 {
  const whole = i64(size);
  const point = writeUnsigned(whole, out);
  // The first two digits are zeros, and the point takes the place of the second.
  const decimals = inline.always(eightDigits(u32(i64(millionths) - 1_000_000 * whole))) >> 8;
  store<u64>(point, (decimals | EIGHT_ZEROS) ^ (ZERO ^ DOT));
  return point + 8 - i32(clz(decimals) >> 3);
}

/**
 * Scales the value by a power of ten, so that the texts which read back as it span an interval between 1 and 10 wide.
 * A multiple of ten in that interval is the shortest. Otherwise the nearest integer is. All of this is exact.
 */
function writeShortest(size: f64, out: i32): i32 {
  const bits = reinterpret<u64>(size);
  const fraction = bits & ((u64(1) << 52) - 1);
  // The interval around a power of two is lopsided.
  if (fraction == 0) return IRREGULAR;
  const significand = fraction | (u64(1) << 52);
  const binaryScale = 1075 - i32(bits >> 52);
  // The ceiling of binaryScale × log10(2).
  const scale = (binaryScale * 78_913 + 262_143) >> 18;

  // The scaled value is `near + rest / 2^shift`. The two products overflow, but their difference is small.
  const shift = i64(binaryScale - scale + 1);
  const halfWidth = i64(powerOfFive(scale));
  const near = i64(size * doublePower(scale));
  const rest = 2 * i64(significand) * halfWidth - (near << shift);
  const highest = near + ((rest + halfWidth) >> shift);
  const belowLowest = near + ((rest - halfWidth) >> shift);
  const tens = u64(highest) / 10;
  if (i64(10 * tens) > belowLowest) return writeTrimmed(10 * tens, scale, out);

  const half = i64(1) << (shift - 1);
  const rounded = near + ((rest + half) >> shift);
  const isTie = (rest & (2 * half - 1)) == half;
  return writeScaled(isTie ? rounded & ~1 : rounded, scale, out);
}

/** The first of 6, 7, 8 or 9 digits that read back as the same float. In this range, a double scales it exactly. */
export function writeFloat(value: f32, out: i32): i32 {
  if (value == 0) return writeDouble(value, out);
  const size = f64(abs(value));
  if (!(size >= 1e-4 && size < 1e15)) return IRREGULAR;
  const start = writeSign(value < 0, out);
  let scale = 9;
  while (shifted(size, scale) >= 1e6) scale--;
  for (; scale <= 12; scale++) {
    const exact = shifted(size, scale);
    const digits = floor(exact) + f64(exact - floor(exact) >= 0.5);
    const short = shifted(digits, -scale);
    if (f32(short) != f32(size)) continue;
    return scale > 0 ? writeTrimmed(i64(digits), scale, start) : writeUnsigned(u64(short), start);
  }
  return IRREGULAR;
}

function shifted(value: f64, exponent: i32): f64 {
  return exponent >= 0 ? value * doublePower(exponent) : value / doublePower(-exponent);
}
