import { HarvesterError } from "../lib/problem.js";
import { nearest, quote, quoteAll } from "../lib/words.js";
import type { Notify } from "./read-context.js";

/** Reports entries of `fields` that no record has. When that is all of them, the file would give only `{}`. */
export function reportMissingFields(missing: string[], fields: string[], present: string[], notify: Notify): void {
  if (missing.length > 0 && missing.length === fields.length) {
    const message = `no record has any of the fields ${quoteAll(missing)}`;
    throw new HarvesterError("FIELDS_NOT_FOUND", message, `Choose among those it has: ${quoteAll(present)}.`);
  }
  for (const field of missing)
    notify("FIELD_NOT_FOUND", `No record has the field ${quote(field)}.${suggest(field, present)}`);
}

/** For a table or topic, which rejects a record that has none of `fields`. `present` are that record's keys. */
export function reportRejectedForFields(fields: string[], present: string[], notify: Notify): void {
  const guesses = fields.map((field) => suggest(field, present)).join("");
  notify(
    "FIELDS_NOT_FOUND",
    `Records that have none of the fields ${quoteAll(fields)} are rejected.${guesses} If the names are wrong, correct them and run \`harvester rejects --retry\`.`,
  );
}

export function reportMissingColumns(missing: string[], present: string[], notify: Notify, spared?: string[]): void {
  for (const name of missing) {
    if (spared?.includes(name)) continue;
    notify("COLUMN_NOT_FOUND", `source.columns names ${quote(name)}, which no record has.${suggest(name, present)}`);
  }
}

/** `miss` says where the first record left the path. */
export function reportMissingList(
  path: string,
  miss: { key: string; present: string[] } | "single value",
  notify: Notify,
): void {
  const hint = miss === "single value" ? " A value that is no list is kept as it is." : suggest(miss.key, miss.present);
  notify("LIST_NOT_FOUND", `explode names ${quote(path)}, where no record has a list.${hint}`);
}

function suggest(name: string, present: string[]): string {
  const guess = nearest(name, present);
  return guess === undefined ? "" : ` Did you mean ${quote(guess)}?`;
}
