import { expect, onTestFinished, test } from "vitest";
import { ActionBroker, queueOf } from "../../src/clients/action-broker.js";
import { until } from "../support/cli.js";
import { httpProxy, tcpProxy } from "../support/faults.js";
import { FILE_SOURCE, rabbitBackend, startProcess } from "../support/service.js";
import { csvOf, newWorld, serverSettings, withServers } from "../support/world.js";

const QUORUM = { durable: true, arguments: { "x-queue-type": "quorum", "x-delivery-limit": 1 } };

/** A queue of jobs that discards one when it comes back twice, and a store that refuses the requests in `outage.refuses`. */
async function quorumWorld() {
  const world = await newWorld("minio");
  await world.upload("a.csv", csvOf(2));
  const backend = await rabbitBackend(world.id);
  await backend.channel.assertQueue("harvester.jobs", QUORUM);
  const outage = { refuses: undefined, refused: 0 };
  const store = await httpProxy(serverSettings.HARVESTER_MINIO_URL, ({ method, url }) => {
    if (!outage.refuses?.test(`${method} ${url}`)) return undefined;
    if (/\/(deliveries|pipelines|queue)\/[^/]/.test(url)) outage.refused++;
    // A refusal fails at once, as an outage does after its retries.
    return "403";
  });
  const broker = await tcpProxy(backend.url);
  const env = { ...world.env, HARVESTER_MINIO_URL: store.url, HARVESTER_RABBITMQ_URL: broker.url };
  return {
    ...world,
    backend,
    broker,
    outage,
    job: { id: world.id, source: FILE_SOURCE },
    startWorker: () => startProcess("worker", env),
    async failures(count) {
      const enough = outage.refused + count;
      await until(() => outage.refused >= enough, `${count} tries to record the job`);
    },
    finished: () => until(() => backend.messages.find(({ type }) => type === "run.finished")?.data, "the job's end"),
  };
}

withServers(["rabbitmq", "minio"], "a job on a quorum queue", () => {
  test("is held on one connection while the store is away, and then runs", async () => {
    const world = await quorumWorld();
    const worker = await world.startWorker();
    world.outage.refuses = /./;
    await world.backend.publish(world.job);
    await world.failures(3);
    world.outage.refuses = undefined;
    expect(await world.finished()).toMatchObject({ state: "completed", counts: { written: 2 } });
    expect(worker.log()).toContain("job.held");
    expect(worker.log()).not.toContain("rabbitmq.down");
  });

  test("that is half recorded outlasts more lost connections and shutdowns than its delivery limit, and is one job", async () => {
    const world = await quorumWorld();
    const first = await world.startWorker();
    world.outage.refuses = /^PUT .*\/queue\//;
    await world.backend.publish(world.job, { priority: 7 });
    // The consumer time-out ends a channel in the same way.
    for (let cuts = 0; cuts < 2; cuts++) {
      await world.failures(3);
      world.broker.cut();
    }
    await world.failures(3);
    expect(await first.stop()).toMatchObject({ status: 0 });
    world.outage.refuses = undefined;
    await world.startWorker();
    expect(await world.finished()).toMatchObject({ state: "completed", counts: { written: 2 } });
    const jobs = Object.values(await world.contents("state/.service/jobs/")).map((text) => JSON.parse(text));
    expect(jobs).toMatchObject([{ priority: 7 }]);
  });

  test("that cannot be recorded for another reason holds up no other, and is kept", async () => {
    const world = await quorumWorld();
    const schedule = `state/.service/schedules/${world.id}.json`;
    const worker = await world.startWorker();
    await world.store.put(schedule, [Buffer.from("{damaged")]);
    await world.backend.publish({ ...world.job, schedule: { cron: "0 0 1 1 *" } }, { correlationId: "unlucky" });
    await world.backend.publish({ ...world.job, id: "other" }, { correlationId: "next" });
    await world.backend.finished("next");
    await until(() => worker.log().split("job.not_recorded").length > 3, "three tries");
    await world.store.remove(schedule);
    expect(await world.backend.finished("unlucky")).toMatchObject({ state: "completed", counts: { written: 2 } });
    expect(worker.log()).not.toContain("rabbitmq.down");
  });
});

withServers(["rabbitmq"], "a queue of workflow actions", () => {
  test("may be a quorum queue that the platform has declared", async () => {
    const backend = await rabbitBackend((await newWorld()).id);
    await backend.channel.assertQueue(queueOf("extract"), QUORUM);
    const broker = await ActionBroker.open(backend.url);
    onTestFinished(() => broker.close());
    expect(broker.link).toBeDefined();
  });
});
