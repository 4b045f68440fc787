import { selectorOf } from "../formats/json/select.js";
import type { JsonTree } from "../formats/json/tree.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { reportMissingFields, reportRejectedForFields } from "../formats/unmatched.js";
import { formatPath, pathKeys } from "../lib/path.js";
import { neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { METADATA_KEY } from "../schema/sources/message.js";
import type { FieldsSetup } from "./compiled/fields.js";
import type { Step, TreeStep } from "./step.js";
import { treeStage } from "./tree-stage.js";

/**
 * Applies `fields`. Keys that Harvester added (message metadata, `enrich.into`) are kept whole, unless a field selects
 * from them. A file with none of the fields fails, and can be read again. A table or topic must advance, so there a
 * record with none of the fields is rejected, which keeps it whole for a retry.
 */
export const fieldsStep: Step = (config) => {
  const { fields, enrich } = config;
  if (!fields) return undefined;
  const chosen = new Set(fields.map((field) => pathKeys(field)[0]));
  const addedKeys = [...(readsMessages(config) ? [METADATA_KEY] : []), ...(enrich ? [enrich.into] : [])];
  const added = addedKeys.filter((key) => !chosen.has(key)).map((key) => formatPath([key]));
  const setup: FieldsSetup = { kind: "fields", fields, added, needsOne: neverFailsWhole(config) };
  return {
    setup,
    open: ({ fieldsApplied, notify }) => (fieldsApplied ? undefined : treeStage(selection(setup, notify))),
  };
};

function selection({ fields, added, needsOne }: FieldsSetup, notify: Notify): TreeStep {
  const paths = fields.map((field) => pathKeys(field));
  const selector = selectorOf([...fields, ...added]);
  let hasReported = false;
  return {
    apply(record) {
      const kept = selector.select(record);
      if (kept === undefined) return new RecordError("it is a single value, and has no fields");
      if (!needsOne || paths.some((path) => hasField(record, path, 0))) return kept;
      if (!hasReported) reportRejectedForFields(fields, record instanceof Map ? [...record.keys()] : [], notify);
      hasReported = true;
      return new RecordError("it has none of the fields");
    },
    unmatched: () => selector.unmatched().filter((field) => fields.includes(field)),
    report(unmatched, present) {
      reportMissingFields(unmatched, needsOne ? [] : fields, present, notify);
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
