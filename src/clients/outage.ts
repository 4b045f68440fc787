import { type Backoff, backoffMs } from "../lib/backoff.js";
import { type Clock, sleepUntil, unlessCancelled } from "../lib/clock.js";
import { HarvesterError } from "../lib/problem.js";
import type { Waiting } from "../schema/stored/events.js";

/** A server is unreachable or busy. The request itself is fine, and may be retried. */
export class Outage extends HarvesterError {
  override readonly name: string = "Outage";

  constructor(server: string, reason: string, setting: string) {
    super(
      "SERVER_UNAVAILABLE",
      `${server} is not available: ${reason}`,
      `Check ${setting}. Nothing is lost: the next run does the rest.`,
    );
  }
}

export interface RetryPolicy {
  clock: Clock;
  signal: AbortSignal;
  waitMs: number;
  onWait: (waiting: Waiting) => void;
}

const BACKOFF: Backoff = { firstMs: 250, maxMs: 5000 };

/** Retries an action with backoff while it throws `Outage`, for up to `waitMs`. */
export async function patiently<T>(
  { clock, signal, waitMs, onWait }: RetryPolicy,
  action: () => Promise<T>,
): Promise<T> {
  let failingSince: number | undefined;
  for (let attempt = 1; ; attempt++) {
    try {
      return await unlessCancelled(signal, action());
    } catch (error) {
      const now = clock.now().getTime();
      failingSince ??= now;
      if (!(error instanceof Outage) || now - failingSince >= waitMs) throw error;
      const until = now + backoffMs(BACKOFF, attempt);
      onWait({ until: new Date(until).toISOString(), reason: error.message });
      await sleepUntil(clock, until, signal);
    }
  }
}
