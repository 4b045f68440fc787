import { claimsPipeline, type OpenJob } from "./job.js";

/** Each lane has its own concurrency limit, so that no kind of job starves another. */
export type Lane = "short" | "endless" | "sample" | "chore";

export interface Step {
  job: OpenJob;
  action: "run" | "wait" | "cancel";
  lane: Lane;
  priority: number;
}

/**
 * What should become of each open job, the most urgent first. A pipeline's jobs run in order of submission, and the
 * first has the highest priority among them. An endless job is cancelled by a later run, and makes way for other jobs.
 */
export function planOf(jobs: OpenJob[]): Step[] {
  const steps: Step[] = [];
  const lines = new Map<string, OpenJob[]>();
  for (const job of jobs) {
    const { kind, pipeline, priority, isCancelled, take } = job;
    const needsClaim = claimsPipeline(kind) && (!isCancelled || (take && !take.isWithdrawn));
    if (needsClaim) (lines.get(pipeline) ?? lines.set(pipeline, []).get(pipeline)!).push(job);
    else if (isCancelled && kind !== "feedback") steps.push({ job, priority, action: "cancel", lane: "chore" });
    else
      steps.push({
        job,
        priority,
        action: "run",
        lane: kind === "sample" ? "sample" : kind === "replay" ? "short" : "chore",
      });
  }
  for (const line of lines.values()) {
    const lastRun = line.findLastIndex(
      ({ kind, isCancelled }) => !isCancelled && (kind === "run" || kind === "endless"),
    );
    const isEnding = ({ kind, isCancelled }: OpenJob, i: number): boolean =>
      isCancelled || (kind === "endless" && i < lastRun);
    // A job that is being cancelled must claim the pipeline to write its receipt, so no other job starts until then.
    const next = line.some(isEnding) ? undefined : (line.find(({ kind }) => kind !== "endless") ?? line[0]);
    const priority = line.reduce((highest, job) => Math.max(highest, job.priority), 0);
    for (const [i, job] of line.entries()) {
      if (isEnding(job, i)) steps.push({ job, priority, action: "cancel", lane: "chore" });
      else
        steps.push({
          job,
          priority,
          action: job === next ? "run" : "wait",
          lane: job.kind === "endless" ? "endless" : "short",
        });
    }
  }
  return steps.sort(
    (a, b) => b.priority - a.priority || Date.parse(a.job.submitted_at) - Date.parse(b.job.submitted_at),
  );
}
