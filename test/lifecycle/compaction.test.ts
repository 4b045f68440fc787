import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { UNIT_MS } from "../../src/lib/units.js";
import { planJoins } from "../../src/lifecycle/compaction/plan.js";
import { currentRecords } from "../../src/outputs/read-stored.js";
import { replay } from "../../src/publish/replay.js";
import { apiWorld, rows } from "../support/api.js";
import { until } from "../support/cli.js";
import { erase } from "../support/erasing.js";
import { rabbitExchange } from "../support/events.js";
import { crashAtEveryWrite, tcpProxy } from "../support/faults.js";
import { numbered, topicWorld } from "../support/kafka.js";
import { expectSound, namesUnder, operate, pauseAtEveryWrite } from "../support/removal.js";
import { codes, newWorld, onBothStores, seededRandom, withServers } from "../support/world.js";

const HOUR = { output: { compact_after: "1h" } };
/** Takes the feedback, so that no run waits for the broker that is down. */
const QUIET = { publish: () => Promise.resolve(), reached: true };
const upTo = (count) => rows(count).map(({ id }) => id);
const filesOf = (world) => namesUnder(world, `harvest/${world.id}/`);
const idsIn = (text) => [...String(text).matchAll(/"id":(\d+)/g)].map(([, id]) => Number(id));
const idsAfter = async (world, commit) => idsIn(await buffer(currentRecords(world.store, world.id, commit)));

/** Each `poll` stores the next `count` ids. */
async function polled(options) {
  let next = 1;
  let due = [];
  const world = await apiWorld(() => due.splice(0), options);
  function poll(count, rest = HOUR, runOptions) {
    due = rows(count, next);
    next += count;
    return world.run({}, rest, runOptions);
  }
  return { ...world, poll, wait: (hours) => (world.clock.time += hours * UNIT_MS.h) };
}

async function withThreeOldFiles(rest = HOUR, options, kind) {
  const world = await polled({ kind });
  for (let i = 0; i < 3; i++) await world.poll(2, rest, options?.(world));
  world.wait(2);
  return world;
}

onBothStores("compaction", (kind) => {
  test.each([{ format: "json" }, { format: "jsonl", compression: "gzip" }, { format: "parquet" }])(
    "joins old files of %o",
    async (form) => {
      const config = { output: { ...form, ...HOUR.output } };
      const world = await withThreeOldFiles(config, undefined, kind);
      const originals = (await filesOf(world)).map((name) => `harvest/${world.id}/${name}`);
      const events = [];
      const receipt = await world.poll(1, config, { onEvent: (event) => events.push(event) });
      expect(receipt).toMatchObject({ state: "completed", counts: { written: 1 }, files: [{ records: 1 }] });
      expect(await filesOf(world)).toHaveLength(2);
      expect(await world.ids()).toEqual(upTo(7));
      expect(await idsAfter(world, 5)).toEqual([5, 6, 7]);
      expect(await statusOf(world.store, world.id)).toMatchObject({ files: 2, records: 7 });
      expect(events.filter(({ type }) => type.startsWith("file.")).map(({ data }) => data)).toMatchObject([
        ...originals.map((key) => ({ key, reason: "compacted" })),
        { reason: "compacted", replaces: originals, originals: originals.map((key) => ({ key, records: 2 })) },
        { records: 1, replaces: [] },
      ]);
      await expectSound(world);
    },
  );

  test("a cat that it overtakes, even twice, gives every record once", async () => {
    const world = await withThreeOldFiles(HOUR, undefined, kind);
    const cat = currentRecords(world.store, world.id);
    const ids = idsIn((await cat.next()).value);
    await world.poll(9);
    ids.push(...idsIn((await cat.next()).value));
    await world.poll(9);
    await world.poll(9);
    world.wait(2);
    await world.poll(0);
    expect(await filesOf(world)).toHaveLength(1);
    expect([...ids, ...idsIn(await buffer(cat))]).toEqual(upTo(6));
  });
});

test("a run with nothing due makes no more requests, and an edit of compact_after is no change of scope", async () => {
  async function requestsOf(config) {
    const world = await polled();
    for (let i = 0; i < 3; i++) await world.poll(1, {});
    let requests = 0;
    const store = new Proxy(world.store, {
      get: (target, name) =>
        typeof target[name] === "function"
          ? (...args) => ((requests += Number(!/summaries|lease/.test(args[0]))), target[name](...args))
          : target[name],
    });
    expect((await world.poll(1, config, { store })).notices).toEqual([]);
    return requests;
  }
  expect(await requestsOf(HOUR)).toBe(await requestsOf({}));
});

test("an endless run compacts as it goes, also once its polls bring nothing", async () => {
  const world = await apiWorld((_, n) => (n <= 300 ? rows(1, n) : []));
  const receipt = await world.run({ mode: "polling", end_date: "2026-06-01T07:10:00Z" }, HOUR);
  expect(receipt).toMatchObject({ state: "completed", counts: { written: 300 }, totals: { files: 300 } });
  expect((await filesOf(world)).length).toBeLessThanOrEqual(4);
  expect((await world.log()).length).toBeLessThan(312);
  expect(await world.ids()).toEqual(upTo(300));
  await expectSound(world);
});

test("over a year of polls each minute, files stay few and a record is rewritten few times", () => {
  let files = [];
  let rewritten = 0;
  for (let hour = 1; hour <= 365 * 24; hour++) {
    files.push(...Array.from({ length: 60 }, () => ({ bytes: 100, records: 1 })));
    for (const join of planJoins(
      files.map((file) => ({ file, firstAt: 0, lastAt: 0 })),
      Infinity,
    )) {
      const count = join.reduce((sum, { records }) => sum + records, 0);
      rewritten += count;
      const joined = { bytes: 100 * count, records: count, original: { joined: { count } } };
      files = files.toSpliced(files.indexOf(join[0]), join.length, joined);
    }
    if (hour === 42) expect(files.length).toBeLessThanOrEqual(5);
  }
  expect(files.length).toBeLessThan(80);
  expect(rewritten / (365 * 24 * 60)).toBeLessThan(6);
});

test("a missing file is told of, and does not keep the source from being read", async () => {
  const world = await withThreeOldFiles();
  await world.store.remove(`harvest/${world.id}/${(await filesOf(world))[1]}`);
  const receipt = await world.poll(1);
  expect([receipt.counts.written, codes(receipt.notices)]).toEqual([1, ["COMPACTION_SKIPPED"]]);
  expect(await namesUnder(world, `staging/${world.id}/`)).toEqual([]);
});

test("what is removed or expires from a compacted file does not return with a rebuild", async () => {
  let count = 0;
  const world = await apiWorld(({ query }) => rows(count).filter(({ id }) => id >= Number(query.since)));
  const source = { incremental: { cursor_path: "id", param: "since", initial: 1 } };
  for (count = 2; count <= 8; count += 2) {
    await world.run(source);
    world.clock.time += 2 * UNIT_MS.h;
  }
  count = 8;
  const originals = await filesOf(world);
  await world.run(source, HOUR);
  expect(await filesOf(world)).toHaveLength(1);
  const removal = await operate(world, { type: "remove", names: [originals[2]] });
  expect(removal.notices[0].message).toContain("1 data file with 2 records");
  await world.run(source, { retention: { max_age: "7h" } });
  expect(await world.ids()).toEqual([3, 4, 7, 8]);
  expect((await operate(world, { type: "rebuild" }, { config: world.config(source) })).errors).toEqual([]);
  expect(await world.ids()).toEqual([3, 4, 7, 8]);
  await expectSound(world);
});

test("back-filled records are not joined with live ones, and a purge leaves no file", async () => {
  let count = 0;
  const world = await apiWorld(({ query }) => rows(count).filter(({ id }) => id >= Number(query.since)));
  const source = { incremental: { cursor_path: "id", param: "since", initial: 3 } };
  for (count of [4, 5]) await world.run(source);
  await operate(world, { type: "backfill", from: "1" }, { config: world.config(source) });
  world.clock.time += 2 * UNIT_MS.h;
  await world.run(source, HOUR);
  expect(Object.values(await world.harvest()).map(idsIn)).toEqual([
    [3, 4, 5],
    [1, 2],
  ]);
  await operate(world, { type: "purge" });
  expect(await filesOf(world)).toEqual([]);
});

test("a run that is displaced at any write of a compaction does no harm", async () => {
  await pauseAtEveryWrite(async () => {
    const world = await withThreeOldFiles();
    return {
      world,
      start: (store) => world.poll(0, HOUR, { store }).catch(() => undefined),
      async meanwhile() {
        world.wait(2);
        await world.poll(2);
      },
      async check(step) {
        expect(idsIn(Object.values(await world.harvest()).join()), step).toEqual(upTo(8));
        await expectSound(world);
      },
    };
  });
});

test.each([1, 2])("polls, compactions, erases, removals and expiry agree with a model, seed %i", async (seed) => {
  const random = seededRandom(seed * 7919);
  const below = (limit) => Math.floor(random() * limit);
  const world = await polled();
  const output = { compact_after: "1h", format: seed === 2 ? "parquet" : "json" };
  const maxAgeMs = 40 * UNIT_MS.h;
  let model = [];
  let next = 1;
  for (let step = 0; step < 45; step++) {
    const victim = model[below(model.length)];
    const choice = victim ? below(10) : 9;
    if (choice === 0) {
      await erase(world, "id", [String(victim.id)]);
      model = model.filter((record) => record !== victim);
    } else if (choice === 1) {
      await operate(world, { type: "remove", names: [victim.key] });
      model = model.filter(({ key }) => key !== victim.key);
    } else {
      world.wait(below(4));
      const count = below(4);
      // Without retention, files are joined across any span of time.
      const retention = step % 15 >= 8 ? { max_age: "40h" } : undefined;
      const [file] = (await world.poll(count, { output, retention })).files;
      const commit = file && Number.parseInt(file.key.split("/").at(-1), 10);
      for (const { id } of rows(count, next)) model.push({ id, key: file.key, commit, at: world.clock.time });
      next += count;
      // A record that is due this very hour may be left for the next.
      const ids = await world.ids();
      const isLeft = ({ id, at }) =>
        at + maxAgeMs > world.clock.time || (at + maxAgeMs === world.clock.time && ids.includes(id));
      if (retention) model = model.filter(isLeft);
    }
    const after = victim?.commit ?? 0;
    const idsOf = (records) => records.map(({ id }) => id);
    expect(await world.ids(), `step ${step}`).toEqual(idsOf(model));
    expect(await idsAfter(world, after)).toEqual(idsOf(model.filter(({ commit }) => commit > after)));
  }
  const reasons = (await world.log()).flatMap(({ changes = [] }) => changes.filter((one) => one.originals));
  expect(reasons.map(({ reason }) => reason)).toContain("compacted");
  expect(await statusOf(world.store, world.id)).toMatchObject({ records: model.length });
  await expectSound(world);
});

withServers(["kafka"], "compaction of a topic", () => {
  test("goes on while no message comes", async () => {
    const world = await topicWorld();
    for (const first of [0, 2]) {
      await world.produce(numbered(2, first));
      await world.run();
    }
    const stop = new AbortController();
    const running = world.run({ until: undefined }, { output: { compact_after: "2s" } }, { signal: stop.signal });
    const isJoined = async () => /^\d+\.c\d+\.json$/.test((await filesOf(world)).join());
    await until(isJoined, "the compaction").finally(() => stop.abort());
    expect(await running).toMatchObject({ errors: [], counts: { written: 0 } });
    expect(await world.numbers()).toEqual([0, 1, 2, 3]);
  });
});

withServers(["rabbitmq"], "compaction and targets", () => {
  async function newTarget() {
    const rabbit = await rabbitExchange((await newWorld()).id);
    const proxy = await tcpProxy(rabbit.url);
    const optionsOf = (world) => ({
      settings: readSettings({ ...world.env, HARVESTER_RABBITMQ_URL: proxy.url, HARVESTER_FEEDBACK_WAIT: "0s" }),
      broker: QUIET,
    });
    const events = async () =>
      (await rabbit.received()).splice(0).map(({ body, headers }) => [JSON.parse(body).id, headers.event_id]);
    return { config: { ...HOUR, publish: [rabbit.target] }, proxy, optionsOf, events };
  }

  test("nothing is sent again, and a replay gives the first ids, also after an erase", async () => {
    const { config, optionsOf, events } = await newTarget();
    const world = await withThreeOldFiles(config, optionsOf);
    const first = await events();
    await erase(world, "id", ["3"]);
    await world.poll(0, config, optionsOf(world));
    await erase(world, "id", ["5"]);
    expect([(await filesOf(world)).length, await events()]).toEqual([1, []]);
    const context = { ...optionsOf(world), store: world.store, signal: new AbortController().signal, notify() {} };
    await replay(world.config({}, config), { since: "2020-01-01" }, context);
    expect(await events()).toEqual([first[0], first[1], first[3], first[5]]);
  });

  test("a lagging target gets the records of a compacted file that was replaced", async () => {
    const { config, proxy, optionsOf, events } = await newTarget();
    proxy.down = true;
    const world = await withThreeOldFiles(config, optionsOf);
    const replacing = { ...config, output: { ...config.output, mode: "replace" }, on_change: "continue" };
    await world.poll(1, replacing, optionsOf(world));
    proxy.down = false;
    await world.poll(1, replacing, optionsOf(world));
    expect((await events()).map(([id]) => id)).toEqual(upTo(8));
  });

  /** The target has its position, and is then left out of the config while three files are stored. */
  async function lagging({ config, optionsOf }) {
    const world = await polled();
    await world.poll(0, config, optionsOf(world));
    for (let i = 0; i < 3; i++) await world.poll(2);
    world.wait(2);
    return world;
  }

  test("files are joined within their partitions, beside one that an erase has moved there", async () => {
    const target = await newTarget();
    const partition_by = [{ name: "site", path: "site" }];
    const config = { output: { ...HOUR.output, partition_by, lineage: true } };
    const sites = ["gone", "north", "south", "north", "south", "north", "south"];
    const due = [];
    const world = await apiWorld(() => due.splice(0));
    const withTarget = () => world.run({}, { ...target.config, ...config }, target.optionsOf(world));
    await withTarget();
    for (const ids of [[1], [2, 3], [4, 5], [6, 7]]) {
      due.push(...ids.map((id) => ({ id, site: sites[id - 1] })));
      await world.run({}, config);
    }
    await erase(world, "site", ["gone"]);
    world.clock.time += 2 * UNIT_MS.h;
    await world.run({}, config);
    const files = Object.entries(await world.harvest()).map(([name, text]) => [name.split("/")[0], idsIn(text)]);
    expect(files.filter(([, ids]) => ids.length > 0)).toEqual([
      ["site=north", [2, 4, 6]],
      ["site=south", [3, 5, 7]],
    ]);
    expect(codes((await withTarget()).notices)).toEqual(["NOTHING_NEW"]);
    expect((await target.events()).map(([id]) => id)).toEqual([2, 3, 4, 5, 6, 7]);
    await expectSound(world);
  });

  test("a compacted Parquet file is widened and joined again, and a lagging target misses nothing", async () => {
    const target = await newTarget();
    const output = { ...HOUR.output, format: "parquet" };
    const due = [];
    const world = await apiWorld(() => due.splice(0));
    const withTarget = () => world.run({}, { ...target.config, output }, target.optionsOf(world));
    await withTarget();
    for (const record of [{ id: 1 }, { id: 2 }, { id: 3, note: "new" }, { id: 4 }]) {
      due.push(record);
      expect((await world.run({}, { output })).errors).toEqual([]);
      if (record.id % 2 === 0) world.clock.time += 2 * UNIT_MS.h;
    }
    expect(codes((await withTarget()).notices)).toEqual(["NOTHING_NEW"]);
    expect([await world.ids(), (await filesOf(world)).length]).toEqual([upTo(4), 1]);
    expect((await target.events()).map(([id]) => id)).toEqual(upTo(4));
    await expectSound(world);
  });

  test("a target that catches up during a compaction gets each record once", async () => {
    const target = await newTarget();
    const world = await lagging(target);
    expect((await world.poll(1, target.config, target.optionsOf(world))).errors).toEqual([]);
    expect((await target.events()).map(([id]) => id)).toEqual(upTo(7));
  });

  test("after a crash at any write, no record is listed twice, and a lagging target gets each once", async () => {
    const target = await newTarget();
    await crashAtEveryWrite(async (dying) => {
      const world = await lagging(target);
      await world.poll(0, HOUR, { store: dying(world) }).catch(() => undefined);
      const listed = idsIn(Object.values(await world.harvest()).join());
      expect(listed).toEqual([...new Set(listed)]);
      world.wait(2);
      expect((await world.poll(1, target.config, target.optionsOf(world))).errors).toEqual([]);
      expect((await target.events()).map(([id]) => id)).toEqual(upTo(7));
      expect([await world.ids(), (await filesOf(world)).length]).toEqual([upTo(7), 2]);
      await expectSound(world);
    });
  });
});
