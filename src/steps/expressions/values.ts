import { type JsonTree, parseTree, textOf } from "../../formats/json/tree.js";
import { isNumeric, LongNumber, textOfNumber } from "./numbers.js";
import { isAnyNumber, readNumber, SpeltNumber, unspelt } from "./spelling.js";

const WORDS = new Map<string, boolean | null>([
  ["true", true],
  ["false", false],
  ["null", null],
]);

export function valueOf(json: string): unknown {
  function visit(tree: JsonTree): unknown {
    if (Array.isArray(tree)) return tree.map(visit);
    if (tree instanceof Map) {
      // JSONata tells its functions from data by such keys.
      if ([...tree.keys()].some((key) => key.startsWith("_jsonata_")))
        throw new Error("it has a key that starts with _jsonata_");
      return Object.fromEntries([...tree].map(([key, member]) => [key, visit(member)]));
    }
    if (tree[0] === '"') return textOf(tree);
    return WORDS.has(tree) ? WORDS.get(tree) : readNumber(tree);
  }
  return visit(parseTree(json));
}

/** JSONata's own goes through JSON text, and keeps 15 digits. */
export function cloneOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(cloneOf);
  if (!value || typeof value !== "object" || isAnyNumber(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, cloneOf(member)]));
}

/** JSONata's deep equality, with numbers compared by their values. */
export function areEqual(first: unknown, second: unknown): boolean {
  const left = unspelt(first);
  const right = unspelt(second);
  if (left instanceof LongNumber && right instanceof LongNumber) return left.sure.equals(right.sure);
  if (left === right) return true;
  if (!isContainer(left) || !isContainer(right) || Array.isArray(left) !== Array.isArray(right)) return false;
  if (Array.isArray(left)) return left.length === right.length && left.every((item, i) => areEqual(item, right[i]));
  const keys = Object.keys(left);
  return (
    keys.length === Object.keys(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && areEqual(left[key], right[key]))
  );
}

export function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !isAnyNumber(value);
}

/** A result as it is stored: a number that was only passed along is spelt as in the record. */
export function storedJsonOf(value: unknown): string {
  return write(value, true, "");
}

/** What `$string` gives: every number is in its shortest form. */
export function jsonOf(value: unknown, isPretty = false): string {
  return write(value, false, isPretty ? "\n" : "");
}

/** A `margin` starts each line. */
function write(value: unknown, keepsSpelling: boolean, margin: string): string {
  if (value instanceof SpeltNumber) return keepsSpelling ? value.text : textOfNumber(value.value);
  if (isNumeric(value)) return textOfNumber(value);
  const inner = margin && `${margin}  `;
  const listed = (parts: string[]): string => (parts.length > 0 ? inner + parts.join(`,${inner}`) + margin : "");
  if (Array.isArray(value)) return `[${listed(value.map((item) => write(item ?? null, keepsSpelling, inner)))}]`;
  if (
    typeof value === "function" ||
    Object.keys(value && typeof value === "object" ? value : {}).some((key) => key.startsWith("_jsonata_"))
  )
    throw new Error("it gives a function");
  if (!value || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${listed(members.map(([key, member]) => `${JSON.stringify(key)}:${margin && " "}${write(member, keepsSpelling, inner)}`))}}`;
}
