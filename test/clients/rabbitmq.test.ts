import { expect, onTestFinished, test } from "vitest";
import { ActionBroker } from "../../src/clients/action-broker.js";
import { readSettings } from "../../src/index.js";
import { until } from "../support/cli.js";
import { FILE_SOURCE, rabbitBackend, startProcess } from "../support/service.js";
import { csvOf, newWorld, withServers } from "../support/world.js";

const FEEDBACK = "harvester.feedback";
const QUORUM = { "x-queue-type": "quorum" };

/** A world with an upload and a virtual host, in which an operator has declared these queues with these arguments. */
async function brokerWorld(queues = {}) {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(2));
  const backend = await rabbitBackend(world.id);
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
