import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { pino } from "pino";
import { expect, test } from "vitest";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { takeIn } from "../../src/server/jobs/intake.js";
import { openPlatform } from "../../src/server/platform.js";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { currentRun } from "../../src/storage/log/pipeline-state.js";
import { apiServer, rows } from "../support/api.js";
import { until } from "../support/cli.js";
import { tcpProxy } from "../support/faults.js";
import { FILE_SOURCE, listen, rabbitBackend, startProcess, startServer } from "../support/service.js";
import { codes, csvOf, newWorld, withServers } from "../support/world.js";

async function queueWorld(kind, env) {
  const world = await newWorld(kind, { HARVESTER_ALLOW_HOSTS: "127.0.0.1", HARVESTER_RATE_LIMIT: "1000000", ...env });
  const backend = await rabbitBackend(world.id);
  return { ...world, backend, env: { ...world.env, HARVESTER_RABBITMQ_URL: backend.url } };
}

const isQueueEmpty = async ({ store }) => (await store.list("state/.service/queue/")).length === 0;

withServers(["rabbitmq"], "a job on the queue", () => {
  test("is run once however often it comes, with its correlation_id on every event, also over another server's WebSocket", async () => {
    const world = await queueWorld();
    const { backend, id } = world;
    const api = await apiServer(() => rows(3));
    // The platform's own declaration stands.
    await backend.channel.assertQueue("harvester.jobs", { durable: true, maxPriority: 5 });
    await startProcess("worker", world.env);
    const server = await startServer({ ...world.env, HARVESTER_JOBS: "0" });
    const heard = await listen(server.url, ["/topic/runs"]);
    const job = { id, source: { type: "api", url: api.url } };
    for (let copy = 0; copy < 3; copy++) await backend.publish({ ...job, correlation_id: "in-body" });
    await backend.finished("in-body");
    await backend.publish({ ...job, correlation_id: "in-body" });
    await backend.publish(job, { correlationId: "as-property" });
    const receipt = await backend.finished("as-property");

    for (const name of ["in-body", "as-property"]) {
      // Only a slow run reports its progress.
      const logged = backend.eventsOf(name).filter(({ type }) => type !== "run.progress");
      const events = new Map(logged.map((event) => [event.id, `${event.type} ${event.properties.correlationId}`]));
      expect([...events.values()]).toEqual(
        ["run.started", "file.ready", "run.finished"].map((type) => `${type} ${name}`),
      );
    }
    await until(() => heard.events.length >= 6);
    expect([api.requests.length, heard.events.length, heard.events.at(-1).data]).toEqual([2, 6, receipt]);
    expect([
      await server.ok(`GET /v1/runs/${receipt.run_id}`),
      (await server.ok(`GET /v1/pipelines/${id}`)).config,
    ]).toEqual([receipt, job]);
  });

  test("that is malformed gets failed feedback and goes to the dead-letter queue", async () => {
    const { backend, env, id } = await queueWorld();
    await startProcess("worker", env);
    const jobs = {
      "not JSON": "\u0000{nope",
      "no object": "[]",
      "no source": JSON.stringify({ id, fields: ["a"] }),
      "bad priority": JSON.stringify({ id, source: FILE_SOURCE, priority: "high" }),
      private: JSON.stringify({ id, source: { type: "api", url: "http://127.0.0.2:1/" } }),
      deep: "[".repeat(100_000),
    };
    for (const [correlationId, body] of Object.entries(jobs)) await backend.publish(body, { correlationId });
    for (const [name, body] of Object.entries(jobs)) {
      const receipt = await backend.finished(name);
      const dead = await until(() => backend.channel.get("harvester.jobs.dead", { noAck: true }));
      expect([receipt.state, receipt.pipeline, codes(receipt.errors)]).toEqual([
        "failed",
        body.includes(id) ? id : "_invalid",
        ["CONFIG_INVALID"],
      ]);
      expect([String(dead.content), dead.properties.headers["x-harvester-error"]]).toEqual([
        body,
        receipt.errors[0].message,
      ]);
    }
  });

  test("with sample answers with exact records, and stores nothing", async () => {
    const { backend, env, id, harvest, contents } = await queueWorld();
    const api = await apiServer((_, __, reply) => void reply.end('[{"id":9007199254740993},{"id":1.10},{"id":3}]'));
    await startProcess("worker", env);
    await backend.publish({ id, source: { type: "api", url: api.url }, sample: 2, correlation_id: "s" });
    expect((await backend.finished("s")).state).toBe("completed");
    expect(backend.eventsOf("s")[0].type).toBe("sample.ready");
    expect(String(backend.eventsOf("s")[0].content)).toContain('"records":[{"id":9007199254740993},{"id":1.10}]');
    expect([await harvest(), await contents("state/.service/pipelines/")]).toEqual([{}, {}]);
  });

  test("is acknowledged before it runs, and waits its turn by priority", async () => {
    const { backend, env, store } = await queueWorld("folder", { HARVESTER_JOBS: "1" });
    let release;
    const api = await apiServer(({ path }) =>
      path === "/first" ? new Promise((resolve) => (release = () => resolve([]))) : [],
    );
    const server = await startServer(env);
    const publish = (id, more, properties) =>
      backend.publish(
        { id, source: { type: "api", url: `${api.url}/${id}` }, correlation_id: id, ...more },
        properties,
      );
    await publish("first");
    await until(() => release);
    await publish("low");
    await publish("middle", {}, { priority: 3 });
    await publish("high", { priority: 9 });
    await until(async () => (await store.list("state/.service/jobs/")).length === 4);
    // With one message at a time, the later ones show that the running job holds none.
    await until(async () => /queue_depth 3\n[^]*jobs_running 1\n/.test(await server.ok("GET /metrics")));
    await sleep(1500);
    release();
    await backend.finished("low");
    expect(api.requests.map(({ path }) => path)).toEqual(["/first", "/high", "/middle", "/low"]);
  });

  test("runs while the broker is down, and its feedback follows with no further run", async () => {
    const world = await queueWorld();
    const proxy = Object.assign(await tcpProxy(world.backend.url), { down: true });
    const server = await startServer({ ...world.env, HARVESTER_RABBITMQ_URL: proxy.url });
    await server.ok(`PUT /v1/pipelines/${world.id}`, { source: FILE_SOURCE });
    await world.upload("a.csv", csvOf(2));
    for (const correlation_id of ["one", "two"])
      expect((await server.run(world.id, { correlation_id })).state).toBe("completed");
    expect([await server.ok("GET /readyz"), world.backend.messages]).toEqual([
      { status: "ready", store: "up", rabbitmq: "down" },
      [],
    ]);
    proxy.down = false;
    expect([
      (await world.backend.finished("one")).counts.written,
      (await world.backend.finished("two")).counts.written,
    ]).toEqual([2, 0]);
    await until(() => isQueueEmpty(world));
    proxy.cut();
    await world.backend.publish({ id: world.id, source: FILE_SOURCE, correlation_id: "three" });
    expect((await world.backend.finished("three")).state).toBe("completed");
  });

  test("from the example backend is followed to its end", async () => {
    const world = await queueWorld();
    await startProcess("worker", world.env);
    await world.upload("a.csv", csvOf(2));
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["config/examples/service/backend.mjs", world.configFile()],
      { env: world.env },
    );
    expect(stdout).toMatch(
      /^run.started \S+\nfile.ready harvest\/\S+: 2 records\nrun.finished completed: 2 written\n$/,
    );
  });
});

test("a job with no id of its own is one job when redelivered, and a new one when sent again", async () => {
  const world = await newWorld();
  const platform = await openPlatform(readServiceSettings(world.env), pino({ enabled: false }));
  const body = Buffer.from(JSON.stringify(world.config()));
  const counts = [];
  for (const [isRedelivered, isAcknowledged] of [
    [false, false],
    [true, false],
    [true, true],
    [false, true],
    [true, true],
  ]) {
    const ackOrDeadLetter = () => (isAcknowledged ? Promise.resolve() : Promise.reject(new Error("the worker died")));
    await takeIn({ body, isRedelivered, ackOrDeadLetter }, platform).catch(() => undefined);
    counts.push((await platform.queue.list()).length);
  }
  // The last was never recorded before it was redelivered.
  expect(counts).toEqual([1, 1, 1, 2, 3]);

  // One that no worker lives to record is refused in the end.
  const dying = { ...platform, pipelines: undefined };
  const refusals = [];
  for (let i = 0; i < 11; i++)
    await takeIn({ body, isRedelivered: i > 0, ackOrDeadLetter: async (why) => refusals.push([i, why]) }, dying).catch(
      () => undefined,
    );
  expect(refusals).toEqual([[10, expect.stringContaining("delivered 10 times")]]);
});

withServers(["rabbitmq", "minio"], "200 jobs over three workers", () => {
  test("each reach one final state and land each record once, with one worker killed and one paused", async () => {
    const world = await queueWorld("minio", { HARVESTER_LEASE: "3s" });
    const { backend, store } = world;
    const workers = await Promise.all([1, 2, 3].map(() => startProcess("worker", world.env)));
    const finals = () => backend.messages.filter(({ type }) => type === "run.finished");
    const victims = [];
    const isStrikeDue = () => victims.length < 2 && finals().length >= 30 * (victims.length + 1);
    const api = await apiServer(async ({ query }) => {
      // A worker is struck while it waits for a page, so it surely holds a pipeline.
      if (query.page === "2" && isStrikeDue()) {
        const { holder } = currentRun((await CommitLog.open(store, `api-${query.first % 50}`)).state)?.claim ?? {};
        const worker = workers.find(({ runners }) => runners().includes(holder?.pid));
        if (worker && !victims.some(({ child }) => child === worker.child) && isStrikeDue()) {
          victims.push({ ...worker, struck: worker.runners() });
          if (victims.length === 1) worker.child.kill("SIGKILL");
          else worker.pause();
        }
      }
      await sleep(30);
      return query.page > 2 ? [] : rows(10, query.first * 20 + (query.page - 1) * 10);
    });
    // Calls of an API add their records, so any job that ran twice would show. Pipelines get several jobs each.
    const jobs = Array.from({ length: 200 }, (_, i) => ({
      correlation_id: `job-${i}`,
      id: i % 2 ? `api-${i % 50}` : `file-${i}`,
      source:
        i % 2
          ? { type: "api", url: api.url, query: { first: i }, pagination: { type: "page", page_param: "page" } }
          : FILE_SOURCE,
    }));
    for (const { id } of jobs.filter((_, i) => i % 2 === 0))
      await store.put(`upload/${id}/a.csv`, [Buffer.from(csvOf(20, id))]);
    for (const job of jobs) await backend.publish(job);

    await until(() => victims.length === 2, "two workers to be struck");
    const takenFrom = async ({ struck }) => {
      const claims = Object.entries(await world.contents("state/"))
        .filter(([key]) => key.includes("/log/"))
        .map(([, text]) => JSON.parse(text))
        .filter(({ type }) => type === "claim");
      const resumed = new Set(claims.filter(({ job }) => job === "resumes").map(({ run_id }) => run_id));
      return claims.some(
        ({ job, run_id, holder }) => job === "starts" && struck.includes(holder.pid) && resumed.has(run_id),
      );
    };
    await until(async () => (await sleep(1000), takenFrom(victims[1])), "a takeover from the paused worker");
    victims[1].resume();
    await until(() => new Set(finals().map(({ data }) => data.correlation_id)).size === 200, "every job's end");
    await until(() => isQueueEmpty(world));
    expect([await takenFrom(victims[0]), (await victims[1].stop()).status]).toEqual([true, 0]);

    for (const { correlation_id } of jobs) {
      const told = new Set(
        finals()
          .filter(({ data }) => data.correlation_id === correlation_id)
          .map(({ content }) => String(content)),
      );
      expect([...told].map((text) => JSON.parse(text).data)).toMatchObject([
        { correlation_id, state: "completed", counts: { read: 20, written: 20 } },
      ]);
    }
    const records = Object.values(await world.contents("harvest/")).flatMap((text) =>
      JSON.parse(text).map((record) => JSON.stringify(record)),
    );
    const expected = jobs.flatMap(({ id }, i) =>
      i % 2 ? rows(20, i * 20) : rows(20).map((row) => ({ ...row, name: id + row.id })),
    );
    expect(records.sort()).toEqual(expected.map((record) => JSON.stringify(record)).sort());
    expect(workers.map(({ log }) => log().includes("run.finished"))).toEqual([true, true, true]);
  });
});
