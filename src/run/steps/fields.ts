import { selectorOf } from "../../formats/json/select.js";
import { type Notify, Unfit } from "../../formats/reading.js";
import { reportMissingFields } from "../../formats/unmatched.js";
import { type Config, isTopic } from "../../schema/config.js";
import { METADATA_KEY } from "../../schema/message.js";
import { formatPath, pathKeys } from "../../schema/path.js";
import type { TreeStep } from "./step.js";

/** What Harvester has added to a record is kept whole, unless a field chooses from it. */
export function fieldsStep(fields: string[], { source, enrich }: Config, notify: Notify): TreeStep {
  const chosen = new Set(fields.map((field) => pathKeys(field)[0]!));
  const added = [...(isTopic(source) ? [METADATA_KEY] : []), ...(enrich ? [enrich.into] : [])];
  const selector = selectorOf([...fields, ...added.filter((key) => !chosen.has(key)).map((key) => formatPath([key]))]);
  return {
    apply(record) {
      const kept = selector.select(record);
      if (kept === undefined) return new Unfit("it is a single value, and has no fields");
      // A file with none of the fields fails, and can be read again. A topic moves on, so such a message is kept.
      const isLost = isTopic(source) && kept instanceof Map && ![...kept.keys()].some((key) => chosen.has(key));
      return isLost ? new Unfit("it has none of the fields") : kept;
    },
    unmatched: () => selector.unmatched().filter((field) => fields.includes(field)),
    report(unmatched, present) {
      reportMissingFields(unmatched, isTopic(source) ? [] : fields, present, notify);
    },
  };
}
