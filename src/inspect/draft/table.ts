import { formatPath } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { ColumnOptions, CsvOptions } from "../../schema/sources/read-options.js";
import type { InferredColumn, InferredSchema } from "../../schema/stored/inferred-schema.js";
import type { Doubt } from "./doubt.js";

const PINS: Record<string, ColumnOptions["type"]> = {
  string: "string",
  number: "number",
  boolean: "boolean",
  date: "datetime",
};

export const CONVENTIONS = ["date_order", "decimal"] as const;
export type Convention = (typeof CONVENTIONS)[number];

const CONVENTION_NAMES: Record<Convention, string> = { date_order: "date order", decimal: "decimal mark" };

/**
 * Pins a column's type. Numbers and booleans are `strict`, so that a type inferred from one sample never alters a later
 * value. A column whose type the sample left undecided gets no pin.
 */
export function pinOf({ name, type }: InferredColumn): [string, ColumnOptions] {
  return [
    /^"|\[\]$/.test(name) ? formatPath([name]) : name,
    { type: PINS[type ?? ""], strict: type === "number" || type === "boolean" || undefined },
  ];
}

/**
 * The date order and decimal mark on which the sample's columns agree, for later files that do not show their own.
 * One that was only guessed is left out, since a setting would silence the guess's notice and overrule later evidence.
 * Returns the doubts that remain.
 */
export function conventionsOf(
  columns: InferredColumn[],
  readerDoubts: Doubt[],
  fileName: string,
): { csv?: CsvOptions; doubts: Doubt[] } {
  let csv: CsvOptions | undefined;
  let doubts = readerDoubts;
  for (const convention of CONVENTIONS) {
    const key = `source.csv.${convention}`;
    const isGuessed = ({ name }: InferredColumn): boolean =>
      readerDoubts.some((doubt) => doubt.key === key && doubt.reason.includes(`Column ${quote(name)}`));
    const showing = columns.filter((column) => column[convention] !== undefined);
    if (new Set(showing.map((column) => column[convention])).size > 1) {
      doubts = [...doubts, disagreement(convention, `The columns of ${fileName}`)];
    } else if (!showing.every(isGuessed)) {
      csv = { ...csv, [convention]: showing[0]![convention] };
      doubts = doubts.filter((doubt) => doubt.key !== key);
    }
  }
  return { csv, doubts };
}

/** It has no alternatives, since either value would be wrong for some of the data. */
export function disagreement(convention: Convention, subject: string): Doubt {
  const reason = `${subject} differ in their ${CONVENTION_NAMES[convention]}, so csv.${convention} is not set, and each is read by its own values.`;
  return { key: `source.csv.${convention}`, reason, alternatives: [] };
}

/** The readers take such a table to have a header, and give no notice of it. */
export function headerDoubts({ columns = [], header }: InferredSchema, fileName: string): Doubt[] {
  const isAllText = columns.length > 0 && columns.every(({ type, mixed }) => type === "string" && !mixed);
  if (header === false || !isAllText) return [];
  const reason = `${fileName}: Every column is text, so the first row, with ${quote(columns[0]!.name, 40)}, may be a record. It is taken as the header.`;
  return [{ key: "source.csv.header", reason, alternatives: [false] }];
}

/** The usual delimiters that the header has besides the one that was found. */
export function otherDelimiters({ columns = [], delimiter }: InferredSchema): string[] {
  return [",", ";", "\t", "|"].filter((mark) => mark !== delimiter && columns.some(({ name }) => name.includes(mark)));
}
