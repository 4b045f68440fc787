import { buildReceipt, type LoggedRun } from "../../run/receipt.js";
import type { Session } from "../../run/session.js";
import { emptyTally } from "../../schema/stored/receipt.js";
import type { Purging } from "../../schema/stored/removal.js";
import { QUEUE_ENTRY, serviceKeys } from "../../storage/keys.js";
import { hasFinishEntry, type SubmittedJob } from "../../storage/log/finished-jobs.js";
import { getRecord } from "../../storage/records.js";

/** Ends the pipeline's other open runs and its queued jobs as cancelled. The run that began the purge has completed. */
export async function endOtherRuns({ store, writer, clock }: Session, purging: Purging): Promise<void> {
  const { log } = writer;
  function end(run: LoggedRun): Promise<void> {
    const isPurge = run.claim.run_id === purging.run_id;
    const tally = { ...run.tally, counts: purging.open_counts?.[run.claim.run_id] ?? run.tally.counts };
    const notices = isPurge ? [] : [{ code: "PIPELINE_PURGED", message: "It ended because the pipeline was purged." }];
    const state = isPurge ? "completed" : "cancelled";
    const finished_at = clock.now().toISOString();
    return writer.finish(
      buildReceipt({ ...run, tally }, { pipeline: log.id, finished_at, errors: [], notices, state }),
    );
  }
  for (const run of log.state.openRuns.filter((open) => open !== writer.run)) await end(run);

  const doomed: string[] = [];
  const jobs: SubmittedJob[] = [];
  for (const { key } of await store.list(serviceKeys.queue)) {
    const [, time, run_id = "", pipeline, kind, , mark] = QUEUE_ENTRY.exec(key.slice(serviceKeys.queue.length)) ?? [];
    // A job of feedback holds nothing, and has the purge's own events to send.
    if (pipeline !== log.id || kind === "feedback" || run_id === writer.run.claim.run_id) continue;
    doomed.push(key);
    if (mark === undefined) jobs.push({ run_id, submitted_at: new Date(Number(time)).toISOString() });
  }
  for (const job of jobs) {
    if (await hasFinishEntry(log, job)) continue;
    const { run_id, submitted_at } = job;
    const { correlation_id } = (await getRecord<{ correlation_id?: string }>(store, serviceKeys.job(run_id))) ?? {};
    await end({ claim: { run_id, correlation_id }, started_at: submitted_at, tally: emptyTally() });
  }
  await writer.checkOwner();
  await store.removeMany(doomed);
}
