import { expect, test } from "vitest";
import { apiServer, rows } from "../support/api.js";
import { tableWorld } from "../support/events.js";
import { numbered, topicWorld } from "../support/kafka.js";
import { rabbitBackend, serviceWorld } from "../support/service.js";
import { sftpWorld } from "../support/sftp.js";
import { codes, csvOf, withServers } from "../support/world.js";

const CONTINUE = { on_change: "continue" };
const refusal = (key) => [{ code: "CONFIG_CHANGED", message: expect.stringContaining(key) }];

withServers(["postgres"], "an edit of a table's pipeline", () => {
  async function filledWorld() {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int)");
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 4) n");
    return world;
  }

  test("is refused for a wider where or another database, and only told of for a narrower where", async () => {
    const world = await filledWorld();
    const other = await filledWorld();
    const where = { id: { at_least: 3 } };
    await world.run({ where });
    expect((await world.run({ where: { id: { at_least: 1 } } })).errors).toMatchObject(refusal("source.where"));
    expect((await world.run({ where, url: other.url })).errors).toMatchObject(refusal("source.url"));
    const narrower = await world.run({ where: { ...where, rev: { less_than: 9 } }, batch_size: 5 });
    expect(narrower.state).toBe("completed");
    expect(codes(narrower.notices)).toContain("EARLIER_FILES_DIFFER");
    expect(await world.ids()).toEqual([3, 4]);
  });

  test.each([
    ["source.table", { table: "u" }, {}, 2, [5]],
    ["key", {}, { key: ["rev", "id"] }, 0, [5]],
    ["source.cursor", { cursor: "id" }, {}, 2, [1, 2, 3, 4, 5]],
  ])("of %s does under continue what the refusal says", async (key, edit, rest, lookback_rows, added) => {
    const world = await filledWorld();
    await world.run({ lookback_rows });
    await world.sql("INSERT INTO t VALUES (5, 5); CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t");
    const source = { lookback_rows, ...edit };
    expect((await world.run(source, rest)).errors).toMatchObject(refusal(key));
    expect((await world.run(source, { ...rest, ...CONTINUE })).state).toBe("completed");
    expect((await world.run(source, rest)).state).toBe("completed");
    expect(await world.ids()).toEqual([1, 2, 3, 4, ...added]);
  });

  test("that has read an empty table may name another", async () => {
    const world = await filledWorld();
    await world.sql("CREATE TABLE u (LIKE t INCLUDING ALL)");
    await world.run({ table: "u" });
    expect((await world.run()).counts.written).toBe(4);
  });
});

withServers(["kafka"], "an edit of a topic's pipeline", () => {
  test("is refused for an earlier start, and goes on from the offsets under continue", async () => {
    const world = await topicWorld();
    await world.produce(numbered(2));
    await world.run({ start: "latest" });
    await world.produce(numbered(1, 2));
    for (const start of [undefined, "2020-01-01T00:00:00Z"])
      expect((await world.run({ start })).errors).toMatchObject(refusal("source.start is earlier"));
    await world.run({}, CONTINUE);
    expect((await world.run({ start: "latest" })).state).toBe("completed");
    expect(await world.numbers()).toEqual([2]);
  });
});

withServers(["sftp"], "an edit of an SFTP pipeline", () => {
  test("is refused for a sub-folder, and is the baseline after a run under continue that finds nothing", async () => {
    const world = await sftpWorld();
    world.put("june/a.csv", csvOf(2));
    await world.run({ recursive: true });
    const narrowed = { directory: `${world.directory}/june` };
    expect((await world.run(narrowed)).errors).toMatchObject(refusal("source.directory"));
    const nothing = { ...narrowed, pattern: "b.csv" };
    expect(codes((await world.run(nothing, {}, CONTINUE)).notices)).toContain("CONFIG_CONTINUED");
    expect((await world.run(nothing)).state).toBe("completed");
    expect(await world.lines()).toHaveLength(2);
  });

  test.each([
    ["keep", false],
    ["delete", true],
  ])("of the shape, after %s, tells that earlier files differ: %s", async (after, isTold) => {
    const world = await sftpWorld();
    world.put("a.csv", csvOf(2));
    await world.run({ after });
    const { notices } = await world.run({ after }, {}, { fields: ["id"] });
    expect(codes(notices).includes("EARLIER_FILES_DIFFER")).toBe(isTold);
  });
});

withServers(["rabbitmq"], "a job whose edit is refused", () => {
  test("gets a failed receipt, and its config is not stored", async () => {
    const api = await apiServer(() => rows(3));
    const backend = await rabbitBackend(`changes-${Date.now()}`);
    const world = await serviceWorld("folder", {
      HARVESTER_ALLOW_HOSTS: "127.0.0.1",
      HARVESTER_RABBITMQ_URL: backend.url,
    });
    const job = { id: world.id, source: { type: "api", url: api.url, incremental: { cursor_path: "id", param: "s" } } };
    await backend.channel.assertQueue("harvester.jobs", { durable: true }).catch(() => undefined);
    await backend.publish({ ...job, filter: "id > 1", correlation_id: "first" });
    await backend.finished("first");
    await backend.publish({ ...job, correlation_id: "second" });
    expect(await backend.finished("second")).toMatchObject({ state: "failed", errors: refusal("filter was removed") });
    expect((await world.ok(`GET ${world.at}`)).config.filter).toBe("id > 1");
    expect(api.requests).toHaveLength(1);
  });
});
