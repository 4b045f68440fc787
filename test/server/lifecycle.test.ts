import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { expect, test } from "vitest";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { systemClock } from "../../src/lib/clock.js";
import { attemptJob } from "../../src/server/jobs/attempt.js";
import { HeldJob } from "../../src/server/jobs/held-job.js";
import { runIdOf } from "../../src/server/jobs/job.js";
import { openPlatform } from "../../src/server/platform.js";
import { receiptOf } from "../../src/storage/log/receipts.js";
import { apiServer, rows } from "../support/api.js";
import { harvester, until } from "../support/cli.js";
import { gatedStore, httpProxy, tcpProxy } from "../support/faults.js";
import { topicWorld } from "../support/kafka.js";
import { FILE_SOURCE, serviceWorld, startProcess, startServer } from "../support/service.js";
import { codes, csvOf, newWorld, onBothStores, ownServers, serverSettings, withServers } from "../support/world.js";

const LOOPBACK = { HARVESTER_ALLOW_HOSTS: "127.0.0.1", HARVESTER_RATE_LIMIT: "1000000" };
const polling = (url, more) => ({ source: { type: "api", url, mode: "polling", interval: "100ms" }, ...more });
const stateOf = async (server, runId) => (await server.ok(`GET /v1/runs/${runId}`)).state;
const grows = async (server, runId) => {
  const written = async () => (await server.ok(`GET /v1/runs/${runId}`)).counts.written;
  const before = await written();
  await until(async () => (await written()) > before + 1, "more records");
};

/** An API that answers `/slow` only when told to. */
async function gatedApi() {
  const waiting = [];
  const api = await apiServer(({ path }, n) =>
    path === "/slow" ? new Promise((resolve) => waiting.push(() => resolve(rows(1, n)))) : rows(1, n),
  );
  return { ...api, waiting, slow: { source: { type: "api", url: `${api.url}/slow` } } };
}

onBothStores("a job whose worker dies at any write", (kind) => {
  test.each(["api", "file"])("is taken over under its id, and its %s records land once", async (type) => {
    const api = await apiServer(() => rows(3));
    const world = await newWorld(kind, { ...LOOPBACK, HARVESTER_LEASE: "200ms" });
    const platform = await openPlatform(readServiceSettings(world.env), pino({ enabled: false }));
    const take = { number: 1, worker: "w", at: new Date().toISOString() };
    // The attempts run in this process, so that the store can be made to hang at a chosen write.
    function heldJob(job, number, store) {
      const { signal } = new AbortController();
      const context = { ...platform, store, signal, clock: systemClock, cancelled: signal, onEvent() {} };
      const runners = { start: ({ input }) => ({ output: attemptJob(input, context) }) };
      return new HeldJob(job, { ...take, number }, { ...platform, runners }, () => undefined);
    }
    for (let fatal = 1, hasDied = true; hasDied; fatal += 2) {
      const id = `p${fatal}`;
      await world.store.put(`upload/${id}/a.csv`, [Buffer.from(csvOf(3))]);
      await world.store.put(`upload/${id}/b.csv`, [Buffer.from('id,name\n1,"open')]);
      const config = { id, source: type === "api" ? { type, url: api.url } : FILE_SOURCE };
      const job = await platform.queue.submit({ pipeline: id, kind: "run" }, { config });
      let writes = 0;
      hasDied = await new Promise((resolve) => {
        const store = gatedStore(world.settings, (step) =>
          (writes += Number(!step.includes("lease"))) >= fatal ? new Promise(() => resolve(true)) : undefined,
        );
        heldJob(job, 1, store)
          .attempt()
          .then(() => resolve(false));
      });
      const heir = heldJob(job, 2, platform.store);
      await until(() => heir.attempt());
      const receipt = await receiptOf(world.store, id, job.run_id);
      const log = Object.values(await world.contents(`state/${id}/log/`)).map((text) => JSON.parse(text));
      const records = Object.values(await world.contents(`harvest/${id}/`)).flatMap((text) => JSON.parse(text));
      expect([fatal, receipt.state, receipt.counts.written, receipt.errors.length, records.length]).toEqual(
        type === "api" ? [fatal, "completed", 3, 0, 3] : [fatal, "partial", 3, 1, 3],
      );
      expect([
        log.filter((entry) => entry.type === "finish").length,
        (await world.store.list(`state/${id}/history/`)).length,
      ]).toEqual([1, 1]);
    }
    platform.store.close();
  });
});

test("a polling pipeline starves no short job, and goes on as the same run after SIGTERM and after a kill", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", { ...LOOPBACK, HARVESTER_JOBS: "1" });
  await world.ok(`PUT ${world.at}`, polling(api.url));
  const runId = await world.submit(world.id);
  await grows(world, runId);
  await world.ok("PUT /v1/pipelines/short", { source: { type: "api", url: api.url } });
  expect((await world.run("short")).state).toBe("completed");

  let server = world;
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    expect((await server.stop(signal)).status).toBe(signal === "SIGTERM" ? 0 : null);
    server = await startServer(world.env);
    await grows(server, runId);
  }
  await server.ok(`POST /v1/runs/${runId}/cancel`);
  const receipt = await server.finished(runId);
  const lines = await world.lines();
  expect([receipt.state, receipt.errors, receipt.counts.written, new Set(lines).size]).toEqual([
    "cancelled",
    [],
    lines.length,
    lines.length,
  ]);
  expect((await server.allPages(`${world.at}/runs`, 5)).length).toBe(1);
  expect((await server.allPages(`${world.at}/files`, 3)).map(({ key }) => key)).toEqual(
    receipt.files.map(({ key }) => key),
  );
});

test("a polling pipeline makes way for a retry, starts anew under a changed config, and ends with its pipeline", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", LOOPBACK);
  const { ok, at, id, finished } = world;
  const strict = polling(api.url, { contract: { properties: { id: { minimum: 2 } } } });
  await ok(`PUT ${at}`, strict);
  const first = await world.submit(id, { correlation_id: "feed" });
  await grows(world, first);
  await ok(`PUT ${at}`, strict);
  expect((await finished((await ok(`POST ${at}/retry`)).run_id)).state).toBe("completed");
  await grows(world, first);

  await ok(`PUT ${at}`, polling(api.url));
  expect((await finished(first)).state).toBe("cancelled");
  const [second] = (await ok(`GET ${at}/runs`)).items;
  await grows(world, second.run_id);
  await ok(`DELETE ${at}`);
  expect(await finished(second.run_id)).toMatchObject({ state: "cancelled", correlation_id: "feed" });
});

test("a run that is cancelled while no worker has it ends before a more urgent one starts", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", LOOPBACK);
  await world.ok(`PUT ${world.at}`, polling(api.url));
  const first = await world.submit(world.id);
  await grows(world, first);
  await world.stop();
  const server = await startServer({ ...world.env, HARVESTER_JOBS: "0" });
  await server.ok(`POST /v1/runs/${first}/cancel`);
  const second = await server.submit(world.id, { priority: 5 });
  await startProcess("worker", world.env);
  expect((await server.finished(first)).state).toBe("cancelled");
  await grows(server, second);
});

test("a queued job is cancelled at once, a running one stops, and a pipeline's jobs keep their order", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", LOOPBACK);
  const { ok, at, id, finished, submit } = world;
  await ok(`PUT ${at}`, api.slow);
  const keyed = () => ok(`POST ${at}/runs`, undefined, { headers: { "idempotency-key": "k" } });
  const [running, queued, last] = [(await keyed()).run_id, await submit(id), await submit(id, { priority: 9 })];
  await until(() => api.waiting.length === 1);
  expect((await keyed()).run_id).toBe(running);
  expect((await world.allPages(`${at}/runs`, 1)).map(({ run_id, state }) => [run_id, state])).toEqual([
    [last, "queued"],
    [queued, "queued"],
    [running, "running"],
  ]);
  await ok(`POST /v1/runs/${queued}/cancel`);
  expect([(await finished(queued)).state, await stateOf(world, running)]).toEqual(["cancelled", "running"]);
  await ok(`POST /v1/runs/${running}/cancel`);
  expect((await finished(running)).state).toBe("cancelled");
  await until(() => api.waiting.length === 2);
  api.waiting[1]();
  expect([(await finished(last)).counts.written, api.requests.length]).toEqual([1, 2]);
});

test("on SIGTERM a short job may finish, and one that outlasts the wait goes to another worker", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", { ...LOOPBACK, HARVESTER_DRAIN_WAIT: "5s" });
  const ids = {};
  for (const id of ["quick", "long"]) {
    await world.ok(`PUT /v1/pipelines/${id}`, api.slow);
    ids[id] = await world.submit(id);
    await until(() => api.waiting.length === Object.keys(ids).length);
  }
  const other = await startServer(world.env);
  const stopping = world.stop();
  await until(async () => (await world.call("GET /readyz")).json.status === "draining");
  api.waiting[0]();
  const { status, stderr } = await stopping;
  await until(() => api.waiting.length === 3);
  api.waiting[2]();
  expect([status, stderr.includes(ids.quick), (await other.finished(ids.quick)).state]).toEqual([0, true, "completed"]);
  expect(await other.finished(ids.long)).toMatchObject({ state: "completed", counts: { written: 1 } });
});

test("a job that is there each time a worker dies is given up", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", { ...LOOPBACK, HARVESTER_JOBS: "0" });
  await world.ok(`PUT ${world.at}`, api.slow);
  const runId = await world.submit(world.id);
  for (let deaths = 1; deaths <= 6; deaths++) {
    const worker = await startProcess("worker", { ...world.env, HARVESTER_JOBS: "1" });
    if (deaths === 6) break;
    await until(() => api.waiting.length === deaths);
    await worker.stop("SIGKILL");
  }
  expect([codes((await world.finished(runId)).errors), api.requests.length]).toEqual([["JOB_ABANDONED"], 5]);
});

test("a schedule fires once on three servers, gives one run for the times that were missed, and ends when it is removed", async () => {
  const api = await gatedApi();
  const world = await serviceWorld("folder", LOOPBACK);
  const config = { source: { type: "api", url: api.url } };
  expect((await world.ok(`PUT ${world.at}`, { ...config, schedule: { cron: "* * * * * *" } })).next_run_at).toMatch(
    /\.000Z$/,
  );
  const servers = [world, await startServer(world.env), await startProcess("worker", world.env)];
  const before = api.requests.length;
  await until(() => api.requests.length >= before + 4);
  await Promise.all(servers.map((server) => server.stop()));
  await sleep(3000);
  const restartedAt = Date.now();
  const jobs = async () => Object.values(await world.contents("state/.service/jobs/")).map((text) => JSON.parse(text));
  // Requests do not tell: a job that was still queued at the stop makes one too.
  const sinceRestart = async () => (await jobs()).filter((job) => Date.parse(job.submitted_at) >= restartedAt);
  const server = await startServer(world.env);
  await until(async () => (await sinceRestart()).length > 1);
  await server.ok(`PUT ${world.at}`, config);
  await until(async () => (await world.store.list("state/.service/queue/")).length === 0);
  await sleep(1500);
  const total = api.requests.length;
  await sleep(2000);

  const seconds = (await jobs()).map((job) => Math.floor(Date.parse(job.submitted_at) / 1000));
  expect([new Set(seconds).size, api.requests.length, (await world.lines()).length]).toEqual([
    seconds.length,
    total,
    seconds.length,
  ]);
  const missed = [];
  for (let time = Math.min(...seconds) * 1000; time < restartedAt; time += 1000) missed.push(runIdOf(world.id, time));
  expect((await sinceRestart()).filter((job) => missed.includes(job.run_id))).toHaveLength(1);
});

withServers(["minio"], "while the store is away", () => {
  test("the server is not ready, and a polling pipeline goes on afterwards", async () => {
    const api = await gatedApi();
    // A refusal ends a run at once, as an outage does after its retries.
    let fault;
    const proxy = await httpProxy(serverSettings.HARVESTER_MINIO_URL, () => fault);
    const world = await newWorld("minio", { ...LOOPBACK, HARVESTER_LEASE: "2s" });
    const server = await startServer({ ...world.env, HARVESTER_MINIO_URL: proxy.url });
    await server.ok(`PUT /v1/pipelines/${world.id}`, polling(api.url));
    const runId = await server.submit(world.id);
    await grows(server, runId);
    fault = "403";
    await until(async () => (await server.call("GET /readyz")).status === 503);
    expect((await server.call("GET /healthz")).status).toBe(200);
    await until(() => server.log().includes("job.postponed"), "the run to give up on the store");
    fault = undefined;
    await grows(server, runId);
    expect((await server.ok(`GET /v1/runs/${runId}`)).errors).toEqual([]);
  });
});

withServers(["kafka"], "a Kafka pipeline", () => {
  test("stores its buffer on SIGTERM, waits for brokers that are down at the restart, and shows its lag", async () => {
    const world = await topicWorld();
    const env = { ...world.env, ...LOOPBACK, HARVESTER_ALLOW_TOPICS: world.topic };
    const first = await startServer(env);
    await world.produce(rows(5).map((row) => JSON.stringify(row)));
    await first.ok(`PUT /v1/pipelines/${world.id}`, { source: { type: "kafka", topic: world.topic } });
    const runId = await first.submit(world.id);
    await until(async () => /harvester_kafka_lag\{.*partition="0"\} 0/.test(await first.ok("GET /metrics")));
    expect([(await first.stop()).status, (await world.lines()).length]).toEqual([0, 5]);

    await world.produce(rows(5, 6).map((row) => JSON.stringify(row)));
    const proxy = Object.assign(await tcpProxy(`kafka://${env.HARVESTER_KAFKA_BROKERS}`), { down: true });
    const second = await startServer({ ...env, HARVESTER_KAFKA_BROKERS: new URL(proxy.url).host });
    await until(() => second.log().includes("KAFKA_UNREACHABLE"));
    proxy.down = false;
    await until(async () => /harvester_kafka_lag\{.*partition="0"\} 0/.test(await second.ok("GET /metrics")));
    await second.ok(`POST /v1/runs/${runId}/cancel`);
    expect([
      (await second.finished(runId)).counts.written,
      (await world.lines()).map((line) => JSON.parse(line).id),
    ]).toEqual([10, rows(10).map(({ id }) => id)]);
  });
});

withServers(["consul"], "with Consul", () => {
  test("the server is registered and passing, comes back when the agent forgets it, and leaves on SIGTERM", async () => {
    const { HARVESTER_CONSUL_URL } = (await ownServers("consul")).settings();
    const world = await serviceWorld("folder", { HARVESTER_CONSUL_URL });
    expect((await harvester(["doctor"], world.env)).stdout).toMatch(/ok +consul/);
    const entries = async (query = "") =>
      (await fetch(`${HARVESTER_CONSUL_URL}/v1/health/service/harvester${query}`)).json();
    const { Service, Checks } = await until(async () => (await entries("?passing"))[0]);
    expect([`http://${Service.Address}:${Service.Port}`, Checks.at(-1).Output]).toEqual([
      world.url,
      expect.stringContaining('"ready"'),
    ]);
    await fetch(`${HARVESTER_CONSUL_URL}/v1/agent/service/deregister/${Service.ID}`, { method: "PUT" });
    await until(async () => (await entries()).length === 1);
    expect([(await world.stop()).status, await entries()]).toEqual([0, []]);
  });
});

test("a port that is taken is refused by name", async () => {
  const world = await serviceWorld();
  const { status, stderr } = await harvester(["serve"], { ...world.env, HARVESTER_PORT: new URL(world.url).port });
  expect([status, stderr]).toEqual([2, expect.stringContaining("HARVESTER_PORT")]);
});
