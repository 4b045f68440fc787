import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { runOperation } from "../../../src/index.js";
import { verify } from "../../../src/inspect/verify.js";
import { StoreError } from "../../../src/lib/problem.js";
import { apiWorld, reply } from "../../support/api.js";
import { crashAtEveryWrite, gatedStore } from "../../support/faults.js";
import { codes } from "../../support/world.js";

const HOUR = 3_600_000;
const NOW = "2026-06-10T12:00:00Z";
const SOURCE = { query: { from: "${window.start}", to: "${window.end}" }, window_start: "2026-06-07" };
const DAILY = { ...SOURCE, window_step: "1d" };

/** A record at 06:00 and one at 18:00 of each of these days in June. */
const days = (...numbers) =>
  numbers.flatMap((day) =>
    ["06", "18"].map((hour) => ({
      id: `${day}/${hour}`,
      ts: `2026-06-${String(day).padStart(2, "0")}T${hour}:00:00Z`,
    })),
  );
const within = (records, { query: { from, to } }) => records.filter(({ ts }) => ts >= from && ts < to);
const idsOf = (records) => records.map(({ id }) => id);
const windowsOf = ({ requests }) => requests.map(({ query }) => `${query.from.slice(8, 13)} ${query.to.slice(8, 13)}`);
const worldOf = (answer) => apiWorld(answer, { start: NOW });
const operate = (world, source, operation) =>
  runOperation(world.id, operation, { settings: world.settings, clock: world.clock, config: world.config(source) });

test("each window is committed, and the run after a failure goes on at the window that failed", async () => {
  let isDown = true;
  const world = await worldOf((request) =>
    isDown && request.query.from.includes("06-09") ? reply(400) : within(days(7, 8, 9, 10), request),
  );
  expect(await world.run(DAILY)).toMatchObject({ state: "partial", totals: { files: 2 } });
  isDown = false;
  expect(await world.run(DAILY)).toMatchObject({ state: "completed", totals: { files: 2 } });
  expect(windowsOf(world)).toEqual(["07T00 08T00", "08T00 09T00", "09T00 10T00", "09T00 10T00", "10T00 10T12"]);
  expect(await world.ids()).toEqual(idsOf(days(7, 8, 9, 10)).slice(0, -1));
});

test("every record is stored once, whichever write a crash comes at", async () => {
  await crashAtEveryWrite(async (dyingStore) => {
    const world = await worldOf((request) => within(days(9, 10, 11), request));
    const source = { ...DAILY, window_start: "2026-06-09", window_offset: "36h" };
    await world.run(source, {}, { store: dyingStore(world) });
    world.clock.time += HOUR;
    expect((await world.run(source)).state).toBe("completed");
    expect(await world.ids()).toEqual(idsOf(days(9, 10, 11)));
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

test("a job's run that is taken over after its first window reads the rest", async () => {
  let isDead = false;
  const world = await worldOf((request, n) => {
    isDead = n === 2;
    return within(days(7, 8, 9), request);
  });
  const store = gatedStore(world.settings, () => {
    if (isDead) throw new StoreError("CRASH", "the process is dead", "");
  });
  const job = { run_id: randomUUID(), isPostponed: (errors) => errors.length > 0 };
  await expect(world.run(DAILY, {}, { store, job })).rejects.toThrow("postponed");
  world.clock.time += HOUR;
  expect(await world.run(DAILY, {}, { job })).toMatchObject({ state: "completed", counts: { written: 6 } });
});

test("a negative offset stays behind now, also in the first window of polling", async () => {
  const world = await worldOf(() => []);
  const polling = { mode: "polling", interval: "1h", end_date: "2026-06-10T13:30:00Z", window_start: undefined };
  await world.run({ ...SOURCE, ...polling, window_offset: "-2h" });
  expect(windowsOf(world)).toEqual(["10T09 10T10", "10T10 10T11"]);
});

test.each([
  ["in one window", {}],
  ["in steps", { window_step: "1d" }],
  ["in short steps", { window_step: "5h" }],
  ["with a cursor", { incremental: { cursor_path: "ts" } }],
  ["in steps with a cursor", { window_step: "1d", incremental: { cursor_path: "ts" } }],
])("tomorrow's records are stored once, whenever they are published, %s", async (_, keys) => {
  const published = days(7, 8, 9, 10);
  const world = await worldOf((request) => within(published, request));
  const source = { ...SOURCE, window_offset: "36h", ...keys };
  for (const day of [11, 12, 13]) {
    // The evening comes out before the morning.
    for (const record of days(day).reverse()) {
      await world.run(source);
      published.push(record);
      expect((await world.run(source)).counts.written).toBe(1);
      world.clock.time += 5 * HOUR;
    }
    world.clock.time += 14 * HOUR;
  }
  expect(await operate(world, source, { type: "rebuild" })).toMatchObject({ errors: [] });
  world.clock.time += 72 * HOUR;
  await world.run(source);
  expect((await world.ids()).sort()).toEqual(idsOf(published).sort());
});

test("equal records of different open windows are all stored, also across an edit of the step", async () => {
  const world = await worldOf((request) => within(days(10, 11, 12, 13, 14, 15), request).map(() => ({ price: 5 })));
  const source = { ...DAILY, window_start: "2026-06-10", window_offset: "60h" };
  expect((await world.run(source)).counts.written).toBe(6);
  world.clock.time += 24 * HOUR;
  expect((await world.run(source)).counts.written).toBe(2);
  world.clock.time += 24 * HOUR;
  expect((await world.run({ ...source, window_step: "3d" })).counts.written).toBe(2);
  expect((await world.run({ ...source, window_step: undefined })).counts.written).toBe(0);
});

test("polls that find nothing new in open windows write no log entry", async () => {
  const entriesAfter = async (end_date) => {
    const world = await worldOf((request) => within(days(10, 11), request));
    await world.run({ ...DAILY, window_offset: "36h", mode: "polling", interval: "10m", end_date });
    expect(await world.ids()).toEqual(idsOf(days(10, 11)));
    return (await world.log()).length;
  };
  expect(await entriesAfter("2026-06-10T13:00:00Z")).toBe(await entriesAfter("2026-06-10T12:05:00Z"));
});

test("a late change in an early window hides no record of a later one, and both ends may be included", async () => {
  const records = [
    { id: 1, ts: "2026-06-07T06:00:00Z", updated: "2026-06-10T08:00:00Z" },
    { id: 2, ts: "2026-06-08T00:00:00Z", updated: "2026-06-08T00:00:00Z" },
    { id: 3, ts: "2026-06-09T06:00:00Z", updated: "2026-06-09T06:00:00Z" },
  ];
  const world = await worldOf(({ query }) => records.filter(({ ts }) => ts >= query.from && ts <= query.to));
  const source = { ...DAILY, incremental: { cursor_path: "updated", param: "since" } };
  await world.run(source);
  await world.run(source);
  expect(await world.ids()).toEqual([1, 2, 3]);
  expect(world.requests.at(-1).query.since).toBe("2026-06-10T08:00:00Z");
});

test("a rebuild keeps a record of tomorrow that was changed before one of yesterday", async () => {
  const records = [
    { id: 1, ts: "2026-06-09T06:00:00Z", updated: "2026-06-10T08:00:00Z" },
    { id: 2, ts: "2026-06-11T06:00:00Z", updated: "2026-06-08T00:00:00Z" },
  ];
  const world = await worldOf((request) => within(records, request));
  const source = { ...DAILY, window_offset: "1d", incremental: { cursor_path: "updated" } };
  await world.run(source);
  expect((await operate(world, source, { type: "rebuild" })).errors).toEqual([]);
  await world.run(source);
  expect(await world.ids()).toEqual([1, 2]);
});

test("an incomplete window can be read again in shorter steps", async () => {
  let total = 99;
  const world = await worldOf((request) => {
    const data = within(days(7, 8, 9), request);
    return { data, total: total ?? data.length };
  });
  const source = { ...SOURCE, records_path: "data", pagination: { type: "none", total_path: "total" } };
  expect(codes((await world.run(source)).errors)).toEqual(["API_TOTAL_MISMATCH"]);
  total = undefined;
  expect(await world.run({ ...source, window_step: "1d" })).toMatchObject({ errors: [], counts: { written: 0 } });
});

test("a back-fill goes in steps, and resumes at the one that failed", async () => {
  let isDown = true;
  const world = await worldOf((request) =>
    isDown && request.query.from.includes("06-06") ? reply(400) : within(days(4, 5, 6, 7), request),
  );
  await world.run(DAILY);
  world.requests.length = 0;
  const backfill = () => operate(world, DAILY, { type: "backfill", from: "2026-06-04" });
  expect((await backfill()).state).toBe("failed");
  isDown = false;
  expect(await backfill()).toMatchObject({ errors: [], counts: { written: 6 } });
  expect(windowsOf(world)).toEqual(["04T00 05T00", "05T00 06T00", "06T00 07T00", "06T00 07T00"]);
  expect(await world.ids()).toEqual(idsOf(days(7, 4, 5, 6)));
});

test("a removed file of an open window does not return with a rebuild or a run", async () => {
  const world = await worldOf((request) => within(days(9, 10, 11), request));
  const source = { ...DAILY, window_offset: "36h" };
  await world.run(source);
  const names = Object.keys(await world.harvest()).slice(-1);
  await operate(world, source, { type: "remove", names });
  expect(await operate(world, source, { type: "rebuild" })).toMatchObject({ errors: [] });
  await world.run(source);
  expect(await world.ids()).toEqual(idsOf(days(9, 10)));
});

test("under replace, the run after an incomplete one stores all records", async () => {
  let total = 3;
  const world = await worldOf(() => ({ data: days(7), total }));
  const source = {
    query: { until: "${window.end}" },
    records_path: "data",
    pagination: { type: "none", total_path: "total" },
  };
  await world.run(source, { output: { mode: "replace" } });
  total = 2;
  await world.run(source, { output: { mode: "replace" } });
  expect(await world.ids()).toEqual(idsOf(days(7)));
});

test.each([
  [{ ...DAILY, query: { from: "${window.start}" } }, /window_step.*both ends/],
  [{ ...DAILY, window_step: "500ms" }, /window_step.*out of range/],
  [{ window_offset: "1d" }, /window_offset.*no effect/],
  [{ ...SOURCE, window_offset: "tomorrow" }, /window_offset.*-2h/s],
])("the config %j is refused", async (source, message) => {
  const world = await worldOf(() => []);
  const refusal = await world.run(source).catch((error) => error);
  expect(JSON.stringify([refusal.message, refusal])).toMatch(message);
  expect(world.requests).toEqual([]);
});
