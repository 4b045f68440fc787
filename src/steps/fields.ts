import { firstKeysOf, JsonCursor } from "../formats/json/cursor.js";
import { visitIndexed } from "../formats/json/indexes.js";
import { selectorOf } from "../formats/json/select.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { reportMissingFields, reportRejectedForFields } from "../formats/unmatched.js";
import { LIMITS } from "../lib/limits.js";
import { firstKeysIn, formatPath, hasIndex, pathKeys } from "../lib/path.js";
import { neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { METADATA_KEY } from "../schema/sources/message.js";
import type { FieldsSetup } from "./compiled/fields.js";
import { pathStage } from "./path-stage.js";
import type { Step, StepWithPaths } from "./step.js";

/**
 * Applies `fields`. Keys that Harvester added (message metadata, `enrich.into`) are kept whole, unless a field selects
 * from them. A file with none of the fields fails, and can be read again. A table or topic must advance, so there a
 * record with none of the fields is rejected, which keeps it whole for a retry.
 */
export const fieldsStep: Step = (config) => {
  const { fields, enrich } = config;
  if (!fields) return undefined;
  const chosen = new Set(fields.flatMap(firstKeysIn));
  const addedKeys = [...(readsMessages(config) ? [METADATA_KEY] : []), ...(enrich ? [enrich.into] : [])];
  const added = addedKeys.filter((key) => !chosen.has(key)).map((key) => formatPath([key]));
  const setup: FieldsSetup = { kind: "fields", fields, added, needsOne: neverFailsWhole(config) };
  return {
    setup: fields.some(hasIndex) ? undefined : setup,
    open: ({ fieldsApplied, notify }) => (fieldsApplied ? undefined : pathStage(selection(setup, notify))),
  };
};

function selection({ fields, added, needsOne }: FieldsSetup, notify: Notify): StepWithPaths {
  const paths = fields.map((field) => pathKeys(field));
  const selector = selectorOf([...fields, ...added]);
  let hasReported = false;
  return {
    apply(record) {
      const kept = selector.select(record);
      if (kept === undefined) return new RecordError("it is a single value, and has no fields");
      if (!needsOne || paths.some((path) => hasField(new JsonCursor(record), path, 0))) return kept;
      if (!hasReported) reportRejectedForFields(fields, firstKeysOf(record, LIMITS.columns), notify);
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
function hasField(cursor: JsonCursor, path: string[], depth: number): boolean {
  if (depth === path.length || cursor.isNull) return true;
  let isFound = false;
  if (visitIndexed(cursor, path[depth], () => (isFound ||= hasField(cursor, path, depth + 1)))) return isFound;
  if (cursor.isObject) {
    cursor.eachMember((key) => {
      if (key === path[depth]) isFound = hasField(cursor, path, depth + 1);
    });
    return isFound;
  }
  if (!cursor.isArray) return false;
  let hasItems = false;
  cursor.eachItem(() => {
    if (cursor.isNull) return;
    hasItems = true;
    isFound ||= hasField(cursor, path, depth);
  });
  return isFound || !hasItems;
}
