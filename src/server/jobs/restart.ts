import { digest } from "../../lib/digest.js";
import { type Config, isEndless } from "../../schema/config/config.js";
import { history } from "../../storage/log/receipts.js";
import type { Platform } from "../platform.js";
import type { Job, OpenJob } from "./job.js";

/** How many receipts are looked through for the last run of the source, past retries and operations. */
const RECEIPTS_SEARCHED = 20;

/**
 * Has a polling or Kafka pipeline go on under a config that was just stored: one that is running, or one that has failed.
 * Returns the open jobs, with any that it has queued.
 */
export async function restartUnder(config: Config, isChanged: boolean, platform: Platform): Promise<OpenJob[]> {
  const { queue } = platform;
  const jobs = await queue.list();
  const restart = async ({ run_id }: Pick<Job, "run_id">): Promise<void> => {
    const { correlation_id } = (await queue.job(run_id)) ?? {};
    const job = await queue.submit({ pipeline: config.id, kind: "endless", correlation_id }, { config });
    jobs.push({ ...job, isCancelled: false });
  };
  const open = jobs.filter(({ pipeline, kind }) => pipeline === config.id && kind === "endless");
  for (const job of open.filter(({ isCancelled }) => !isCancelled)) {
    if (digest([(await queue.orderOf(job))?.config ?? config]) === digest([config])) continue;
    await (isEndless(config) ? restart(job) : queue.cancel(job));
  }
  const failed = isChanged && isEndless(config) ? await failedEndlessJob(config.id, platform) : undefined;
  if (failed && open.every(({ run_id }) => run_id === failed.run_id)) await restart(failed);
  return jobs;
}

async function failedEndlessJob(id: string, { store, queue }: Platform): Promise<Job | undefined> {
  for (const [, { run_id, state, operation }] of await history(store, id, {
    after: "",
    limit: RECEIPTS_SEARCHED,
    recent: [],
  })) {
    const job = operation ? undefined : await queue.job(run_id);
    if (job?.kind === "endless" || job?.kind === "run")
      return job.kind === "endless" && state === "failed" ? job : undefined;
  }
  return undefined;
}
