import { DEFAULT_INTERVAL } from "../schema/api-source.js";
import { sleepUntil } from "../schema/clock.js";
import { endTimeOf, millisecondsOf } from "../schema/units.js";
import type { Surroundings } from "./handler.js";

/**
 * Yields now and then every `interval`, before `end_date`. A turn that the caller overran is left out, so none drifts.
 * `ifTooLate` says what was left undone when there is no turn at all.
 */
export async function* ticks(
  { interval = DEFAULT_INTERVAL, end_date }: { interval?: string; end_date?: string },
  { clock, signal, notify }: Surroundings,
  ifTooLate: string,
): AsyncGenerator<void> {
  const [intervalMs, endTime] = [millisecondsOf(interval), endTimeOf(end_date)];
  const start = clock.now().getTime();
  if (endTime <= start)
    notify({ code: "END_DATE_PASSED", message: `source.end_date, ${end_date}, has passed, so ${ifTooLate}.` });
  for (let turn = 0; start + turn * intervalMs < endTime;) {
    await sleepUntil(clock, start + turn * intervalMs, signal);
    yield;
    turn = Math.max(turn + 1, Math.ceil((clock.now().getTime() - start) / intervalMs));
  }
}
