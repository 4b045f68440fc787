import { applySearch } from "../search-step.js";
import { entitySearch } from "../searches.js";
import type { Act } from "../work.js";

export const entities: Act<"entities"> = (action, work) =>
  applySearch(entitySearch(action, work.redacted.known), action, work, "entities");
