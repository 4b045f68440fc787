import { describe, expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiWorld } from "../support/api.js";
import { tableWorld } from "../support/events.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { BY_ID, cursorWorld, failureOf, LOSSY, MARKED, marked, REBUILD, uploadWorld } from "../support/rebuilding.js";
import { foresee, operate } from "../support/side-track.js";
import { withServers } from "../support/world.js";

describe("what was taken out stays out", () => {
  const remove = (world, name) => operate(world, undefined, { type: "remove", names: [name] });
  const dataKeys = async (world) => Object.keys(await world.harvest()).map((name) => `harvest/${world.id}/${name}`);

  test.each([
    [0, [3, 4, 5, 6]],
    [1, [1, 2, 5, 6]],
    [2, [1, 2, 3, 4]],
  ])("file %i of an API", async (index, left) => {
    const world = await cursorWorld([
      [1, 2],
      [3, 4],
      [5, 6],
    ]);
    expect(await failureOf(remove(world, (await dataKeys(world))[index]))).toEqual([]);
    const otherCursor = world.config({ incremental: { cursor_path: "at" } });
    expect(await failureOf(operate(world, otherCursor, LOSSY))).toEqual(["REBUILD_WOULD_RESTORE"]);
    for (const _time of [1, 2])
      expect(await failureOf(operate(world, world.config(BY_ID, MARKED), REBUILD))).toEqual([]);
    world.data.ids.push(7);
    await world.run(BY_ID, MARKED);
    expect(await world.lines()).toEqual(marked([...left, 7]));
  });

  test("expired files, whether or not the source still has their records", async () => {
    const kept = { retention: { max_age: "1d" } };
    const world = await cursorWorld([[1, 2]], kept);
    world.clock.time += 3 * 86_400_000;
    world.data.ids = [2, 3];
    await world.run(BY_ID, kept);
    expect(await failureOf(operate(world, world.config(BY_ID, { ...kept, ...MARKED }), REBUILD))).toEqual([]);
    expect(await world.lines()).toEqual(marked([3]));
  });

  const dayOf = (day) => `2026-01-${String(day).padStart(2, "0")}T00:00:00Z`;
  const DATED = {
    cursor: { incremental: { cursor_path: "at", param: "since", initial: dayOf(10) } },
    window: { query: { since: "${window.start}", to: "${window.end}" }, window_start: dayOf(10) },
  };
  const backFrom = (world, config, from) => operate(world, config, { type: "backfill", from: String(from) });

  /** An API with a record for each day from 1 to 12, and a pipeline that has stored 10 to 12. */
  async function datedWorld(by, rest) {
    const records = upTo(12, 1).map((id) => ({ id, at: dayOf(id) }));
    const world = await apiWorld(({ query }) =>
      records.filter(({ at }) => at >= query.since && at < (query.to ?? "9")),
    );
    await world.run(DATED[by], rest);
    return { ...world, records, same: world.config(DATED[by], rest) };
  }

  async function expectRebuilt(world, config, ids, read = world.ids) {
    for (const _time of [1, 2]) {
      expect(await failureOf(operate(world, config, REBUILD))).toEqual([]);
      expect((await read()).sort((a, b) => a - b)).toEqual(ids);
    }
  }

  async function expectSharedRange(world, config) {
    const refusal = {
      code: "REBUILD_WOULD_LOSE",
      message: expect.stringContaining("still stored lie in the same range as records that were removed"),
      hint: expect.stringContaining("gives them up"),
    };
    await expect(foresee(world, config, REBUILD)).rejects.toMatchObject(refusal);
    expect((await operate(world, config, REBUILD)).errors).toMatchObject([refusal]);
    expect(await failureOf(operate(world, config, LOSSY))).toEqual([]);
  }

  describe.each(Object.keys(DATED))("by %s", (by) => {
    test.each([
      ["the first run", 0, [4, 5, 6, 7, 8, 9]],
      ["a back-fill", 1, [4, 5, 6, 10, 11, 12]],
      ["the last back-fill", 2, [7, 8, 9, 10, 11, 12]],
    ])("the file of %s, and no more", async (_, index, left) => {
      const world = await datedWorld(by);
      for (const day of [7, 4]) await backFrom(world, world.same, dayOf(day));
      await remove(world, (await dataKeys(world))[index]);
      await expectRebuilt(world, world.same, left);
    });

    test("what has expired, and not what was back-filled since", async () => {
      const kept = { retention: { max_age: "1d" } };
      const world = await datedWorld(by, kept);
      world.clock.time += 3 * 86_400_000;
      await world.run(DATED[by], kept);
      await backFrom(world, world.same, dayOf(7));
      await expectRebuilt(world, world.same, [7, 8, 9]);
    });

    test("a rebuild's file, and not what was back-filled since", async () => {
      const world = await datedWorld(by);
      await operate(world, world.same, REBUILD);
      await backFrom(world, world.same, dayOf(7));
      await remove(world, (await dataKeys(world))[0]);
      await expectRebuilt(world, world.same, [7, 8, 9]);
    });
  });

  test.each([[[12]], [[12, 15]]])("a file whose cursors %j tie with stored ones takes only the ties", async (days) => {
    const world = await datedWorld("cursor");
    world.records.push(...days.map((day, index) => ({ id: 20 + index, at: dayOf(day) })));
    await world.run(DATED.cursor);
    world.records.push({ id: 14, at: dayOf(days.at(-1)) });
    await world.run(DATED.cursor);
    await remove(world, (await dataKeys(world))[1]);
    await expectSharedRange(world, world.same);
    await world.run(DATED.cursor);
    await expectRebuilt(world, world.same, [10, 11]);
  });

  test("a record far ahead of the cursor, and not the files between", async () => {
    const world = await datedWorld("cursor");
    world.records.push({ id: 13, at: dayOf(13) }, { id: 99, at: "2099-01-01T00:00:00Z" });
    await world.run(DATED.cursor);
    world.records.push({ id: 14, at: dayOf(14) });
    await world.run(DATED.cursor);
    await remove(world, (await dataKeys(world))[1]);
    await expectRebuilt(world, world.same, [10, 11, 12, 14]);
    world.records.push({ id: 15, at: dayOf(15) });
    await world.run(DATED.cursor);
    expect(await world.ids()).toEqual([10, 11, 12, 14, 15]);
  });

  test("open rejects in a removed file's range are not given up unasked, whatever a filter leaves out", async () => {
    const steps = { filter: "id != 1", contract: { properties: { id: { not: { const: 4 } } } }, max_rejects: "100%" };
    const world = await cursorWorld(
      [
        [1, 2],
        [3, 4, 5],
      ],
      steps,
    );
    await remove(world, (await dataKeys(world))[1]);
    const config = world.config(BY_ID, steps);
    expect(await failureOf(operate(world, config, REBUILD))).toEqual(["REBUILD_WOULD_LOSE"]);
    expect((await world.rejects()).length).toBe(1);
    expect(await failureOf(operate(world, config, LOSSY))).toEqual([]);
    expect(await failureOf(operate(world, config, REBUILD))).toEqual([]);
  });

  test("a retry's file takes only the batch that its rejects came from", async () => {
    const world = await cursorWorld([[1, 2], [3, 4], [5]], { contract: { properties: { id: { not: { const: 4 } } } } });
    await retryRejects(world.config(BY_ID), { settings: world.settings, clock: world.clock });
    expect(await world.ids()).toEqual([1, 2, 3, 5, 4]);
    await remove(world, (await dataKeys(world))[3]);
    await expectSharedRange(world, world.config(BY_ID));
    expect(await world.ids()).toEqual([1, 2, 5]);
  });

  test("an erased cursor, and a removed upload", async () => {
    const world = await cursorWorld([]);
    const source = { incremental: { cursor_path: "id", cursor_format: "text" } };
    world.data.answer = () => [{ id: "ann@example.com" }, { id: "bob@example.com" }];
    await world.run(source);
    await operate(world, undefined, { type: "erase", field: "id", values: ["bob@example.com"] });
    expect(await failureOf(operate(world, world.config(source), REBUILD))).toEqual([]);
    expect(await world.ids()).toEqual(["ann@example.com"]);
    expect(await world.everything()).not.toContain("bob@");

    const uploads = await uploadWorld();
    await remove(uploads, `harvest/${uploads.id}/a.jsonl.json`);
    expect(await failureOf(operate(uploads, uploads.config(MARKED), REBUILD))).toEqual([]);
    expect(await uploads.lines()).toEqual(marked([3]));
  });

  withServers(["postgres", "kafka"], "of a table and a topic", () => {
    test.each([
      ["one of a scan", 1, [3, 4, 5, 6, 7, 8, 11, 12]],
      ["the first", 0, [3, 4, 5, 6, 9, 10, 11, 12]],
      ["a back-fill's", 3, [3, 4, 7, 8, 9, 10, 11, 12]],
    ])("of a table's files, %s and no more", async (_, index, left) => {
      const world = await tableWorld();
      const source = { where: { id: { at_least: 7 } }, cursor: "id", batch_size: 2 };
      await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 12) n");
      await world.run(source);
      for (const from of [5, 3]) await backFrom(world, world.config(source), from);
      await remove(world, (await dataKeys(world))[index]);
      await expectRebuilt(world, world.config(source), left);
    });

    test.each([
      [0, [0, 1]],
      [1, [2, 3]],
    ])("file %i of a topic that was back-filled", async (index, left) => {
      const world = await topicWorld();
      await world.produce(numbered(2));
      await world.run({ start: "latest" });
      await world.produce(numbered(2, 2));
      await world.run({ start: "latest" });
      const config = world.config({ start: "latest" });
      await backFrom(world, config, "earliest");
      await remove(world, (await dataKeys(world))[index]);
      await expectRebuilt(world, config, left, world.numbers);
    });

    test("the middle file", async () => {
      const table = await tableWorld();
      const topic = await topicWorld();
      for (const first of [0, 2, 4]) {
        await table.sql(`INSERT INTO t SELECT n, n FROM generate_series(${first}, ${first + 1}) n`);
        await topic.produce(numbered(2, first));
        await table.run();
        await topic.run();
      }
      for (const world of [table, topic]) {
        await remove(world, (await dataKeys(world))[1]);
        expect(await failureOf(operate(world, world.config(), REBUILD))).toEqual([]);
        await world.run();
      }
      expect(await table.ids()).toEqual([0, 1, 4, 5]);
      expect(await topic.numbers()).toEqual([0, 1, 4, 5]);
    });
  });
});
