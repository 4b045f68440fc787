import { describe, expect, test } from "vitest";
import { readSettings, runPipeline } from "../../src/index.js";
import { apiServer, apiWorld, reply, rows } from "../support/api.js";
import { DOCUMENT_SERVERS, documentWorld } from "../support/documents.js";
import { erase } from "../support/erasing.js";
import { rabbitExchange, tableWorld } from "../support/events.js";
import { crashAtEveryWrite, gatedStore, tcpProxy } from "../support/faults.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { BY_ID, cursorWorld, failureOf, LOSSY, MARKED, marked, REBUILD, uploadWorld } from "../support/rebuilding.js";
import { sftpWorld } from "../support/sftp.js";
import { expectTidy, foresee, operate } from "../support/side-track.js";
import { codes, csvOf, hoursLater, newWorld, onBothStores, withServers } from "../support/world.js";

test("an old file is not told to lack a column that came later", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "id,n\n1,2\n");
  await world.run();
  await world.upload("b.csv", "id,n,note\n3,4,x\n");
  await world.run();
  expect(codes((await operate(world, world.config(), REBUILD)).notices)).toEqual(["REBUILT"]);
});

onBothStores("one commit", (kind) => {
  test("swaps a stream's output, rejects, position and scope", async () => {
    const world = await cursorWorld([[1, 2], [3]], { contract: { properties: { id: { minimum: 2 } } } }, kind);
    const old = Object.keys(await world.harvest());
    world.data.ids.push(4);
    const config = world.config({ ...BY_ID, query: { all: 1 } }, MARKED);
    expect(await foresee(world, config, REBUILD)).toMatchObject({ files: 2, records: 2, rejects: 1 });
    const events = [];
    const receipt = await operate(world, config, REBUILD, { onEvent: (event) => events.push(event) });

    expect(receipt).toMatchObject({ state: "completed", counts: { written: 4 } });
    const ofFiles = events.filter(({ type }) => type.startsWith("file.")).map(({ data }) => data);
    expect(ofFiles.filter(({ reason }) => reason === "rebuilt").map(({ key }) => key.split("/").at(-1))).toEqual(old);
    expect(new Set(ofFiles.map(({ commit }) => commit)).size).toBe(1);
    expect(await world.rejects()).toEqual([]);
    world.data.ids.push(5);
    await world.run({ ...BY_ID, query: { all: 1 } }, MARKED);
    expect(await world.lines()).toEqual(marked([1, 2, 3, 4, 5]));
    await expectTidy(world);
  });

  test("swaps the output of very large files", async () => {
    const world = await newWorld(kind);
    const large = { source: { type: "very-large-file" }, output: { part_size: "1KB" } };
    await world.uploadLarge("a.csv", csvOf(100));
    await world.run(large);
    expect(await failureOf(operate(world, world.config({ ...large, ...MARKED }), REBUILD))).toEqual([]);
    expect(await world.lines()).toEqual(marked(upTo(100, 1)));
    expect(await world.run({ ...large, ...MARKED })).toMatchObject({ counts: { read: 0 } });
    await expectTidy(world);
  });
});

describe("an API", () => {
  test("starts from the earliest range that was read, also when an edit asks for it", async () => {
    const world = await cursorWorld([]);
    world.data.ids = upTo(6, 1);
    const from = (initial) => ({ incremental: { ...BY_ID.incremental, initial } });
    await world.run(from(4), { filter: "id != 5" });
    await operate(world, world.config(from(4), { filter: "id != 5" }), { type: "backfill", from: "2" });
    expect(await failureOf(world.run(from(6), { on_change: "rebuild" }))).toEqual([]);
    expect(await world.ids()).toEqual([2, 3, 4, 5, 6]);
    expect(codes((await world.run(from(6), { on_change: "rebuild" })).notices)).toEqual(["NOTHING_NEW"]);
  });

  test("that has lost records is refused, though it has as many new ones", async () => {
    const world = await cursorWorld([[1, 2, 3]]);
    world.data.ids = [3, 4, 5, 6];
    expect(await failureOf(operate(world, world.config(BY_ID), REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    expect(await failureOf(world.run({ ...BY_ID, query: { a: 1 } }, { on_change: "rebuild" }))).toEqual([
      "REBUILD_WOULD_LOSE",
    ]);
    expect(await world.ids()).toEqual([1, 2, 3]);
    await expectTidy(world);
    expect(codes((await operate(world, world.config(BY_ID), LOSSY)).notices)).toContain("REBUILT_WITH_LOSS");
    expect(await world.ids()).toEqual([3, 4, 5, 6]);
  });

  test("loses nothing by a narrower filter, or by a record that was stored ahead of the cursor", async () => {
    const records = ["2026-05-01", "2026-05-02", "2099-01-01"].map((at, id) => ({ id, at }));
    const world = await apiWorld(() => records);
    const source = { incremental: { cursor_path: "at" } };
    await world.run(source);
    expect(await failureOf(operate(world, world.config(source, { filter: "id > 0" }), REBUILD))).toEqual([]);
    await world.run(source, { filter: "id > 0" });
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("that polls by window is read up to now, and the next poll goes on from there", async () => {
    const world = await apiWorld(({ query }) => [{ id: `${query.from.slice(11, 13)}-${query.to.slice(11, 13)}` }]);
    const source = { query: { from: "${window.start}", to: "${window.end}" }, mode: "polling", interval: "1h" };
    const pollOnce = () => world.run({ ...source, end_date: new Date(world.clock.time + 1000).toISOString() });
    await pollOnce();
    world.clock.time += 7_200_000;
    await operate(world, world.config(source), REBUILD);
    world.clock.time += 3_600_000;
    await pollOnce();
    expect(await world.ids()).toEqual(["23-00", "00-02", "02-03"]);
  });

  test("with no position is read once, and an incomplete read is never swapped in", async () => {
    let total = 3;
    const world = await apiWorld(() => ({ total, items: rows(3) }));
    const source = { records_path: "items", pagination: { type: "none", total_path: "total" } };
    await world.run(source);
    total = 4;
    expect(await failureOf(operate(world, world.config(source, MARKED), LOSSY))).toEqual(["READ_INCOMPLETE"]);
    await expectTidy(world);
    total = 3;
    await operate(world, world.config(source, MARKED), REBUILD);
    expect(await world.lines()).toEqual(marked([1, 2, 3]));
  });

  test("goes on after `enrich` was down, and a plain run gives a cancelled rebuild up", async () => {
    const world = await cursorWorld([[1, 2]]);
    world.data.ids.push(3);
    const stop = new AbortController();
    const details = await apiServer(({ query }) =>
      query.id === "3" && !stop.signal.aborted ? (stop.abort(), reply(503)) : { ok: 1 },
    );
    const config = world.config(BY_ID, { enrich: { url: details.url, query: { id: "${record.id}" }, into: "more" } });
    expect(await operate(world, config, REBUILD, { signal: stop.signal })).toMatchObject({ state: "cancelled" });
    expect(await world.lines()).toEqual(['{"id":1}', '{"id":2}']);

    const { notices } = await runPipeline(config, { settings: world.settings, clock: world.clock });
    expect(codes(notices)).toContain("OPERATION_GIVEN_UP");
    await expectTidy(world);
    await operate(world, config, REBUILD);
    expect((await world.lines()).map((line) => JSON.parse(line))).toEqual(
      [1, 2, 3].map((id) => ({ id, more: { ok: 1 } })),
    );
  });
});

describe("uploads", () => {
  test("are refused if one is gone or unreadable, and a new one that fails stops nothing", async () => {
    const world = await uploadWorld();
    const config = world.config(MARKED);
    await world.upload("a.jsonl", Buffer.from([0x1f, 0x8b, 8, 0]));
    expect(await failureOf(operate(world, config, LOSSY))).toEqual(["READ_INCOMPLETE"]);
    await world.store.remove(`upload/${world.id}/a.jsonl`);
    await expect(foresee(world, config, REBUILD)).rejects.toThrow('"a.jsonl"');
    expect(await failureOf(operate(world, config, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    expect(await world.lines()).toEqual(['{"id":1}', '{"id":3}']);
    await expectTidy(world);

    await world.upload("c.jsonl", Buffer.from([0x1f, 0x8b, 8, 0]));
    expect(await operate(world, config, LOSSY)).toMatchObject({ state: "partial", errors: [{ source: "c.jsonl" }] });
    expect(await world.lines()).toEqual(marked([3]));
    expect(await world.rejects()).toEqual([]);
    await world.upload("a.jsonl", '{"id":1}\n');
    await world.run(MARKED);
    expect(await world.lines()).toEqual(marked([3, 1]));
    await expectTidy(world);
  });

  test("that were converted before a cancellation are not converted again", async () => {
    const world = await uploadWorld();
    const stop = new AbortController();
    const details = await apiServer(({ query }) => (query.id === "3" && stop.abort(), { ok: 1 }));
    const config = world.config({ enrich: { url: details.url, query: { id: "${record.id}" }, into: "more" } });
    expect(await operate(world, config, REBUILD, { signal: stop.signal })).toMatchObject({ state: "cancelled" });
    expect(await operate(world, config, REBUILD)).toMatchObject({ counts: { written: 2, rejected: 1 } });
    expect(details.requests.map(({ query }) => query.id)).toEqual(["1", "3", "3"]);
    await expectTidy(world);
  });
});

withServers(["rabbitmq"], "a target", () => {
  test("that lags gets the old records, and then the back-filled and the rebuilt ones", async () => {
    const world = await cursorWorld([]);
    const rabbit = await rabbitExchange(world.id);
    const proxy = await tcpProxy(rabbit.url);
    const source = { incremental: { ...BY_ID.incremental, initial: 2 } };
    Object.assign(world.settings, readSettings({ ...world.env, HARVESTER_RABBITMQ_URL: proxy.url }), {
      feedbackWaitMs: 0,
    });
    const publish = [rabbit.target];
    world.data.ids = [1, 2];
    proxy.down = true;
    await world.run(source, { publish });
    await operate(world, world.config(source, { publish }), { type: "backfill", from: "1" });
    await operate(world, world.config(source, { publish, ...MARKED }), REBUILD);
    expect(await rabbit.received()).toEqual([]);
    proxy.down = false;
    await world.run(source, { publish, ...MARKED });
    expect((await rabbit.received()).map(({ body }) => body)).toEqual(['{"id":2}', '{"id":1}', ...marked([1, 2])]);
  });
});

withServers(DOCUMENT_SERVERS, "documents", () => {
  test("stay searchable, less those whose upload is gone", async () => {
    const world = await documentWorld();
    await world.upload("a.txt", "apples");
    await world.upload("b.txt", "pears");
    await world.run();
    await world.store.remove(`upload/${world.id}/b.txt`);
    expect(await failureOf(operate(world, world.config(), LOSSY))).toEqual([]);
    expect((await world.records()).map(({ file_name, file_state }) => [file_name, file_state])).toEqual([
      ["a.txt", "SAVED"],
    ]);
    await expectTidy(world);
  });
});

const CASES = {
  "a stream": async () => {
    const world = await cursorWorld([[1], [3]]);
    return { ...world, clock: undefined, same: world.config(BY_ID), edited: world.config(BY_ID, MARKED) };
  },
  uploads: async () => {
    const world = await uploadWorld();
    return { ...world, same: world.config(), edited: world.config(MARKED) };
  },
};

describe.each(Object.keys(CASES))("a rebuild of %s", (name) => {
  const OLD = ['{"id":1}', '{"id":3}'];
  const runLater = (world, config, hours) =>
    runPipeline(config, { settings: world.settings, clock: hoursLater(hours) });

  test("that crashes at any write is finished by the next run", async () => {
    await crashAtEveryWrite(async (dying) => {
      const world = await CASES[name]();
      await operate(world, world.edited, REBUILD, { store: dying(world) });
      const hasBegun = (await world.log()).some(({ type }) => type === "pending");
      expect((await runLater(world, hasBegun ? world.edited : world.same, 1)).errors).toEqual([]);
      expect(await world.lines()).toEqual(hasBegun ? marked([1, 3]) : OLD);
      const swaps = (await world.log()).filter(({ changes }) => changes?.some(({ reason }) => reason === "rebuilt"));
      expect(swaps).toHaveLength(hasBegun ? 1 : 0);
      await expectTidy(world);
    });
  });

  test("that is paused at any write changes nothing when it wakes after a takeover", async () => {
    for (let step = 0, hasPaused = true; hasPaused; step++) {
      const world = await CASES[name]();
      let wake;
      let reach;
      const woken = new Promise((resolve) => (wake = resolve));
      const reached = new Promise((resolve) => (reach = resolve));
      let steps = 0;
      const store = gatedStore(world.settings, (write) => {
        const hasClaim = steps > 0 || /^after create .*\/log\//.test(write);
        if (!hasClaim || (write.startsWith("after") && steps > 0) || steps++ < step) return undefined;
        reach(true);
        return woken;
      });
      const paused = operate(world, world.edited, REBUILD, { store });
      hasPaused = await Promise.race([reached, paused.then(() => false)]);
      await operate(world, world.same, REBUILD, { clock: hoursLater(1) });
      const before = await world.harvest();
      wake();
      await paused;
      expect(await world.harvest()).toEqual(before);
      await runLater(world, world.same, 2);
      expect(await world.lines()).toEqual(OLD);
      await expectTidy(world);
    }
  });
});

withServers(["postgres"], "a table", () => {
  test("is refused for a row's older version, and not for a narrower `where`", async () => {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int)");
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 5) n");
    await world.run();
    const source = { where: { id: { not: 2 } }, batch_size: 2 };
    expect(await failureOf(operate(world, world.config(source), REBUILD))).toEqual([]);
    expect(await world.ids()).toEqual([1, 3, 4, 5]);
    await world.sql("UPDATE t SET rev = 6 WHERE id = 1");
    await world.run(source);
    expect(await failureOf(operate(world, world.config(source), REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);

    await world.sql("TRUNCATE t; INSERT INTO t VALUES (7, 1)");
    await expect(foresee(world, world.config(source), REBUILD)).rejects.toThrow("changed or deleted");
    await operate(world, world.config({ ...source, mode: "polling" }), LOSSY);
    await world.sql("INSERT INTO t VALUES (8, 2)");
    expect(await failureOf(world.run(source))).toEqual([]);
    expect(await world.ids()).toEqual([7, 8]);
    await expectTidy(world);
  });

  test("an erased row does not make up for a lost one", async () => {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int)");
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 3) n");
    await world.run();
    await erase(world, "id", ["2"]);
    expect(await failureOf(operate(world, world.config(), REBUILD))).toEqual([]);
    await world.sql("DELETE FROM t WHERE id = 1");
    expect(await failureOf(operate(world, world.config(), REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    expect(await world.ids()).toEqual([1, 3]);
  });

  test("compares exploded records, and is refused for a lost row before and after `explode` is set", async () => {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int, tags int[])");
    const exploded = world.config({}, { explode: "tags" });
    await world.sql("INSERT INTO t SELECT n, n, ARRAY[1, 2] FROM generate_series(1, 4) n");
    await world.run();
    await world.sql("DELETE FROM t WHERE id = 1");
    expect(await failureOf(operate(world, exploded, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    await operate(world, exploded, LOSSY);
    expect(await failureOf(operate(world, exploded, REBUILD))).toEqual([]);
    expect(await world.ids()).toEqual([2, 2, 3, 3, 4, 4]);
    await world.sql("DELETE FROM t WHERE id = 2");
    expect(await failureOf(operate(world, exploded, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    const narrower = world.config({ where: { id: { not: 3 } } }, { explode: "tags" });
    expect(await failureOf(operate(world, narrower, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
  });

  test("goes on after its last staged batch when it was killed", async () => {
    const world = await tableWorld();
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 9) n");
    await world.run();
    const details = await apiServer(() => ({ ok: 1 }));
    const enrich = { url: details.url, query: { id: "${record.id}" }, into: "more" };
    const store = gatedStore(world.settings, () => {
      if (details.requests.length > 6) throw new Error("the process is dead");
    });
    await operate(world, world.config({ batch_size: 3 }, { enrich }), REBUILD, { store });
    details.requests.length = 0;
    await world.run({ batch_size: 3 }, { enrich }, { clock: hoursLater(1) });
    expect(details.requests.map(({ query }) => query.id).sort()).toEqual(["7", "8", "9"]);
    expect((await world.lines()).filter((line) => line.includes("more"))).toHaveLength(9);
    expect(await world.ids()).toEqual(upTo(9, 1));
    await expectTidy(world);
  });
});

withServers(["kafka"], "a topic", () => {
  test("is read from its first offsets up to now, and is refused once some have expired", async () => {
    const world = await topicWorld();
    await world.produce(numbered(2));
    await world.run({ start: "latest" });
    await world.produce(numbered(3, 2));
    await world.run({ start: "latest" });
    await world.produce(numbered(2, 5));
    const endless = world.config({ start: "latest", until: undefined });
    expect(await failureOf(operate(world, endless, REBUILD))).toEqual([]);
    expect(await world.numbers()).toEqual(upTo(5, 2));

    await world.administer(async (admin) => {
      await admin.fetchTopicOffsets(world.topic);
      await admin.deleteTopicRecords({ topic: world.topic, partitions: [{ partition: 0, offset: "4" }] });
    });
    expect(await failureOf(operate(world, endless, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    await operate(world, endless, LOSSY);
    await world.produce(numbered(1, 7));
    await world.run({ start: "latest" });
    expect(await world.numbers()).toEqual(upTo(4, 4));
    await expectTidy(world);
  });
});

withServers(["sftp"], "a server's folder", () => {
  test.each([
    ["keep", []],
    ["move", ["REBUILD_WOULD_LOSE"]],
  ])("with after: %s", async (after, errors) => {
    const world = await sftpWorld();
    world.put("a.csv", "id\n1\n");
    await world.run({ after });
    world.put("b.csv", "id\n2\n");
    expect(await failureOf(operate(world, world.config({ after, mode: "polling" }, MARKED), REBUILD))).toEqual(errors);
    expect(await world.lines()).toEqual(after === "keep" ? marked([1, 2]) : ['{"id":1}']);
    await expectTidy(world);
  });
});
