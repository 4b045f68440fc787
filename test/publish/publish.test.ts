import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { apiServer, apiWorld, reply, rows } from "../support/api.js";
import { harvester, start, until } from "../support/cli.js";
import { kafkaEvents, newDatabase, rabbitExchange, SNS_ENV, snsTopic, tableWorld } from "../support/events.js";
import { httpProxy, tcpProxy } from "../support/faults.js";
import { topicWorld } from "../support/kafka.js";
import { FILE_SOURCE, startServer } from "../support/service.js";
import { codes, csvOf, newWorld, onBothStores, scratchFile, seededRandom, withServers } from "../support/world.js";

const idsOf = (events) => events.map(({ body }) => JSON.parse(body).id);
const eventIdsOf = (events) => events.map(({ headers }) => headers.event_id);

withServers(["postgres", "sns", "kafka", "rabbitmq"], "the example", () => {
  test("turns audit rows into events on SNS, Kafka and RabbitMQ, and replays them with the source gone", async () => {
    const world = await topicWorld();
    const [database, sns, rabbit] = [
      await newDatabase(world.id),
      await snsTopic("reviews"),
      await rabbitExchange(world.id),
    ];
    const [all, done] = [await sns.subscribe(), await sns.subscribe({ event_type: ["review_done"] })];
    await database.sql(readFileSync("config/examples/database/reviews.sql", "utf8"));
    // The service has moved on since the audit rows were written.
    const service = await apiServer(
      ({ path }, _, answer) => void answer.end(`{"title":"Review ${path.at(-1)}","status":"ARCHIVED","score":4.50}`),
    );
    const env = {
      ...world.env,
      ...SNS_ENV,
      HARVESTER_RABBITMQ_URL: rabbit.url,
      HARVESTER_SECRET_REVIEWS_DB: database.url,
      HARVESTER_SECRET_REVIEW_SERVICE: service.url,
    };
    const config = JSON.parse(readFileSync("config/examples/database/review-events.json", "utf8"));
    const { headers, body } = config.publish[0];
    config.publish.push(
      { type: "kafka", topic: world.topic, key: "payload.id", headers, body },
      { ...rabbit.target, routing_key: "event_type", headers, body },
    );
    const run = start(["run", scratchFile("config.json", config), "--json"], env);
    await until(async () => (await rabbit.received()).length === 4);
    await database.sql(
      "INSERT INTO revinfo (revtstmp) VALUES (1781348400123); INSERT INTO review_aud VALUES (9007199254740993, 4, 'DONE', true)",
    );
    await until(async () => (await statusOf(world.store, config.id)).targets.every(({ sent }) => sent === 5));
    run.child.kill("SIGTERM");
    expect(JSON.parse((await run.done).stdout)).toMatchObject({
      counts: { read: 6, written: 5, skipped: 1 },
      errors: [],
    });

    const expected = [
      ["1", "PENDING", "08:00:00.000"],
      ["2", "PENDING", "08:00:00.000"],
      ["1", "DONE", "10:00:00.000"],
      ["2", "DISMISSED", "10:00:00.000"],
      ["9007199254740993", "DONE", "11:00:00.123"],
    ].map(([id, status, time], i) => ({
      body: `{"id":${id},"status":"${status}","title":"Review ${id.at(-1)}","score":4.50}`,
      headers: {
        event_type: `review_${status.toLowerCase()}`,
        event_date: `2026-06-13T${time}Z`,
        event_id: expect.stringMatching(i < 4 ? `-${i + 1}$` : "-1$"),
      },
    }));
    const received = async () => [[...(await all())], await kafkaEvents(world.topic), [...(await rabbit.received())]];
    const first = await received();
    expect([...first, await done(), service.requests.length]).toMatchObject([
      expected,
      expected,
      expected,
      [expected[2], expected[4]],
      5,
    ]);
    expect([new Set(first.flatMap(eventIdsOf)).size, first[1][4].key, first[2][4].key]).toEqual([
      5,
      "9007199254740993",
      "review_done",
    ]);

    await database.sql("DROP TABLE review_aud");
    const since = (await world.contents(`state/${config.id}/log/`).then(Object.values))
      .map((text) => JSON.parse(text))
      .findLast(({ changes }) => changes?.length).at;
    const replayed = await harvester(["replay", config.id, "--since", since], env);
    expect([replayed.status, replayed.stdout.match(/1 event sent/g).length, service.requests.length]).toEqual([
      0, 3, 5,
    ]);
    await harvester(["replay", config.id, "--since", "2020-01-01", "--target", "kafka"], env);
    expect(await received()).toEqual(first.map((events, i) => [...events, events[4], ...(i === 1 ? events : [])]));
  });
});

withServers(["rabbitmq", "sns"], "targets", () => {
  onBothStores("one that is down", (kind) => {
    test("holds no other back, and later gets every version of a replaced file, in order", async () => {
      const world = await newWorld(kind);
      const [sns, rabbit] = [await snsTopic(world.id), await rabbitExchange(world.id)];
      const viaSns = await sns.subscribe();
      const proxy = await tcpProxy(SNS_ENV.HARVESTER_SNS_URL);
      const env = { ...world.env, ...SNS_ENV, HARVESTER_SNS_URL: proxy.url, HARVESTER_RABBITMQ_URL: rabbit.url };
      const run = async (tag, publish = [sns.target, rabbit.target]) => {
        await world.upload("a.csv", csvOf(2, tag));
        return world.run({ publish, output: { compression: "gzip" } }, { settings: readSettings(env) });
      };
      // What was stored before a target was added is not sent.
      await run("old", []);
      proxy.down = true;
      await run("a");
      const receipt = await run("b");
      const namesOf = (events) => events.map(({ body }) => JSON.parse(body).name).join();
      expect([receipt.state, codes(receipt.notices), namesOf(await rabbit.received())]).toEqual([
        "completed",
        ["PUBLISH_DELAYED"],
        "a1,a2,b1,b2",
      ]);
      expect((await harvester(["status"], env)).stdout).toMatch(/rabbitmq:events +0 +4 +0\n.*sns:arn\S+ +4 +0 +0 +\S/);
      proxy.down = false;
      await run("c");
      expect([namesOf(await viaSns()), eventIdsOf(await viaSns())]).toEqual([
        "a1,a2,b1,b2,c1,c2",
        eventIdsOf(await rabbit.received()),
      ]);
      expect([
        await world.contents(`state/${world.id}/kept/`),
        (await statusOf(world.store, world.id)).targets[1],
      ]).toEqual([{}, expect.objectContaining({ backlog: 0, sent: 6 })]);
    });
  });

  test("one that comes back catches up during the run, also with a feed's replaced files", async () => {
    const world = await apiWorld((_, n) => rows(2, 2 * n));
    const sns = await snsTopic(world.id);
    const received = await sns.subscribe();
    const proxy = Object.assign(await tcpProxy(SNS_ENV.HARVESTER_SNS_URL), { down: true });
    const file = world.configFile(
      { mode: "polling", interval: "100ms" },
      { output: { mode: "replace" }, publish: [sns.target] },
    );
    start(["run", file], { ...world.env, ...SNS_ENV, HARVESTER_SNS_URL: proxy.url });
    await until(() => world.requests.length > 5);
    proxy.down = false;
    await until(async () => (await received()).length >= 20);
    expect(idsOf(await received()).slice(0, 20)).toEqual(rows(20, 2).map(({ id }) => id));
  });

  test("are counted in the metrics, held to the operator's list, and replayed over REST", async () => {
    const world = await newWorld();
    const rabbit = await rabbitExchange(world.id);
    const { ok, call, run, finished } = await startServer({
      ...world.env,
      HARVESTER_RABBITMQ_URL: rabbit.url,
      HARVESTER_ALLOW_PUBLISH: "rabbitmq:events,rabbitmq:{id}",
    });
    const at = `/v1/pipelines/${world.id}`;
    const put = (...exchanges) =>
      call(`PUT ${at}`, {
        source: FILE_SOURCE,
        publish: exchanges.map((exchange) => ({ type: "rabbitmq", exchange })),
      });
    expect([(await put("events", "other")).json.errors[0].path, (await put("events", world.id)).status]).toEqual([
      "publish[1]",
      201,
    ]);
    await world.upload("a.csv", csvOf(3));
    expect(await run(world.id)).toMatchObject({
      state: "partial",
      errors: [{ code: "TARGET_REFUSED", hint: expect.stringContaining("Declare the exchange") }],
    });
    expect(
      (await ok("GET /metrics"))
        .match(/^harvester_(events_total.*"sent"|target_).*/gm)
        .map((line) => line.replace(/pipeline=".*?",|harvester_/g, "").replace(world.id, "own")),
    ).toEqual([
      ...[
        'events_total{target="rabbitmq:events",outcome="sent"} 3',
        'events_total{target="rabbitmq:own",outcome="sent"} 0',
      ],
      ...['target_failures_total{target="rabbitmq:events"} 0', expect.stringMatching(/own"\} [1-9]/)],
      ...['target_backlog{target="rabbitmq:events"} 0', 'target_backlog{target="rabbitmq:own"} 3'],
    ]);
    await rabbit.channel.assertExchange(world.id, "topic");
    expect(codes((await run(world.id)).notices)).toContain("EVENTS_UNROUTED");
    expect((await call(`POST ${at}/replay`, { since: "yesterday" })).status).toBe(400);
    const receipt = await finished(
      (await ok(`POST ${at}/replay`, { since: "2020-01-01", target: "rabbitmq:events" })).run_id,
    );
    expect([receipt.state, receipt.notices[0].message, idsOf(await rabbit.received())]).toEqual([
      "completed",
      "rabbitmq:events: 3 events sent, 0 rejected",
      [1, 2, 3, 1, 2, 3],
    ]);
  });
});

withServers(["sns", "kafka", "rabbitmq"], "an event that a target cannot take", () => {
  test("is rejected by name, and the rest go on in order, in batches within SNS's limits", async () => {
    const world = await topicWorld({ settings: { "max.message.bytes": "280000" } });
    const [sns, rabbit] = [await snsTopic(world.id), await rabbitExchange(world.id)];
    const received = await sns.subscribe();
    const lengths = [...Array(12).fill(1), 100_000, 100_000, 100_000, 300_000, 1];
    await world.upload("a.json", JSON.stringify(lengths.map((length, i) => ({ id: i + 1, text: "x".repeat(length) }))));
    const publish = [
      { ...sns.target, headers: { empty: "''", none: "missing" } },
      { type: "kafka", topic: world.topic, key: "id = 2 ? missing : id" },
      { ...rabbit.target, routing_key: "text" },
    ];
    const settings = readSettings({ ...world.env, ...SNS_ENV, HARVESTER_RABBITMQ_URL: rabbit.url });
    const { state, errors, notices } = await world.run(
      { type: "file", format: "json", topic: undefined, until: undefined },
      { publish },
      { settings },
    );
    const told = errors
      .map(({ message }) =>
        /^(\w+):.*event \w+-(\d+), record \2 of harvest\/.*a.json.json, is not sent/.exec(message).slice(1).join(" "),
      )
      .sort();
    expect([state, told]).toEqual([
      "partial",
      ["kafka 16", "kafka 2", "rabbitmq 13", "rabbitmq 14", "rabbitmq 15", "rabbitmq 16", "sns 16"],
    ]);
    expect(notices.filter(({ code }) => code === "HEADER_GIVES_NOTHING")).toMatchObject([
      { message: expect.stringContaining("header none") },
    ]);
    const but = (...ids) => rows(17).flatMap(({ id }) => (ids.includes(id) ? [] : id));
    expect([await received(), await kafkaEvents(world.topic), await rabbit.received()].map(idsOf)).toEqual([
      but(16),
      but(2, 16),
      but(13, 14, 15, 16),
    ]);
    expect((await statusOf(world.store, world.id)).targets.map(({ backlog, rejected }) => [backlog, rejected])).toEqual(
      [
        [0, 2],
        [0, 4],
        [0, 1],
      ],
    );
  });

  test("a missing topic is not created, and keeps its events", async () => {
    const world = await topicWorld();
    await world.upload("a.csv", csvOf(1));
    const publish = [
      { type: "kafka", topic: `${world.topic}-missing` },
      { type: "sns", topic_arn: "arn:aws:sns:eu-west-1:123456789012:missing" },
    ];
    const { errors } = await world.run(
      { ...FILE_SOURCE, topic: undefined, until: undefined },
      { publish },
      { settings: readSettings({ ...world.env, ...SNS_ENV }) },
    );
    expect([codes(errors), (await statusOf(world.store, world.id)).targets.map(({ backlog }) => backlog)]).toEqual([
      ["TARGET_REFUSED", "TARGET_REFUSED"],
      [1, 1],
    ]);
    expect(await world.administer((admin) => admin.listTopics())).not.toContain(`${world.topic}-missing`);
  });

  test("on SNS FIFO the id is the deduplication id, so a repeat after a lost reply comes once", async () => {
    const world = await newWorld();
    const sns = await snsTopic(`${world.id}.fifo`);
    const received = await sns.subscribe();
    let requests = 0;
    const proxy = await httpProxy(SNS_ENV.HARVESTER_SNS_URL, () => (++requests === 2 ? "lose-reply" : undefined));
    await world.upload("a.csv", csvOf(6));
    await world.run(
      { publish: [{ ...sns.target, key: "id % 2" }] },
      { settings: readSettings({ ...world.env, ...SNS_ENV, HARVESTER_SNS_URL: proxy.url }) },
    );
    const events = await received();
    expect([requests, events.map(({ deduplicatedBy }) => deduplicatedBy)]).toEqual([5, eventIdsOf(events)]);
    expect(["0", "1"].map((group) => idsOf(events.filter(({ key }) => key === group)))).toEqual([
      [2, 4, 6],
      [1, 3, 5],
    ]);
  });
});

test("when part of an SNS batch fails, only that part is sent again, or rejected if it is at fault", async () => {
  const batches = [];
  const sns = await apiServer(({ body }) => {
    const ids = [...new URLSearchParams(body)].flatMap(([name, value]) =>
      name.endsWith(".Message") ? JSON.parse(value).id : [],
    );
    const faults = batches.push(ids) === 1 ? { 1: "InternalError", 2: "InvalidParameter", 3: "Throttled" } : {};
    const failed = Object.entries(faults).map(
      ([id, code]) =>
        `<member><Id>${id}</Id><Code>${code}</Code><SenderFault>${code !== "InternalError"}</SenderFault></member>`,
    );
    return reply(
      200,
      `<PublishBatchResponse><PublishBatchResult><Failed>${failed.join("")}</Failed></PublishBatchResult></PublishBatchResponse>`,
      { "content-type": "text/xml" },
    );
  });
  const world = await newWorld("folder", {
    HARVESTER_SNS_URL: sns.url,
    HARVESTER_SNS_ACCESS_KEY: "a",
    HARVESTER_SNS_SECRET_KEY: "b",
  });
  await world.upload("a.csv", csvOf(12));
  const { errors } = await world.run({ publish: [{ type: "sns", topic_arn: "arn:aws:sns:eu-west-1:123456789012:t" }] });
  expect([batches, errors]).toMatchObject([
    [rows(10).map(({ id }) => id), [2, 4], [11, 12]],
    [{ message: expect.stringMatching(/record 3 .*InvalidParameter/) }],
  ]);
});

withServers(
  ["postgres", "rabbitmq", "minio"],
  "with eight writers that commit out of order, and kills at random",
  () => {
    test("every row is stored once, and published in order under one id", async () => {
      const random = seededRandom(Number(process.env.SEED ?? 1));
      const world = await tableWorld(
        "CREATE TABLE t (id serial, rev int, PRIMARY KEY (rev, id)); CREATE SEQUENCE revs",
        { kind: "minio" },
      );
      const rabbit = await rabbitExchange(world.id);
      const env = { ...world.env, HARVESTER_RABBITMQ_URL: rabbit.url };
      const [source, rest] = [{ batch_size: 40, lookback_rows: 0 }, { publish: [rabbit.target] }];
      let isWriting = true;
      const writers = Array.from({ length: 8 }, async () => {
        const sql = await world.connect();
        while (isWriting) {
          await sql("BEGIN; SELECT nextval('revs')");
          await sleep(30 * random());
          await sql("INSERT INTO t (rev) SELECT currval('revs') FROM generate_series(1, $1::int)", [
            Math.ceil(3 * random()),
          ]);
          await sleep(random() < 0.1 ? 1500 : 200 * random());
          await sql(random() < 0.1 ? "ROLLBACK" : "COMMIT");
        }
      });
      const file = world.configFile({ ...source, mode: "polling", interval: "50ms" }, rest);
      for (let kills = 0; kills < 10; kills++) {
        const files = async () => (await world.store.list(`harvest/${world.id}/`)).length;
        const [before, run] = [await files(), start(["run", file], env)];
        await until(async () => (await files()) > before + 1);
        await sleep(500 * random());
        run.child.kill("SIGKILL");
        await run.done;
      }
      isWriting = false;
      await Promise.all(writers);
      expect((await harvester(["run", world.configFile(source, rest)], env)).status).toBe(0);

      const [stored, events] = [await world.lines(), await rabbit.received()];
      expect((await world.ids()).sort((a, b) => a - b)).toEqual(
        (await world.sql("SELECT id FROM t ORDER BY id")).map(({ id }) => id),
      );
      const revs = stored.map((line) => JSON.parse(line).rev);
      expect(revs.filter((rev, i) => rev < revs[i - 1]).length).toBeGreaterThan(0);
      expect(
        [...new Set(events.map(({ headers, body }) => `${headers.event_id} ${body}`))].map(
          (pair) => pair.split(" ")[1],
        ),
      ).toEqual(stored);
      expect([new Set(eventIdsOf(events)).size, (await harvester(["verify", world.id], env)).status]).toEqual([
        stored.length,
        0,
      ]);
    });
  },
);

withServers(["kafka"], "a number in an event", () => {
  test("keeps its digits in the body, and a whole one is the same key however it is spelt", async () => {
    const world = await topicWorld();
    await world.upload("a.json", '[{"id":7.0},{"id":7},{"id":7.50}]');
    const publish = [{ type: "kafka", topic: world.topic, key: "id", body: "{'n': id}" }];
    await world.run({ type: "file", format: "json", topic: undefined, until: undefined }, { publish });
    expect((await kafkaEvents(world.topic)).toSorted((a, b) => a.key.length - b.key.length)).toMatchObject([
      { key: "7", body: '{"n":7.0}' },
      { key: "7", body: '{"n":7}' },
      { key: "7.50", body: '{"n":7.50}' },
    ]);
  });
});
