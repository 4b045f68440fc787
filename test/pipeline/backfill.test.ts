import { expect, test } from "vitest";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { dataFilesOf } from "../../src/storage/log/stored-files.js";
import { apiWorld, reply, rows } from "../support/api.js";
import { tableWorld } from "../support/events.js";
import { crashAtEveryWrite } from "../support/faults.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { expectTidy, foresee, operate } from "../support/side-track.js";
import { codes, hoursLater, newWorld, withServers } from "../support/world.js";

const back = (from) => ({ type: "backfill", from: String(from) });
const byId = (initial, more) => ({ incremental: { cursor_path: "id", param: "since", initial }, ...more });
const WINDOW = { query: { from: "${window.start}", to: "${window.end}" } };

/** Makes the log look like one that was written before ranges were stored. */
async function forgetRange({ store, id, contents }) {
  for (const [name, text] of Object.entries(await contents(`state/${id}/log/`)))
    await store.put(`state/${id}/log/${name}`, [
      Buffer.from(JSON.stringify({ ...JSON.parse(text), facts: undefined })),
    ]);
  await store.remove(`state/${id}/checkpoint.json`);
}

test.each([
  ["at or after", (id, since) => id >= since, [5, 6, 3, 4, 1, 2, 7]],
  ["only after", (id, since) => id > since, [6, 4, 5, 2, 3, 7]],
])("a cursor goes back with no gap and no repeat, if the API gives what is %s it", async (_, isGiven, ids) => {
  let last = 6;
  const world = await apiWorld(({ query }) => rows(last).filter(({ id }) => isGiven(id, Number(query.since))));
  const config = world.config(byId(5));
  await world.run(byId(5));
  last = 7;

  expect((await foresee(world, config, back(3))).effects[0]).toContain("from 3 to 5");
  expect(await operate(world, config, back(3))).toMatchObject({ state: "completed", counts: { written: 2 } });
  for (const from of [3, 4, 9])
    expect(codes((await operate(world, config, back(from))).notices)).toEqual(["NOTHING_NEW"]);
  await operate(world, config, back(1));
  await world.run(byId(5));

  expect(await world.ids()).toEqual(ids);
  const files = await dataFilesOf(await CommitLog.open(world.store, world.id));
  expect(files.map((file) => file.added_by)).toEqual([undefined, "backfill", "backfill", undefined]);
  await expectTidy(world);
});

test("an earlier `initial` may come with the back-fill, and the next run accepts it", async () => {
  const world = await apiWorld(({ query }) => rows(6).filter(({ id }) => id >= Number(query.since)));
  await world.run(byId(5));
  await operate(world, world.config(byId(2)), back(2));
  expect(await world.run(byId(2))).toMatchObject({ state: "completed" });
  expect(await world.ids()).toEqual([5, 6, 2, 3, 4]);
});

test.each([false, true])("a polling window goes back from where it began (an older store: %s)", async (isOlder) => {
  const world = await apiWorld((_, count) => [{ id: count }]);
  const source = { ...WINDOW, mode: "polling", interval: "1h", end_date: "2026-06-01T01:30:00Z" };
  await world.run(source);
  if (isOlder) await forgetRange(world);
  for (const from of ["2026-05-01", "2026-05-01T00:00:00Z"]) await operate(world, world.config(source), back(from));
  expect(world.requests.slice(2).map(({ query }) => query)).toEqual([
    { from: "2026-05-01T00:00:00Z", to: "2026-05-31T23:00:00Z" },
  ]);
  expect(await world.ids()).toEqual([1, 2, 3]);
});

test("what has no back-fill says why", async () => {
  const refusal = async (source, from, hasRun = true) => {
    const world = await apiWorld(() => rows(2));
    if (hasRun) await world.run(source);
    const { errors, notices } = await operate(world, world.config(source), back(from));
    return errors[0]?.code ?? notices[0].message;
  };
  expect(await refusal({}, 1)).toBe("BACKFILL_UNSUPPORTED");
  expect(await refusal({ query: { from: "${window.start}" }, window_start: "2026-05-01" }, "2026-01-01")).toBe(
    "BACKFILL_UNSUPPORTED",
  );
  expect(await refusal(byId(), 1)).toContain("has read all that the API had");
  expect(await refusal(byId(2), "2026-01-01")).toBe("FROM_INVALID");
  expect(await refusal(byId(2), 1, false)).toBe("NOTHING_READ_YET");
  const uploads = await newWorld();
  expect(codes((await operate(uploads, uploads.config(), back(1))).errors)).toEqual(["BACKFILL_UNSUPPORTED"]);
});

test("a back-fill that failed goes on from its last page, and one that hit max_requests from there", async () => {
  let failsAt;
  const world = await apiWorld(({ query }) => {
    const id = Number(query.since) + Number(query.page) - 1;
    return id === failsAt ? reply(403) : id <= 60 ? [{ id }] : [];
  });
  const source = (max_requests) => byId(59, { pagination: { type: "page", max_requests } });
  await world.run(source());
  failsAt = 25;
  expect(await operate(world, world.config(source()), back(1))).toMatchObject({ state: "failed" });
  failsAt = undefined;
  world.requests.length = 0;
  expect(codes((await operate(world, world.config(source(40)), back(1))).errors)).toEqual(["API_REQUEST_CAP"]);
  expect(await world.ids()).toEqual([59, 60]);
  await operate(world, world.config(source(40)), back(1));

  expect(await world.ids()).toEqual([59, 60, ...upTo(58, 1)]);
  expect(world.requests.map(({ query }) => Number(query.page))).toEqual(upTo(41, 21));
  await expectTidy(world);
});

test("a back-fill that crashes at any write stores each record once", async () => {
  await crashAtEveryWrite(async (dying) => {
    const world = await apiWorld(({ query }) => rows(4).filter(({ id }) => id >= Number(query.since)));
    await world.run(byId(3));
    await operate(world, world.config(byId(3)), back(1), { store: dying(world) });
    const hasBegun = (await world.log()).some(({ type }) => type === "pending");
    world.clock.time += 3_600_000;
    await world.run(byId(3));
    expect(await world.ids()).toEqual(hasBegun ? [3, 4, 1, 2] : [3, 4]);
    await operate(world, world.config(byId(3)), back(1));
    expect(await world.ids()).toEqual([3, 4, 1, 2]);
    await expectTidy(world);
  });
});

withServers(["postgres"], "a table", () => {
  test("goes back below the bound of `where`, in several files, and its live position stays", async () => {
    const world = await tableWorld();
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 12) n");
    const source = { where: { rev: { greater_than: 10 } }, batch_size: 2 };
    const config = world.config({ ...source, mode: "polling" });
    await world.run(source);
    await world.sql("INSERT INTO t VALUES (13, 13)");
    expect(codes((await operate(world, config, back("june"))).errors)).toEqual(["FROM_INVALID"]);
    for (const from of [6, 6, 9, 5]) expect((await operate(world, config, back(from))).errors).toEqual([]);
    await world.run(source);
    expect(await world.ids()).toEqual([11, 12, 6, 7, 8, 9, 10, 5, 13]);

    // A wider `where` finds the rows above the low watermark by itself.
    const wider = { where: { rev: { at_least: 3 } } };
    await operate(world, config, { type: "rebuild" });
    expect(await world.ids()).toEqual(upTo(9, 5));
    await world.run(wider, { on_change: "continue" });
    await operate(world, world.config(wider), back(1));
    expect((await world.ids()).sort((a, b) => a - b)).toEqual(upTo(13, 1));
    await expectTidy(world);
  });
});

withServers(["kafka"], "a topic", () => {
  test.each([false, true])("goes back before its first offsets (an older store: %s)", async (isOlder) => {
    const world = await topicWorld({ partitions: 2 });
    await world.produce(numbered(3), "-p", "0");
    await world.produce(numbered(2, 3), "-p", "1");
    await world.run({ start: "latest" });
    await world.produce(numbered(1, 5), "-p", "0");
    await world.run({ start: "latest" });
    if (isOlder) await forgetRange(world);
    await world.produce(numbered(1, 6), "-p", "0");

    const endless = world.config({ start: "latest", until: undefined });
    expect(await operate(world, endless, back("earliest"))).toMatchObject({ errors: [], counts: { written: 5 } });
    expect(codes((await operate(world, endless, back("2020-01-01"))).notices)).toEqual(["NOTHING_NEW"]);
    expect(await world.groupOffsets()).toEqual([4, 2]);
    await world.run({ start: "latest" }, {}, { clock: hoursLater(1) });
    expect((await world.numbers()).sort()).toEqual(upTo(7));
    await expectTidy(world);
  });
});
