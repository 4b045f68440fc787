import { startTimeOf } from "./units.js";

export type KeyPath = (string | number)[];

/** What is wrong with one key of a config. */
export interface Fault {
  at: KeyPath;
  message: string;
  hint: string;
}

export function valueAt(root: unknown, at: KeyPath): unknown {
  return at.reduce((value, key) => (value as Record<string | number, unknown> | undefined)?.[key], root);
}

export function* momentFaults<Key extends string>(source: Partial<Record<Key, string>>, keys: Key[]): Generator<Fault> {
  for (const key of keys) {
    if (source[key] === undefined || !Number.isNaN(startTimeOf(source[key]))) continue;
    yield { at: ["source", key], message: "is not a real date", hint: "Write it as in 2027-01-31T18:00:00Z." };
  }
}
