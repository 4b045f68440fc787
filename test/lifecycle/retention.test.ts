import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { statusOf } from "../../src/inspect/status.js";
import { UNIT_MS } from "../../src/lib/units.js";
import { JobQueue } from "../../src/server/jobs/queue.js";
import { AlreadyServed } from "../../src/storage/log/writer.js";
import { apiWorld, rows } from "../support/api.js";
import { until } from "../support/cli.js";
import { crashAtEveryWrite } from "../support/faults.js";
import { numbered, topicWorld } from "../support/kafka.js";
import { expectSound, namesUnder, operate, pauseAtEveryWrite, removalEvents, uploadsOf } from "../support/removal.js";
import { codes, csvOf, fakeClock, hoursLater, newWorld, onBothStores, withServers } from "../support/world.js";

const DAY = { retention: { max_age: "1d" } };
const YOUNG = ['{"id":1,"name":"young1"}'];
const receiptsOf = (world) => namesUnder(world, `state/${world.id}/receipts/`);

/** At hour 25, old.csv is due and young.csv is not. */
async function aged(kind) {
  const world = await newWorld(kind);
  await world.upload("old.csv", "id,name\n1,old\n2,old,extra\n");
  const first = await world.run(DAY);
  await world.upload("young.csv", csvOf(1, "young"));
  await world.run(DAY, { clock: hoursLater(12) });
  return { ...world, first };
}

async function expectExpired(world, step) {
  const left = [await world.lines(), await world.rejects(), await uploadsOf(world)];
  expect(left, step).toEqual([YOUNG, [], ["old.csv", "young.csv"]]);
  expect(await receiptsOf(world)).not.toContain(`${world.first.run_id}.json`);
  await expectSound(world);
}

onBothStores("retention", (kind) => {
  test("removes old files with their rejects and receipts, and no edit brings them back", async () => {
    const world = await aged(kind);
    const { removed, onEvent } = removalEvents();
    const receipt = await world.run(DAY, { clock: hoursLater(25), onEvent });
    expect(codes(receipt.notices)).toContain("EXPIRED");
    expect(removed).toEqual([[`harvest/${world.id}/old.csv.json`, "expired"]]);
    expect(await receiptsOf(world)).toHaveLength(2);
    expect(await statusOf(world.store, world.id)).toMatchObject({ files: 1, records: 1, rejects: 0 });
    await world.run({ fields: ["id", "name"] }, { clock: hoursLater(26) });
    await expectExpired(world);
  });
});

test("a file that an erase has rewritten keeps its age", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? rows(2) : []));
  await world.run({}, DAY);
  world.clock.time += 20 * UNIT_MS.h;
  await operate(world, { type: "erase", field: "id", values: ["1"] });
  expect(await world.ids()).toEqual([2]);
  world.clock.time += 5 * UNIT_MS.h;
  await world.run({}, DAY);
  expect(await world.harvest()).toEqual({});
  await expectSound(world);
});

test("a run with nothing due makes the requests of a pipeline without retention", async () => {
  async function requestsOfThirdRun(config) {
    const world = await newWorld();
    await world.upload("a.csv", csvOf(1));
    for (let run = 0; run < 2; run++) await world.run(config);
    const requests = [];
    const store = new Proxy(world.store, {
      get: (target, name) =>
        typeof target[name] === "function"
          ? (...args) => (requests.push(`${name} ${args[0]}`), target[name](...args))
          : target[name],
    });
    await world.run(config, { store });
    // The first pass has left one more entry to read, which may also bring the checkpoint nearer.
    const claim = requests.findIndex((request) => /^create .*\/log\//.test(request));
    return requests.slice(claim).filter((request) => !/summaries|checkpoint/.test(request)).length;
  }
  expect(await requestsOfThirdRun(DAY)).toBe(await requestsOfThirdRun({}));
});

test("an endless run expires files while its polls bring nothing, with few entries", async () => {
  const world = await apiWorld((_, n) => (n <= 2 ? rows(1, n) : []));
  const polling = { mode: "polling", end_date: "2026-06-01T00:40:00Z" };
  const receipt = await world.run(polling, { retention: { max_age: "30m" } });
  expect(receipt).toMatchObject({ state: "completed", counts: { written: 2 } });
  expect(await world.harvest()).toEqual({});
  const log = await world.log();
  const expiries = log.filter(({ changes }) => changes?.some(({ reason }) => reason === "expired"));
  expect(expiries.map(({ at }) => at.slice(11, 16))).toEqual(["00:30", "00:31"]);
  expect(log.length).toBeLessThan(12);
  await expectSound(world);
});

test("objects other than log entries stay level, for pushes too", async () => {
  const world = await newWorld();
  const clock = fakeClock();
  const config = { source: { type: "external-api", format: "json" }, retention: { max_age: "20d" } };
  const sizes = [];
  for (let week = 1; week <= 52; week++) {
    const only = `pushed-${randomUUID()}`;
    await world.upload(only, `{"week":${week}}`);
    await world.run(config, { clock, only });
    clock.time += 7 * UNIT_MS.d;
    if (week % 26 > 0) continue;
    const objects = (await world.store.list("")).filter(({ key }) => !/\/log\//.test(key));
    const checkpoint = JSON.parse(await world.store.get(`state/${world.id}/checkpoint.json`));
    sizes.push({ objects: objects.length, isIndexSmall: checkpoint.sourceIndex.count <= 3 });
  }
  expect(sizes).toEqual([sizes[0], { objects: sizes[0].objects, isIndexSmall: true }]);
  expect(await world.lines()).toEqual(['{"week":50}', '{"week":51}', '{"week":52}']);
  await expectSound(world);
});

test("many files expire in several commits, from the pages of the index", async () => {
  const world = await newWorld();
  await Promise.all(Array.from({ length: 720 }, (_, i) => world.upload(`${i}.json`, `{"n":${i}}`)));
  const source = { format: "json" };
  await world.run({ source });
  await world.run({ source, ...DAY }, { clock: hoursLater(25), only: "none", newSince: 1e6 });
  const sizes = (await world.log()).map(({ changes = [] }) => changes.filter(({ reason }) => reason).length);
  expect(sizes.filter(Boolean).length).toBeGreaterThan(1);
  expect(Math.max(...sizes)).toBeLessThan(700);
  expect(await world.harvest()).toEqual({});
  await expectSound(world);
});

test("a job stays known after its receipt has expired, and one that was never queued still runs", async () => {
  const world = await newWorld();
  const queue = new JobQueue(world.store, { encrypt: () => ({}) });
  const draft = { pipeline: world.id, kind: "run", run_id: randomUUID() };
  const job = await queue.submit(draft, {});
  const crashed = { ...draft, run_id: randomUUID() };
  await expect(queue.submit({ ...crashed, prepare: () => Promise.reject(new Error("dead")) }, {})).rejects.toThrow();
  const asJob = { job: { ...job, isPostponed: () => false } };
  await world.run(DAY, asJob);
  await queue.close(job, { number: 1 });
  await world.run(DAY, { clock: hoursLater(25) });
  expect(await receiptsOf(world)).not.toContain(`${job.run_id}.json`);

  expect(await queue.submit(draft, {})).toEqual(job);
  await queue.submit(crashed, {});
  expect(await queue.list()).toMatchObject([{ run_id: crashed.run_id }]);
  await expect(world.run(DAY, asJob)).rejects.toThrow(AlreadyServed);
});

test("after a crash at any write, the next run finishes the expiry", async () => {
  await crashAtEveryWrite(async (dying) => {
    const world = await aged();
    await world.run(DAY, { clock: hoursLater(25), store: dying(world) });
    await world.run(DAY, { clock: hoursLater(26) });
    await expectExpired(world);
  });
});

test("so it does for a stream", async () => {
  await crashAtEveryWrite(async (dying) => {
    let answer = rows(1);
    const world = await apiWorld(() => answer);
    await world.run({}, DAY);
    answer = [];
    world.clock.time += 25 * UNIT_MS.h;
    await world.run({}, DAY, { store: dying(world) });
    world.clock.time += UNIT_MS.h;
    await world.run({}, DAY);
    expect(await world.harvest()).toEqual({});
    await expectSound(world);
  });
});

test("a paused expiry that wakes takes nothing of a later upload's output", async () => {
  await pauseAtEveryWrite(async () => {
    const world = await aged();
    return {
      world,
      start: (store) => world.run(DAY, { clock: hoursLater(25), store }),
      async meanwhile() {
        await world.run(DAY, { clock: hoursLater(26) });
        await world.upload("old.csv", csvOf(1, "anew"));
        await world.run(DAY, { clock: hoursLater(26) });
      },
      async check(step) {
        expect(await world.lines(), step).toEqual([...YOUNG, '{"id":1,"name":"anew1"}']);
        await expectSound(world);
      },
    };
  });
});

withServers(["kafka"], "retention of a topic", () => {
  test("goes on while no message comes", async () => {
    const world = await topicWorld();
    await world.produce(numbered(2));
    await world.run();
    const stop = new AbortController();
    const run = world.run({ until: undefined }, { retention: { max_age: "3s" } }, { signal: stop.signal });
    await until(async () => Object.keys(await world.harvest()).length === 0, "the expiry");
    stop.abort();
    expect(codes((await run).notices)).toContain("EXPIRED");
    await expectSound(world);
  });
});
