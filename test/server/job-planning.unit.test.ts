import { expect, test } from "vitest";
import { MAX_WAITING_JOBS, placesTakenBy, planOf } from "../../src/server/jobs/plan.js";

/** Plans jobs that were submitted in the order of their ids here. By default each is a run of one pipeline. */
function plan(jobsById) {
  const jobs = Object.entries(jobsById).map(([run_id, job], i) => ({
    run_id,
    pipeline: "orders",
    kind: "run",
    priority: 0,
    isCancelled: false,
    submitted_at: new Date(i * 1000).toISOString(),
    ...job,
  }));
  return planOf(jobs).map(({ job, action, lane }) => `${job.run_id}: ${action} (${lane})`);
}

const TAKEN = { number: 1, worker: "w", at: "2026-06-01T00:00:00Z" };

test("a pipeline's jobs run one at a time, beside those of other pipelines", () => {
  const steps = plan({ first: {}, second: { kind: "retry" }, other: { pipeline: "stock" } });
  expect(steps).toEqual(["first: run (short)", "second: wait (short)", "other: run (short)"]);
});

test("an urgent job lends its priority to those before it, and does not overtake them", () => {
  const steps = plan({ other: { pipeline: "stock", priority: 5 }, first: {}, urgent: { priority: 9 } });
  expect(steps).toEqual(["first: run (short)", "urgent: wait (short)", "other: run (short)"]);
});

test.each([
  ["run", "short"],
  ["endless", "endless"],
])("an endless job is cancelled by a later %s job, which waits for that", (kind, lane) => {
  const steps = plan({ poll: { kind: "endless" }, later: { kind } });
  expect(steps).toEqual(["poll: cancel (chore)", `later: wait (${lane})`]);
});

test("an endless job makes way for a retry, and is not cancelled by it", () => {
  const steps = plan({ poll: { kind: "endless" }, retry: { kind: "retry" } });
  expect(steps).toEqual(["poll: wait (endless)", "retry: run (short)"]);
});

test("a later run that was cancelled leaves an endless job running", () => {
  const steps = plan({
    poll: { kind: "endless" },
    later: { isCancelled: true, take: { ...TAKEN, isWithdrawn: true } },
  });
  expect(steps).toEqual(["poll: run (endless)", "later: cancel (chore)"]);
});

test("a cancelled job holds up the next only if a worker had begun it", () => {
  const begun = plan({ first: { isCancelled: true, take: TAKEN }, second: {} });
  const notBegun = plan({ first: { isCancelled: true }, second: {} });
  expect(begun).toEqual(["first: cancel (chore)", "second: wait (short)"]);
  expect(notBegun).toEqual(["first: cancel (chore)", "second: run (short)"]);
});

test.each([
  ["sample", "sample"],
  ["replay", "short"],
  ["refusal", "chore"],
  ["feedback", "chore"],
])("a %s job does not wait for its pipeline", (kind, lane) => {
  expect(plan({ first: {}, second: { kind } })).toEqual(["first: run (short)", `second: run (${lane})`]);
});

test("feedback is sent even if its job was cancelled", () => {
  expect(plan({ events: { kind: "feedback", isCancelled: true } })).toEqual(["events: run (chore)"]);
});

test("a job of a kind that this version does not know is left alone", () => {
  expect(plan({ newer: { kind: "teleport" }, known: {} })).toEqual(["known: run (short)"]);
});

test("only so many waiting jobs give up their place, and an endless job never does", () => {
  const waiting = (lane, count) => Array(count).fill({ lane, isWaiting: true });
  const running = [...waiting("short", MAX_WAITING_JOBS + 2), ...waiting("endless", 3), { lane: "short" }];
  expect(placesTakenBy(running)).toMatchObject({ short: 3, endless: 3 });
});

test("a pause goes before the runs that wait, and after earlier operations", () => {
  expect(plan({ push: {}, pause: { kind: "pause" } })).toEqual(["push: wait (short)", "pause: run (chore)"]);
  const steps = plan({ push: {}, resume: { kind: "operation" }, pause: { kind: "pause" } });
  expect(steps).toEqual(["push: wait (short)", "resume: run (short)", "pause: wait (chore)"]);
});

test("a run that waits out a pause holds up no operation", () => {
  const steps = plan({ push: { take: { ...TAKEN, isPaused: true } }, next: {}, resume: { kind: "operation" } });
  expect(steps).toEqual(["push: wait (short)", "next: wait (short)", "resume: run (short)"]);
});
