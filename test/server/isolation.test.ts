import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { DEAD_TASKS, queueOf } from "../../src/clients/action-broker.js";
import { apiServer, reply, rows } from "../support/api.js";
import { start, until } from "../support/cli.js";
import { childrenOf, parentOf, rabbitBackend, startProcess, startServer } from "../support/service.js";
import { codes, newWorld, withServers } from "../support/world.js";

const BAD_JOBS = { nodeFlags: ["--import", resolve("test/support/bad-jobs.js")] };
const ENV = { HARVESTER_ALLOW_HOSTS: "127.0.0.1", HARVESTER_RATE_LIMIT: "1000000", HARVESTER_JOB_MEMORY: "250MB" };
/** It runs in the sandbox, and holds 200 MB, which the sandbox's own limit allows. */
const GREEDY = '($kept := [1..200].$uppercase($pad($string($), 1000000, "x")); $map([1..9000000], $string) and $kept)';

/** A server, and an API whose `/feed` gives the three records after a cursor, and whose `/slow` never answers. */
async function isolatedWorld(env, answer = () => undefined) {
  const api = await apiServer((request) => {
    if (request.path === "/slow") return new Promise(() => undefined);
    return answer(request) ?? rows(3, Number(request.query.after ?? 0) + 1);
  });
  const world = await newWorld("folder", { ...ENV, ...env });
  const server = await startServer(world.env, BAD_JOBS);
  async function begin(id, path, more = {}, rest = {}) {
    await server.ok(`PUT /v1/pipelines/${id}`, { source: { type: "api", url: api.url + path, ...more }, ...rest });
    return server.submit(id);
  }
  const polling = { mode: "polling", interval: "100ms" };
  const feed = { ...polling, incremental: { cursor_path: "id", param: "after" } };
  const written = async (runId) => (await server.ok(`GET /v1/runs/${runId}`)).counts.written;
  async function grows(runId) {
    const before = await written(runId);
    await until(async () => (await written(runId)) > before, "more records");
  }
  return {
    ...world,
    api,
    server,
    begin,
    poll: (id, path) => begin(id, path, polling),
    calls: (path) => api.requests.filter((request) => request.path === path).length,
    /** A polling neighbour, and a check that it goes on and has each record once. */
    async neighbour(id) {
      const runId = await begin(id, "/feed", feed);
      await grows(runId);
      return async () => {
        await grows(runId);
        await server.ok(`POST /v1/runs/${runId}/cancel`);
        const receipt = await server.finished(runId);
        const stored = Object.values(await world.contents(`harvest/${id}/`)).flatMap((text) => JSON.parse(text));
        expect(receipt).toMatchObject({ state: "cancelled", errors: [] });
        expect(stored).toEqual(rows(receipt.counts.written));
      };
    },
  };
}

const OVER_CAP = { code: "MEMORY_CAP_EXCEEDED", message: expect.stringMatching(/250.0 MB.*HARVESTER_JOB_MEMORY/) };

test("a job, a preview and a push over the cap fail by name, and a polling neighbour is not interrupted", async () => {
  const { server, begin, neighbour, api, contents } = await isolatedWorld();
  const checkNeighbour = await neighbour("feed");
  expect(await server.finished(await begin("hog", "/hog"))).toMatchObject({ state: "failed", errors: [OVER_CAP] });

  const hog = { id: "hog", source: { type: "api", url: `${api.url}/hog` } };
  expect(await server.ok("POST /v1/preview", hog)).toMatchObject({ records: [], errors: [OVER_CAP] });

  await server.ok("PUT /v1/pipelines/push", { source: { type: "external-api" }, filter: GREEDY });
  const pushed = await server.call("POST /v1/pipelines/push/records", { id: 1 });
  expect(pushed.json).toMatchObject({ status: 422, code: "RECORDS_INVALID", detail: OVER_CAP.message });
  expect(await contents("upload/push/")).toEqual({});

  await checkNeighbour();
  expect(server.log()).not.toMatch(/"pipeline":"feed".*job.interrupted/);
});

test.each([
  ["/hog", "MEMORY_CAP_EXCEEDED"],
  ["/crash", "PROCESS_CRASHED"],
])("of the polling jobs that share a process, only the one that calls %s fails", async (path, code) => {
  const { server, poll, neighbour } = await isolatedWorld();
  const checks = await Promise.all(["a", "b"].map(neighbour));
  expect(server.runners()).toHaveLength(1);
  const receipt = await server.finished(await poll("guilty", path));
  expect([receipt.state, codes(receipt.errors)]).toEqual(["failed", [code]]);
  expect(server.log()).toMatch(/"pipeline":"a".*job.interrupted/);
  await Promise.all(checks.map((check) => check()));
});

test("a job that is stuck in a loop blocks neither /healthz nor its lease, and can be cancelled", async () => {
  const { server, begin, env } = await isolatedWorld({ HARVESTER_LEASE: "1500ms" });
  const runId = await begin("stuck", "/loop");
  await until(() => server.log().includes("looping"));
  const rival = await startProcess("worker", env, BAD_JOBS);
  await sleep(2000);
  expect((await server.call("GET /healthz")).status).toBe(200);
  expect(rival.log()).not.toContain("looping");
  await server.ok(`POST /v1/runs/${runId}/cancel`);
  expect(await server.finished(runId)).toMatchObject({ state: "cancelled", errors: [] });
});

test("runners die with their parent, even one that is stuck", async () => {
  const { server, begin, neighbour } = await isolatedWorld();
  await neighbour("feed");
  await begin("stuck", "/loop");
  await until(() => server.log().includes("looping"));
  const runners = server.runners();
  expect(runners).toHaveLength(2);
  server.child.kill("SIGKILL");
  await until(() => runners.every((pid) => parentOf(pid) === undefined), "the runners to end");
});

test("a runner dies too if its parent died while it was starting", async () => {
  const { child } = start(["worker"], (await newWorld()).env);
  const runner = await until(() => childrenOf(child.pid)[0]);
  process.kill(runner, "SIGSTOP");
  onTestFinished(() => void (parentOf(runner) && process.kill(runner, "SIGKILL")));
  child.kill("SIGKILL");
  await until(() => child.signalCode);
  process.kill(runner, "SIGCONT");
  await until(() => parentOf(runner) === undefined, "the runner to end");
});

test("a polling job that kills every worker is given up, and a job that was always beside it is not", async () => {
  const { server, begin, poll, env, calls } = await isolatedWorld({ HARVESTER_JOBS: "0" });
  const innocent = await begin("innocent", "/slow");
  const guilty = await poll("guilty", "/worker");
  const stateOf = async (runId) => (await server.ok(`GET /v1/runs/${runId}`)).state;
  let workers = 0;
  let worker;
  await until(async () => {
    if (!worker || worker.child.signalCode) {
      worker = start(["worker"], { ...env, HARVESTER_JOBS: "1" }, BAD_JOBS);
      workers++;
    }
    return (await stateOf(guilty)) === "failed";
  }, "the polling job to fail");
  expect(codes((await server.finished(guilty)).errors)).toEqual(["JOB_ABANDONED"]);
  expect(workers).toBeGreaterThan(5);
  await until(() => calls("/slow") > 0);
  expect(await stateOf(innocent)).toBe("running");
});

test("two workers that stall in turn, again and again, do not abandon a job", async () => {
  const { server, begin, env, calls } = await isolatedWorld({ HARVESTER_JOBS: "0", HARVESTER_LEASE: "300ms" });
  const runId = await begin("valid", "/slow");
  const workers = [await startProcess("worker", { ...env, HARVESTER_JOBS: "1" })];
  await until(() => calls("/slow") === 1);
  workers[0].pause();
  workers.push(await startProcess("worker", { ...env, HARVESTER_JOBS: "1" }));
  const hasEnded = async () => (await server.ok(`GET /v1/runs/${runId}`)).finished_at;
  for (let stalls = 1; stalls <= 6; stalls++) {
    await until(async () => calls("/slow") > stalls || (await hasEnded()), "a takeover");
    workers[stalls % 2].pause();
    workers[(stalls + 1) % 2].resume();
  }
  expect(await server.ok(`GET /v1/runs/${runId}`)).toMatchObject({ state: "running", errors: [] });
});

test("jobs that wait for a Retry-After or a rate limit give up their place, and a job that works does not", async () => {
  const { server, begin, calls } = await isolatedWorld({ HARVESTER_JOBS: "1" }, ({ path }) =>
    path === "/busy" ? reply(429, "", { "retry-after": "200" }) : undefined,
  );
  const paced = { pagination: { type: "page", page_param: "page" }, rate_limit: { requests: 1, per: "200s" } };
  const waiting = [await begin("a", "/busy"), await begin("b", "/busy"), await begin("c", "/paced", paced)];
  expect(await server.finished(await begin("quick", "/quick"))).toMatchObject({ state: "completed" });
  for (const runId of waiting) expect(await server.ok(`GET /v1/runs/${runId}`)).toMatchObject({ state: "running" });
  expect([calls("/busy"), calls("/paced")]).toEqual([2, 1]);

  await begin("working", "/slow");
  const queued = await begin("next", "/quick");
  await until(() => calls("/slow") === 1);
  await sleep(300);
  expect(await server.ok(`GET /v1/runs/${queued}`)).toMatchObject({ state: "queued" });
});

withServers(["rabbitmq"], "a worker's workflow actions", () => {
  test("run in a runner, which is replaced when it dies and drained with the worker", async () => {
    const world = await newWorld();
    const { url, channel } = await rabbitBackend(world.id);
    const unusedTika = await apiServer(() => reply(500));
    const env = { ...world.env, HARVESTER_RABBITMQ_URL: url, HARVESTER_TIKA_URL: unusedTika.url };
    const worker = await startProcess("worker", env);
    expect(await channel.checkQueue(queueOf("extract"))).toMatchObject({ consumerCount: 1 });
    for (const pid of worker.runners()) process.kill(pid, "SIGKILL");
    await until(() => worker.log().includes("actions.down"));
    channel.sendToQueue(queueOf("extract"), Buffer.from("no task"));
    const dead = await until(() => channel.get(DEAD_TASKS, { noAck: true }), "the task to be taken");
    expect(JSON.parse(dead.content)).toMatchObject({ reason: { code: "TASK_INVALID" } });
    expect(await worker.stop()).toMatchObject({ status: 0 });
  });
});
