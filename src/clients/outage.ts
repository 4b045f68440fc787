import { type Clock, sleepUntil, unlessCancelled } from "../schema/clock.js";
import type { Waiting } from "../schema/events.js";
import { HarvesterError } from "../schema/problem.js";

/** A server is away or busy. Nothing is wrong with what was asked of it. */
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

export interface Patience {
  clock: Clock;
  signal: AbortSignal;
  waitMs: number;
  onWait: (waiting: Waiting) => void;
}

const MAX_PAUSE_MS = 5000;

/** Repeats an action for as long as a server is away, up to a limit. */
export async function patiently<T>({ clock, signal, waitMs, onWait }: Patience, action: () => Promise<T>): Promise<T> {
  for (let [attempt, since] = [0, Infinity]; ; attempt++) {
    try {
      return await unlessCancelled(signal, action());
    } catch (error) {
      const now = clock.now().getTime();
      since = Math.min(since, now);
      if (!(error instanceof Outage) || now - since >= waitMs) throw error;
      const until = now + Math.min(MAX_PAUSE_MS, 250 * 2 ** attempt);
      onWait({ until: new Date(until).toISOString(), reason: error.message });
      await sleepUntil(clock, until, signal);
    }
  }
}
