import { Decimal as BaseDecimal } from "decimal.js";

const DIGITS = 200;
export const Decimal = BaseDecimal.clone({
  precision: DIGITS,
  rounding: BaseDecimal.ROUND_HALF_EVEN,
  toExpNeg: -30,
  toExpPos: 100,
});
export type Decimal = BaseDecimal;

/** Of an endless number's digits, only these are sure after some arithmetic. */
const SURE_DIGITS = 150;
const USUAL_DIGITS = 40;

/** The key that makes an object true. JSONata takes an object with no keys for false, and `**` skips an empty list. */
export const TRUTH_KEY = " number";

/** A number that a double cannot hold. JSONata passes it along, and only the functions here compute with it. */
export class LongNumber {
  readonly [TRUTH_KEY]: never[] = [];
  readonly #value: Decimal;
  readonly #isEndless: boolean;

  constructor(value: Decimal, isEndless: boolean) {
    this.#value = value;
    this.#isEndless = isEndless;
  }

  get value(): Decimal {
    return this.#value;
  }

  /** It has no end, as a third has none, and must be rounded before it is stored. */
  get isEndless(): boolean {
    return this.#isEndless;
  }

  /** For JSONata's messages. */
  toJSON(): string {
    return this.#value.toString().slice(0, 40);
  }

  get sure(): Decimal {
    return this.#isEndless ? this.#value.toSignificantDigits(SURE_DIGITS) : this.#value;
  }
}

export type Numeric = number | LongNumber;

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === "number" || value instanceof LongNumber;
}

export function numberOf(text: string): Numeric {
  return text.length <= 15 && !/e/i.test(text) ? Number(text) : numberFrom(new Decimal(text));
}

export function numberFrom(value: Decimal, isEndless = false): Numeric {
  if (!value.isFinite()) throw new Error("the result is not a number");
  const double = value.toNumber();
  if (!isEndless && Math.abs(double) <= Number.MAX_SAFE_INTEGER && value.equals(double)) return double;
  return new LongNumber(value, isEndless);
}

export function decimalOf(value: unknown): Decimal {
  if (value instanceof LongNumber) return value.value;
  if (typeof value !== "number") throw new Error(`${JSON.stringify(value)?.slice(0, 40)} is not a number`);
  return new Decimal(textOfNumber(value));
}

/** For comparing and rounding, so that two thirds are the same however they were reached. */
export function sureDecimalOf(value: unknown): Decimal {
  return value instanceof LongNumber ? value.sure : decimalOf(value);
}

export function textOfNumber(value: Numeric): string {
  if (value instanceof LongNumber && !value.isEndless) return value.value.toString();
  if (value instanceof LongNumber)
    throw new Error(`${value.value.toString().slice(0, 12)}… has no end; say how to round it, as in $round(…, 2)`);
  // Only one of JSONata's own functions can have made such a double.
  if (!(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) throw new Error(`${value} may have been rounded`);
  return String(value);
}

/** Computes in decimal. What was cut short on the way makes the result endless, unless it ends again. */
export function computed(operands: unknown[], compute: (values: Decimal[]) => Decimal, mayCancel = true): Numeric {
  const values = operands.map(decimalOf);
  const result = compute(values);
  if (operands.some((operand) => operand instanceof LongNumber && operand.isEndless)) {
    // Three thirds are one, and a third less a third is zero. That shows only among numbers of usual sizes.
    const sure = result.toDecimalPlaces(3 * USUAL_DIGITS);
    const ends =
      [...values, sure].every(({ e }) => Math.abs(e) <= USUAL_DIGITS) && sure.decimalPlaces() <= USUAL_DIGITS;
    return ends && (mayCancel || !sure.isZero()) ? numberFrom(sure) : numberFrom(result, true);
  }
  const highest = values.reduce((most, { e }) => Math.max(most, e), 0);
  const lowest = values.reduce((least, value) => Math.min(least, value.e - value.sd()), 0);
  return numberFrom(result, result.sd() > DIGITS - 20 || (values.length > 1 && highest - lowest > DIGITS - 20));
}

/** Text that sorts as the number does. */
export function sortKeyOf(value: Numeric): string {
  const number = sureDecimalOf(value);
  if (number.isZero()) return "1";
  const key =
    String(1e15 + 1e14 + number.e) +
    number
      .abs()
      .toExponential()
      .replace(/\.|e.*/g, "");
  return number.isPositive() ? `2${key}` : `0${key.replace(/\d/g, (digit) => String(9 - Number(digit)))}~`;
}
