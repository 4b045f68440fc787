import { expect, test } from "vitest";
import { JobArchive } from "../../src/server/jobs/archive.js";
import { clearOldRecords } from "../../src/server/jobs/clearing.js";
import { runIdOf } from "../../src/server/jobs/job.js";
import { JobRecords } from "../../src/server/jobs/job-records.js";
import { encodeRecord } from "../../src/storage/records.js";
import { until } from "../support/cli.js";
import { crashAtEveryWrite, gatedStore, httpProxy } from "../support/faults.js";
import { rabbitBackend, serviceWorld, startServer } from "../support/service.js";
import { newWorld, onBothStores, serverSettings, withServers } from "../support/world.js";

const JOBS = "state/.service/jobs/";
const ARCHIVE = "state/.service/archive/";
const DAY_MS = 86_400_000;
const tomorrow = () => Date.now() + DAY_MS;

/** A job of the shard `ab`. */
const jobNumbered = (n) => ({
  run_id: `ab${runIdOf(n).slice(2)}`,
  pipeline: "orders",
  kind: "run",
  priority: 0,
  submitted_at: "2026-06-01T00:00:00.000Z",
  correlation_id: `größe\n${n}`,
});

async function addJobs(store, from, count) {
  const jobs = Array.from({ length: count }, (_, i) => jobNumbered(from + i));
  for (const job of jobs) await store.create(`${JOBS}${job.run_id}.json`, encodeRecord(job));
  return jobs;
}

const lookUp = (records, jobs) => Promise.all(jobs.map(({ run_id }) => records.get(run_id)));

onBothStores("old jobs", (kind) => {
  test("are cleared, and their run ids and idempotency keys still answer", async () => {
    const { ok, call, at, finished, store, lines } = await serviceWorld(kind);
    await ok(`PUT ${at}`, { source: { type: "external-api" } });
    const push = (body) => call(`POST ${at}/records`, body, { headers: { "idempotency-key": "k" } });
    const { run_id } = (await push({ id: 1 })).json;
    const receipt = await finished(run_id);
    await until(async () => (await store.list("state/.service/queue/")).length === 0);
    await clearOldRecords(store, Date.now());
    expect(await store.list(JOBS)).toHaveLength(1);

    await clearOldRecords(store, tomorrow());
    expect(await store.list(JOBS)).toEqual([]);
    expect(await push({ id: 1 })).toMatchObject({ status: 202, json: { run_id } });
    expect(await push({ id: 2 })).toMatchObject({ status: 422, json: { code: "IDEMPOTENCY_KEY_REUSED" } });
    expect(await ok(`GET /v1/runs/${run_id}`)).toEqual(receipt);
    expect(await call(`POST /v1/runs/${run_id}/cancel`)).toMatchObject({ status: 409 });
    expect(await store.list(JOBS)).toEqual([]);
    expect(await store.list("state/.service/queue/")).toEqual([]);
    expect(await lines()).toEqual(['{"id":1}']);
  });

  test("stay known while several processes clear them, and end in two objects of a shard", async () => {
    const { store } = await newWorld(kind);
    await store.prepare();
    const reader = new JobRecords(store);
    const jobs = [];
    for (let round = 0; round < 4; round++) {
      jobs.push(...(await addJobs(store, jobs.length, 8)));
      const clearing = [1, 2, 3].map(() => clearOldRecords(store, tomorrow()));
      const [found] = await Promise.all([lookUp(reader, jobs), ...clearing]);
      expect(found).toEqual(jobs);
    }
    jobs.push(...(await addJobs(store, jobs.length, 8)));
    await clearOldRecords(store, tomorrow());
    expect(await store.list(JOBS)).toEqual([]);
    expect(await store.list(ARCHIVE)).toHaveLength(2);
    expect(await lookUp(reader, jobs)).toEqual(jobs);
    expect(await reader.get(jobNumbered(-1).run_id)).toBeUndefined();
  });
});

test("a crash at any write of the clearing forgets no job, also for a reader that knows the shard before", async () => {
  await crashAtEveryWrite(async (dying) => {
    const world = await newWorld();
    const { store } = world;
    await store.prepare();
    const reader = new JobRecords(store);
    const jobs = [];
    for (const clearer of [store, store, dying(world), store]) {
      jobs.push(...(await addJobs(store, jobs.length, 3)));
      await clearOldRecords(clearer, tomorrow()).catch(() => undefined);
      expect(await lookUp(reader, jobs)).toEqual(jobs);
    }
    expect(await store.list(JOBS)).toEqual([]);
  });
});

test("a process that was paused while others rewrote the shard does not take its own write for the latest", async () => {
  const world = await newWorld();
  await world.store.prepare();
  const archive = new JobArchive(world.store);
  const paused = gatedStore(world.settings, async (step) => {
    if (!step.startsWith("before create")) return;
    for (const n of [1, 2, 3]) await archive.add("ab", [jobNumbered(n)]);
  });
  expect(await new JobArchive(paused).add("ab", [jobNumbered(4)])).toBe(false);
  expect(await lookUp(archive, [1, 2, 3].map(jobNumbered))).toEqual([1, 2, 3].map(jobNumbered));
});

test("old delivery counts and the firings of removed schedules are cleared, and a damaged record stops nothing", async () => {
  const { store } = await newWorld();
  await store.prepare();
  const records = {
    "deliveries/dated.json": { run_id: "a", count: 1, at: new Date().toISOString() },
    "deliveries/undated.json": { run_id: "b", count: 1 },
    "fired/gone.json": {},
    "fired/kept.json": {},
    "schedules/kept.json": {},
  };
  for (const [name, record] of Object.entries(records))
    await store.create(`state/.service/${name}`, encodeRecord(record));
  await store.create(`${JOBS}abcd.json`, Buffer.from("{damaged"));
  await addJobs(store, 0, 1);
  await clearOldRecords(store, tomorrow());
  expect(await store.list("state/.service/deliveries/")).toHaveLength(2);
  await clearOldRecords(store, Date.now() + 9 * DAY_MS);
  const left = (await store.list("state/.service/")).map(({ key }) => key.replace("state/.service/", ""));
  expect(left).toEqual(["archive/ab/000000000001.jsonl", "fired/kept.json", "jobs/abcd.json", "schedules/kept.json"]);
});

withServers(["minio", "rabbitmq"], "the job machinery", () => {
  test("knows an old message id, and makes six store requests for a keyed push, one of them to the archive", async () => {
    const world = await newWorld("minio");
    const backend = await rabbitBackend(world.id);
    const requests = [];
    const proxy = await httpProxy(serverSettings.HARVESTER_MINIO_URL, ({ method, url }) => {
      const [, folder] = /\.service\/(jobs|queue|archive)\/|\?delete/.exec(decodeURIComponent(url)) ?? ["", "other"];
      if (folder !== "other") requests.push(`${url.includes("prefix=") ? "LIST" : method} ${folder ?? "delete"}`);
    });
    const server = await startServer({
      ...world.env,
      HARVESTER_MINIO_URL: proxy.url,
      HARVESTER_RABBITMQ_URL: backend.url,
    });
    const isIdle = async () => (await world.store.list("state/.service/queue/")).length === 0;
    const job = { id: world.id, source: { type: "external-api" }, correlation_id: "first" };
    await backend.publish(job, { messageId: "m" });
    const { run_id } = await backend.finished("first");
    await until(isIdle);
    await clearOldRecords(world.store, tomorrow());
    await backend.publish(job, { messageId: "m" });
    await until(() => new RegExp(`${run_id}.*job.repeated`).test(server.log()));

    // The key's shard holds an old job, and the server has read that shard before.
    const keyed = runIdOf(world.id, "records", "k");
    const old = { ...jobNumbered(0), run_id: `${keyed.slice(0, 4)}${run_id.slice(4)}` };
    await new JobArchive(world.store).add(keyed.slice(0, 2), [old]);
    await server.ok(`GET /v1/runs/${old.run_id}`);
    requests.length = 0;
    const headers = { "idempotency-key": "k" };
    await server.ok(`POST /v1/pipelines/${world.id}/records?correlation_id=pushed`, { id: 1 }, { headers });
    await backend.finished("pushed");
    await until(isIdle);
    // The worker also lists the queue once a second, so listings are not counted here.
    expect(requests.filter((request) => request !== "LIST queue")).toEqual([
      "PUT jobs",
      "GET archive",
      "PUT queue",
      "PUT queue",
      "POST delete",
    ]);
  });
});
