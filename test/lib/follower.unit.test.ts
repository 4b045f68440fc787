import { expect, onTestFinished, test, vi } from "vitest";
import { Follower } from "../../src/lib/follower.js";

const retry = { backoff: { firstMs: 500, maxMs: 30_000 }, signal: new AbortController().signal };

class TestFollower extends Follower {
  onFailure = vi.fn();

  constructor(catchUp, retry?) {
    super(retry);
    this.catchUp = catchUp;
  }
}

function useFakeTimers() {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
}

test("what is added during an attempt is sent by one more, however many wakes came", async () => {
  const backlog = ["a"];
  const batches = [];
  const follower = new TestFollower(async () => void batches.push(backlog.splice(0)));
  follower.wake();
  backlog.push("b");
  follower.wake();
  backlog.push("c");
  await follower.drain();
  expect(batches).toEqual([["a"], ["b", "c"]]);
});

test("a failure is retried after a growing pause, which a wake does not cut short", async () => {
  useFakeTimers();
  const catchUp = vi.fn().mockRejectedValueOnce(new Error("down")).mockRejectedValueOnce(new Error("down"));
  const follower = new TestFollower(catchUp, retry);
  const attemptsAfter = async (ms) => {
    follower.wake();
    await vi.advanceTimersByTimeAsync(ms);
    return catchUp.mock.calls.length;
  };
  expect([await attemptsAfter(499), await attemptsAfter(1), await attemptsAfter(999)]).toEqual([1, 2, 2]);
  expect(await attemptsAfter(1)).toBe(3);
  expect(follower.onFailure).toHaveBeenCalledTimes(2);
  expect(follower.failure).toBeUndefined();
});

test("with no back-off, the next wake retries", async () => {
  const follower = new TestFollower(vi.fn().mockRejectedValueOnce(new Error("down")));
  follower.wake();
  await follower.running;
  expect(follower.failure).toMatchObject({ message: "down" });
  follower.wake();
  await follower.running;
  expect(follower.failure).toBeUndefined();
});

test("a drain tries as often as it may, keeps the failure, and leaves no timer", async () => {
  useFakeTimers();
  const catchUp = vi.fn().mockRejectedValue(new Error("down"));
  const follower = new TestFollower(catchUp, retry);
  await follower.drain((attempts) => attempts < 2);
  expect(catchUp).toHaveBeenCalledTimes(2);
  expect(follower.failure).toMatchObject({ message: "down" });
  expect(vi.getTimerCount()).toBe(0);
});

test("a cancelled attempt is no failure, and none follows it", async () => {
  const stop = new AbortController();
  const catchUp = vi.fn(async () => {
    stop.abort();
    stop.signal.throwIfAborted();
  });
  const follower = new TestFollower(catchUp, { ...retry, signal: stop.signal });
  await follower.drain(() => true);
  await follower.drain(() => true);
  expect(catchUp).toHaveBeenCalledTimes(1);
  expect(follower.failure).toBeUndefined();
});
