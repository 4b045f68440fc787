import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { ActionBroker } from "../../src/clients/action-broker.js";
import { FeedbackBroker } from "../../src/clients/rabbitmq.js";
import { readSettings } from "../../src/index.js";
import { RabbitSink } from "../../src/publish/targets/rabbitmq.js";
import { until } from "../support/cli.js";
import { FILE_SOURCE, rabbitBackend, startProcess, startServer } from "../support/service.js";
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

  test("is in a server's log and metrics while it lasts, and loses no feedback", async () => {
    const world = await brokerWorld({ [FEEDBACK]: {} });
    const broker = await alarmProxy(world.backend.url);
    const server = await startServer({ ...world.env, HARVESTER_RABBITMQ_URL: broker.url });
    broker.startAlarm();
    await world.backend.publish({ id: world.id, source: FILE_SOURCE });
    await until(() => /low on disk.*rabbitmq\.blocked|rabbitmq\.blocked.*low on disk/.test(server.log()), "the block");
    expect(await server.ok("GET /metrics")).toContain("harvester_rabbitmq_blocked 1");
    broker.endAlarm();
    await until(() => server.log().includes("rabbitmq.unblocked"), "the block's end");
    expect(await server.ok("GET /metrics")).toContain("harvester_rabbitmq_blocked 0");
    expect(await world.feedbackTypes()).toEqual(expect.arrayContaining(["run.started", "file.ready", "run.finished"]));
  });
});
