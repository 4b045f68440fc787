import { Type } from "@sinclair/typebox";
import { codeOf } from "../../lib/problem.js";
import { type Job, runIdOf } from "../jobs/job.js";
import type { Call } from "./route.js";

export const idempotency = {
  "idempotency-key": Type.Optional(
    Type.String({
      minLength: 1,
      maxLength: 255,
      description: "A repeat with this key, on this route and pipeline, gets the first reply and adds nothing.",
    }),
  ),
};

/** The run id that the request's key stands for. Keys count within one `purpose`. */
export function keyedRunId({ params, request }: Call, purpose: string): string | undefined {
  const key = request.headers["idempotency-key"] as string | undefined;
  return key && runIdOf(params.id, purpose, key);
}

/**
 * Calls `submit` with the run id of the request's key, if it has one. What a key had stored before a purge is gone, so in
 * the pipeline's next life that key stands for another run.
 */
export async function underKey(
  call: Call,
  purpose: string,
  submit: (runId: string | undefined) => Promise<Job>,
): Promise<Job> {
  const runId = keyedRunId(call, purpose);
  if (runId === undefined) return submit(undefined);
  const askedAt = new Date().toISOString();
  let job: Job;
  try {
    job = await submit(runId);
  } catch (error) {
    const earlier = codeOf(error) === "IDEMPOTENCY_KEY_REUSED" ? await call.queue.job(runId) : undefined;
    const nextId = earlier && (await idAfterPurge(earlier, call));
    if (nextId === undefined) throw error;
    return submit(nextId);
  }
  const nextId = job.submitted_at < askedAt ? await idAfterPurge(job, call) : undefined;
  return nextId === undefined ? job : submit(nextId);
}

/** Undefined unless the pipeline has been purged since the job was submitted. */
async function idAfterPurge({ pipeline, run_id, submitted_at }: Job, { logs }: Call): Promise<string | undefined> {
  const log = await logs.current(pipeline);
  const { purged } = log.state.facts;
  if (!purged || (await log.entry(purged.entry)).at < submitted_at) return undefined;
  return runIdOf(run_id, purged.entry);
}
