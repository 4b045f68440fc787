import type { Problem } from "../../lib/problem.js";
import type { JobLease, WorkerDeath } from "./job.js";

// A job runs in a runner, so it can take its whole worker down only indirectly, as when a container's memory limit kills
// all its processes. Then every job of that worker is a suspect. Suspects are restarted one at a time, each on trial,
// and a death is charged only to the job that was on trial.

export const MAX_WORKER_DEATHS = 5;
/** One death is most often the machine's, and is no reason to slow the takeover. */
const DEATHS_OF_A_SUSPECT = 2;
const MAX_CHARGES = 3;
const FIRST_TRIAL_MS = 1000;
const LONGEST_TRIAL_MS = 30_000;
const DEATHS_KEPT = 16;

export const ABANDONED: Problem = {
  code: "JOB_ABANDONED",
  message: `${MAX_WORKER_DEATHS} or more workers in a row died while they ran this job, ${MAX_CHARGES} of them just after they had started it`,
  hint: "Look at their logs, check that their memory limit is well above HARVESTER_JOB_MEMORY, and submit the job again.",
};

/** The deaths that a job has seen, if the holder of this lease is dead too. */
export function deathsAfter(last: JobLease | undefined): WorkerDeath[] {
  if (!last) return [];
  const { deaths = [], worker, isOnTrial, isReleased } = last;
  return isReleased ? deaths : [...deaths, { worker, isCharged: isOnTrial }].slice(-DEATHS_KEPT);
}

export function isSuspect(deaths: WorkerDeath[]): boolean {
  return deaths.length >= DEATHS_OF_A_SUSPECT;
}

export function killsWorkers(deaths: WorkerDeath[]): boolean {
  return deaths.length >= MAX_WORKER_DEATHS && chargesIn(deaths) >= MAX_CHARGES;
}

/** For how long no other job starts. It doubles with each death, so that it comes to cover a job that kills slowly. */
export function trialMs(deaths: WorkerDeath[]): number {
  return Math.min(LONGEST_TRIAL_MS, FIRST_TRIAL_MS * 2 ** (deaths.length - DEATHS_OF_A_SUSPECT));
}

/**
 * Jobs start in this order, lowest first. A charged job goes before all others, so that an innocent one is through its
 * trial before the guilty one starts again. Other suspects go last, so that their trials do not hold up new jobs.
 */
export function startingRank(deaths: WorkerDeath[]): number {
  return chargesIn(deaths) > 0 ? -chargesIn(deaths) : Number(isSuspect(deaths));
}

function chargesIn(deaths: WorkerDeath[]): number {
  return deaths.filter(({ isCharged }) => isCharged).length;
}
