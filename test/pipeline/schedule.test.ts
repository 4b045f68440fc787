import { expect, test } from "vitest";
import { runOnSchedule } from "../../src/index.js";
import { nextScheduled } from "../../src/schema/config/cron.js";
import { apiWorld, reply, rows } from "../support/api.js";
import { harvester, start, until } from "../support/cli.js";
import { csvOf, newWorld, scratchFile } from "../support/world.js";

test.each([
  ["the spring gap", "30 3 * * *", "Europe/Athens", "2026-03-28T12:00Z", ["03-29T01:30", "03-30T00:30"]],
  [
    "quarters across the gap",
    "*/30 3-4 * * *",
    "Europe/Athens",
    "2026-03-28T12:00Z",
    ["03-29T01:00", "03-29T01:30", "03-30T00:00"],
  ],
  ["the autumn hour", "30 3 * * *", "Europe/Athens", "2025-10-25T12:00Z", ["10-26T00:30", "10-27T01:30"]],
  [
    "hours through the autumn hour",
    "0 * * * *",
    "Europe/Athens",
    "2025-10-25T23:30Z",
    ["10-26T00:00", "10-26T01:00", "10-26T02:00"],
  ],
  ["a gap at midnight", "0 0 * * *", "America/Santiago", "2026-09-05T12:00Z", ["09-06T04:00", "09-07T03:00"]],
  ["a date or a weekday", "0 0 3 * mon", "UTC", "2026-06-01T00:00Z", ["06-03T00:00", "06-08T00:00"]],
  ["the last day", "0 12 L * *", "Asia/Kolkata", "2026-02-01T00:00Z", ["02-28T06:30", "03-31T06:30"]],
  ["a nickname", "@daily", "UTC", "2026-02-01T00:00Z", ["02-02T00:00"]],
])("%s", (_, cron, timezone, after, expected) => {
  let time = Date.parse(after);
  expect(
    expected.map(() => new Date((time = nextScheduled({ cron, timezone }, time))).toISOString().slice(5, 16)),
  ).toEqual(expected);
});

/** Runs the schedule until it is about to wait past `end`. */
async function runUntil(world, end, cron = "0 * * * *") {
  const stop = new AbortController();
  const onSleep = (next) => next > new Date(`2026-06-01T${end}Z`) && stop.abort();
  await runOnSchedule(world.config({}, { schedule: { cron } }), {
    settings: world.settings,
    clock: world.clock,
    signal: stop.signal,
    onSleep,
  });
}
const times = ({ requests }) => requests.map(({ at }) => new Date(at).toISOString().slice(11, 16));

test("runs never overlap, a failed one does not end the schedule, and downtime is made up for once", async () => {
  const world = await apiWorld(
    (_, n) => (n === 2 && (world.clock.time += 150 * 60_000), n === 1 ? reply(404) : rows(1, n)),
    { start: "2026-06-01T00:10:00Z" },
  );
  await runUntil(world, "05:30");
  expect(times(world)).toEqual(["01:00", "02:00", "04:30", "05:00"]);
  await runUntil(world, "05:30");
  world.clock.time = Date.parse("2026-06-01T09:20:00Z");
  await runUntil(world, "10:30");
  expect(times(world).slice(4)).toEqual(["09:20", "10:00"]);
});

test("a first run that downtime took is made up for, by one of two processes", async () => {
  const world = await apiWorld(() => rows(1), { start: "2026-06-01T00:10:00Z" });
  await runUntil(world, "00:30");
  world.clock.time = Date.parse("2026-06-01T03:10:00Z");
  await Promise.all([runUntil(world, "03:50"), runUntil(world, "03:50")]);
  expect(world.requests).toHaveLength(1);
});

test("harvester run stays up, prints each receipt, and ends on a signal; --once does not", async () => {
  const world = await newWorld();
  const config = world.configFile({ schedule: { cron: "* * * * * *" } });
  const { child, done } = start(["run", config, scratchFile("a.csv", csvOf(2)), "--json"], world.env);
  await until(async () => (await world.log()).filter(({ type }) => type === "finish").length >= 3);
  child.kill("SIGINT");
  const { stdout, status } = await done;
  expect([status, ...stdout.split("\n", 2).map((line) => JSON.parse(line).counts.written)]).toEqual([130, 2, 0]);
  expect((await harvester(["run", config, "--once"], world.env)).status).toBe(0);
});
