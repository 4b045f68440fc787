import {
  findNodeAtLocation,
  getNodePath,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import { fitsDouble } from "../../lib/decimal.js";
import { type Fault, type KeyPath, valueAt } from "./fault.js";
import { isComparedWithRecords, type LongNumber } from "./long-numbers.js";
import { configFaults, type Locate, type Validation, validationOf } from "./validate.js";

/** Validates a config file's text, giving each problem its line. Comments and trailing commas are allowed. */
export function validateConfigText(text: string, file: string): Validation {
  const { value, faults, locate } = readJsonText(text, file, configFaults);
  return validationOf(value, faults, locate);
}

/** `prepare` may change the object before `check` sees it. It also gets what could be read of broken JSON. */
export function readJsonText(
  text: string,
  file: string,
  check: (value: unknown) => Fault[],
  prepare: (value: Record<string, unknown>) => Fault[] = () => [],
): { value: unknown; faults: Fault[]; locate: Locate } {
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  // The parser's objects have no prototype, so ajv never finds them equal to a record's objects. Cloning makes them
  // plain objects.
  const value: unknown = tree && structuredClone(getNodeValue(tree));
  const lineAt = (offset: number): number => text.slice(0, offset).split(/\r\n?|\n/).length;

  const prepared = tree?.type === "object" ? prepare(value as Record<string, unknown>) : [];

  // After the first syntax error the parser only guesses, so later ones would mislead.
  const [syntax] = errors;
  if (syntax || !tree) {
    const reason = syntax ? printParseErrorCode(syntax.error).replace(/\B[A-Z]/g, " $&") : "empty";
    const hint = "Check the commas, double quotes and brackets on this line and the one before.";
    const fault = { at: [], message: `is not valid JSON: ${reason.toLowerCase()}`, hint };
    return { value, faults: [fault], locate: () => ({ file, line: lineAt(syntax?.offset ?? 0) }) };
  }
  const faults = [...prepared, ...repeatedKeys(tree), ...keepLongNumbers(value, tree, text), ...check(value)];
  return { value, faults, locate: (at) => ({ file, line: lineAt(closestNode(tree, at).offset) }) };
}

function closestNode(tree: Node, at: KeyPath): Node {
  const node = findNodeAtLocation(tree, at);
  if (!node) return closestNode(tree, at.slice(0, -1));
  return node.parent?.type === "property" ? node.parent : node;
}

function* repeatedKeys(node: Node): Generator<Fault> {
  const seen = new Set<unknown>();
  for (const child of node.children ?? []) {
    const [key, value] = child.type === "property" ? (child.children ?? []) : [];
    if (key && value && seen.has(key.value)) {
      yield { at: getNodePath(value), message: "appears twice", hint: "Keep one of the two." };
    }
    seen.add(key?.value);
    yield* repeatedKeys(child);
  }
}

/** The numbers of the text that a double cannot hold. */
function* longNumbers(node: Node, text: string): Generator<{ at: KeyPath; digits: string }> {
  for (const child of node.children ?? []) yield* longNumbers(child, text);
  if (node.type !== "number") return;
  const digits = text.slice(node.offset, node.offset + node.length);
  if (!fitsDouble(digits)) yield { at: getNodePath(node), digits };
}

/**
 * Preserves the exact digits of numbers that a contract compares records with. Outside the contract, a number that a
 * double would round is a fault.
 */
function keepLongNumbers(config: unknown, tree: Node, text: string): Fault[] {
  const faults: Fault[] = [];
  for (const { at, digits } of longNumbers(tree, text)) {
    if (at[0] !== "contract") {
      const hint = "Put it in quotes. If a body needs it bare, write the whole body as text.";
      faults.push({ at, message: "has too many digits for a number in a config", hint });
    } else if (isComparedWithRecords(at) && typeof valueAt(config, at) === "number") {
      const parent = valueAt(config, at.slice(0, -1)) as Record<string | number, unknown>;
      parent[at.at(-1)!] = { $number: digits } satisfies LongNumber;
    }
  }
  return faults;
}
