import { expect, test } from "vitest";
import { runPipeline } from "../../../src/index.js";
import { statusOf } from "../../../src/inspect/status.js";
import { verify } from "../../../src/inspect/verify.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { CommitLog } from "../../../src/storage/log/commit-log.js";
import { filesAfter } from "../../../src/storage/log/stored-files.js";
import { apiWorld, rows } from "../../support/api.js";
import { gatedStore } from "../../support/faults.js";
import { codes, fakeClock, hoursLater, newWorld } from "../../support/world.js";

const pagesOf = async (world) => (await world.store.list(`state/${world.id}/index/`)).map(({ key }) => key);

/** The store, with a list of the keys that are read whole. */
function watched(store) {
  const reads = [];
  const get = (key) => (reads.push(key), store.get(key));
  return { reads, store: Object.assign(Object.create(store), { get }) };
}

async function allFiles(store, id, limit) {
  const listed = [];
  for (let last = { commit: 0, key: "" }; last; last = listed.at(-1)) {
    const page = await filesAfter(await CommitLog.open(store, id), last.commit, last.key, limit);
    listed.push(...page.map(({ file }) => file));
    if (page.length < limit) break;
  }
  return listed.map(({ key }) => key.split("/")[2]);
}

/** 600 uploads, which fill two pages. */
async function manyUploads() {
  const world = await newWorld();
  const names = Array.from({ length: 600 }, (_, n) => `${String(n).padStart(3, "0")}.csv`);
  await Promise.all(names.map((name, n) => world.upload(name, `n\n${n}\n`)));
  // With a clock that stands still, 200 files share each commit.
  await world.run({}, { clock: fakeClock() });
  // These runs take the log past a checkpoint.
  await world.run();
  await world.run();
  expect(await pagesOf(world)).toHaveLength(2);
  return { ...world, names };
}

test("a pipeline with many uploads is opened without their pages, and finds each of them when it must", async () => {
  const world = await manyUploads();
  const { reads, store } = watched(world.store);
  expect(await statusOf(store, world.id)).toMatchObject({ files: 600, records: 600 });

  const { head } = (await CommitLog.open(store, world.id)).state;
  await world.upload("new.csv", "n\n600\n");
  await world.run({}, { store, only: "new.csv", newSince: head });
  expect(reads.filter((key) => key.includes("/index/"))).toEqual([]);

  // An upload that a run of the whole pipeline took first is not stored again, though it has gone into a page since.
  expect(codes((await world.run({}, { only: "000.csv", newSince: 0 })).notices)).toEqual(["NOTHING_NEW"]);

  const pages = await pagesOf(world);
  await world.upload("007.csv", "n\n-1\n-2\n");
  expect((await world.run()).files).toMatchObject([{ key: `harvest/${world.id}/007.csv.json` }]);
  expect((await pagesOf(world)).filter((key) => !pages.includes(key))).toHaveLength(1);
  expect(await pagesOf(world)).toHaveLength(2);
  expect(await statusOf(world.store, world.id)).toMatchObject({ files: 601, records: 602 });
  const expected = [...world.names.filter((name) => name !== "007.csv"), "new.csv", "007.csv"];
  expect(await allFiles(world.store, world.id, 170)).toEqual(expected.map((name) => `${name}.json`));
  expect(await verify(world.store, world.id)).toMatchObject({ records: 602, problems: [] });

  // The log stands in for pages that are gone, and a run writes them again.
  await world.store.removeAll(`state/${world.id}/index/`);
  expect(await world.lines()).toHaveLength(602);
  expect(await allFiles(world.store, world.id, 1000)).toHaveLength(601);
  expect(codes((await world.run()).notices)).toEqual(["NOTHING_NEW"]);
  expect(await pagesOf(world)).toHaveLength(2);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
});

test("a stream's files and rejects are listed from pages, also after a retry and a replace", async () => {
  const world = await apiWorld((_, n) => [{ id: n }, { id: `${n}` }]);
  const contract = { properties: { id: { type: "integer" } } };
  await world.run({ mode: "polling", end_date: "2026-06-01T04:30:00Z" }, { contract });
  expect(await pagesOf(world)).toHaveLength(2);
  const { reads, store } = watched(world.store);
  expect(await filesAfter(await CommitLog.open(store, world.id), 0, "", 1)).toMatchObject([{ file: { commit: 2 } }]);
  expect(reads.length).toBeLessThan(13);

  const config = { id: world.id, source: { type: "api", url: world.url } };
  expect((await retryRejects(config, { settings: world.settings })).counts.written).toBe(270);
  expect(await statusOf(world.store, world.id)).toMatchObject({ files: 540, records: 540, rejects: 0 });
  expect(new Set(await allFiles(world.store, world.id, 100)).size).toBe(540);

  await runPipeline({ ...config, output: { mode: "replace" } }, { settings: world.settings });
  expect(await pagesOf(world)).toEqual([]);
  expect(await verify(world.store, world.id)).toMatchObject({ files: 1, records: 2, problems: [] });
});

const WINDOWED = {
  mode: "polling",
  window_start: "2026-05-31",
  query: { from: "${window.start}", to: "${window.end}" },
};
const BY_CURSOR = { mode: "polling", incremental: { cursor_path: "id" } };

test("polls that bring nothing leave no object, and their records are still counted", async () => {
  const seen = [];
  const world = await apiWorld(async (_, n) => {
    if (n === 150) seen.push(await statusOf(world.store, world.id), (await world.log()).length);
    return rows(1, n < 200 ? 1 : 2);
  });
  const receipt = await world.run({ ...BY_CURSOR, end_date: "2026-06-01T05:00:00Z" });

  expect(seen).toMatchObject([{ records: 1, last_success_at: "2026-06-01T02:28:00.000Z" }, 2]);
  expect(receipt).toMatchObject({ state: "completed", counts: { read: 300, written: 2, skipped: 298 } });
  expect((await world.store.list("")).length).toBeLessThan(15);
  expect((await CommitLog.open(world.store, world.id)).state.lifetime).toMatchObject(receipt.counts);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
});

test("an empty reply replaces the records once, and not at every poll", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? rows(1) : []));
  const receipt = await world.run(
    { mode: "polling", end_date: "2026-06-01T00:20:00Z" },
    { output: { mode: "replace" } },
  );
  expect(receipt.files.map(({ records }) => records)).toEqual([1, 0]);
  expect((await world.log()).map(({ type }) => type)).toEqual(["claim", "commit", "commit", "finish"]);
});

test("after a kill, the window goes on from the last empty poll", async () => {
  let isDead = false;
  const world = await apiWorld((_, n) => ((isDead = n === 6), n === 1 ? rows(1) : []));
  const store = gatedStore(world.settings, () => isDead && Promise.reject(new Error("the process is dead")));
  await world.run(WINDOWED, {}, { store });
  world.clock.time += 3_600_000;
  await world.run({ ...WINDOWED, mode: "once" });
  expect(world.requests.at(-1).query.from).toBe("2026-06-01T00:04:00Z");
  expect((await verify(world.store, world.id)).problems).toEqual([]);
});

test("an idle run that has been displaced stops at its next poll, and what it wrote then is not believed", async () => {
  const world = await apiWorld(async (_, n) => {
    if (n === 3) await world.run({ ...WINDOWED, mode: "once" }, {}, { clock: hoursLater(0) });
    return n === 4 ? rows(1) : [];
  });
  expect(codes((await world.run(WINDOWED)).errors)).toEqual(["RUN_DISPLACED"]);
  expect(await statusOf(world.store, world.id)).toMatchObject({ state: "completed", records: 1 });
  await world.run({ ...WINDOWED, mode: "once" }, {}, { clock: hoursLater(1) });
  expect(world.requests[4].query.from).toBe(world.requests[3].query.to);
});
