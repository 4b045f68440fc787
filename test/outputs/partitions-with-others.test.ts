import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { planOf } from "../../src/lifecycle/changes/plan.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { configOf } from "../spark/comparing.js";
import { apiWorld } from "../support/api.js";
import { localCluster } from "../support/cluster.js";
import { ANNA, erase, expectOnlyIn, jsonLines, keysHolding } from "../support/erasing.js";
import { rabbitExchange } from "../support/events.js";
import { crashAtEveryWrite, gatedStore, tcpProxy } from "../support/faults.js";
import { topicWorld, upTo } from "../support/kafka.js";
import { by, DAY, idsByFolder, SITE } from "../support/partitions.js";
import { placesOf } from "../support/removal.js";
import { expectTidy, operate } from "../support/side-track.js";
import { codes, hoursLater, newWorld, onBothStores, withServers } from "../support/world.js";

const BY_SITE = { output: { partition_by: [SITE] } };
const BY_ID = { incremental: { cursor_path: "id", param: "since" } };
const inTurn = (count, sites, more) => upTo(count).map((id) => ({ id, site: `s${id % sites}`, ...more }));
const bySite = (count, sites) =>
  Object.fromEntries(upTo(sites).map((site) => [`site=s${site}`, upTo(count).filter((id) => id % sites === site)]));
const since = (records) => (request) => records.filter(({ id }) => id >= Number(request.query.since ?? 0));
const later = { clock: hoursLater(1) };

test("a stream that is killed at any write stores each record once, and a late one in its own day", async () => {
  await crashAtEveryWrite(async (dying) => {
    const records = [{ id: 1, ts: "2026-06-13" }];
    const world = await apiWorld(since(records));
    const byDay = { output: { partition_by: [DAY] } };
    await world.run(BY_ID, byDay);
    records.push({ id: 2, ts: "2026-06-14" }, { id: 3, ts: "2026-06-13" }, { id: 4, ts: "2026-06-14" });
    await world.run(BY_ID, byDay, { store: dying(world) }).catch(() => undefined);
    await world.run(BY_ID, byDay, later);
    expect(await idsByFolder(world)).toEqual({ "day=2026-06-13": [1, 3], "day=2026-06-14": [2, 4] });
    await expectTidy(world);
  });
});

onBothStores("more records than memory holds", (kind) => {
  test("give one file for each partition, also for one that is larger than memory itself", async () => {
    const world = await newWorld(kind);
    const text = "x".repeat(20_000);
    const records = upTo(3600).map((id) => ({ id, site: id % 2 ? "large" : `s${id % 60}`, text }));
    await world.upload("a.jsonl", records.map((record) => JSON.stringify(record)).join("\n"));
    expect((await world.run(by([SITE]))).totals.files).toBe(31);
    const expected = {};
    for (const { id, site } of records) (expected[`site=${site}`] ??= []).push(id);
    expect(await idsByFolder(world)).toEqual(expected);
    await expectTidy(world);
  });
});

test("a very large file goes on from its spills, and its lineage has no number twice", async () => {
  const world = await newWorld();
  const config = by([SITE], { output: { part_size: "20KB", lineage: true } }, { type: "very-large-file" });
  await world.uploadLarge("a.jsonl", jsonLines(...inTurn(1000, 20)));
  let entries = 0;
  const store = gatedStore(world.settings, (step) => {
    if (/^before create .*\/log\//.test(step)) entries++;
    if (entries > 5) throw new Error("the process is dead");
  });
  await world.run(config, { store }).catch(() => undefined);
  expect((await world.run(config, later)).totals.files).toBe(20);
  expect(await idsByFolder(world)).toEqual(bySite(1000, 20));
  const records = (await world.lines()).map((line) => JSON.parse(line)).sort((a, b) => a.id - b.id);
  expect(new Set(records.map(({ _harvester }) => _harvester.run_id)).size).toBe(2);
  expect(records.filter((one, i) => i > 0 && one._harvester.sequence <= records[i - 1]._harvester.sequence)).toEqual(
    [],
  );
  await expectTidy(world);
});

test("the ranges of a file on Spark keep their order in each partition", async () => {
  const world = await newWorld();
  const cluster = localCluster(world.settings);
  await world.uploadLarge("a.jsonl", jsonLines(...inTurn(6000, 3)));
  expect((await world.run(configOf("spark", "json", BY_SITE), { cluster })).errors).toEqual([]);
  expect(cluster.orders.filter(({ range }) => range).length).toBeGreaterThan(1);
  expect(await idsByFolder(world)).toEqual(bySite(6000, 3));
  await expectTidy(world);
});

test("a stream's pages, events, back-fill, edit, rebuild, removal and retention", async () => {
  const world = await apiWorld(since(inTurn(8, 2)));
  const source = { incremental: { ...BY_ID.incremental, initial: 4 } };
  const ready = [];
  const onEvent = ({ type, data }) =>
    type === "file.ready" && ready.push([data.key.split("/")[2], data.part, data.parts]);
  await world.run(source, BY_SITE, { onEvent });
  expect(ready).toEqual([
    ["site=s0", 1, 2],
    ["site=s1", 2, 2],
  ]);
  await operate(world, world.config(source, BY_SITE), { type: "backfill", from: "0" });
  expect(await idsByFolder(world)).toEqual({ "site=s0": [4, 6, 0, 2], "site=s1": [5, 7, 1, 3] });

  const renamed = { output: { partition_by: [{ ...SITE, name: "depot" }] }, retention: { max_age: "1d" } };
  const config = world.config(source, renamed);
  const plan = await planOf(config, await CommitLog.open(world.store, world.id), new Date());
  expect(plan.edits).toMatchObject([{ keys: ["output.partition_by"], effect: "reshape" }]);
  expect((await operate(world, config, { type: "rebuild" })).errors).toEqual([]);
  expect(await idsByFolder(world)).toEqual({ "depot=s0": [0, 2, 4, 6], "depot=s1": [1, 3, 5, 7] });

  const folders = () => readdirSync(join(world.store.location, "harvest", world.id));
  await operate(world, config, { type: "remove", names: [Object.keys(await world.harvest())[0]] });
  expect(folders()).toEqual(["depot=s1"]);
  world.clock.time += 25 * 3_600_000;
  await world.run(source, renamed);
  expect(folders()).toEqual([]);
  await expectTidy(world);
});

test("uploads are rebuilt into partitions, one with no records too", async () => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines(...inTurn(4, 2)));
  await world.upload("b.json", "[]");
  await world.run({ source: { format: "json" } });
  expect((await operate(world, world.config(by([SITE])), { type: "rebuild" })).errors).toEqual([]);
  expect(Object.keys(await world.harvest())).toHaveLength(2);
  expect(await idsByFolder(world)).toEqual(bySite(4, 2));
  await expectTidy(world);
});

test('mode "replace" empties the partitions that the new reply lacks', async () => {
  let records = inTurn(3, 3);
  const world = await apiWorld(() => records);
  const replacing = { output: { partition_by: [SITE], mode: "replace" } };
  await world.run({}, replacing);
  records = inTurn(2, 1);
  await world.run({}, replacing);
  expect(await idsByFolder(world)).toEqual({ "site=s0": [0, 1] });
  records = [];
  await world.run({}, replacing);
  expect(await world.harvest()).toEqual({});
  await expectTidy(world);
});

const BOB = "bob@example.org";
const PEOPLE = [ANNA, BOB, "carl@example.org"].map((site, id) => ({ id, site }));

test("an erased value leaves the partitions of an upload, one after another", async () => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines(...PEOPLE));
  await world.run(by([SITE]));
  for (const value of [PEOPLE[2].site, BOB]) {
    expect((await erase(world, "site", [value])).errors).toEqual([]);
    await expectOnlyIn(world, value, ["a.json"]);
  }
  expect(readdirSync(join(world.store.location, "harvest", world.id))).toEqual([`site=${ANNA}`]);
});

test("an erase that is killed at any write leaves its value in no key of a stream", async () => {
  await crashAtEveryWrite(async (dying) => {
    const world = await apiWorld(since(PEOPLE));
    await world.run(BY_ID, BY_SITE);
    await erase(world, "site", [ANNA], { store: dying(world) }).catch(() => undefined);
    expect((await erase(world, "site", [ANNA], later)).errors).toEqual([]);
    expect([...(await keysHolding(world, ANNA)), ...(await placesOf(world, ANNA))]).toEqual([]);
    expect(await world.ids()).toEqual([1, 2]);
    await expectTidy(world);
  }, 2);
});

test("compaction joins files within their partition, and an erase finds the joined file's name", async () => {
  const records = [];
  const world = await apiWorld(since(records));
  const compacting = { output: { partition_by: [SITE], compact_after: "1h" } };
  for (const round of upTo(4)) {
    records.push({ id: 2 * round, site: ANNA }, { id: 2 * round + 1, site: BOB });
    await world.run(BY_ID, compacting);
  }
  world.clock.time += 5 * 3_600_000;
  await world.run(BY_ID, compacting);
  expect(Object.keys(await world.harvest())).toHaveLength(2);
  expect(await idsByFolder(world)).toEqual({ [`site=${ANNA}`]: [0, 2, 4, 6], [`site=${BOB}`]: [1, 3, 5, 7] });
  await erase(world, "site", [ANNA]);
  expect(await placesOf(world, ANNA)).toEqual([]);
  await expectTidy(world);
});

withServers(["rabbitmq"], "a lagging target", () => {
  test("gets the records of every partition once, but for those of an erased one", async () => {
    const world = await apiWorld(since([...PEOPLE, ...PEOPLE.map(({ id, site }) => ({ id: id + 3, site }))]));
    const rabbit = await rabbitExchange(world.id);
    const proxy = await tcpProxy(rabbit.url);
    const settings = readSettings({ ...world.env, HARVESTER_RABBITMQ_URL: proxy.url, HARVESTER_FEEDBACK_WAIT: "0s" });
    const run = () =>
      world.run(
        BY_ID,
        { ...BY_SITE, publish: [rabbit.target] },
        { settings, broker: { publish: () => Promise.resolve(), reached: true } },
      );
    proxy.down = true;
    await run();
    await erase(world, "site", [BOB]);
    proxy.down = false;
    await run();
    expect((await rabbit.received()).map(({ body }) => JSON.parse(body).id)).toEqual([0, 3, 2, 5]);
    expect(await placesOf(world, BOB)).toEqual([]);
  });
});

withServers(["kafka"], "a topic", () => {
  test("goes on past the limit on partitions, and a retry stores the rest", async () => {
    const world = await topicWorld();
    await world.produce(inTurn(5002, 5002).map((record) => JSON.stringify(record)));
    const receipt = await world.run({}, BY_SITE);
    expect(receipt.counts).toMatchObject({ written: 5000, rejected: 2 });
    expect((await world.rejects())[0].reason).toContain("the limit of 5,000 partitions");
    const retried = await retryRejects(world.config({}, BY_SITE), { settings: world.settings });
    expect(retried.counts).toMatchObject({ written: 2, rejected: 0 });
    expect(codes(retried.errors)).toEqual([]);
    expect(await world.groupOffsets()).toEqual([5002]);
  });
});
