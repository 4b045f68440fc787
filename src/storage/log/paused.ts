import { HarvesterError } from "../../lib/problem.js";
import { keys } from "../keys.js";
import type { ObjectStore } from "../stores/store.js";
import { CommitLog } from "./commit-log.js";
import { storedSummary } from "./summary.js";

/** How often something that waits for `resume` looks for it. */
export const PAUSED_LOOK_MS = 3000;

/** When the pipeline was paused, if it is. This takes two requests while its summary is up to date. */
export async function pausedAt(store: ObjectStore, id: string): Promise<string | undefined> {
  const summary = await storedSummary(store, id);
  if (summary?.signs && !(await store.stat(keys.entry(id, summary.entry + 1)))) return summary.signs.paused_at;
  return (await CommitLog.open(store, id)).state.facts.paused_at;
}

export function pipelinePaused(id: string, since: string): HarvesterError {
  return new HarvesterError(
    "PIPELINE_PAUSED",
    `Pipeline ${id} has been paused since ${since}`,
    `Nothing was read or uploaded. Let it go on with \`harvester resume ${id}\`, or POST /v1/pipelines/${id}/resume.`,
  );
}
