import { describe, expect, test } from "vitest";
import { runOnSchedule, runOperation, runPipeline } from "../../src/index.js";
import { unwatched } from "../../src/inspect/sample.js";
import { verify } from "../../src/inspect/verify.js";
import { planOf } from "../../src/lifecycle/changes/plan.js";
import { dryRunOperation } from "../../src/pipeline/operations.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { apiWorld, reply } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { serviceWorld } from "../support/service.js";
import { codes, csvOf, hoursLater, newWorld, scratchFile } from "../support/world.js";

const incremental = { cursor_path: "id", param: "since", initial: 10, lookback: 2 };
const windowed = { query: { from: "${window.start}" }, window_start: "2026-05-01" };
const CONTINUE = { on_change: "continue" };

const planIn = async ({ store, id }, config) => planOf(config, await CommitLog.open(store, id), new Date());

/** An API with the ids 1 to `table.last`, which honours `since`. */
async function countingWorld(options) {
  const table = { last: 14, isDown: false };
  const world = await apiWorld(({ query }) => {
    if (table.isDown) return reply(404);
    const all = Array.from({ length: table.last }, (_, i) => ({ id: i + 1, even: i % 2 === 1 }));
    return all.filter(({ id }) => id >= Number(query.since ?? 0));
  }, options);
  return { ...world, table, plan: (source, rest) => planIn(world, world.config(source, rest)) };
}

describe("an API's edit", () => {
  const edited = (edit) => [{ incremental: { ...incremental, ...edit } }];

  test.each([
    ["filter", [{ incremental }, { filter: "even" }], [{ incremental }]],
    ["filter", [{ incremental }, { filter: "even" }], [{ incremental }, { filter: "id > 0" }]],
    ["source.url", [{ incremental }], (url) => [{ incremental, url: `${url}/other` }]],
    ["source.query", [{ incremental, query: { assignee: "ann" } }], [{ incremental, query: { assignee: "bo" } }]],
    ["source.headers", [{ incremental }], [{ incremental, headers: { "X-Tenant-Id": "2" } }]],
    ["source.incremental.initial", [{ incremental }], edited({ initial: 9 })],
    ["source.incremental.initial", [{ incremental }], edited({ initial: undefined })],
    ["source.incremental.lookback", [{ incremental }], edited({ lookback: 5 })],
    ["source.incremental.lookback", edited({ lookback: undefined }), [{ incremental }]],
    ["source.incremental.cursor_path", [{ incremental }], edited({ cursor_path: "rev" })],
    ["source.window_start", [windowed], [{ ...windowed, window_start: "2026-04-01" }]],
    ["source.incremental", [{}], [{ incremental }]],
    ["source.incremental", [{ incremental }], [{}, { output: { mode: "replace" } }]],
    ["source.incremental", [{}, { output: { mode: "replace" } }], [{ incremental }]],
    ["${window.start}", [{}], [windowed]],
    ["key", [{ incremental }, { key: ["even"] }], [{ incremental }, { key: ["id"] }]],
  ])("of %s is refused before any request (%#)", async (key, before, edit) => {
    const world = await countingWorld();
    const after = typeof edit === "function" ? edit(world.url) : edit;
    await world.run(...before);
    const stored = await world.harvest();
    const plan = await world.plan(...after);
    const receipt = await world.run(...after);
    expect(plan).toMatchObject({ action: "refuse", edits: [{ keys: [key] }] });
    expect(receipt).toMatchObject({ state: "failed", errors: [{ code: "CONFIG_CHANGED" }] });
    expect(receipt.errors[0].message).toContain(key);
    expect(receipt.errors[0].hint).toMatch(/"continue".*"rebuild"/);
    expect(world.requests).toHaveLength(1);
    expect(await world.harvest()).toEqual(stored);
    expect((await world.run(...before)).state).toBe("completed");
  });

  test("of credentials, time-outs, page sizes and rates never asks, and none of them is stored", async () => {
    const world = await countingWorld();
    const source = (secret, size) => ({
      url: `${world.url}/items?site=north&api_key=${secret}&per_page=${size}`,
      query: { accessToken: secret, limit: size },
      headers: { "X-Account-Key": secret },
      auth: { type: "bearer", token: secret },
      timeout: `${size}s`,
      rate_limit: { requests: size },
      incremental,
    });
    await world.run(source("first-s3cret", 50));
    world.table.last = 15;
    const receipt = await world.run(source("second-s3cret", 60), { schedule: { cron: "0 3 * * *" } });
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 1 }, notices: [] });
    expect(await world.everything()).not.toMatch(/s3cret|north/);
  });

  test("of a later start or a shorter look-back goes ahead, and so does a return to the start that was read", async () => {
    const world = await countingWorld();
    const states = [];
    for (const edit of [{}, { initial: 12 }, { initial: 10 }, { lookback: 1 }, { initial: 9, lookback: 1 }])
      states.push((await world.run(...edited(edit))).state);
    expect(states).toEqual(["completed", "completed", "completed", "completed", "failed"]);
    expect(await world.ids()).toEqual([10, 11, 12, 13, 14]);
  });

  test("asks nothing while there is no record and no position, or no position is kept", async () => {
    const world = await countingWorld();
    expect((await world.run(...edited({ initial: 100 }))).counts.written).toBe(0);
    expect((await world.run({ incremental, query: { site: 1 } })).counts.written).toBe(5);

    const snapshots = await countingWorld();
    const replace = { output: { mode: "replace" }, key: ["id"] };
    await snapshots.run({}, { ...replace, filter: "even" });
    const receipt = await snapshots.run({ query: { site: 1 } }, { ...replace, fields: ["id"] });
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 14 }, notices: [] });
  });

  test("is refused when the filter has passed over every record, since the cursor has moved", async () => {
    const world = await countingWorld();
    await world.run({ incremental }, { filter: "id > 99" });
    expect(codes((await world.run({ incremental })).errors)).toEqual(["CONFIG_CHANGED"]);
  });

  test.each([{ fields: ["id"] }, { output: { format: "jsonl" } }, { transform: "{'id': id}" }, { filter: "id > 0" }])(
    "of only the shape, %j, goes ahead and is told once",
    async (edit) => {
      const world = await countingWorld();
      await world.run({ incremental });
      world.table.last = 15;
      expect(await world.plan({ incremental }, edit)).toMatchObject({ action: "run", edits: [{ effect: "reshape" }] });
      const receipt = await world.run({ incremental }, edit);
      expect(receipt).toMatchObject({ state: "completed", notices: [{ code: "EARLIER_FILES_DIFFER" }] });
      expect(receipt.notices[0].message).toContain(Object.keys(edit)[0]);
      expect(codes((await world.run({ incremental }, edit)).notices)).toEqual(["NOTHING_NEW"]);
      expect(await world.ids()).toEqual([10, 11, 12, 13, 14, 15]);
    },
  );

  test("under continue goes on from the cursor, and is the baseline only once a poll has succeeded", async () => {
    const world = await countingWorld();
    const longer = edited({ lookback: 9 })[0];
    await world.run({ incremental });
    world.table.isDown = true;
    expect((await world.run(longer, CONTINUE)).state).toBe("failed");
    Object.assign(world.table, { isDown: false, last: 15 });
    expect(codes((await world.run(longer)).errors)).toEqual(["CONFIG_CHANGED"]);
    expect(codes((await world.run(longer, CONTINUE)).notices)).toEqual(["CONFIG_CONTINUED"]);
    expect(world.requests.at(-1).query.since).toBe("12");
    expect((await world.run(longer)).state).toBe("completed");
    expect(await world.ids()).toEqual([10, 11, 12, 13, 14, 15]);
  });

  test("under rebuild replaces all output, once", async () => {
    const world = await countingWorld();
    await world.run({ incremental }, { filter: "even" });
    expect((await world.plan({ incremental }, { on_change: "rebuild" })).action).toBe("rebuild");
    expect((await world.run({ incremental }, { on_change: "rebuild" })).state).toBe("completed");
    expect(await world.run({ incremental })).toMatchObject({ state: "completed", files: [] });
    expect(await world.ids()).toEqual([10, 11, 12, 13, 14]);
  });

  test("of an earlier start goes ahead once a back-fill has read from there, which no other edit does", async () => {
    const world = await countingWorld();
    const [earlier] = edited({ initial: 8 });
    const backfill = (source) =>
      runOperation(
        world.id,
        { type: "backfill", from: "8" },
        { settings: world.settings, config: world.config(source) },
      );
    await world.run({ incremental });
    const context = unwatched({ ...world, signal: new AbortController().signal }, () => undefined);
    const dryRun = (source) =>
      dryRunOperation(world.id, { type: "backfill", from: "8" }, { ...context, config: world.config(source) });
    const otherSite = { ...earlier, query: { site: 2 } };
    await expect(dryRun(otherSite)).rejects.toMatchObject({ code: "CONFIG_CHANGED" });
    expect(codes((await backfill(otherSite)).errors)).toEqual(["CONFIG_CHANGED"]);
    expect((await dryRun(earlier)).effects).toEqual([expect.stringContaining("adds those records")]);
    expect((await backfill(earlier)).counts.written).toBe(2);
    expect((await world.run(earlier)).state).toBe("completed");
    expect((await world.plan(...edited({ initial: 7 }))).action).toBe("refuse");
  });

  test("ends a schedule at once", async () => {
    const world = await countingWorld();
    await world.run({ incremental }, { filter: "even" });
    const receipts = [];
    await runOnSchedule(world.config({ incremental }, { schedule: { cron: "0 3 * * *" } }), {
      settings: world.settings,
      signal: new AbortController().signal,
      onReceipt: (receipt) => receipts.push(receipt),
    });
    expect(receipts).toMatchObject([{ state: "failed", errors: [{ code: "CONFIG_CHANGED" }] }]);
  });

  test("is not judged in a store that has no baseline, which takes the next config", async () => {
    const world = await countingWorld();
    await world.run({ incremental }, { filter: "even" });
    for (const { key } of await world.store.list(`state/${world.id}/log/`)) {
      const { facts, ...entry } = JSON.parse(await world.store.get(key));
      await world.store.put(key, [Buffer.from(JSON.stringify(entry))]);
    }
    expect((await world.plan({ incremental })).effects).toEqual([expect.stringContaining("baseline")]);
    expect((await world.run({ incremental }, { filter: "id > 0" })).state).toBe("completed");
    expect(codes((await world.run({ incremental })).errors)).toEqual(["CONFIG_CHANGED"]);
  });

  test("becomes the baseline together with the position, whichever write a run dies at", async () => {
    await crashAtEveryWrite(async (dying) => {
      const world = await countingWorld();
      await world.run({ incremental }, { filter: "even" });
      world.table.last = 15;
      await world.run({ incremental }, CONTINUE, { store: dying(world) }).catch(() => undefined);
      const next = await world.run({ incremental }, {}, { clock: hoursLater(1) });
      expect(next.state === "completed").toBe((await world.ids()).includes(15));
      await world.run({ incremental }, CONTINUE, { clock: hoursLater(2) });
      expect(await world.ids()).toEqual([10, 12, 14, 15]);
      expect((await verify(world.store, world.id)).problems).toEqual([]);
    });
  });

  test("of a paused run that wakes after it was displaced does not become the baseline", async () => {
    const world = await countingWorld();
    const filtered = [{ incremental }, { filter: "even" }];
    await world.run(...filtered);
    let entries = 0;
    const store = gatedStore(world.settings, async (step) => {
      if (/^before create .*\/log\//.test(step) && ++entries === 2)
        await world.run(...filtered, { clock: hoursLater(1) });
    });
    expect(codes((await world.run({ incremental }, CONTINUE, { store })).errors)).toContain("RUN_DISPLACED");
    expect((await world.plan({ incremental })).action).toBe("refuse");
  });
});

test("another type of source is refused, for a run and for a retry, and no file is uploaded", async () => {
  const world = await countingWorld();
  const { settings, id } = world;
  const files = { id, source: { type: "file", format: "csv" } };
  await runPipeline(files, { settings, files: [scratchFile("a.csv", csvOf(2))] });
  expect((await world.run({ incremental })).errors[0].message).toContain("source.type");
  expect(codes((await retryRejects(world.config(), { settings })).errors)).toEqual(["CONFIG_CHANGED"]);
  expect((await world.run({ incremental }, CONTINUE)).counts.written).toBe(5);
  const back = await runPipeline(files, { settings, files: [scratchFile("b.csv", csvOf(2))] });
  expect(codes(back.errors)).toEqual(["CONFIG_CHANGED"]);
  expect(Object.keys(await world.contents(`upload/${id}/`))).toEqual(["a.csv"]);
});

test("a plan names the uploads that are converted again and the new targets, and changes nothing", async () => {
  const world = await newWorld();
  for (const name of ["a.csv", "b.csv", "c.csv"]) await world.upload(name, csvOf(2, name));
  await world.run();
  await world.store.remove(`upload/${world.id}/c.csv`);
  const before = await world.contents("");
  const plan = await planIn(world, world.config({ fields: ["id"], publish: [{ type: "kafka", topic: "out" }] }));
  expect(plan).toMatchObject({ action: "run", edits: [] });
  expect(plan.effects).toEqual([
    "fields changed.",
    expect.stringContaining('converts 2 files again ("a.csv", "b.csv")'),
    expect.stringContaining("1 file that is no longer among the uploads"),
    expect.stringContaining("kafka:out is new"),
  ]);
  expect(await world.contents("")).toEqual(before);
  expect((await planIn(world, world.config())).effects).toEqual(["Nothing is skipped, repeated or reshaped."]);
  expect((await world.run({ fields: ["id"] })).files).toHaveLength(2);
});

test("a plan says what a new retention removes, as the run then does", async () => {
  const world = await newWorld();
  await world.upload("old.csv", csvOf(3));
  await world.run({}, { clock: hoursLater(-48) });
  await world.upload("new.csv", csvOf(2));
  await world.run();
  const effectsOf = async (max_age) => (await planIn(world, world.config({ retention: { max_age } }))).effects;
  expect(await effectsOf("3d")).toEqual([expect.stringContaining("No data file is that old")]);
  expect(await effectsOf("1d")).toEqual([expect.stringContaining("removes 1 data file with 3 records")]);
  await world.run({ retention: { max_age: "1d" } });
  expect(await world.lines()).toHaveLength(2);
});

test("the command line shows a plan, and exits 2 for a refused edit", async () => {
  const world = await countingWorld();
  await world.run({ incremental }, { filter: "even" });
  const file = world.configFile({ incremental });
  const plan = await harvester(["plan", file, "--json"], world.env);
  expect(plan.status).toBe(0);
  expect(JSON.parse(plan.stdout)).toMatchObject({ action: "refuse", edits: [{ keys: ["filter"], effect: "skip" }] });
  for (const config of [file, world.configFile({ incremental }, { schedule: { cron: "0 3 * * *" } })]) {
    const run = await harvester(["run", config], world.env);
    expect(run.status).toBe(2);
    expect(run.stdout + run.stderr).toContain("filter was removed");
  }
});

test("PUT refuses an edit with 409, and its dry run stores nothing", async () => {
  const { url } = await countingWorld();
  const world = await serviceWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
  const source = { type: "api", url, incremental };
  await world.ok(`PUT ${world.at}`, { source, filter: "even" });
  await world.run(world.id);
  expect(await world.call(`PUT ${world.at}`, { source })).toMatchObject({
    status: 409,
    json: { code: "CONFIG_CHANGED" },
  });
  expect(await world.ok(`PUT ${world.at}?dry_run=true`, { source, ...CONTINUE })).toMatchObject({
    action: "continue",
    edits: [{ keys: ["filter"] }],
  });
  expect((await world.ok(`GET ${world.at}`)).config.filter).toBe("even");
  expect((await world.ok(`PUT ${world.at}`, { source, ...CONTINUE })).config).toMatchObject(CONTINUE);
  expect(codes((await world.run(world.id)).notices)).toContain("CONFIG_CONTINUED");
});
