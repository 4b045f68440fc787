import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { apiServer, reply, rows } from "../support/api.js";
import { harvester, until } from "../support/cli.js";
import { FILE_SOURCE, listen, rabbitBackend, serviceWorld, startServer } from "../support/service.js";
import { csvOf, withServers } from "../support/world.js";

const LOOPBACK = { HARVESTER_ALLOW_HOSTS: "127.0.0.1" };
const operate = async (server, at, type) => server.finished((await server.ok(`POST ${at}/${type}`)).run_id);

test("a paused pipeline takes pushes and uploads, refuses a run, and harvests all after resume", async () => {
  const world = await serviceWorld();
  const { at, ok, call } = world;
  await ok(`PUT ${at}`, { source: { type: "external-api" } });
  expect((await operate(world, at, "pause")).state).toBe("completed");
  const pushes = [await ok(`POST ${at}/records`, [{ n: 1 }]), await ok(`POST ${at}/records`, [{ n: 2 }])];
  await ok(`PUT ${at}/uploads/a.json`, [{ n: 3 }]);
  expect(await call(`POST ${at}/runs`)).toMatchObject({ status: 409, json: { code: "PIPELINE_PAUSED" } });
  expect((await world.finished((await ok(`POST ${at}/retry`)).run_id)).state).toBe("completed");
  expect((await ok("GET /v1/pipelines")).items).toMatchObject([{ health: { state: "paused" }, records: 0 }]);

  expect((await operate(world, at, "resume")).counts.written).toBe(1);
  for (const { run_id } of pushes) expect((await world.finished(run_id)).counts.written).toBe(1);
  expect(await ok(`GET ${at}`)).toMatchObject({ health: { state: "ok" }, records: 3 });
});

test("a service's poller shows its health, makes way for the command line, and stays paused over a restart", async () => {
  let isRefused = true;
  const api = await apiServer((_, n) => (isRefused ? reply(401) : rows(1, n)));
  const world = await serviceWorld("folder", LOOPBACK);
  const { at, ok, id } = world;
  await ok(`PUT ${at}`, { source: { type: "api", url: api.url, mode: "polling", interval: "100ms" } });
  const runId = await world.submit(id);
  const listed = async (server) => (await server.ok("GET /v1/pipelines")).items[0].health.state;
  await until(async () => (await listed(world)) === "failing");
  const metrics = await ok("GET /metrics");
  expect(metrics).toContain(`harvester_health{pipeline="${id}",state="failing"} 1`);
  expect(metrics).toMatch(/harvester_source_failures_total\{.*\} [1-9]/);

  expect((await harvester(["pause", id], world.env)).stderr).toContain("WAITING_FOR_RUN");
  const calls = api.requests.length;
  isRefused = false;
  await world.stop();
  const server = await startServer(world.env);
  await until(() => server.log().includes("job.waiting"));
  expect([await listed(server), api.requests.length]).toEqual(["paused", calls]);
  await operate(server, at, "resume");
  await until(async () => (await server.ok(`GET /v1/runs/${runId}`)).counts.written > 0);
  await until(async () => (await server.ok("GET /metrics")).includes("harvester_last_record_timestamp_seconds{"));
  expect(await listed(server)).toBe("ok");
  expect((await operate(server, at, "pause")).state).toBe("completed");
  await server.ok(`POST /v1/runs/${runId}/cancel`);
  expect((await server.finished(runId)).state).toBe("cancelled");
});

test("the service holds a paused schedule, and clears a failed upload that is deleted", async () => {
  const world = await serviceWorld();
  const { at, ok } = world;
  await ok(`PUT ${at}`, { source: FILE_SOURCE });
  await ok(`PUT ${at}/uploads/bad.csv`, 'id,name\n1,"open');
  await world.run(world.id);
  await ok(`DELETE ${at}/uploads/bad.csv`);
  await until(async () => (await ok(`GET ${at}`)).health.state === "ok");

  await operate(world, at, "pause");
  await ok(`PUT ${at}`, { source: FILE_SOURCE, schedule: { cron: "* * * * * *" } });
  const runs = async () => (await ok(`GET ${at}/runs`)).items.length;
  const before = await runs();
  await sleep(2200);
  expect(await runs()).toBe(before);
  await operate(world, at, "resume");
  await until(async () => (await runs()) > before + 1);
});

withServers(["rabbitmq"], "going stale", () => {
  test("is announced once for each spell while no run is under way", async () => {
    const backend = await rabbitBackend(`stale-${process.pid}`);
    const world = await serviceWorld("folder", { HARVESTER_RABBITMQ_URL: backend.url });
    const { at, ok } = world;
    const heard = await listen(world.url, [`/topic/runs/${world.id}`]);
    const stale = (events) => events.filter(({ data }) => data.code === "PIPELINE_STALE");
    await ok(`PUT ${at}`, { source: FILE_SOURCE, freshness: "1s" });
    await until(() => stale(backend.messages).length === 1);
    expect((await ok(`GET ${at}`)).health.state).toBe("stale");
    await ok(`PUT ${at}/uploads/a.csv`, csvOf(1));
    await world.run(world.id);
    await until(() => stale(backend.messages).length === 2);
    await sleep(1200);
    expect(stale(backend.messages).map(({ type }) => type)).toEqual(["run.error", "run.error"]);
    expect(stale(heard.events)).toHaveLength(2);
  });
});
