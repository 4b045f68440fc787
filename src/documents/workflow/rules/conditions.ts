import { linearRegex } from "../../../lib/linear-regex.js";
import { endTimeOf, MOMENT, startTimeOf } from "../../../lib/units.js";
import type { Condition } from "../../../schema/documents/workflow.js";

/** A field's values: none, one, or the items of a list. */
export type ReadField = (field: string) => unknown[];

type Tests = Required<Omit<Condition, "all" | "any" | "not" | "field" | "exists">>;

const TESTS: { [Key in keyof Tests]: (value: unknown, given: Tests[Key]) => boolean } = {
  equals: (value, given) =>
    value instanceof Date
      ? value.getTime() === timeOf(given)
      : typeof given === "number"
        ? numberOf(value) === given
        : textOf(value) === String(given),
  contains: (value, given) => textOf(value)?.toLowerCase().includes(given.toLowerCase()) ?? false,
  matches: (value, given) => textOf(value) !== undefined && linearRegex(given).test(textOf(value)!),
  greater_than: (value, given) => numberOf(value) > given,
  at_least: (value, given) => numberOf(value) >= given,
  less_than: (value, given) => numberOf(value) < given,
  at_most: (value, given) => numberOf(value) <= given,
  before: (value, given) => timeOf(value) < startTimeOf(given),
  after: (value, given) => timeOf(value) > startTimeOf(given) && timeOf(value) >= endTimeOf(given),
};

/** Every key of a condition must hold. A field that is absent passes no test but `exists: false`. */
export function holds({ all = [], any, not, field, exists, ...tests }: Condition, read: ReadField): boolean {
  const holdsToo = (inner: Condition): boolean => holds(inner, read);
  if (!all.every(holdsToo) || any?.some(holdsToo) === false || (not && holdsToo(not))) return false;
  if (field === undefined) return true;
  const values = read(field);
  if (exists !== undefined && exists !== values.some((value) => value !== "")) return false;
  const asked = Object.entries(tests) as [keyof Tests, never][];
  return asked.length === 0 || values.some((value) => asked.every(([test, given]) => TESTS[test](value, given)));
}

/** Describes a condition in words, without any of the document's values. */
export function describeCondition({ all = [], any, not, field, exists, ...tests }: Condition): string {
  const parts = [
    ...(exists === undefined ? [] : [`${field} ${exists ? "exists" : "does not exist"}`]),
    ...Object.entries(tests).map(([test, given]) => `${field} ${test.replace("_", " ")} ${JSON.stringify(given)}`),
    ...all.map(describeCondition),
    ...(any ? [`(${any.map(describeCondition).join(" or ")})`] : []),
    ...(not ? [`not (${describeCondition(not)})`] : []),
  ];
  return parts.join(" and ");
}

function textOf(value: unknown): string | undefined {
  if (value instanceof Date) return value.toISOString();
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean"
    ? String(value)
    : undefined;
}

/** Also parses strings, since Tika's own metadata is all text. */
function numberOf(value: unknown): number {
  return typeof value === "number" || (typeof value === "string" && value.trim() !== "") ? Number(value) : NaN;
}

function timeOf(value: unknown): number {
  return value instanceof Date
    ? value.getTime()
    : typeof value === "string" && MOMENT.test(value)
      ? startTimeOf(value)
      : NaN;
}
