import { HarvesterError } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";
import type { CsvTable, InferredSchema } from "../../schema/stored/inferred-schema.js";

/** Refuses a reply that is one line of prose, such as an error, which reads as a header with no rows. */
export function checkEmptyCsv({ columns: known }: InferredSchema, table?: CsvTable): void {
  const names = (table?.columns ?? []).flatMap((column) => column?.name ?? []);
  if (known ? known.some(({ name }) => names.includes(name)) : names.length > 1) return;
  const hint = "If that is how the API says that there are none, set source.records_optional.";
  throw new HarvesterError("RECORDS_PATH_NOT_FOUND", `it has no rows, and only the line ${quoteAll(names)}`, hint);
}
