import { isNumeric, type Numeric, numberOf, TRUTH_KEY } from "./numbers.js";

/**
 * A number of the record that a double would not write the same way, such as `100.00`, `-0` or a 19-digit id. JSONata
 * passes it along as an object. Whatever computes with it takes its `plainOf` first.
 */
export class SpeltNumber {
  readonly #text: string;
  #value: Numeric | undefined;

  constructor(text: string) {
    this.#text = text;
    if (/^[-.0]*[1-9]/.test(text)) Object.assign(this, { [TRUTH_KEY]: [] });
    Object.freeze(this);
  }

  get text(): string {
    return this.#text;
  }

  get value(): Numeric {
    return (this.#value ??= numberOf(this.#text));
  }

  /** For JSONata's messages. */
  toJSON(): unknown {
    return typeof this.value === "number" ? this.value : this.#text;
  }
}

/** Reads a JSON number. */
export function readNumber(text: string): number | SpeltNumber {
  const double = Number(text);
  return String(double) === text && Math.abs(double) <= Number.MAX_SAFE_INTEGER ? double : new SpeltNumber(text);
}

export function isAnyNumber(value: unknown): boolean {
  return isNumeric(value) || value instanceof SpeltNumber;
}

/** Drops the spelling of a number. */
export function unspelt(value: unknown): unknown {
  return value instanceof SpeltNumber ? value.value : value;
}

/** Drops the spelling of a number, or of the numbers in a list. */
export function plainOf(value: unknown): unknown {
  return Array.isArray(value) && hasSpelling(value) ? value.map(plainOf) : unspelt(value);
}

function hasSpelling(value: unknown): boolean {
  return value instanceof SpeltNumber || (Array.isArray(value) && value.some(hasSpelling));
}
