import { claimsPipeline, isRun, type OpenJob } from "./job.js";
import { isKnownKind, JOB_KINDS, type Lane } from "./kinds.js";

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
    if (!isKnownKind(kind)) continue;
    const needsClaim = claimsPipeline(kind) && (!isCancelled || (take && !take.isWithdrawn));
    if (needsClaim) (lines.get(pipeline) ?? lines.set(pipeline, []).get(pipeline)!).push(job);
    else if (isCancelled && kind !== "feedback") steps.push({ job, priority, action: "cancel", lane: "chore" });
    else steps.push({ job, priority, action: "run", lane: JOB_KINDS[kind].lane });
  }
  for (const line of lines.values()) {
    const lastRun = line.findLastIndex(({ kind, isCancelled }) => !isCancelled && isRun(kind));
    const isEnding = ({ kind, isCancelled }: OpenJob, i: number): boolean =>
      isCancelled || (kind === "endless" && i < lastRun);
    // A job that is being cancelled must claim the pipeline to write its receipt, so no other job starts until then.
    const next = line.some(isEnding) ? undefined : nextOf(line);
    const priority = line.reduce((highest, job) => Math.max(highest, job.priority), 0);
    for (const [i, job] of line.entries()) {
      if (isEnding(job, i)) steps.push({ job, priority, action: "cancel", lane: "chore" });
      else steps.push({ job, priority, action: job === next ? "run" : "wait", lane: JOB_KINDS[job.kind].lane });
    }
  }
  return steps.sort(
    (a, b) => b.priority - a.priority || Date.parse(a.job.submitted_at) - Date.parse(b.job.submitted_at),
  );
}

function nextOf(line: OpenJob[]): OpenJob | undefined {
  const isPaused = line.some(({ take }) => take?.isPaused);
  // Operations keep their order, since one of those before a pause may be a resume.
  const isUrgent = isPaused || line.some(({ kind }) => kind === "pause");
  const first = isUrgent ? line.find(({ kind }) => !isRun(kind)) : undefined;
  return first ?? line.find(({ kind }) => kind !== "endless") ?? line[0];
}

/** At most this many jobs of a worker wait without a place, since each keeps its run in memory. */
export const MAX_WAITING_JOBS = 50;

/** How many places of each lane the running jobs take. A short job that waits gives its place up. */
export function placesTakenBy(running: { lane: Lane; isWaiting: boolean }[]): Record<Lane, number> {
  const taken: Record<Lane, number> = { short: 0, endless: 0, sample: 0, chore: 0 };
  let waiting = 0;
  for (const { lane, isWaiting } of running) {
    if (lane === "short" && isWaiting && waiting < MAX_WAITING_JOBS) waiting++;
    else taken[lane]++;
  }
  return taken;
}
