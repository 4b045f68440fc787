// Numbers, booleans and nulls. The functions follow the rules at the top of cells.ts.
import { NULL_SHAPE } from "../csv/kernel-layout";
import { byteAt, last, NOT_PLAIN } from "./cells";

export const PLUS = 0x2b;
export const MINUS = 0x2d;
export const DOT = 0x2e;
export const SLASH = 0x2f;
export const ZERO = 0x30;
export const NULL = 0x6c6c756e;
const HASH = 0x23;
const LOWER_A = 0x61;
const LOWER_E = 0x65;
const LOWER_N = 0x6e;
const MAX_TYPED_BYTES = 64;
/** Added to the shape of a number. */
const WITH_EXPONENT = 8;

/** `-1234`, `12.50`, `.5`, `1,234.50` or `1.5e-07`. A mark of -1 is not allowed. */
export function copyNumber(from: i32, out: i32, mark: i32, thousands: i32): i32 {
  const sign = <i32>(byteAt(from) == MINUS);
  const first = from + sign;
  store<u8>(out, MINUS);
  v128.store(out + sign, v128.load(first));
  const lead = digitsAt(first);
  const startsWithZero = byteAt(first) == ZERO;
  if (lead > 15 || ((<i32>(lead > 1)) & (<i32>startsWithZero)) != 0) return NOT_PLAIN;
  const mayGroup = (<i32>(<u32>(lead - 1) < 3)) & (<i32>!startsWithZero);
  let at = first + lead;
  let to = out + sign + lead;
  if (lead == 0) {
    if (byteAt(at) != mark) return NOT_PLAIN;
    store<u8>(to++, ZERO);
  }
  let groups = 0;
  for (; byteAt(at) == thousands; groups++) {
    if (!mayGroup || groups == 2 || copyDigits(at + 1, to) != 3) return NOT_PLAIN;
    at += 4;
    to += 3;
  }
  // `1.200.300` may be a version and `-1.200.300` may not, so they are counted apart.
  let shape = groups == 0 ? 0 : groups == 1 ? 3 : 4 + 2 * sign;
  if (byteAt(at) == mark) {
    store<u8>(to, DOT);
    const decimals = copyDigits(at + 1, to + 1);
    if (decimals == 0) return NOT_PLAIN;
    at += 1 + decimals;
    to += 1 + decimals;
    shape = groups > 0 ? 5 : 1 + (mayGroup & (<i32>(decimals == 3)));
  }
  if (lowerAt(at) == LOWER_E && mark != -1 && groups == 0 && isSign(at + 1)) {
    store<u16>(to, load<u16>(at));
    const digits = copyDigits(at + 2, to + 2);
    if (digits == 0) return NOT_PLAIN;
    at += 2 + digits;
    to += 2 + digits;
    shape += WITH_EXPONENT;
  }
  last.shape = shape;
  last.outEnd = to;
  return at;
}

export function copyBoolean(from: i32, out: i32): i32 {
  const lowered = load<u64>(from) | 0x2020202020;
  const isTrue = <u32>lowered == 0x65757274;
  if (!((<i32>isTrue) | (<i32>((lowered & 0xffffffffff) == 0x65736c6166)))) return NOT_PLAIN;
  const length = 5 - <i32>isTrue;
  store<u64>(out, lowered);
  last.shape = 0;
  last.outEnd = out + length;
  return from + length;
}

/** `NA`, `NaN`, `NULL`, `N/A` or `#N/A`, in any case. */
export function copyNullWord(from: i32, out: i32): i32 {
  store<u32>(out, NULL);
  last.shape = NULL_SHAPE;
  last.outEnd = out + 4;
  const at = from + <i32>(byteAt(from) == HASH);
  if (lowerAt(at) != LOWER_N) return NOT_PLAIN;
  if (byteAt(at + 1) == SLASH && lowerAt(at + 2) == LOWER_A) return at + 3;
  if (at > from) return NOT_PLAIN;
  if (lowerAt(at + 1) == LOWER_A) return at + 2 + <i32>(lowerAt(at + 2) == LOWER_N);
  return (load<u32>(at) | 0x20202020) == NULL ? at + 4 : NOT_PLAIN;
}

/** The byte in lower case, if it is a letter. Any other byte gives no letter. */
export function lowerAt(at: i32): i32 {
  return byteAt(at) | 0x20;
}

export function isLetter(at: i32): bool {
  return <u32>(lowerAt(at) - LOWER_A) < 26;
}

export function isDigit(at: i32): bool {
  return <u32>(byteAt(at) - ZERO) < 10;
}

export function isSign(at: i32): bool {
  return byteAt(at) == PLUS || byteAt(at) == MINUS;
}

/** How many digits stand here, up to sixteen. */
export function digitsAt(at: i32): i32 {
  return ctz(~i8x16.bitmask(i8x16.lt_u(i8x16.sub(v128.load(at), i8x16.splat(<i8>ZERO)), i8x16.splat(10))));
}

function copyDigits(from: i32, out: i32): i32 {
  let count = 0;
  do {
    v128.store(out + count, v128.load(from + count));
    const more = digitsAt(from + count);
    count += more;
    if (more < 16) break;
  } while (count < MAX_TYPED_BYTES);
  return count;
}
