import { expect, onTestFinished, test, vi } from "vitest";
import { flushTurn } from "../../../src/handlers/kafka/flush-turns.js";

test("two large flushes run at once, a small one never waits, and a flush that is held up loses its turn", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const running = new Map();
  for (const [name, bytes] of Object.entries({ a: 5e6, b: 5e6, c: 5e6, d: 5e6, small: 1000 }))
    void flushTurn(bytes).then((end) => running.set(name, end));
  const startedAfter = (ms) => vi.advanceTimersByTimeAsync(ms).then(() => [...running.keys()].sort());
  expect(await startedAfter(1000)).toEqual(["a", "b", "small"]);
  running.get("a")();
  expect(await startedAfter(1000)).toEqual(["a", "b", "c", "small"]);
  expect(await startedAfter(60_000)).toEqual(["a", "b", "c", "d", "small"]);
  for (const end of running.values()) end();
});
