import { DEFER } from "../compiled-step.js";

// Exact arithmetic. Its reference, steps/expressions/numbers.ts, keeps 200 digits of a quotient. Within the sizes allowed
// here, those digits round and compare as the true fraction does.

/** Two whole numbers up to `MAX_SMALL`. The denominator is positive, and is a power of ten until something is divided. */
export class Fraction {
  constructor(
    readonly numerator: number,
    readonly denominator: number,
  ) {}
}

/** The same for longer numbers, and several times slower. */
export class BigFraction {
  constructor(
    readonly numerator: bigint,
    readonly denominator: bigint,
  ) {}
}

export type Exact = Fraction | BigFraction;
export type Rounding = "floor" | "ceil" | "halfEven";

/** Doubles hold the sum of any two whole numbers up to this. */
const MAX_SMALL = 2 ** 52;
const SMALL_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: SMALL_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
const BIG_DIGITS = 39;
const MAX_BIG = 10n ** BigInt(BIG_DIGITS);
const MAX_EXPONENT = 400;
const MAX_TEXT_LENGTH = 100;
/** JavaScript writes a smaller number with an exponent. */
const LEAST_PLAIN = 1e-6;
const DECIMAL = /^(-?\d+)(?:\.(\d+))?(?:[Ee]([-+]?\d{1,4}))?$/;

const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;

const isSmall = (whole: number): boolean => Math.abs(whole) <= MAX_SMALL;
const isWithin = (whole: bigint, limit: bigint | number): boolean => whole <= limit && -whole <= limit;

export function wholeNumber(value: number): Fraction {
  if (!isSmall(value)) throw DEFER;
  return new Fraction(value, 1);
}

/** Reads a JSON number. */
export function readNumber(bytes: Buffer, start: number, end: number): Exact {
  const isNegative = bytes[start] === MINUS;
  let digits = 0;
  let decimals = 0;
  let at = isNegative ? start + 1 : start;
  for (; at < end; at++) {
    const digit = bytes[at]! - ZERO;
    if (digit === DOT - ZERO) decimals = end - at - 1;
    else if (digit > 9) break;
    else digits = 10 * digits + digit;
  }
  if (at < end || digits > MAX_SMALL || decimals > SMALL_DIGITS)
    return parseNumber(bytes.toString("latin1", start, end));
  return new Fraction(isNegative ? 0 - digits : digits, POWERS_OF_TEN[decimals]!);
}

/** Defers text that is no decimal number. */
export function parseNumber(text: string): Exact {
  const match = text.length <= MAX_TEXT_LENGTH ? DECIMAL.exec(text) : null;
  if (!match) throw DEFER;
  const [, whole, decimals = "", exponent = "0"] = match;
  const digits = whole! + decimals;
  const scale = decimals.length - Number(exponent);
  if (digits.length <= SMALL_DIGITS && scale >= 0 && scale <= SMALL_DIGITS)
    return new Fraction(Number(digits) + 0, POWERS_OF_TEN[scale]!);
  if (Math.abs(scale) > MAX_EXPONENT) throw DEFER;
  const power = bigPowerOfTen(Math.abs(scale));
  return scale < 0 ? fractionOf(BigInt(digits) * power, 1n) : fractionOf(BigInt(digits), power);
}

const bigPowers: bigint[] = [];
function bigPowerOfTen(power: number): bigint {
  return (bigPowers[power] ??= 10n ** BigInt(power));
}

function fractionOf(numerator: bigint, denominator: bigint): Exact {
  return denominator <= MAX_SMALL && isWithin(numerator, MAX_SMALL)
    ? new Fraction(Number(numerator), Number(denominator))
    : new BigFraction(numerator, denominator);
}

function widened(value: Exact): BigFraction {
  return value instanceof BigFraction ? value : new BigFraction(BigInt(value.numerator), BigInt(value.denominator));
}

/** For the operands and results of arithmetic. */
function bounded(value: Exact): BigFraction {
  const big = widened(value);
  if (big.denominator > MAX_BIG || !isWithin(big.numerator, MAX_BIG)) throw DEFER;
  return big;
}

function resultOf(numerator: bigint, denominator: bigint): Exact {
  const result = fractionOf(numerator, denominator);
  return result instanceof BigFraction ? bounded(result) : result;
}

export function isZero({ numerator }: Exact): boolean {
  return numerator === 0 || numerator === 0n;
}

export function negated(value: Exact): Exact {
  return value instanceof Fraction
    ? new Fraction(0 - value.numerator, value.denominator)
    : new BigFraction(-value.numerator, value.denominator);
}

export function absolute(value: Exact): Exact {
  if (value instanceof BigFraction) bounded(value);
  return value.numerator < 0 ? negated(value) : value;
}

export function plus(left: Exact, right: Exact): Exact {
  if (left instanceof Fraction && right instanceof Fraction) {
    const larger = Math.max(left.denominator, right.denominator);
    const isShared = Number.isInteger(larger / Math.min(left.denominator, right.denominator));
    const denominator = isShared ? larger : left.denominator * right.denominator;
    const first = left.numerator * (denominator / left.denominator);
    const second = right.numerator * (denominator / right.denominator);
    if (isSmall(denominator) && isSmall(Math.abs(first) + Math.abs(second)))
      return new Fraction(first + second, denominator);
  }
  const a = bounded(left);
  const b = bounded(right);
  const denominator = commonDenominator(a.denominator, b.denominator);
  const sum = a.numerator * (denominator / a.denominator) + b.numerator * (denominator / b.denominator);
  return resultOf(sum, denominator);
}

function commonDenominator(a: bigint, b: bigint): bigint {
  if (a % b === 0n) return a;
  return b % a === 0n ? b : a * b;
}

export function minus(left: Exact, right: Exact): Exact {
  return plus(left, negated(right));
}

export function times(left: Exact, right: Exact): Exact {
  if (left instanceof Fraction && right instanceof Fraction) {
    const numerator = left.numerator * right.numerator;
    const denominator = left.denominator * right.denominator;
    if (isSmall(numerator) && isSmall(denominator)) return new Fraction(numerator + 0, denominator);
  }
  const a = bounded(left);
  const b = bounded(right);
  return resultOf(a.numerator * b.numerator, a.denominator * b.denominator);
}

export function dividedBy(left: Exact, right: Exact): Exact {
  if (isZero(right)) throw DEFER;
  if (right.numerator < 0) return dividedBy(negated(left), negated(right));
  const inverse =
    right instanceof Fraction
      ? new Fraction(right.denominator, right.numerator)
      : new BigFraction(right.denominator, right.numerator);
  return times(left, inverse);
}

/** The result has the sign of `left`. */
export function modulo(left: Exact, right: Exact): Exact {
  if (left instanceof Fraction && right instanceof Fraction && left.denominator * right.denominator === 1) {
    if (right.numerator === 0) throw DEFER;
    return new Fraction((left.numerator % right.numerator) + 0, 1);
  }
  // The reference cuts a number with no end short, which can change a remainder entirely.
  bigDecimalOf(left);
  bigDecimalOf(right);
  const quotient = dividedBy(left, right);
  return minus(left, times(right, rounded(quotient, 0, quotient.numerator < 0 ? "ceil" : "floor")));
}

/** Negative if `left` is less, and zero if they are equal. */
export function compare(left: Exact, right: Exact): number {
  if (left instanceof Fraction && right instanceof Fraction) {
    const first = left.numerator * right.denominator;
    const second = right.numerator * left.denominator;
    if (first !== second || isSmall(first)) return first - second;
  }
  const a = widened(left);
  const b = widened(right);
  const difference = a.numerator * b.denominator - b.numerator * a.denominator;
  return Number(difference > 0n) - Number(difference < 0n);
}

export function rounded(value: Exact, places: number, rounding: Rounding): Exact {
  if (Math.abs(places) > SMALL_DIGITS) throw DEFER;
  const power = POWERS_OF_TEN[Math.abs(places)]!;
  if (places < 0) return times(rounded(times(value, new Fraction(1, power)), 0, rounding), new Fraction(power, 1));
  if (value instanceof Fraction && isSmall(value.numerator * power)) {
    const { denominator } = value;
    const below = Math.floor((value.numerator * power) / denominator);
    const rest = value.numerator * power - below * denominator;
    const goesUp = rest > 0 && roundsUp(rounding, 2 * rest - denominator, below % 2 !== 0);
    return new Fraction(below + (goesUp ? 1 : 0), power);
  }
  const { numerator, denominator } = widened(value);
  const scaled = numerator * BigInt(power);
  const rest = ((scaled % denominator) + denominator) % denominator;
  const below = (scaled - rest) / denominator;
  const goesUp = rest > 0n && roundsUp(rounding, Number(2n * rest - denominator), below % 2n !== 0n);
  return resultOf(goesUp ? below + 1n : below, BigInt(power));
}

function roundsUp(rounding: Rounding, pastHalf: number, isOdd: boolean): boolean {
  return rounding === "halfEven" ? pastHalf > 0 || (pastHalf === 0 && isOdd) : rounding === "ceil";
}

/** Defers a number that is not whole. */
export function integerOf(value: Exact): number {
  const quotient = value instanceof Fraction ? value.numerator / value.denominator : NaN;
  if (!Number.isInteger(quotient)) throw DEFER;
  return quotient;
}

/** The decimal places that write the number in up to 15 digits and with no exponent, or -1. Some may be zeros. */
export function placesOf({ numerator, denominator }: Fraction): number {
  if (numerator !== 0 && Math.abs(numerator) < denominator * 2 * LEAST_PLAIN) return -1;
  for (let places = 0; places <= SMALL_DIGITS; places++) {
    const power = POWERS_OF_TEN[places]!;
    if (power < denominator) continue;
    const factor = power / denominator;
    if (Number.isInteger(factor)) return Math.abs(numerator * factor) < 1e15 ? places : -1;
  }
  return -1;
}

/** The number without its point, given its `placesOf`. */
export function digitsOf({ numerator, denominator }: Fraction, places: number): number {
  return numerator * (POWERS_OF_TEN[places]! / denominator);
}

/** The shortest form. Defers a number that has no end. */
export function textOfExact(value: Exact): string {
  if (value instanceof Fraction && placesOf(value) >= 0) return String(value.numerator / value.denominator);
  if (value.denominator === 1n) return String(bounded(value).numerator);
  const scaled = bigDecimalOf(value);
  const digits = String(scaled < 0n ? -scaled : scaled).padStart(BIG_DIGITS + 1, "0");
  const decimals = digits.slice(-BIG_DIGITS).replace(/0+$/, "");
  const text = `${scaled < 0n ? "-" : ""}${digits.slice(0, -BIG_DIGITS)}${decimals && "."}${decimals}`;
  if (!text.includes("0.000000") || Math.abs(Number(text)) >= LEAST_PLAIN) return text;
  if (decimals.replace(/^0+/, "").length > SMALL_DIGITS) throw DEFER;
  return String(Number(text));
}

/** The number times `MAX_BIG`. Defers if that is not whole. */
function bigDecimalOf(value: Exact): bigint {
  const { numerator, denominator } = bounded(value);
  const scaled = numerator * MAX_BIG;
  if (scaled % denominator !== 0n) throw DEFER;
  return scaled / denominator;
}
