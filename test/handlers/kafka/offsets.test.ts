import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { harvester, until } from "../../support/cli.js";
import { crashAtEveryWrite, gatedStore } from "../../support/faults.js";
import { numbered, topicWorld, upTo } from "../../support/kafka.js";
import { codes, hoursLater, withServers } from "../../support/world.js";

const PROMPTLY = { flush: { max_age: "50ms" } };

withServers(["kafka"], "offsets", () => {
  test("start counts for the first run only, even if that stored nothing", async () => {
    const [latest, timed] = [await topicWorld(), await topicWorld({ partitions: 2 })];
    await latest.produce(numbered(2));
    expect(codes((await latest.run({ start: "latest" })).notices)).toEqual(["NOTHING_NEW"]);
    await latest.produce(numbered(2, 2));
    await latest.run({ start: "latest" });
    expect(await latest.numbers()).toEqual([2, 3]);

    for (const partition of ["0", "1"]) await timed.produce(numbered(1), "-p", partition);
    await sleep(20);
    const start = new Date().toISOString();
    await timed.produce(numbered(1, 5), "-p", "0");
    expect(codes((await timed.run({ start: "2999-01-01" })).errors)).toEqual(["START_IN_FUTURE"]);
    await timed.run({ start });
    expect([await timed.numbers(), await timed.groupOffsets()]).toEqual([[5], [2, 1]]);
  });

  test("the log is the truth, and a group that says otherwise is corrected", async () => {
    const world = await topicWorld();
    await world.produce(numbered(5));
    await world.run({ group_id: world.id });
    await world.administer((admin) =>
      admin.setOffsets({ groupId: world.id, topic: world.topic, partitions: [{ partition: 0, offset: "1" }] }),
    );
    const brokers = world.env.HARVESTER_KAFKA_BROKERS;
    expect((await world.run({ type: "external-kafka", brokers, group_id: world.id })).counts.read).toBe(0);
    expect(await world.groupOffsets(world.id)).toEqual([5]);
  });

  test("aborted and open transactions are never stored, and a tail of markers is caught up with", async () => {
    const world = await topicWorld();
    const [beginA, beginB] = [await world.transactor("a"), await world.transactor("b")];
    const [a, b] = [await beginA(), await beginB()];
    for (let i = 0; i < 3; i++) {
      await a.send(numbered(2, -2), Buffer.alloc(4));
      await world.produce(numbered(1, i));
      await b.send(numbered(2, -2));
    }
    await a.abort();
    await b.abort();
    const [kept, open] = [await beginA(), await beginB()];
    await kept.send(numbered(1, 3));
    await kept.commit();
    await open.send(numbered(1, -1));
    // A file for each message makes runs start inside the transactions.
    const run = (options) => world.run({ flush: { max_bytes: "1B" } }, {}, options);
    await until(async () => {
      const stop = new AbortController();
      await run({
        signal: stop.signal,
        store: gatedStore(world.settings, (step) => step.startsWith("after promote") && stop.abort()),
      });
      return (await world.numbers()).includes(3);
    });
    await open.abort();
    await until(async () => (await run()).state === "completed" && (await world.groupOffsets())[0] === 21);
    expect(await world.numbers()).toEqual([0, 1, 2, 3]);
  });

  test("partitions that are added while it runs, or while it is stopped, are read from their start", async () => {
    const world = await topicWorld();
    const grow = async (count) => {
      await world.administer((admin) => admin.createPartitions({ topicPartitions: [{ topic: world.topic, count }] }));
      await until(() => world.isReady(count));
      await world.produce(numbered(1, count), "-p", String(count - 1));
    };
    const run = await world.follow({ ...PROMPTLY, start: "latest" });
    await grow(2);
    await until(() => run.progress.records === 1);
    await run.stop();
    await grow(3);
    await world.run({ start: "latest" });
    expect(await world.numbers()).toEqual([2, 3]);
  });

  test("offsets that were deleted unread are named, once", async () => {
    const world = await topicWorld();
    await world.produce(numbered(10));
    await world.run();
    await world.produce(numbered(50, 10));
    await world.administer(async (admin) => {
      await admin.fetchTopicOffsets(world.topic);
      await admin.deleteTopicRecords({ topic: world.topic, partitions: [{ partition: 0, offset: "40" }] });
    });
    expect(await world.run()).toMatchObject({
      state: "partial",
      errors: [{ code: "KAFKA_OFFSETS_MISSING", message: expect.stringContaining("partition 0, offsets 10 to 39") }],
    });
    expect([(await world.run()).state, await world.numbers()]).toEqual(["completed", [...upTo(10), ...upTo(20, 40)]]);
  });

  test.each(["stopped", "running"])(
    "a topic that is made anew while the pipeline is %s is read from its start, though it is longer",
    async (state) => {
      const world = await topicWorld();
      await world.produce(numbered(3));
      await world.run();
      const errors = [];
      const run =
        state === "running" && (await world.follow(PROMPTLY, {}, { onError: (problem) => errors.push(problem) }));
      await world.administer((admin) => admin.deleteTopics({ topics: [world.topic] }));
      await world.create();
      await world.produce(numbered(10, 3));
      if (run) await until(() => run.progress.records === 10);
      const receipt = await (run ? run.stop() : world.run());
      expect(receipt).toMatchObject({
        state: run ? "cancelled" : "partial",
        errors: [{ code: "KAFKA_TOPIC_RECREATED", message: expect.stringContaining("partition 0 from offset 3 on") }],
      });
      expect(await world.numbers()).toEqual(upTo(13));
    },
  );

  test("a missing topic is an error, and is not created", async () => {
    const world = await topicWorld();
    const topic = `${world.topic}-not`;
    expect(await world.run({ topic })).toMatchObject({ state: "failed", errors: [{ code: "KAFKA_TOPIC_MISSING" }] });
    expect((await harvester(["preview", world.configFile({ topic })], world.env)).status).toBe(1);
    expect(await world.administer((admin) => admin.listTopics())).not.toContain(topic);
  });

  test("a preview shows messages and moves nothing", async () => {
    const world = await topicWorld();
    await world.produce(numbered(200_000));
    const shown = async (source, ...flags) => {
      const { stdout, status } = await harvester(
        ["preview", world.configFile({ until: undefined, metadata: false, ...source }), ...flags],
        world.env,
      );
      return [status, stdout.trim().split("\n")];
    };
    expect(await shown({})).toEqual([0, numbered(20)]);
    expect(await shown({ start: "latest" })).toEqual([0, numbered(20, 199_980)]);
    expect(await shown({}, "--limit", "0")).toEqual([0, numbered(200_000)]);
    expect([await world.groupOffsets(), await world.contents("")]).toEqual([[-1], {}]);
  });

  test("a run that wakes after a takeover has its commit refused", async () => {
    const world = await topicWorld();
    await world.produce(numbered(80));
    let wake;
    const store = gatedStore(world.settings, (step) =>
      step.startsWith("after stage") && !wake ? new Promise((resolve) => (wake = resolve)) : undefined,
    );
    const zombie = world.run({}, {}, { store });
    await until(() => wake);
    await world.produce(numbered(20, 80));
    await world.run({}, {}, { clock: hoursLater(1) });
    wake();
    expect(codes((await zombie).errors)).toEqual(["RUN_DISPLACED"]);
    expect([await world.numbers(), await world.groupOffsets()]).toEqual([upTo(100), [100]]);
  });

  test("a crash at any write, and more messages, leave each offset once", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await topicWorld();
      await world.produce(numbered(50));
      await world.run({}, {}, { store: dyingStore(world) });
      await world.produce(numbered(30, 50));
      await world.run({}, {}, { clock: hoursLater(1) });
      expect(await world.numbers()).toEqual(upTo(80));
    });
  });
});
