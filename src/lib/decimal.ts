/**
 * A JSON number of any size, as `sign` × `digits` × 10^`exponent`. Equal numbers have equal members.
 * Nothing here expands the exponent, so `1e999999999` costs no more than its text.
 */
export interface Decimal {
  sign: -1 | 0 | 1;
  /** With no zero at either end. Empty for zero. */
  digits: string;
  exponent: bigint;
}

const ZERO: Decimal = { sign: 0, digits: "", exponent: 0n };
const PARTS = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

export function isNumberText(text: string): boolean {
  return PARTS.test(text);
}

export function parseDecimal(text: string): Decimal {
  const [, minus, whole = "", fraction = "", exponent = "0"] = PARTS.exec(text)!;
  const all = whole + fraction;
  const start = all.search(/[1-9]/);
  if (start < 0) return ZERO;
  let end = all.length;
  while (all[end - 1] === "0") end--;
  return {
    sign: minus ? -1 : 1,
    digits: all.slice(start, end),
    exponent: BigInt(exponent) + BigInt(whole.length - end),
  };
}

/** The same text for equal numbers, such as `1.50` and `15e-1`. */
export function canonicalText({ sign, digits, exponent }: Decimal): string {
  return `${sign < 0 ? "-" : ""}${digits || "0"}e${exponent}`;
}

/** Negative if `a` is less than `b`, zero if they are equal, and else positive. */
export function compareDecimals(a: Decimal, b: Decimal): number {
  if (a.sign !== b.sign) return a.sign - b.sign;
  const magnitudeGap = a.exponent + BigInt(a.digits.length) - b.exponent - BigInt(b.digits.length);
  if (magnitudeGap !== 0n) return magnitudeGap > 0n ? a.sign : -a.sign;
  if (a.digits === b.digits) return 0;
  return a.digits > b.digits ? a.sign : -a.sign;
}

export function isInteger({ exponent }: Decimal): boolean {
  return exponent >= 0n;
}

export function isMultiple(value: Decimal, step: Decimal): boolean {
  if (value.sign === 0) return true;
  const zeros = value.exponent - step.exponent;
  if (zeros < 0n) return false;
  // Trailing zeros add only the factors 2 and 5, and `step` has fewer than four of either per digit, so more zeros
  // change nothing.
  const usefulZeros = BigInt(Math.min(Number(zeros), 4 * step.digits.length));
  return (BigInt(value.digits) * 10n ** usefulZeros) % BigInt(step.digits) === 0n;
}

/** Whether the double nearest to this number prints as the same number. True of `0.1`, and not of `9007199254740993`. */
export function fitsDouble(text: string): boolean {
  const printed = String(Number(text));
  if (printed === text) return true;
  return isNumberText(printed) && compareDecimals(parseDecimal(text), parseDecimal(printed)) === 0;
}
