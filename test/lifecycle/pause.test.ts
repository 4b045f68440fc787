import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { runOnSchedule, runOperation, runPipeline } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { verify } from "../../src/inspect/verify.js";
import { dryRunOperation } from "../../src/pipeline/operations.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { runSession } from "../../src/run/session.js";
import { eventsOf } from "../../src/schema/stored/events.js";
import { keys } from "../../src/storage/keys.js";
import { putRecord } from "../../src/storage/records.js";
import { apiServer, apiWorld, rows } from "../support/api.js";
import { harvester, start, until } from "../support/cli.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { codes, csvOf, hoursLater, newWorld, scratchFile, withServers } from "../support/world.js";

const operate = (world, type, options) => runOperation(world.id, { type }, { settings: world.settings, ...options });
const receiptsIn = async (world) => (await world.log()).flatMap(({ receipt }) => receipt ?? []);
const healthOf = async (world) => (await statusOf(world.store, world.id)).health.state;

/** A pipeline that gets one new record at each poll, in real time. */
async function pollingWorld() {
  const api = await apiServer((_, n) => rows(1, n));
  const world = await newWorld();
  const config = { id: world.id, source: { type: "api", url: api.url, mode: "polling", interval: "100ms" } };
  function follow() {
    const stop = new AbortController();
    const told = [];
    const onWaiting = ({ code }) => told.push(code);
    const done = runPipeline(config, { settings: world.settings, signal: stop.signal, onWaiting });
    onTestFinished(() => (stop.abort(), done));
    return { told, done, stop: () => (stop.abort(), done) };
  }
  const polls = (count) => until(() => api.requests.length >= count, `${count} polls`);
  return { ...world, api, config, follow, polls };
}

test("a poller makes way for a pause, calls nothing, and goes on after resume with one whole receipt", async () => {
  const world = await pollingWorld();
  const run = world.follow();
  await world.polls(2);
  const told = [];
  expect(await operate(world, "pause", { onWaiting: ({ code }) => told.push(code) })).toMatchObject({
    state: "completed",
  });
  expect(told).toEqual(["WAITING_FOR_RUN"]);
  const calls = world.api.requests.length;
  expect(codes((await operate(world, "pause")).notices)).toEqual(["NOTHING_NEW"]);
  expect((await retryRejects(world.config, { settings: world.settings })).state).toBe("completed");
  await until(() => run.told.includes("PIPELINE_PAUSED"));
  await sleep(300);
  expect([world.api.requests.length, await healthOf(world)]).toEqual([calls, "paused"]);

  await operate(world, "resume");
  await world.polls(calls + 2);
  expect(await healthOf(world)).toBe("ok");
  const receipt = await run.stop();
  expect(receipt).toMatchObject({ state: "cancelled", errors: [], counts: { written: (await world.lines()).length } });
  const events = (await world.log()).flatMap((entry, i) => eventsOf(world.id, i + 1, entry));
  const ofRun = events.filter(({ type, data }) => data.run_id === receipt.run_id && type.startsWith("run."));
  expect(ofRun.map(({ type }) => type)).toEqual(["run.started", "run.finished"]);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
  expect([await world.contents(keys.askings), await world.contents(`state/${world.id}/standby/`)]).toEqual([{}, {}]);
});

test("a poller that is started while paused waits, and a later run reports one that died meanwhile", async () => {
  const world = await pollingWorld();
  await operate(world, "pause");
  const killed = start(["run", scratchFile("config.json", world.config)], world.env);
  await until(async () => Object.keys(await world.contents(`state/${world.id}/standby/`)).length > 0);
  await operate(world, "pause");
  killed.child.kill("SIGKILL");
  await killed.done;
  expect((await receiptsIn(world)).flatMap(({ errors }) => errors)).toEqual([]);

  const stopped = world.follow();
  await until(() => stopped.told.includes("PIPELINE_PAUSED"));
  const { run_id } = await stopped.stop();
  expect((await receiptsIn(world)).slice(2)).toMatchObject([
    { state: "failed", errors: [{ code: "RUN_INTERRUPTED" }] },
    { state: "cancelled", run_id },
  ]);
  expect(world.api.requests).toEqual([]);
});

test("a dead requester does not keep a poller waiting, and a poller whose run is closed ends", async () => {
  const world = await pollingWorld();
  const run = world.follow();
  await world.polls(1);
  const expires_at = new Date(Date.now() + 2500).toISOString();
  await putRecord(world.store, keys.asking(world.id, "dead"), { holder: { host: "elsewhere" }, expires_at });
  await until(() => run.told.includes("MAKING_WAY"));
  await world.polls(world.api.requests.length + 1);
  expect(await world.contents(keys.askings)).toEqual({});

  await runSession(world.id, { settings: world.settings, operation: "purge" }, async ({ writer }) => {
    const [{ claim, tally, started_at }] = writer.state.openRuns;
    const times = { started_at, finished_at: new Date().toISOString() };
    await writer.finish({ pipeline: world.id, run_id: claim.run_id, state: "cancelled", ...times, ...tally });
  });
  const closed = (await receiptsIn(world))[0];
  expect(await run.done).toEqual(closed);
  expect(await receiptsIn(world)).toHaveLength(2);
});

test("an operation waits for a short run, and may be cancelled meanwhile", async () => {
  let answer;
  const world = await apiWorld(() => new Promise((resolve) => (answer = resolve)));
  const run = world.run({}, {}, { clock: undefined });
  await until(() => answer);
  const stop = new AbortController();
  const cancelled = await operate(world, "pause", { signal: stop.signal, onWaiting: () => stop.abort() });
  expect(cancelled.state).toBe("cancelled");
  expect((await operate(world, "pause", { onWaiting: () => answer(rows(2)) })).state).toBe("completed");
  expect(await run).toMatchObject({ state: "completed", counts: { written: 2 } });
});

test("a run is refused while paused, and resume harvests the uploads", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  await harvester(["run", world.configFile()], world.env);
  expect((await harvester(["pause", world.id], world.env)).stdout).toContain("pause completed");
  await world.upload("b.csv", csvOf(2));
  expect((await world.run()).errors).toMatchObject([
    { code: "PIPELINE_PAUSED", hint: expect.stringContaining(`harvester resume ${world.id}`) },
  ]);
  expect((await dryRunOperation(world.id, { type: "resume" }, { store: world.store })).effects[0]).toContain(
    "would go on",
  );
  expect((await harvester(["status"], world.env)).stdout).toContain(`${world.id} is paused.`);
  expect(await world.lines()).toHaveLength(1);
  await harvester(["resume", world.id], world.env);
  expect([(await world.lines()).length, await healthOf(world)]).toEqual([3, "ok"]);
});

test("a schedule does not fire while paused, and gets one run for all the times that it missed", async () => {
  const world = await apiWorld(() => rows(1));
  await operate(world, "pause");
  const stop = new AbortController();
  const receipts = [];
  async function resumeLater() {
    world.clock.time += 10 * 3_600_000;
    expect(world.requests).toEqual([]);
    await operate(world, "resume", { clock: world.clock });
  }
  await runOnSchedule(world.config({}, { schedule: { cron: "0 * * * *" } }), {
    settings: world.settings,
    clock: world.clock,
    signal: stop.signal,
    onWaiting: () => void resumeLater(),
    onReceipt: (receipt) => receipts.push(receipt),
    onSleep: () => receipts.length > 0 && stop.abort(),
  });
  expect(receipts).toMatchObject([{ state: "completed", started_at: "2026-06-01T11:00:00.000Z" }]);
});

test("a pause and a resume that crash at any write are finished by a repeat", () =>
  crashAtEveryWrite(async (dyingStore) => {
    const world = await newWorld();
    const [store, config] = [dyingStore(world), world.config()];
    await world.upload("a.csv", csvOf(2));
    await operate(world, "pause", { store });
    await operate(world, "pause", { clock: hoursLater(1) });
    expect(await healthOf(world)).toBe("paused");
    await operate(world, "resume", { store, config, clock: hoursLater(2) });
    await operate(world, "resume", { config, clock: hoursLater(3) });
    expect([await healthOf(world), (await world.lines()).length]).toEqual(["ok", 2]);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  }));

test("a stalled pause that wakes after a later run changes nothing", async () => {
  const world = await newWorld();
  let wake;
  const store = gatedStore(world.settings, (step) =>
    step === `before create ${keys.entry(world.id, 2)}` ? new Promise((resolve) => (wake = resolve)) : undefined,
  );
  const stalled = operate(world, "pause", { store });
  await until(() => wake);
  await world.upload("a.csv", csvOf(2));
  await world.run({}, { clock: hoursLater(1) });
  wake();
  expect(codes((await stalled).errors)).toEqual(["RUN_DISPLACED"]);
  expect([await healthOf(world), (await verify(world.store, world.id)).problems]).toEqual(["ok", []]);
});

withServers(["kafka"], "a topic", () => {
  test("stores its buffer before it makes way, and reads each message once", async () => {
    const world = await topicWorld();
    await world.produce(numbered(3));
    const run = await world.follow({ start: "earliest" });
    await until(() => run.progress.bytes_done > 0);
    await operate(world, "pause");
    await world.produce(numbered(2, 3));
    expect(await world.numbers()).toEqual(upTo(3));
    run.progress = undefined;
    await operate(world, "resume");
    await until(() => run.progress?.bytes_done > 0);
    expect((await run.stop()).counts.written).toBe(5);
    expect(await world.numbers()).toEqual(upTo(5));
  });
});
