import type Jsonata from "jsonata";
import { type Node, nodesOf, parseExpression } from "../../schema/config/expression.js";
import { acceptingSpelling, adaptBuiltins, type Signature } from "./builtins.js";
import { writtenNumberOf } from "./literals.js";
import {
  computed,
  Decimal,
  decimalOf,
  isNumeric,
  LongNumber,
  numberFrom,
  numberOf,
  sortKeyOf,
  sureDecimalOf,
} from "./numbers.js";
import { isAnyNumber, plainOf, unspelt } from "./spelling.js";
import { areEqual, cloneOf, isContainer, jsonOf } from "./values.js";

// JSONata computes with doubles. Here its operators and its functions of numbers are exchanged for exact ones.

type Operator = (left: unknown, right: unknown) => unknown;

const LIMITS = { stack: 2000, sequence: 1_000_000 };

const arithmetic =
  (method: "plus" | "minus" | "times" | "dividedBy" | "modulo"): Operator =>
  (left, right) =>
    left === undefined || right === undefined ? undefined : computed([left, right], ([a, b]) => a![method](b!));

const ordering =
  (holds: (order: number) => boolean): Operator =>
  (left, right) => {
    if (left === undefined || right === undefined) return undefined;
    const areAlike = typeof left === typeof right && (typeof left === "string" || typeof left === "number");
    return holds(
      areAlike
        ? Number(left > (right as typeof left)) - Number(left < (right as typeof left))
        : sureDecimalOf(left).comparedTo(sureDecimalOf(right)),
    );
  };

const textOfValue = (value: unknown): string => (typeof value === "string" ? value : jsonOf(value));

const asIndex = (value: unknown): unknown => (value instanceof LongNumber ? value.sure.floor().toNumber() : value);

/** Their operands are plain numbers, whatever their spelling. */
const OPERATORS: Record<string, Operator> = {
  "+": arithmetic("plus"),
  "-": arithmetic("minus"),
  "*": arithmetic("times"),
  "/": arithmetic("dividedBy"),
  "%": arithmetic("modulo"),
  "<": ordering((order) => order < 0),
  "<=": ordering((order) => order <= 0),
  ">": ordering((order) => order > 0),
  ">=": ordering((order) => order >= 0),
  "&": (left, right) => [left, right].map((side) => (side === undefined ? "" : textOfValue(side))).join(""),
  "=": (left, right) => left !== undefined && right !== undefined && areEqual(left, right),
  "!=": (left, right) => left !== undefined && right !== undefined && !areEqual(left, right),
  // JSONata would treat a `LongNumber` index as a true predicate, and select every item.
  "[]": (index) => (Array.isArray(index) ? index.map(asIndex) : asIndex(index)),
  "^": (term) => (isNumeric(term) ? `n${sortKeyOf(term)}` : typeof term === "string" ? `s${term}` : term),
};

/** These get their operands as they are. */
const HELPERS: Record<string, Operator> = {
  in: (left, right) =>
    left !== undefined && [right].flat().some((item) => (isContainer(left) ? item === left : areEqual(left, item))),
  unspelt,
  isNumber: isAnyNumber,
};

const ofList =
  (compute: (values: Decimal[]) => Decimal, ifEmpty?: number) =>
  (list: unknown): unknown =>
    [list].flat().length === 0 ? ifEmpty : computed([list].flat(), compute);
const total = (values: Decimal[]): Decimal => values.reduce((sum, value) => sum.plus(value));

/** Each returns undefined for an undefined argument, as JSONata's built-in functions do. */
const FUNCTIONS: Record<string, (value: unknown, more?: unknown) => unknown> = {
  sum: ofList(total, 0),
  average: ofList((values) => total(values).dividedBy(values.length)),
  max: ofList((values) => values.reduce((a, b) => (a.greaterThan(b) ? a : b))),
  min: ofList((values) => values.reduce((a, b) => (a.lessThan(b) ? a : b))),
  abs: (value) => computed([value], ([a]) => a!.abs()),
  sqrt: (value) => computed([value], ([a]) => a!.squareRoot()),
  power: (base, exponent) => computed([base, exponent], ([a, b]) => a!.toPower(b!), false),
  floor: (value) => numberFrom(sureDecimalOf(value).floor()),
  ceil: (value) => numberFrom(sureDecimalOf(value).ceil()),
  round: (value, places) =>
    numberFrom(sureDecimalOf(value).toNearest(new Decimal(10).toPower(decimalOf(places ?? 0).negated()))),
  string: (value, isPretty) => (typeof value === "string" ? value : jsonOf(value, isPretty === true)),
  clone: (value) => cloneOf(value),
  number(value) {
    if (isNumeric(value)) return value;
    if (typeof value === "boolean") return Number(value);
    if (typeof value === "string" && /^(-?\d+(\.\d+)?([Ee][-+]?\d{1,4})?|0x[\da-f]+|0o[0-7]+|0b[01]+)$/i.test(value))
      return numberFrom(new Decimal(value));
    throw new Error(`${jsonOf(value).slice(0, 40)} is not a number`);
  },
  type: (value) =>
    isNumeric(value) ? "number" : value === null ? "null" : Array.isArray(value) ? "array" : typeof value,
};

const SIGNATURES: Record<string, string> = { round: "<x-x?:x>", power: "<x-x:x>", string: "<x-x?:x>" };

export async function compileExpression(text: string): Promise<Jsonata.Expression> {
  const options = { ...LIMITS };
  const expression = parseExpression(text, options);
  const nodes = nodesOf(expression);
  // JSONata evaluates the members of an object side by side, and counts them all as depth.
  options.stack += 2 * nodes.length;
  for (const node of nodes) makeExact(node, text);
  await adaptBuiltins(expression, nodes);
  // The names start with a space, which no expression can write, so no expression can redefine the operators.
  for (const [mark, operator] of Object.entries(OPERATORS))
    expression.registerFunction(` ${mark}`, (left, right) => operator(plainOf(left), plainOf(right)));
  for (const [mark, helper] of Object.entries(HELPERS)) expression.registerFunction(` ${mark}`, helper);
  for (const [name, compute] of Object.entries(FUNCTIONS)) {
    const signature = SIGNATURES[name];
    const call = (value: unknown, more?: unknown): unknown =>
      value === undefined ? undefined : compute(name === "clone" ? value : plainOf(value), plainOf(more));
    // `$map` passes an index to any function that declares a second parameter, so unary functions declare only one.
    expression.registerFunction(name, signature ? call : (value: unknown) => call(value), signature ?? "<x-:x>");
  }
  expression.assign("eval", null);
  return expression;
}

function makeExact(node: Node, text: string): void {
  const { type, value, position } = node;
  const becomeCall = (mark: string, operands: unknown[]): void => void Object.assign(node, callOf(mark, operands));
  if (type === "filter" && (node.expr as Node).type !== "number") node.expr = callOf("[]", [node.expr]);
  if (type === "sort") {
    for (const term of node.terms as Node[]) term.expression = callOf("^", [term.expression]);
  }
  if (type === "template") {
    const parts = (node.parts as (string | Node)[]).filter((part) => typeof part !== "string");
    for (const part of parts) part.expression = callOf("&", [part.expression]);
  }
  if (type === "binary" && (value === "in" || Object.hasOwn(OPERATORS, value as string)))
    becomeCall(value as string, [node.lhs, node.rhs]);
  if (type === "binary" && value === "..") {
    node.lhs = callOf("unspelt", [node.lhs]);
    node.rhs = callOf("unspelt", [node.rhs]);
  }
  if (type === "unary" && value === "-") becomeCall("-", [{ type: "number", value: 0 }, node.expression]);
  // A `SpeltNumber` or `LongNumber` must not pass for an object that can be changed, or that has members.
  if (type === "apply" && (node.rhs as Node).type === "transform") node.lhs = callOf("unspelt", [node.lhs]);
  if (type === "wildcard") {
    const condition = callOf("isNumber", [{ type: "variable", value: "" }]);
    Object.assign(node, { type: "condition", condition, then: { type: "value" }, else: { type: "wildcard" } });
  }
  if (type === "lambda" && node.signature) node.signature = acceptingSpelling(node.signature as Signature);
  if (type !== "number" || position === undefined) return;
  const exact = numberOf(writtenNumberOf(node, text));
  if (exact instanceof LongNumber) Object.assign(node, { type: "value", value: exact });
}

function callOf(mark: string, operands: unknown[]): Node {
  return { type: "function", procedure: { type: "variable", value: ` ${mark}` }, arguments: operands };
}
