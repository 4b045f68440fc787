import { type JsonTree, parseTree, textOf } from "../../formats/json/tree.js";
import { isNumeric, LongNumber, numberOf, textOfNumber } from "./numbers.js";

/** How a record wrote each of its numbers, by value. Null for one that it wrote in two ways. */
export type Spellings = Map<string, string | null>;

const WORDS = new Map<string, boolean | null>([
  ["true", true],
  ["false", false],
  ["null", null],
]);

export function valueOf(json: string, spellings: Spellings): unknown {
  function visit(tree: JsonTree): unknown {
    if (Array.isArray(tree)) return tree.map(visit);
    if (tree instanceof Map) {
      // JSONata tells its functions from data by such keys.
      if ([...tree.keys()].some((key) => key.startsWith("_jsonata_")))
        throw new Error("it has a key that starts with _jsonata_");
      return Object.fromEntries([...tree].map(([key, member]) => [key, visit(member)]));
    }
    if (tree[0] === '"') return textOf(tree);
    if (WORDS.has(tree)) return WORDS.get(tree);
    const number = numberOf(tree);
    const plain = textOfNumber(number);
    spellings.set(plain, spellings.has(plain) && spellings.get(plain) !== tree ? null : tree);
    return number;
  }
  return visit(parseTree(json));
}

/** JSONata's own goes through JSON text, and keeps 15 digits. */
export function cloneOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(cloneOf);
  if (!value || typeof value !== "object" || value instanceof LongNumber) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, cloneOf(member)]));
}

/** A number that came from the record is written as it was there, as in `1.10`. A `margin` starts each line. */
export function jsonOf(value: unknown, spellings?: Spellings, margin = ""): string {
  if (isNumeric(value)) {
    const plain = textOfNumber(value);
    // A whole number may as well be a count that happens to be equal.
    return ((value instanceof LongNumber || !Number.isInteger(value)) && spellings?.get(plain)) || plain;
  }
  const inner = margin && `${margin}  `;
  const listed = (parts: string[]): string => (parts.length > 0 ? inner + parts.join(`,${inner}`) + margin : "");
  if (Array.isArray(value)) return `[${listed(value.map((item) => jsonOf(item ?? null, spellings, inner)))}]`;
  if (
    typeof value === "function" ||
    Object.keys(value && typeof value === "object" ? value : {}).some((key) => key.startsWith("_jsonata_"))
  )
    throw new Error("it gives a function");
  if (!value || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${listed(members.map(([key, member]) => `${JSON.stringify(key)}:${margin && " "}${jsonOf(member, spellings, inner)}`))}}`;
}
