import type { Problem } from "../lib/problem.js";
import { type FeedbackEvent, feedbackEvent, type OfRun } from "../schema/stored/events.js";
import { type HealthSigns, quietSince, staleTimeOf } from "../schema/stored/health.js";
import { keys } from "../storage/keys.js";
import { getRecord, putRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { postEvent } from "./feedback.js";

export function staleProblem(signs: HealthSigns): Problem {
  return {
    code: "PIPELINE_STALE",
    message: `No new record has come since ${quietSince(signs)}, which is longer than "freshness" allows`,
    hint: 'Check that the source has new data, and that the pipeline runs. If such gaps are normal, raise "freshness".',
  };
}

/**
 * Puts a `run.error` into the outbox if the pipeline is stale and this spell has not been announced, and returns it. Two
 * processes that do so at once give their events the same id.
 */
export async function announceStaleness(
  store: ObjectStore,
  run: OfRun,
  signs: HealthSigns,
  now: Date,
): Promise<FeedbackEvent | undefined> {
  if (now.getTime() < staleTimeOf(signs)) return undefined;
  const since = quietSince(signs)!;
  const key = keys.staleness(run.pipeline);
  if (((await getRecord<{ since: string }>(store, key))?.since ?? "") >= since) return undefined;
  const event = {
    ...feedbackEvent("run.error", "stale", now.toISOString(), { ...run, ...staleProblem(signs) }),
    id: `${run.pipeline}.stale.${Date.parse(since)}`,
  };
  await postEvent(store, event);
  await putRecord(store, key, { format: 2, since });
  return event;
}
