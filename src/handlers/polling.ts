import { type Clock, sleepUntil } from "../schema/clock.js";

/** Yields now and then every `intervalMs`, before `endTime`. A turn that the caller overran is left out, so none drifts. */
export async function* ticks(
  intervalMs: number,
  endTime: number,
  clock: Clock,
  signal: AbortSignal,
): AsyncGenerator<void> {
  const start = clock.now().getTime();
  for (let turn = 0; start + turn * intervalMs < endTime;) {
    await sleepUntil(clock, start + turn * intervalMs, signal);
    yield;
    turn = Math.max(turn + 1, Math.ceil((clock.now().getTime() - start) / intervalMs));
  }
}
