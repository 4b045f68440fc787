import { HarvesterError } from "../schema/problem.js";
import { nearest, quote, quoteAll } from "../schema/words.js";
import type { Notify } from "./reading.js";

/** Reports entries of `fields` that no record has. When that is all of them, the file would give only `{}`. */
export function reportMissingFields(missing: string[], fields: string[], present: string[], notify: Notify): void {
  if (missing.length > 0 && missing.length === fields.length) {
    const message = `no record has any of the fields ${quoteAll(missing)}`;
    throw new HarvesterError("FIELDS_NOT_FOUND", message, `Choose among those it has: ${quoteAll(present)}.`);
  }
  for (const field of missing)
    notify("FIELD_NOT_FOUND", `No record has the field ${quote(field)}.${suggest(field, present)}`);
}

export function reportMissingColumns(missing: string[], present: string[], notify: Notify): void {
  for (const name of missing) {
    notify("COLUMN_NOT_FOUND", `source.columns names ${quote(name)}, which no record has.${suggest(name, present)}`);
  }
}

function suggest(name: string, present: string[]): string {
  const guess = nearest(name, present);
  return guess === undefined ? "" : ` Did you mean ${quote(guess)}?`;
}
