import { selectorOf } from "../formats/json/select.js";
import type { JsonTree } from "../formats/json/tree.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { reportMissingFields, reportRejectedForFields } from "../formats/unmatched.js";
import { formatPath, pathKeys } from "../lib/path.js";
import { type Config, neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { METADATA_KEY } from "../schema/sources/message.js";
import type { TreeStep } from "./step.js";

/**
 * Applies `fields`. Keys that Harvester added (message metadata, `enrich.into`) are kept whole, unless a field selects
 * from them. A file with none of the fields fails, and can be read again. A table or topic must advance, so there a
 * record with none of the fields is rejected, which keeps it whole for a retry.
 */
export function fieldsStep(fields: string[], config: Config, notify: Notify): TreeStep {
  const { enrich } = config;
  const paths = fields.map((field) => pathKeys(field));
  const chosen = new Set(paths.map(([key]) => key));
  const added = [...(readsMessages(config) ? [METADATA_KEY] : []), ...(enrich ? [enrich.into] : [])];
  const selector = selectorOf([...fields, ...added.filter((key) => !chosen.has(key)).map((key) => formatPath([key]))]);
  const movesOn = neverFailsWhole(config);
  let hasReported = false;
  return {
    apply(record) {
      const kept = selector.select(record);
      if (kept === undefined) return new RecordError("it is a single value, and has no fields");
      if (!movesOn || paths.some((path) => hasField(record, path, 0))) return kept;
      if (!hasReported) reportRejectedForFields(fields, record instanceof Map ? [...record.keys()] : [], notify);
      hasReported = true;
      return new RecordError("it has none of the fields");
    },
    unmatched: () => selector.unmatched().filter((field) => fields.includes(field)),
    report(unmatched, present) {
      reportMissingFields(unmatched, movesOn ? [] : fields, present, notify);
    },
  };
}

/** A null or an empty list along the path counts as a match, since it holds no data that a misspelt name could lose. */
function hasField(value: JsonTree, path: string[], depth: number): boolean {
  if (depth === path.length || value === "null") return true;
  if (typeof value === "string") return false;
  if (Array.isArray(value)) {
    const items = value.filter((item) => item !== "null");
    return items.length === 0 || items.some((item) => hasField(item, path, depth));
  }
  const member = value.get(path[depth]!);
  return member !== undefined && hasField(member, path, depth + 1);
}
