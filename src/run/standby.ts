import { type Backoff, backoffMs } from "../lib/backoff.js";
import { systemClock } from "../lib/clock.js";
import { codeOf, type Problem, toProblem } from "../lib/problem.js";
import type { Receipt } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { askedFor } from "../storage/log/asking.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { liveRun } from "../storage/log/lease.js";
import { PAUSED_LOOK_MS } from "../storage/log/paused.js";
import { type PipelineState, runWithId } from "../storage/log/pipeline-state.js";
import { Presence } from "../storage/log/presence.js";
import { receiptOf } from "../storage/log/receipts.js";
import { AlreadyServed, type Writer } from "../storage/log/writer.js";
import { type Claimer, slept } from "./making-way.js";

// An endless run stands by while an operation has the pipeline, or while the pipeline is paused. Its run stays open, and
// it claims again under the same id.

const STANDING_BY: Backoff = { firstMs: 100, maxMs: PAUSED_LOOK_MS };

/** Another run has written the receipt of the run that stood by, as a purge does. */
class RunClosed extends Error {}

/** Stands by for a job. Undefined if the job is stopped meanwhile: its next attempt finishes the run. */
export async function standByAsJob(claimer: Claimer): Promise<Writer | undefined> {
  try {
    return await standBy(claimer, { claimsToEnd: false });
  } catch (error) {
    throw error instanceof RunClosed ? new AlreadyServed() : error;
  }
}

/** The standby of a run that is no job. Such a run must show that it is alive, or the next run would close it. */
export class Standby {
  private readonly presence: Presence;

  constructor(private readonly claimer: Claimer) {
    const { store, id, runId, leaseMs } = claimer;
    this.presence = new Presence(store, keys.standby(id, runId), leaseMs);
  }

  /** Call it before the run releases its claim. */
  async begin(): Promise<void> {
    await this.presence.begin();
  }

  /** Gives a receipt if the run ends while it stands by. The log then has that receipt, or gets one from the next run. */
  async claimAgain(ended: (state: "cancelled" | "failed", errors: Problem[]) => Receipt): Promise<Writer | Receipt> {
    const { store, id, runId } = this.claimer;
    try {
      return (await standBy(this.claimer, { claimsToEnd: true })) ?? ended("cancelled", []);
    } catch (error) {
      if (!(error instanceof RunClosed)) return ended("failed", [toProblem(error)]);
      return (await receiptOf(store, id, runId)) ?? ended("cancelled", []);
    } finally {
      await this.presence.end();
    }
  }
}

/**
 * Claims the pipeline again once it is free, not asked for and not paused. After the signal aborts, it gives undefined,
 * unless `claimsToEnd` is set and the pipeline is free at once.
 */
async function standBy(claimer: Claimer, { claimsToEnd }: { claimsToEnd: boolean }): Promise<Writer | undefined> {
  const { store, id, runId, signal, onWaiting } = claimer;
  let log: CommitLog | undefined;
  let told: string | undefined;
  function requireOpen(state: PipelineState): void {
    if (!runWithId(state, runId)) throw new RunClosed();
  }
  async function tryToClaim(): Promise<Writer | undefined> {
    log = await (log?.refreshed() ?? CommitLog.open(store, id));
    requireOpen(log.state);
    if (signal.aborted) return claimer.claim(requireOpen);
    const isPaused = log.state.facts.paused_at !== undefined;
    const isFree = !isPaused && (await askedFor(store, [id])).size === 0 && !(await liveRun(log, systemClock));
    if (isFree) return claimer.claim(requireOpen);
    const notice = isPaused
      ? {
          code: "PIPELINE_PAUSED",
          message: `Pipeline ${id} is paused. This run goes on after \`harvester resume ${id}\`.`,
        }
      : { code: "MAKING_WAY", message: "This run has made way for an operation, and goes on after it." };
    if (told !== notice.code) onWaiting?.(notice);
    told = notice.code;
    return undefined;
  }
  for (let tries = 1; ; tries++) {
    const isLast = signal.aborted;
    if (isLast && !claimsToEnd) return undefined;
    try {
      const writer = await tryToClaim();
      if (writer) return writer;
    } catch (error) {
      if (!["PIPELINE_BUSY", "STORE_FAILED"].includes(codeOf(error) ?? "")) throw error;
      log = undefined;
    }
    if (isLast) return undefined;
    await slept(backoffMs(STANDING_BY, tries), signal);
  }
}
