import { expect, test } from "vitest";
import { batchHistory, hasTakenOutBatches } from "../../src/lifecycle/removed.js";
import { dryRunOperation } from "../../src/pipeline/operations.js";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { apiWorld, rows } from "../support/api.js";
import { rabbitExchange } from "../support/events.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { expectSound, namesUnder, operate, pauseAtEveryWrite, removalEvents, uploadsOf } from "../support/removal.js";
import { sftpWorld } from "../support/sftp.js";
import { codes, csvOf, hoursLater, newWorld, onBothStores, withServers } from "../support/world.js";

const remove = (world, names, options) => operate(world, { type: "remove", names }, options);
const WITH_REJECT = "id,name\n1,a\n2,a,extra\n";
const B = ['{"id":1,"name":"b1"}'];

async function harvested(kind) {
  const world = await newWorld(kind);
  await world.upload("a.csv", WITH_REJECT);
  await world.upload("b.csv", csvOf(1, "b"));
  await world.run();
  return world;
}

onBothStores("remove", (kind) => {
  test("takes back an upload with its output and rejects, and the same bytes uploaded anew return", async () => {
    const world = await harvested(kind);
    const impact = await dryRunOperation(
      world.id,
      { type: "remove", names: ["a.csv"] },
      { ...world, config: undefined },
    );
    expect(impact).toMatchObject({ files: 1, records: 1, rejects: 1 });
    const { removed, onEvent } = removalEvents();
    expect(await remove(world, ["a.csv"], { onEvent })).toMatchObject({ state: "completed", operation: "remove" });
    expect(removed).toEqual([[`harvest/${world.id}/a.csv.json`, "removed"]]);
    await world.run({ output: { format: "jsonl" } });
    expect([await world.lines(), await world.rejects(), await uploadsOf(world)]).toEqual([B, [], ["b.csv"]]);

    await world.upload("a.csv", WITH_REJECT);
    expect((await world.run()).counts).toMatchObject({ written: 2, rejected: 1 });
    expect(Object.keys(await world.harvest())).toContain("a.csv.g2.json");
    await expectSound(world);
  });
});

test("a data file that was deleted by hand is mended, and no edit brings it back", async () => {
  const world = await harvested();
  await world.store.remove(`harvest/${world.id}/a.csv.json`);
  await expect(world.lines()).rejects.toMatchObject({ hint: expect.stringContaining("harvester remove") });
  await remove(world, ["a.csv.json"]);
  expect(await world.lines()).toEqual(B);
  await world.run({ fields: ["name"] });
  expect([await world.lines(), await uploadsOf(world)]).toEqual([['{"name":"b1"}'], ["a.csv", "b.csv"]]);
  expect(await world.rejects()).toHaveLength(1);
  await expectSound(world);
});

test("an unknown name is refused before anything is done", async () => {
  const world = await harvested();
  const receipt = await remove(world, ["a.csv", "nope.csv", "../b.csv"]);
  expect(receipt.errors).toMatchObject([
    { code: "FILE_UNKNOWN", message: expect.stringContaining('"nope.csv", "../') },
  ]);
  expect([await uploadsOf(world), (await world.lines()).length]).toEqual([["a.csv", "b.csv"], 2]);
});

test("an upload that never converted no longer fails each run", async () => {
  const world = await newWorld();
  await world.upload("bad.json", '[{"a":');
  const source = { format: "json" };
  expect((await world.run({ source })).state).toBe("failed");
  await remove(world, ["bad.json"]);
  expect((await CommitLog.open(world.store, world.id)).state.health.failed_files).toEqual({});
  expect(await world.run({ source })).toMatchObject({ state: "completed", notices: [{ code: "NOTHING_NEW" }] });
});

test("a half-done upload loses its staged parts", async () => {
  const world = await newWorld();
  await world.upload("big.csv", csvOf(400));
  const store = gatedStore(world.settings, async () => {
    if ((await world.log()).some(({ type }) => type === "pending")) throw new Error("the process is dead");
  });
  await world.run({ source: { type: "very-large-file" }, output: { part_size: "1KB" } }, { store });
  await remove(world, ["big.csv"], { clock: hoursLater(1) });
  expect((await world.log()).some(({ releases }) => releases?.includes("big.csv"))).toBe(true);
  expect([await uploadsOf(world), await namesUnder(world, `staging/${world.id}/`)]).toEqual([[], []]);
});

async function polled() {
  const world = await apiWorld((_, n) => rows(1, n));
  for (let run = 0; run < 2; run++) await world.run();
  return { ...world, first: Object.keys(await world.harvest())[0] };
}

test("a stream's file is removed by its key, and a rebuild is told of it", async () => {
  const world = await polled();
  expect(hasTakenOutBatches(await CommitLog.open(world.store, world.id))).toBe(false);
  await remove(world, [`harvest/${world.id}/${world.first}`]);
  await world.run();
  expect(await world.ids()).toEqual([2, 3]);
  expect(await batchHistory(await CommitLog.open(world.store, world.id))).toMatchObject([
    { commit: Number.parseInt(world.first, 10), reason: "removed", records: 1 },
    { records: 1 },
    { records: 1 },
  ]);
  await expectSound(world);
});

test("after a crash at any write, the next run leaves an upload removed whole or not at all", async () => {
  const outcomes = new Set();
  await crashAtEveryWrite(async (dying) => {
    const world = await harvested();
    await remove(world, ["a.csv"], { store: dying(world) });
    const isCommitted = (await world.log()).some(({ facts }) => facts?.removing);
    await world.run({}, { clock: hoursLater(1) });
    const left = [await uploadsOf(world), (await world.lines()).length, (await world.rejects()).length];
    expect(left).toEqual(isCommitted ? [["b.csv"], 1, 0] : [["a.csv", "b.csv"], 2, 1]);
    outcomes.add(isCommitted);
    await expectSound(world);
  });
  expect(outcomes.size).toBe(2);
});

test("so it does for a stream's file", async () => {
  await crashAtEveryWrite(async (dying) => {
    const world = await polled();
    await remove(world, [world.first], { store: dying(world) });
    const isCommitted = (await world.log()).some(({ facts }) => facts?.lost_batches);
    world.clock.time += 3_600_000;
    await world.run();
    expect(await world.ids()).toEqual(isCommitted ? [2, 3] : [1, 2, 3]);
    await expectSound(world);
  });
});

test("a paused remove that wakes takes nothing of a later upload's output", async () => {
  await pauseAtEveryWrite(async () => {
    const world = await harvested();
    return {
      world,
      start: (store) => remove(world, ["a.csv"], { store }),
      async meanwhile() {
        await remove(world, ["a.csv"], { clock: hoursLater(1) });
        await world.upload("a.csv", csvOf(2, "new"));
        await world.run({}, { clock: hoursLater(1) });
      },
      async check(step) {
        expect(await world.lines(), step).toEqual([...B, '{"id":1,"name":"new1"}', '{"id":2,"name":"new2"}']);
        await expectSound(world);
      },
    };
  });
});

withServers(["rabbitmq"], "remove, with a target that lags", () => {
  test("sends nothing of the upload, also of a version that was kept for it, and catches up", async () => {
    const world = await newWorld();
    const exchange = await rabbitExchange(world.id);
    world.settings.rabbitmqUrl = exchange.url;
    const config = { publish: [{ ...exchange.target, exchange: "later" }] };
    await world.upload("a.csv", csvOf(1, "first"));
    await world.upload("b.csv", csvOf(1, "b"));
    await world.run(config);
    await world.upload("a.csv", csvOf(1, "second"));
    await world.run(config);
    expect(await namesUnder(world, `state/${world.id}/kept/`)).toHaveLength(1);

    await remove(world, ["a.csv"]);
    await exchange.channel.assertExchange("later", "topic");
    await exchange.channel.bindQueue("events", "later", "#");
    const receipt = await world.run(config);
    expect((await exchange.received()).map(({ body }) => body)).toEqual(B);
    expect(codes(receipt.notices)).toContain("EVENTS_REPLACED");
    expect(codes(receipt.notices)).not.toContain("PUBLISH_DELAYED");
  });
});

withServers(["sftp"], "remove, over SFTP", () => {
  test("leaves the server's file, which returns only once it changes", async () => {
    const world = await sftpWorld();
    world.put("a.csv", csvOf(1));
    await world.run();
    await remove(world, ["a.csv"]);
    await world.run({ csv: { delimiter: "," } });
    expect(await world.lines()).toEqual([]);
    world.put("a.csv", csvOf(2), 2);
    await world.run();
    expect(await world.lines()).toHaveLength(2);
    await remove(world, ["a.csv"]);
    await world.run({ after: "move" });
    expect(await world.lines()).toEqual([]);
    await expectSound(world);
  });
});
