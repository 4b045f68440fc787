import { applyMatcher } from "../../redaction/apply-matcher.js";
import { entityMatcher } from "../../redaction/matchers.js";
import type { Act } from "../work.js";

export const entities: Act<"entities"> = (action, work) =>
  applyMatcher(entityMatcher(action, work.redacted.known), action, work, "entities");
