import type Jsonata from "jsonata";
import { type Node, parseExpression } from "../../schema/config/expression.js";
import { fromBase64, toBase64 } from "../compiled/expressions/base64.js";
import { withSeconds } from "../compiled/expressions/timestamps.js";
import { LongNumber } from "./numbers.js";
import { plainOf } from "./spelling.js";
import { areEqual } from "./values.js";

// JSONata's own functions know nothing of `SpeltNumber`. Each is wrapped, to take one as the number that it is.

export interface Signature {
  validate(args: unknown[], context: unknown): unknown[];
}

type Implementation = (this: unknown, ...args: unknown[]) => unknown;

interface Builtin {
  implementation: Implementation;
  signature?: Signature;
}

/** These only pass values along, so numbers keep their spelling. */
const PASSING = new Set("map filter single reduce lookup append reverse shuffle zip count exists".split(" "));

/** JSONata would take a `LongNumber` for an object, and give out its inner key. */
function refusingLongNumbers(original: Implementation): Implementation {
  return function (objects, ...rest) {
    const given = [plainOf(objects)].flat(Infinity);
    if (given.some((item) => item instanceof LongNumber)) throw new Error("a number is given in place of an object");
    return original.call(this, objects, ...rest);
  };
}

/** These need more than plain arguments. */
const REPLACEMENTS: Record<string, (original: Implementation) => Implementation> = {
  each: refusingLongNumbers,
  merge: refusingLongNumbers,
  sift: refusingLongNumbers,
  keys: (original) => refusingLongNumbers(withPlainArguments(original)),
  spread: (original) => refusingLongNumbers(withPlainArguments(original)),
  base64encode: () => (text) => (text === undefined ? undefined : toBase64(text as string)),
  base64decode: () => (encoded) => {
    if (encoded === undefined) return undefined;
    const text = fromBase64(encoded as string);
    if (text === undefined) throw new Error("$base64decode gives bytes that are not UTF-8 text");
    return text;
  },
  toMillis: (original) =>
    function (text, picture) {
      const isIso = typeof text === "string" && picture === undefined;
      return original.call(this, isIso ? withSeconds(text) : text, picture);
    },
  distinct: () => (list) => {
    if (!Array.isArray(list) || list.length <= 1) return list;
    const kept: unknown[] = [];
    for (const item of list) if (!kept.some((earlier) => areEqual(earlier, item))) kept.push(item);
    return "sequence" in list ? Object.assign(kept, { sequence: true }) : kept;
  },
  sort: (original) =>
    function (list, comesAfter) {
      const plain = plainOf(list);
      const areDoubles = Array.isArray(plain) && plain.every((item) => typeof item === "number");
      const isGreater = (a: unknown, b: unknown): boolean => (plainOf(a) as number) > (plainOf(b) as number);
      return original.call(this, list, comesAfter ?? (areDoubles ? isGreater : undefined));
    },
};

/** Checks the types of plain numbers, and hands on the arguments as they were given. */
export function acceptingSpelling(signature: Signature): Signature {
  return {
    validate(args, context) {
      const plain = args.map(plainOf);
      return signature.validate(plain, plainOf(context)).map((checked, i) => {
        if (checked === plain[i]) return args[i];
        // A single value has been put into an array.
        return Array.isArray(checked) && checked.length === 1 && checked[0] === plain[i] ? [args[i]] : checked;
      });
    },
  };
}

/** Wraps the functions that the expression names. */
export async function adaptBuiltins(expression: Jsonata.Expression, nodes: Node[]): Promise<void> {
  const variables = nodes.flatMap(({ type, value }) => (type === "variable" ? (value as string) : []));
  for (const name of new Set(variables.filter((variable) => /^[a-z]\w*$/.test(variable)))) {
    const builtin = (await parseExpression(`$${name}`).evaluate(null)) as Builtin | undefined;
    if (!builtin?.signature) continue;
    const implementation = adapted(name, builtin.implementation);
    const signature = acceptingSpelling(builtin.signature);
    // Messages name the function by its `token`, which JSONata sets only in some kinds of call.
    expression.assign(name, { ...builtin, implementation, signature, token: name });
  }
}

function withPlainArguments(original: Implementation): Implementation {
  return function (...args) {
    return original.apply(this, args.map(plainOf));
  };
}

function adapted(name: string, original: Implementation): Implementation {
  if (PASSING.has(name)) return original;
  const wrapper = (REPLACEMENTS[name] ?? withPlainArguments)(original);
  // JSONata counts a function's parameters, and reads their names in its source.
  return Object.defineProperties(wrapper, {
    length: { value: original.length },
    toString: { value: () => original.toString() },
  });
}
