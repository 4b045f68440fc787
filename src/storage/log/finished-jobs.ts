import { UNIT_MS } from "../../lib/units.js";
import { type CommitLog, entriesBetween } from "./commit-log.js";
import type { PipelineState } from "./pipeline-state.js";

// Retention and a purge delete receipts. The log still has each run's `finish` entry, so a job is known by that.

/** How far the clock of a job's submitter may be from that of its worker. */
const SKEW_MS = UNIT_MS.m;

export interface SubmittedJob {
  run_id: string;
  submitted_at: string;
}

/** Whether the job is so old that it could have had a receipt which has been deleted. It takes no request. */
export function mayHaveLostReceipt({ facts }: PipelineState, { submitted_at }: SubmittedJob): boolean {
  const goneBefore = facts.receipts_gone_before;
  return goneBefore !== undefined && Date.parse(submitted_at) - SKEW_MS < Date.parse(goneBefore);
}

/** Looks for the job's end from the time of its submission on, which is where it nearly always is, and then before. */
export async function hasFinishEntry(log: CommitLog, { run_id, submitted_at }: SubmittedJob): Promise<boolean> {
  const submitted = Date.parse(submitted_at);
  const { head } = log.state;
  const first = await firstEntrySince(log, submitted, head);
  const earliest = await firstEntrySince(log, submitted - SKEW_MS, first - 1);
  for (const [from, to] of [
    [first, head],
    [earliest, first - 1],
  ] as const) {
    for await (const entry of entriesBetween(log.store, log.id, from, to))
      if (entry.type === "finish" && entry.run_id === run_id) return true;
  }
  return false;
}

/** The number of the first entry from this time on, or `last + 1` if there is none up to `last`. */
export async function firstEntrySince(log: CommitLog, time: number, last: number): Promise<number> {
  let low = 1;
  let high = last + 1;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (Date.parse((await log.entry(middle)).at) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
