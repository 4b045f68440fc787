import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readSettings, runOperation } from "../../src/index.js";
import { healthOf } from "../../src/inspect/health.js";
import { statusOf } from "../../src/inspect/status.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiWorld, reply, rows } from "../support/api.js";
import { start, until } from "../support/cli.js";
import { tcpProxy } from "../support/faults.js";
import { topicWorld } from "../support/kafka.js";
import { sftpWorld } from "../support/sftp.js";
import { codes, csvOf, hoursLater, newWorld, serverSettings, withServers } from "../support/world.js";

const BAD = 'id,name\n1,"secret';
const health = async (world) => (await statusOf(world.store, world.id)).health;
const stateOf = async (world) => (await health(world)).state;
const operate = (world, type, options) => runOperation(world.id, { type }, { settings: world.settings, ...options });

function follow(run) {
  const stop = new AbortController();
  const done = run({ signal: stop.signal, clock: undefined });
  onTestFinished(() => (stop.abort(), done));
}

async function upkeep(world, config) {
  await retryRejects(config, { settings: world.settings });
  await operate(world, "pause");
  await operate(world, "resume");
}

test("a poller that is refused is failing while it runs, and a good poll with nothing new clears that", async () => {
  let isRefused = false;
  const world = await apiWorld(() => (isRefused ? reply(401, { error: "secret" }) : []));
  follow((options) => world.run({ mode: "polling", interval: "100ms" }, {}, options));
  await until(() => world.requests.length > 1);
  expect(await stateOf(world)).toBe("ok");
  isRefused = true;
  await until(async () => (await stateOf(world)) === "failing");
  const status = await statusOf(world.store, world.id);
  expect(status.state).toBe("running");
  expect(status.health.reason).toMatch(/^The last poll failed at \S+: [A-Z_]+\.$/);
  isRefused = false;
  await until(async () => (await stateOf(world)) === "ok");
});

test("a failed run is not cleared by a retry, an operation or a run that calls nothing", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? reply(403) : rows(1)));
  await world.run();
  await upkeep(world, world.config());
  await world.run({ mode: "polling", end_date: "2020-01-01" });
  expect(await stateOf(world)).toBe("failing");
  await world.run();
  expect(await stateOf(world)).toBe("ok");
});

test("a failed file counts until it is mended or gone, whatever else is harvested", async () => {
  const world = await newWorld();
  await world.upload("a.csv", BAD);
  await world.upload("b.csv", BAD);
  await world.run();
  expect(await stateOf(world)).toBe("failing");
  await world.upload("c.csv", csvOf(1));
  await world.run({}, { only: "c.csv" });
  await world.run({}, { only: "c.csv" });
  await upkeep(world, world.config());
  expect(await health(world)).toEqual({
    state: "degraded",
    reason: expect.stringMatching(/^2 files failed, the latest with [A-Z_]+\.$/),
  });
  await world.upload("a.csv", csvOf(2));
  await world.run({}, { only: "a.csv" });
  expect((await health(world)).reason).toContain("1 file failed");
  await world.store.remove(`upload/${world.id}/b.csv`);
  await world.run();
  expect(await stateOf(world)).toBe("ok");
});

test("open rejects degrade a pipeline until a retry takes them", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(3));
  await world.run({ contract: { properties: { id: { maximum: 2 } } } });
  expect(await health(world)).toEqual({ state: "degraded", reason: "It has 1 open reject." });
  await retryRejects(world.config(), { settings: world.settings });
  expect(await stateOf(world)).toBe("ok");
});

test("a run that failed without a claim counts, until a run with a claim succeeds", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  await world.run();
  await expect(world.run({ unknown: 1 })).rejects.toThrow();
  await upkeep(world, world.config());
  expect(await health(world)).toEqual({ state: "failing", reason: expect.stringContaining("CONFIG_INVALID") });
  await world.run();
  expect(await stateOf(world)).toBe("ok");
});

test("a run that died counts before and after an operation has written its receipt", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? undefined : rows(1)));
  const killed = start(["run", world.configFile()], world.env);
  await until(() => world.requests.length === 1);
  killed.child.kill("SIGKILL");
  await killed.done;
  expect(await health(world)).toEqual({ state: "failing", reason: expect.stringContaining("has died") });
  await upkeep(world, world.config());
  expect(await health(world)).toEqual({ state: "failing", reason: expect.stringContaining("RUN_INTERRUPTED") });
  await world.run();
  expect(await stateOf(world)).toBe("ok");
});

test("a pipeline is stale without new records, and each spell is announced once", async () => {
  const world = await newWorld();
  const errors = [];
  const onEvent = ({ type, data }) => type === "run.error" && errors.push(data);
  const runAt = (hours) => world.run({ freshness: "1h" }, { onEvent, clock: hoursLater(hours) });
  await world.upload("a.csv", csvOf(1));
  await runAt(-9);
  await runAt(-8.5);
  expect([await stateOf(world), errors]).toEqual(["stale", []]);
  await runAt(-7);
  await runAt(-6);
  expect(codes(errors)).toEqual(["PIPELINE_STALE"]);
  await world.upload("b.csv", csvOf(2));
  await runAt(-5);
  await runAt(-3);
  expect(errors).toHaveLength(2);
  await world.upload("c.csv", csvOf(3));
  await runAt(-2.5);
  await operate(world, "pause", { clock: hoursLater(-2.4) });
  await runAt(-1);
  expect([await stateOf(world), errors.length]).toEqual(["paused", 2]);
  await operate(world, "resume");
  expect(await stateOf(world)).toBe("ok");
});

test.each([
  ["is being sent a fresh commit", "running", 5, undefined, "ok"],
  ["has been waiting for minutes", "running", 300, undefined, "degraded"],
  ["refuses", "running", 5, "down", "degraded"],
  ["was left behind by the last run", "completed", 5, undefined, "degraded"],
])("a target that %s", (_, state, seconds, failure, expected) => {
  const signs = { unsent_since: new Date(Date.now() - seconds * 1000).toISOString() };
  const targets = [{ target: "kafka:orders", backlog: 2, failure }];
  expect(healthOf({ state, signs, targets, totals: { rejects: 0 } }).state).toBe(expected);
});

withServers(["sftp"], "an SFTP poller", () => {
  test("is failing while its folder is gone, and degraded while a bad file is there", async () => {
    const world = await sftpWorld();
    const directory = join(world.directory, "in");
    follow((options) => world.run({ mode: "polling", interval: "100ms", directory }, options));
    const becomes = (state) => until(async () => (await stateOf(world).catch(() => "")) === state, state);
    await becomes("failing");
    world.put("in/bad.csv", BAD);
    await becomes("degraded");
    world.put("in/good.csv", csvOf(1));
    await until(async () => (await world.outputs()).length === 1);
    expect(await stateOf(world)).toBe("degraded");
    rmSync(join(directory, "bad.csv"));
    await becomes("ok");
  });
});

withServers(["kafka"], "Kafka", () => {
  async function proxiedWorld() {
    const world = await topicWorld();
    const proxy = await tcpProxy(`kafka://${serverSettings.HARVESTER_KAFKA_BROKERS}`, true);
    const settings = readSettings({ ...world.env, HARVESTER_KAFKA_BROKERS: new URL(proxy.url).host });
    return { world, proxy, settings };
  }

  test("a topic is failing while its brokers are down, and well again with no message", async () => {
    const { world, proxy, settings } = await proxiedWorld();
    await world.run();
    proxy.down = true;
    await world.run({}, {}, { settings });
    expect(await stateOf(world)).toBe("failing");
    proxy.down = false;
    await world.follow({}, {}, { settings });
    await until(async () => (await stateOf(world)) === "ok");
    proxy.down = true;
    proxy.cut();
    await until(async () => (await health(world)).reason.includes("KAFKA_UNREACHABLE"));
    proxy.down = false;
    await until(async () => (await stateOf(world)) === "ok");
  });
});

withServers(["rabbitmq"], "a target", () => {
  test("that could not be reached degrades its pipeline until it has caught up", async () => {
    const proxy = await tcpProxy(serverSettings.HARVESTER_RABBITMQ_URL);
    const world = await newWorld("folder", { HARVESTER_RABBITMQ_URL: proxy.url });
    const publish = [{ type: "rabbitmq", exchange: "amq.topic" }];
    await world.upload("a.csv", csvOf(2));
    proxy.down = true;
    await world.run({ publish });
    expect(await health(world)).toEqual({
      state: "degraded",
      reason: expect.stringContaining("has yet to get 2 events"),
    });
    proxy.down = false;
    await world.run({ publish });
    expect(await stateOf(world)).toBe("ok");
  });
});
