import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

export interface Clock {
  now(): Date;
  /** Rejects when the signal aborts. */
  sleep(ms: number, signal: AbortSignal, purpose?: Purpose): Promise<void>;
}

/** During a `wait`, the default, the caller is idle. A `deadline` is raced against work that goes on. */
type Purpose = "wait" | "deadline";

export const systemClock: Clock = { now: () => new Date(), sleep: (ms, signal) => sleep(ms, undefined, { signal }) };

/** Timers stand still while a machine is suspended, so a long wait looks at the clock again. */
const LONGEST_SLEEP_MS = 60_000;

export async function sleepUntil(clock: Clock, time: number, signal: AbortSignal, purpose?: Purpose): Promise<void> {
  signal.throwIfAborted();
  for (let left; (left = time - clock.now().getTime()) > 0;)
    await clock.sleep(Math.min(left, LONGEST_SLEEP_MS), signal, purpose);
}

const SHORTEST_REPORTED_WAIT_MS = 500;

/** Wraps a clock, and calls `onChange` when its users begin to wait, and when none of them waits any more. */
export function reportingWaits(clock: Clock, onChange: (isWaiting: boolean) => void): Clock {
  let waits = 0;
  return {
    now: () => clock.now(),
    async sleep(ms, signal, purpose) {
      if (purpose === "deadline" || ms < SHORTEST_REPORTED_WAIT_MS) return clock.sleep(ms, signal, purpose);
      waits++;
      if (waits === 1) onChange(true);
      try {
        await clock.sleep(ms, signal, purpose);
      } finally {
        waits--;
        if (waits === 0) onChange(false);
      }
    },
  };
}

/** Stops waiting at the limit. The work itself goes on. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no reply in ${ms / 1000} s`)), ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Like `within`, for work that may be given up: a failure or the time limit gives undefined. */
export function tryWithin<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return within(ms, promise).catch(() => undefined);
}

/** A grace period: long enough for a healthy server to answer, so that the work it has done is counted. */
export const GRACE_MS = 1000;

/** Stops waiting a moment after the signal aborts, so that a silent server cannot hold up a cancel. */
export function unlessCancelled<T>(signal: AbortSignal, promise: Promise<T>): Promise<T> {
  // Many calls may wait on one signal, which Node would take for a leak.
  setMaxListeners(0, signal);
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const giveUp = (): void => void (timer = setTimeout(() => reject(signal.reason as Error), GRACE_MS));
    if (signal.aborted) giveUp();
    else signal.addEventListener("abort", giveUp);
    promise.then(resolve, reject).finally(() => {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
    });
  });
}
