import { doublePower, MAX_EXACT_POWER, powerOfFive } from "./number-text";

const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const LOWER_E = 0x65;
/** Eighteen digits fit 64 bits. */
const DIGITS_LIMIT: i64 = 100_000_000_000_000_000;
const IMPLIED_BIT: i64 = i64(1) << 52;

/** The double nearest to a decimal such as `1.25` or `8.5E-2`, with no sign. NaN for any other text, and for a hard case. */
export function readDouble(start: i32, end: i32): f64 {
  let digits: i64 = 0;
  let point = -1;
  let at = start;
  for (; at < end; at++) {
    const digit = i32(load<u8>(at)) - ZERO;
    if (u32(digit) < 10 && digits < DIGITS_LIMIT) digits = 10 * digits + digit;
    else if (digit == DOT - ZERO && point < 0 && at > start) point = at;
    else break;
  }
  if (at == start) return NaN;
  let scale = point < 0 ? 0 : at - point - 1;
  if (at < end) {
    const exponent = i32(load<u8>(at, 2)) - ZERO;
    if (end != at + 3 || (load<u8>(at) | 0x20) != LOWER_E || load<u8>(at, 1) != MINUS || u32(exponent) > 9) return NaN;
    scale += exponent;
  }
  if (scale > MAX_EXACT_POWER) return NaN;
  // With both operands exact, the quotient is rounded once.
  const estimate = f64(digits) / doublePower(scale);
  return digits <= 2 * IMPLIED_BIT ? estimate : corrected(estimate, digits, scale);
}

/** The estimate is off by at most one step. The two products overflow, but their difference is small. */
function corrected(estimate: f64, digits: i64, scale: i32): f64 {
  const bits = reinterpret<i64>(estimate);
  const fraction = bits & (IMPLIED_BIT - 1);
  const shift = 1075 - i32(bits >> 52) - scale;
  // Next to a power of two, the steps differ in size.
  if (shift < 0 || shift > 63 || fraction < 2 || fraction > IMPLIED_BIT - 2) return NaN;
  const step = i64(powerOfFive(scale));
  const excess = 2 * ((digits << shift) - (fraction | IMPLIED_BIT) * step);
  if (abs(excess) >= 3 * step) return NaN;
  return reinterpret<f64>(bits + i64(excess > step) - i64(excess < -step));
}
