import { type Backoff, backoffMs } from "../lib/backoff.js";
import { systemClock } from "../lib/clock.js";
import { codeOf, messageOf } from "../lib/problem.js";
import type { Notice } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import type { PipelineState } from "../storage/log/pipeline-state.js";
import { Presence } from "../storage/log/presence.js";
import type { Writer } from "../storage/log/writer.js";
import type { ObjectStore } from "../storage/stores/store.js";

// An operation asks for a pipeline that is held. An endless run then releases its claim, and stands by.

const ASKING: Backoff = { firstMs: 100, maxMs: 1000 };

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

/** These waits are for other processes, so they take real time whatever the run's clock is. */
export function slept(ms: number, signal: AbortSignal): Promise<boolean> {
  return systemClock.sleep(ms, signal).then(
    () => true,
    () => false,
  );
}
