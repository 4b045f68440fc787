import type { ColumnPlan } from "../formats/values/cells.js";
import { USUAL_YEAR } from "../formats/values/dates.js";
import { jsonString, matches, quoted, text } from "./sql.js";

// Patterns (shapes) of the values that Spark converts itself. All values of one shape have the same traits, so one
// example stands for them all in type inference.

const WHOLE = String.raw`-?(?:0|[1-9]\d{0,14})`;
const LEAD = String.raw`-?[1-9]\d{0,2}`;
const YEAR = String.raw`\d{4}`;
const LEAP_YEAR = String.raw`(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)`;
const CLOCK = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`[T ]${CLOCK}(?::[0-5]\d(?:\.\d{1,30})?)?(?:Z|[+-]${CLOCK})?`;

/** A pattern for every valid date in the given layout. `zero` is the pattern that pads a one-digit day or month. */
function dates(zero: string, layOut: (year: string, month: string, day: string) => string): string {
  const valid: [string, string, string][] = [
    [YEAR, `${zero}[1-9]|1[0-2]`, `${zero}[1-9]|1\\d|2[0-8]`],
    [YEAR, `${zero}[13-9]|1[0-2]`, "29|30"],
    [YEAR, `${zero}[13578]|1[02]`, "31"],
    [LEAP_YEAR, `${zero}2`, "29"],
  ];
  return `(?:${valid.map(([year, month, day]) => layOut(year, `(?:${month})`, `(?:${day})`)).join("|")})`;
}

interface Shape {
  pattern: string;
  suits(plan: ColumnPlan): boolean;
}

function numberShapes(mark: string, other: string): Shape[] {
  const has = (plan: ColumnPlan, decimal: string): boolean => plan.type === "number" && plan.decimal === decimal;
  const groups = (plan: ColumnPlan, thousands: string): boolean => (plan.thousands ?? thousands) === thousands;
  return [
    { pattern: `${LEAD}[${mark}]\\d{3}`, suits: (plan) => has(plan, mark) || (has(plan, other) && groups(plan, mark)) },
    { pattern: `${WHOLE}[${mark}]\\d{1,60}`, suits: (plan) => has(plan, mark) },
    {
      pattern: `${LEAD}(?:[${other}]\\d{3}){1,2}[${mark}]\\d{1,60}`,
      suits: (plan) => has(plan, mark) && groups(plan, other),
    },
  ];
}

function isDate({ type }: ColumnPlan, time: string): boolean {
  return type === "datetime" || (type === "date" && time === "");
}

function isoShapes(time: string): Shape[] {
  return [
    {
      pattern: dates("0", (year, month, day) => `${year}-${month}-${day}`) + time,
      suits: (plan) => isDate(plan, time),
    },
  ];
}

function yearLastShapes(time: string): Shape[] {
  const inOrder = (order?: string) => (plan: ColumnPlan) =>
    isDate(plan, time) && plan.date_order === (order ?? plan.date_order ?? "none");
  const small = "(?:0?[1-9]|1[0-2])";
  return ["/", "\\."].flatMap((mark) => [
    { pattern: `(?:0?([1-9])${mark}0?\\1|(1[0-2])${mark}\\2)${mark}${YEAR}${time}`, suits: inOrder() },
    { pattern: `${small}${mark}${small}${mark}${YEAR}${time}`, suits: inOrder() },
    { pattern: dates("0?", (year, month, day) => day + mark + month + mark + year) + time, suits: inOrder("dmy") },
    { pattern: dates("0?", (year, month, day) => month + mark + day + mark + year) + time, suits: inOrder("mdy") },
  ]);
}

const NULL_WORD = "(?i:NA|N/A|NaN|NULL|#N/A)";

/** Tried in order. A family's `gate` is a cheap pre-filter, so that most cells skip most patterns. */
const FAMILIES: { gate: string; shapes: Shape[] }[] = [
  {
    gate: String.raw`\d{4}-.*`,
    shapes: [...isoShapes(""), ...isoShapes(TIME)],
  },
  // `6.1.7601` may be a version, which the reference reader judges.
  {
    gate: String.raw`\d\d?(?:/\d\d?/|\.\d\d?\.${USUAL_YEAR}).*`,
    shapes: [...yearLastShapes(""), ...yearLastShapes(TIME)],
  },
  {
    gate: String.raw`[-\d][\d.,:]*+`,
    shapes: [
      { pattern: WHOLE, suits: ({ type }) => type === "number" || type === "integer" },
      ...numberShapes(".", ","),
      ...numberShapes(",", "."),
      { pattern: `${CLOCK}(?::[0-5]\\d)?`, suits: ({ type }) => type === "time" },
    ],
  },
  {
    gate: String.raw`\D*+`,
    shapes: [
      { pattern: "(?i:true|false)", suits: ({ type }) => type === "boolean" },
      { pattern: NULL_WORD, suits: ({ nullValues }) => !nullValues },
      { pattern: String.raw`\p{L}(?:\D*\p{L})?`, suits: () => false },
    ],
  },
];
const SHAPES = FAMILIES.flatMap(({ shapes }) => shapes);
export const EMPTY = -1;
export const OTHER = -2;

function isEmpty(cell: string, nullValues: string[] = []): string {
  return `${cell} IN (${["", ...nullValues].map(text).join(", ")})`;
}

/** A cell's shape, as a number. */
export function shapeOf(cell: string, nullValues?: string[]): string {
  const choice = (whens: string[]): string => `CASE ${whens.join(" ")} ELSE ${OTHER} END`;
  const within = (shapes: Shape[]): string =>
    choice(shapes.map((shape) => `WHEN ${matches(cell, shape.pattern)} THEN ${SHAPES.indexOf(shape)}`));
  return choice([
    `WHEN ${isEmpty(cell, nullValues)} THEN ${EMPTY}`,
    ...FAMILIES.map(({ gate, shapes }) => `WHEN ${matches(cell, gate)} THEN ${within(shapes)}`),
  ]);
}

/** The shapes that `valueOf` converts under a plan that is not text. */
export function shapesFor(plan: ColumnPlan): number[] {
  return [EMPTY, ...SHAPES.flatMap((shape, i) => (shape.suits(plan) ? [i] : []))];
}

/** The JSON of a cell whose shape suits the plan. */
export function valueOf(cell: string, plan: ColumnPlan): string {
  if (plan.type === "string") {
    const listed = (plan.nullValues ?? []).map(text);
    const trimmed = `regexp_replace(${cell}, ${text(String.raw`\A[\s\p{Z}\uFEFF]+|[\s\p{Z}\uFEFF]+\z`)}, '')`;
    return `CASE WHEN ${cell} = ''${listed.length > 0 ? ` OR ${trimmed} IN (${listed.join(", ")})` : ""} THEN NULL ELSE ${jsonString(cell)} END`;
  }
  return `CASE WHEN ${isEmpty(cell, plan.nullValues)} OR ${matches(cell, NULL_WORD)} THEN NULL ELSE ${typedValueOf(cell, plan)} END`;
}

function typedValueOf(cell: string, { type, decimal, date_order }: ColumnPlan): string {
  if (type === "boolean") return `lower(${cell})`;
  if (type === "time") return quoted(cell);
  if (type === "number" || type === "integer")
    return decimal === "," ? `translate(${cell}, ',.', '.')` : `replace(${cell}, ',')`;
  const padded = `regexp_replace(${cell}, ${text(String.raw`(?<![\d:])(?=\d[./])`)}, '0')`;
  const yearLast = text(String.raw`\A(\d\d)[./](\d\d)[./](\d{4})`);
  const ordered = date_order
    ? `regexp_replace(${padded}, ${yearLast}, ${text(date_order === "dmy" ? "$3-$2-$1" : "$3-$1-$2")})`
    : cell;
  return quoted(`replace(${ordered}, ' ', 'T')`);
}
