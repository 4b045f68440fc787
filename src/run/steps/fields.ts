import { selectorOf } from "../../formats/json/select.js";
import { type Notify, Unfit } from "../../formats/reading.js";
import { reportMissingFields } from "../../formats/unmatched.js";
import { formatPath, pathKeys } from "../../schema/path.js";
import type { TreeStep } from "./step.js";

/** The key that `enrich` has added is kept whole, unless a field chooses from it. */
export function fieldsStep(fields: string[], notify: Notify, enriched?: string): TreeStep {
  const keepsWhole = enriched !== undefined && !fields.some((field) => pathKeys(field)[0] === enriched);
  const selector = selectorOf(keepsWhole ? [...fields, formatPath([enriched])] : fields);
  return {
    apply: (record) => selector.select(record) ?? new Unfit("it is a single value, and has no fields"),
    unmatched: () => selector.unmatched(),
    report: (unmatched, present) => reportMissingFields(unmatched, fields, present, notify),
  };
}
