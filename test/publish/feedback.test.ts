import { text } from "node:stream/consumers";
import { connect } from "amqplib";
import { Client } from "minio";
import { expect, onTestFinished, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { StoreError } from "../../src/lib/problem.js";
import { harvester, until } from "../support/cli.js";
import { storedSummary } from "../../src/storage/log/summary.js";
import { gatedStore, tcpProxy } from "../support/faults.js";
import { codes, csvOf, hoursLater, newWorld, ownServers, serverSettings, withServers } from "../support/world.js";

const BROKER = serverSettings.HARVESTER_RABBITMQ_URL;

/** A plain consumer of the durable queue. Only this file reads that queue, one test at a time. */
async function consume(id, url = BROKER) {
  const connection = await connect(url);
  onTestFinished(() => connection.close());
  const channel = await connection.createChannel();
  await channel.assertQueue("harvester.feedback", { durable: true });
  const messages = [];
  for (let message; (message = await channel.get("harvester.feedback", { noAck: true }));) {
    const event = JSON.parse(message.content);
    if (event.subject === id) messages.push({ ...message, event });
  }
  return messages;
}

const eventsFor = async (id, url) =>
  (await consume(id, url)).map(({ event }) => event).filter(({ type }) => type !== "run.progress");
const types = (events) => events.map(({ type }) => type);

withServers(["minio", "rabbitmq"], "the main job by environment alone", () => {
  test("a plain S3 client's upload comes out in harvest/, and a plain consumer hears of it", async () => {
    const { id, env, configFile } = await newWorld("minio", { HARVESTER_RABBITMQ_URL: BROKER });
    const s3 = new Client({
      endPoint: "127.0.0.1",
      port: Number(new URL(env.HARVESTER_MINIO_URL).port),
      useSSL: false,
      accessKey: env.HARVESTER_MINIO_ACCESS_KEY,
      secretKey: env.HARVESTER_MINIO_SECRET_KEY,
    });
    await s3.putObject(id, `upload/${id}/2026/june readings.csv`, "meter,kwh\n00420,1.10\n");
    await s3.putObject(id, `upload/${id}/folder-marker/`, "");

    const { status, stdout } = await harvester(["run", configFile(), "--json"], env);
    const receipt = JSON.parse(stdout);
    const key = `harvest/${id}/2026/june readings.csv.json`;
    expect(status).toBe(0);
    expect(await text(await s3.getObject(id, key))).toBe('[\n{"meter":"00420","kwh":1.10}\n]\n');

    const messages = (await consume(id)).filter(({ event }) => event.type !== "run.progress");
    expect(messages.map(({ fields }) => fields.routingKey)).toEqual([
      `run.started.${id}`,
      `file.ready.${id}`,
      `run.finished.${id}`,
    ]);
    for (const { properties, event } of messages) {
      expect(properties).toMatchObject({
        deliveryMode: 2,
        messageId: event.id,
        contentType: "application/cloudevents+json",
      });
      expect(event).toMatchObject({ specversion: "1.0", data: { pipeline: id, run_id: receipt.run_id } });
    }
    expect(messages[1].event.data).toMatchObject({
      ...receipt.files[0],
      key,
      source: "2026/june readings.csv",
      commit: 2,
    });
    expect(messages[2].event.data).toEqual(receipt);
  });
});

withServers(["rabbitmq"], "feedback", () => {
  const worldWithBroker = (url = BROKER) => newWorld("folder", { HARVESTER_RABBITMQ_URL: url });

  test("a failed run reports, also on an invalid config", async () => {
    const world = await worldWithBroker();
    await world.upload("a.xml", "<a><b></a>");
    await world.run({ source: { format: "xml" } });
    expect((await harvester(["run", world.configFile({ feilds: [] })], world.env)).status).toBe(2);

    const events = await eventsFor(world.id);
    expect(types(events)).toEqual(["run.started", "run.finished", "run.finished"]);
    expect(events.slice(1).map(({ data }) => [data.state, ...codes(data.errors)])).toEqual([
      ["failed", "XML_INVALID"],
      ["failed", "CONFIG_INVALID"],
    ]);
  });

  test("a run whose store is unusable still reports", async () => {
    const world = await worldWithBroker();
    const store = gatedStore(world.settings, () => Promise.reject(new StoreError("STORE_FAILED", "disk full", "")));
    await world.run({}, { store });
    expect(await eventsFor(world.id)).toMatchObject([
      { type: "run.finished", data: { state: "failed", errors: [{ code: "STORE_FAILED" }] } },
    ]);
  });

  test("progress is sent during a run", async () => {
    const world = await worldWithBroker();
    await world.upload("a.csv", csvOf(2));
    let ticks = 0;
    const store = gatedStore(world.settings, async (step) => {
      if (step.startsWith("before stage"))
        await until(async () => (await storedSummary(world.store, world.id))?.delivered);
      if (step.startsWith("before stage")) await new Promise((resolve) => setTimeout(resolve, 500));
    });
    await world.run({}, { store, clock: { now: () => new Date(Date.now() + ticks++ * 3000) } });
    const progress = (await consume(world.id)).find(({ event }) => event.type === "run.progress");
    expect(progress.event.data).toMatchObject({ source: "a.csv", bytes_total: csvOf(2).length });
  });

  test("with the broker down, data lands, the run says so, and the next run sends the events", async () => {
    const proxy = Object.assign(await tcpProxy(BROKER), { down: true });
    const world = await worldWithBroker(proxy.url);
    await world.upload("a.csv", csvOf(2));
    const first = await world.run();
    const invalid = await world.run({ feilds: [] }).catch((error) => error.receipt);
    expect([first.state, ...codes(first.notices), ...codes(invalid.notices)]).toEqual([
      "completed",
      "FEEDBACK_DELAYED",
      "FEEDBACK_DELAYED",
    ]);
    expect(JSON.stringify(first)).not.toContain(new URL(BROKER).password);
    expect([(await world.lines()).length, (await statusOf(world.store, world.id)).feedback_backlog]).toEqual([2, 4]);

    proxy.down = false;
    const second = await world.run();
    const events = await eventsFor(world.id);
    expect(events.map(({ id }) => id)).toEqual([
      `${invalid.run_id}.finished`,
      ...["started", "2.0", "finished"].map((name) => `${first.run_id}.${name}`),
      ...["started", "finished"].map((name) => `${second.run_id}.${name}`),
    ]);
    expect([events[3].data, second.counts.read]).toEqual([first, 0]);
    expect((await statusOf(world.store, world.id)).feedback_backlog).toBe(0);
  });

  test("events that are sent twice are the same both times", async () => {
    const world = await worldWithBroker();
    await world.upload("a.csv", csvOf(2));
    await world.run();
    const first = await eventsFor(world.id);
    await world.store.remove(`state/.summaries/${world.id}.json`);
    await world.run();
    expect((await eventsFor(world.id)).slice(0, 3)).toEqual(first);
  });

  test("a file is announced only once it is published, and a dead run gets its receipt", async () => {
    const world = await worldWithBroker();
    await world.upload("a.csv", csvOf(2));
    const store = gatedStore(world.settings, async (step) => {
      if (step.startsWith("before promote")) throw new StoreError("STORE_FAILED", "disk gone", "");
    });
    const dead = await world.run({}, { store });
    expect(types(await eventsFor(world.id))).not.toContain("file.ready");

    await world.run({}, { clock: hoursLater(1) });
    const ofDead = (await eventsFor(world.id)).filter(
      ({ data, type }) => data.run_id === dead.run_id && type !== "run.started",
    );
    expect(ofDead).toMatchObject([
      { type: "file.ready" },
      {
        type: "run.finished",
        data: { state: "failed", counts: { written: 2 }, errors: [{ code: "RUN_INTERRUPTED" }] },
      },
    ]);
  });

  test("a broker that is stopped just before the final feedback gets it after its restart", async () => {
    const services = await ownServers("rabbitmq");
    const url = services.settings().HARVESTER_RABBITMQ_URL;
    const world = await newWorld();
    await world.upload("a.csv", csvOf(2));
    let restarted;
    const store = gatedStore(world.settings, async (step) => {
      if (!/^before create .*003\.json/.test(step)) return;
      await services.down("rabbitmq");
      restarted = services.up("rabbitmq");
    });
    const settings = readSettings({ HARVESTER_RABBITMQ_URL: url, HARVESTER_FEEDBACK_WAIT: "4m" });
    const receipt = await world.run({}, { store, settings });
    await restarted;

    const events = await eventsFor(world.id, url);
    expect(types(events)).toEqual(["run.started", "file.ready", "run.finished"]);
    expect(events[2]).toMatchObject({ id: `${receipt.run_id}.finished`, data: { state: "completed", notices: [] } });
  });
});
