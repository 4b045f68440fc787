import { ignoring } from "../../lib/problem.js";
import type { Config } from "../../schema/config/config.js";
import { keys } from "../../storage/keys.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { keptPlans, type Plan, planOf, redacts } from "../workflow/plan.js";
import { nameRedactorOf, type Redact } from "./names.js";

/** The workflows under which the pipeline has redacted. */
export async function earlierRedactions(store: ObjectStore, id: string): Promise<Plan[]> {
  return (await store.stat(keys.redacts(id))) ? (await keptPlans(store, id)).filter(redacts) : [];
}

/** Redacts true names for a reply. Undefined unless the pipeline redacts under this config, or ever has. */
export async function pipelineNameRedactor(
  store: ObjectStore,
  id: string,
  config: Config | undefined,
): Promise<Redact | undefined> {
  const plans = await earlierRedactions(store, id);
  const current = await planOf(store, config?.documents?.workflow).catch(ignoring("WORKFLOW_UNKNOWN"));
  if (current && redacts(current) && !plans.some(({ digest }) => digest === current.digest)) plans.push(current);
  return plans.length > 0 ? nameRedactorOf(plans, "unread") : undefined;
}
