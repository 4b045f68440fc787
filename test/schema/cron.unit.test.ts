import { expect, test } from "vitest";
import { nextDue } from "../../src/schema/config/cron.js";

const HOURLY = { cron: "0 * * * *" };
const SINCE = "2026-03-02T10:20:00Z";

test.each([
  ["the schedule's start, with no run yet", undefined, "2026-03-02T11:00:00Z"],
  ["a run that was on time", "2026-03-02T11:00:00Z", "2026-03-02T12:00:00Z"],
  ["a late run, which stands for every missed time", "2026-03-02T15:40:00Z", "2026-03-02T16:00:00Z"],
  [
    "the schedule's start, if the last run was under an earlier schedule",
    "2026-03-01T08:00:00Z",
    "2026-03-02T11:00:00Z",
  ],
])("the next run is due at the first time after %s", (_, lastRun, due) => {
  expect(nextDue(HOURLY, SINCE, lastRun)).toBe(Date.parse(due));
});
