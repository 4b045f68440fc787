import { MAX_DIGITS, objectOf, type RecordSchema, type ValueSchema } from "../../schema/stored/record-schema.js";
import type { ColumnPlan } from "../values/cells.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";

/** A smaller table's records are observed, which takes about a millisecond. */
export const MIN_DECLARED_BYTES = 256 * 1024;

const TEXT: ValueSchema = { string: { text: true } };
/** All that a column of each type can hold. */
const WIDEST: Record<ColumnPlan["type"], ValueSchema> = {
  string: TEXT,
  date: TEXT,
  datetime: TEXT,
  time: TEXT,
  boolean: { boolean: true },
  integer: { number: { digits: MAX_DIGITS, scale: 0, beyondInt64: true } },
  number: { number: { digits: MAX_DIGITS, scale: MAX_DIGITS, fraction: true, beyondInt64: true } },
};

/** The schema that a table's records have by its columns' types. A column that has had no value yet has no type. */
export function declaredSchema(output: OutputColumn[], findings: Findings, watch: Watch): RecordSchema {
  const watched = new Set(watch.columns.map(({ index }) => index));
  const fields = output.map(({ index, key, plan }) => {
    const { full, short, nullLike } = findings.columns[index]!;
    const isEmpty = watched.has(index) && full.length + short.length === 0 && !(nullLike && WIDEST[plan.type] === TEXT);
    return { name: key, schema: { null: true as const, ...(!isEmpty && WIDEST[plan.type]) } };
  });
  return { declared: true, object: objectOf(fields) };
}
