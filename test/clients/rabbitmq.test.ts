import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { ActionBroker } from "../../src/clients/action-broker.js";
import { FeedbackBroker } from "../../src/clients/rabbitmq.js";
import { readSettings } from "../../src/index.js";
import { RabbitSink } from "../../src/publish/targets/rabbitmq.js";
import { harvester, until } from "../support/cli.js";
import { FILE_SOURCE, listen, rabbitBackend, startProcess, startServer } from "../support/service.js";
import { csvOf, newWorld, withServers } from "../support/world.js";

const FEEDBACK = "harvester.feedback";
const QUORUM = { "x-queue-type": "quorum" };

/** A world with an upload and a virtual host, in which an operator has declared these queues with these arguments. */
async function brokerWorld(queues = {}) {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(2));
  const backend = await rabbitBackend(world.id);
  for (const consumer of [...backend.channel.consumers.keys()]) await backend.channel.cancel(consumer);
  await backend.channel.deleteQueue(FEEDBACK);
  for (const [queue, given] of Object.entries(queues)) await backend.channel.assertQueue(queue, { arguments: given });
  const env = { ...world.env, HARVESTER_RABBITMQ_URL: backend.url, HARVESTER_FEEDBACK_WAIT: "0s" };
  const next = (queue) => until(() => backend.channel.get(queue, { noAck: true }), `a message in ${queue}`);
  async function feedbackTypes() {
    const types = [];
    while (types.at(-1) !== "run.finished") types.push((await next(FEEDBACK)).properties.type);
    return types.filter((type) => type !== "run.progress");
  }
  const run = () => world.run({}, { settings: readSettings(env) });
  return { ...world, backend, env, next, feedbackTypes, run };
}

withServers(["rabbitmq"], "queues that an operator has declared", () => {
  test("take a run's feedback", async () => {
    const world = await brokerWorld({ [FEEDBACK]: { "x-max-length": 100, "x-message-ttl": 600_000 } });
    expect(await world.run()).toMatchObject({ state: "completed", notices: [] });
    expect(await world.feedbackTypes()).toEqual(["run.started", "file.ready", "run.finished"]);
  });

  test("as quorum queues carry a worker's jobs, dead letters and feedback", async () => {
    const world = await brokerWorld({ [FEEDBACK]: QUORUM, "harvester.jobs": QUORUM, "harvester.jobs.dead": QUORUM });
    const worker = await startProcess("worker", world.env);
    expect(worker.log()).not.toContain("rabbitmq.down");
    await world.backend.publish({ id: world.id, source: FILE_SOURCE });
    expect(await world.feedbackTypes()).toEqual(["run.started", "file.ready", "run.finished"]);
    await world.backend.publish("{broken");
    expect(String((await world.next("harvester.jobs.dead")).content)).toBe("{broken");
  });

  test("take what send-to-queue delivers", async () => {
    const world = await brokerWorld({ review: QUORUM });
    const broker = await ActionBroker.open(world.backend.url);
    onTestFinished(() => broker.close());
    await broker.deliver("review", "m1", Buffer.from("{}"));
    expect((await world.next("review")).properties).toMatchObject({ messageId: "m1" });
  });

  test("delay feedback when they are full, and the notice says so", async () => {
    const world = await brokerWorld({ [FEEDBACK]: { "x-max-length": 0, "x-overflow": "reject-publish" } });
    expect(await world.run()).toMatchObject({
      state: "completed",
      notices: [{ code: "FEEDBACK_DELAYED", message: expect.stringContaining("length limit") }],
    });
  });
});

withServers(["rabbitmq"], "a virtual host", () => {
  test("whose default is quorum queues carries a server's jobs and feedback", async () => {
    const { id, backend, env, feedbackTypes } = await brokerWorld();
    await backend.manage("PUT", `vhosts/${id}`, { default_queue_type: "quorum" });
    const server = await startServer(env);
    await backend.publish({ id, source: FILE_SOURCE });
    expect(await feedbackTypes()).toEqual(["run.started", "file.ready", "run.finished"]);
    for (const queue of [FEEDBACK, "harvester.jobs"])
      expect(await (await backend.manage("GET", `queues/${id}/${queue}`)).json()).toMatchObject({ type: "quorum" });
    expect(server.log()).not.toContain("rabbitmq.down");
  });

  test("may have a feedback exchange with arguments", async () => {
    const world = await brokerWorld();
    await world.backend.channel.assertExchange(FEEDBACK, "topic", { alternateExchange: "amq.fanout" });
    expect(await world.run()).toMatchObject({ state: "completed", notices: [] });
    expect(await world.feedbackTypes()).toEqual(["run.started", "file.ready", "run.finished"]);
  });

  test("with a feedback exchange of another type is refused by name", async () => {
    const world = await brokerWorld();
    await world.backend.channel.assertExchange(FEEDBACK, "direct");
    expect((await world.run()).notices).toMatchObject([
      { message: expect.stringContaining("must be a topic exchange") },
    ]);
  });

  test("in which the user has rights to the feedback exchange and queue only passes doctor, and takes progress", async () => {
    const { id, backend, next } = await brokerWorld();
    const only = "^harvester\\.feedback$";
    await backend.manage("PUT", `users/${id}`, { password: "narrow", tags: "" });
    await backend.manage("PUT", `permissions/${id}/${id}`, { configure: only, write: only, read: only });
    const broker = brokerAt(Object.assign(new URL(backend.url), { username: id, password: "narrow" }).href);
    await broker.check();
    await broker.publish([progress(1)]);
    expect((await next(FEEDBACK)).properties.type).toBe("run.progress");
  });
});

function brokerAt(url) {
  const broker = new FeedbackBroker(url);
  onTestFinished(() => broker.close());
  return broker;
}

let eventCount = 0;
const event = (type, data) => ({
  id: `e${++eventCount}`,
  type,
  subject: "p",
  data: { pipeline: "p", run_id: "r", ...data },
});
const progress = (records, more) => event("run.progress", { records, ...more });

withServers(["rabbitmq"], "progress events", () => {
  /** Publishes events in turn, and returns how many messages the feedback queue then has. */
  async function progressWorld(queue = {}) {
    const world = await brokerWorld({ [FEEDBACK]: queue });
    const broker = brokerAt(world.backend.url);
    async function depthAfter(...events) {
      for (const one of events) await broker.publish([one]);
      return (await world.backend.channel.checkQueue(FEEDBACK)).messageCount;
    }
    const fill = (count) => broker.publish(Array.from({ length: count }, () => event("file.ready")));
    return { ...world, depthAfter, fill };
  }

  test.each([
    ["classic", {}],
    ["quorum", QUORUM],
  ])("do not pile up in a %s queue that nobody reads", async (_, queue) => {
    const { depthAfter, fill } = await progressWorld(queue);
    const emptyPolls = Array.from({ length: 20 }, (_, i) => progress(0, { requests: i, bytes_done: i }));
    expect(await depthAfter(event("run.started"), ...emptyPolls)).toBe(2);
    expect(await depthAfter(progress(0, { waiting: { until: "2030-01-01T00:00:00Z" } }), progress(5))).toBe(4);

    await fill(994);
    expect(await depthAfter(...Array.from({ length: 20 }, (_, i) => progress(10 + i)))).toBe(1000);
    expect(await depthAfter(event("run.finished"))).toBe(1001);
  });

  test("all reach a backend that keeps up with the queue, under their routing key", async () => {
    const { depthAfter, next } = await progressWorld();
    for (const idle of [progress(0), progress(0), progress(0)]) {
      await depthAfter(idle);
      expect(await next(FEEDBACK)).toMatchObject({
        fields: { exchange: FEEDBACK, routingKey: "run.progress.p" },
        properties: { messageId: idle.id, expiration: "60000" },
      });
    }
  });

  test("reach a server's live clients once each, however full the queue is", async () => {
    const { env, depthAfter, fill } = await progressWorld();
    const server = await startServer(env);
    const heard = await listen(server.url, ["/topic/runs"]);
    const sent = [progress(1), progress(2), progress(2)];
    await depthAfter(sent[0]);
    await fill(1000);
    expect(await depthAfter(...sent.slice(1))).toBe(1001);
    await until(() => heard.events.at(-1)?.id === sent[2].id, "the last event");
    expect(heard.events.filter(({ type }) => type === "run.progress")).toEqual(sent);
  });
});

/** A method frame of the connection class, on channel 0. */
function connectionFrame(method, ...argument) {
  const payload = [0, 10, 0, method, ...argument];
  return Buffer.from([1, 0, 0, 0, 0, 0, payload.length, ...payload, 0xce]);
}
const BLOCKED = connectionFrame(60, 11, ...Buffer.from("low on disk"));
const UNBLOCKED = connectionFrame(61);
/** The class and method of `basic.publish`. */
const PUBLISH = Buffer.from([0, 60, 0, 40]);

/**
 * A real alarm would block the other tests too. This proxy acts as the broker does under one: at a connection's first
 * publish it says that it blocks, and stops reading.
 */
async function alarmProxy(url) {
  const sockets = [];
  const resumers = [];
  let isAlarmed = false;
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(url).port), "127.0.0.1");
    sockets.push(
      client.on("error", () => undefined),
      upstream.on("error", () => undefined),
    );
    upstream.pipe(client);
    client.on("data", (bytes) => {
      if (!isAlarmed || !bytes.includes(PUBLISH)) return upstream.write(bytes);
      client.pause().write(BLOCKED);
      resumers.push(() => {
        upstream.write(bytes);
        client.resume().write(UNBLOCKED);
      });
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const startAlarm = () => (isAlarmed = true);
  function endAlarm() {
    isAlarmed = false;
    for (const resume of resumers) resume();
  }
  return { url: Object.assign(new URL(url), { port: server.address().port }).href, startAlarm, endAlarm };
}

withServers(["rabbitmq"], "a blocked connection", () => {
  test("is named by feedback, a target and send-to-queue", async () => {
    const { url, startAlarm } = await alarmProxy((await brokerWorld()).backend.url);
    const feedback = new FeedbackBroker(url);
    const target = new RabbitSink("amq.topic", url, () => undefined);
    const actions = await ActionBroker.open(url);
    onTestFinished(() => Promise.all([feedback.close(), target.close(), actions.close()]));
    // Connect first, and then shorten the waits for a confirmation.
    await Promise.all([feedback.publish([]), target.send([]), actions.deliver("review", "m0", Buffer.from("{}"))]);
    startAlarm();
    const { setTimeout } = globalThis;
    vi.spyOn(globalThis, "setTimeout").mockImplementation((action, ms) => setTimeout(action, Math.min(ms, 2000)));

    const results = await Promise.allSettled([
      feedback.publish([{ id: "e", type: "run.started", subject: "p", data: {} }]),
      target.send([{ id: "e", key: "k", headers: {}, body: "{}" }]),
      actions.deliver("review", "m1", Buffer.from("{}")),
    ]);
    vi.restoreAllMocks();
    const message = expect.stringContaining("has blocked the connection (low on disk)");
    expect(results.map(({ reason }) => ({ message: reason?.message, hint: reason?.hint }))).toMatchObject([
      { message, hint: expect.stringContaining("disk space") },
      { message },
      { message },
    ]);
  });

  test("is named by doctor, which queues nothing", async () => {
    const { env, backend } = await brokerWorld({ [FEEDBACK]: {} });
    const { url, startAlarm } = await alarmProxy(backend.url);
    const doctor = () => harvester(["doctor"], { ...env, HARVESTER_RABBITMQ_URL: url });
    expect(await doctor()).toMatchObject({ status: 0 });
    expect(await backend.channel.checkQueue(FEEDBACK)).toMatchObject({ messageCount: 0 });
    startAlarm();
    expect(await doctor()).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("blocked the connection (low on disk)"),
    });
  });

  test("is in a server's log, readiness and metrics while it lasts, and loses no feedback", async () => {
    const world = await brokerWorld({ [FEEDBACK]: {} });
    const broker = await alarmProxy(world.backend.url);
    const server = await startServer({ ...world.env, HARVESTER_RABBITMQ_URL: broker.url });
    broker.startAlarm();
    await world.backend.publish({ id: world.id, source: FILE_SOURCE });
    await until(() => /low on disk.*rabbitmq\.blocked|rabbitmq\.blocked.*low on disk/.test(server.log()), "the block");
    expect(await server.ok("GET /metrics")).toContain("harvester_rabbitmq_blocked 1");
    expect(await server.ok("GET /readyz")).toMatchObject({ status: "ready", rabbitmq: "blocked" });
    broker.endAlarm();
    await until(() => server.log().includes("rabbitmq.unblocked"), "the block's end");
    expect(await server.ok("GET /metrics")).toContain("harvester_rabbitmq_blocked 0");
    expect(await world.feedbackTypes()).toEqual(expect.arrayContaining(["run.started", "file.ready", "run.finished"]));
  });
});
