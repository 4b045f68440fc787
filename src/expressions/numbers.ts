import { Decimal as BaseDecimal } from "decimal.js";

const DIGITS = 200;
export const Decimal = BaseDecimal.clone({
  precision: DIGITS,
  rounding: BaseDecimal.ROUND_HALF_EVEN,
  toExpNeg: -30,
  toExpPos: 100,
});
export type Decimal = BaseDecimal;

/** A number that a double cannot hold. JSONata passes it along, and only the functions here compute with it. */
export class LongNumber {
  constructor(
    readonly digits: string,
    /** It has no end, as a third has none, and must be rounded before it is stored. */
    readonly isEndless = false,
  ) {}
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
  return new LongNumber(value.toString(), isEndless);
}

export function decimalOf(value: unknown): Decimal {
  if (value instanceof LongNumber) return new Decimal(value.digits);
  if (typeof value !== "number") throw new Error(`${JSON.stringify(value)?.slice(0, 40)} is not a number`);
  return new Decimal(textOfNumber(value));
}

export function textOfNumber(value: Numeric): string {
  if (value instanceof LongNumber && !value.isEndless) return value.digits;
  if (value instanceof LongNumber)
    throw new Error(`${value.digits.slice(0, 12)}… has no end; say how to round it, as in $round(…, 2)`);
  // Only one of JSONata's own functions can have made such a double.
  if (!(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) throw new Error(`${value} may have been rounded`);
  return String(value);
}

/** Computes in decimal. Anything that was cut short on the way makes the result endless. */
export function computed(operands: unknown[], compute: (values: Decimal[]) => Decimal): Numeric {
  const values = operands.map(decimalOf);
  const result = compute(values);
  const [highest, lowest] = [
    values.reduce((most, { e }) => Math.max(most, e), 0),
    values.reduce((least, value) => Math.min(least, value.e - value.sd()), 0),
  ];
  const wasCut = result.sd() > DIGITS - 20 || (values.length > 1 && highest - lowest > DIGITS - 20);
  return numberFrom(result, wasCut || operands.some((operand) => operand instanceof LongNumber && operand.isEndless));
}
