import { type Backoff, backoffMs } from "../lib/backoff.js";
import { systemClock } from "../lib/clock.js";
import { codeOf, messageOf } from "../lib/problem.js";
import type { Notice } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { askedFor } from "../storage/log/asking.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { liveRun } from "../storage/log/lease.js";
import { PAUSED_LOOK_MS } from "../storage/log/paused.js";
import { type PipelineState, runWithId } from "../storage/log/pipeline-state.js";
import { Presence } from "../storage/log/presence.js";
import type { Writer } from "../storage/log/writer.js";
import type { ObjectStore } from "../storage/stores/store.js";

// An operation asks for a pipeline that is held. An endless run then releases its claim, stands by with its run still
// open, and claims again under the same id. It also stands by while the pipeline is paused.

const ASKING: Backoff = { firstMs: 100, maxMs: 1000 };
const STANDING_BY: Backoff = { firstMs: 100, maxMs: PAUSED_LOOK_MS };

export interface Claimer {
  store: ObjectStore;
  id: string;
  runId: string;
  leaseMs: number;
  signal: AbortSignal;
  /** `admit` may throw, and so refuse the claim. */
  claim(admit?: (state: PipelineState) => void): Promise<Writer>;
  onWaiting?: (notice: Notice) => void;
}

/** Another run has written the receipt of the run that stood by, as a purge does. */
export class RunClosed extends Error {}

/** Claims the pipeline, however long its holder takes to end or to make way. Undefined if the signal aborts first. */
export async function claimOrAsk(claimer: Claimer): Promise<Writer | undefined> {
  const { store, id, runId, leaseMs, signal, onWaiting } = claimer;
  const asking = new Presence(store, keys.asking(id, runId), leaseMs);
  try {
    for (let tries = 1; ; tries++) {
      try {
        return await claimer.claim();
      } catch (error) {
        if (codeOf(error) !== "PIPELINE_BUSY") throw error;
        const message = `${messageOf(error)}. Waiting for that run to end or to make way.`;
        if (tries === 1) onWaiting?.({ code: "WAITING_FOR_RUN", message });
      }
      await asking.begin();
      if (!(await slept(backoffMs(ASKING, tries), signal))) return undefined;
    }
  } finally {
    await asking.end();
  }
}

/**
 * Claims the pipeline again once it is free, not asked for and not paused. After the signal aborts, it gives undefined,
 * unless `claimsToEnd` is set and the pipeline is free at once.
 */
export async function standBy(
  claimer: Claimer,
  { claimsToEnd }: { claimsToEnd: boolean },
): Promise<Writer | undefined> {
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

/** These waits are for other processes, so they take real time whatever the run's clock is. */
function slept(ms: number, signal: AbortSignal): Promise<boolean> {
  return systemClock.sleep(ms, signal).then(
    () => true,
    () => false,
  );
}
