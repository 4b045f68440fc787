import { expect, test } from "vitest";
import { verify } from "../../../src/inspect/verify.js";
import { apiWorld, idsOf, reply, rows } from "../../support/api.js";
import { start } from "../../support/cli.js";
import { crashAtEveryWrite } from "../../support/faults.js";
import { codes, hoursLater, onBothStores } from "../../support/world.js";

/** The links repeat the key, as many APIs do. */
const pageOf = ({ query: { page = 0, api_key } }, pages, size = 3) => ({
  data: rows(size, size * page + 1),
  next: +page + 1 < pages ? `?page=${+page + 1}&api_key=${api_key}` : null,
  total: pages * size,
});
/** The store is searched for it, and its random base64 would now and then spell a key of letters alone. */
const API_KEY = "hush.1";
const SOURCE = {
  query: { api_key: API_KEY },
  records_path: "data",
  pagination: { type: "next-url", next_path: "next", total_path: "total" },
};

onBothStores("a long walk", (kind) => {
  test("that is killed three times in 500 pages goes on at its page, and has every record once in one file", async () => {
    let running;
    const world = await apiWorld(
      (request, n) => (n % 160 === 0 && n < 500 ? void running.child.kill("SIGKILL") : pageOf(request, 500)),
      { kind },
    );
    const file = world.configFile(SOURCE, {
      key: ["id"],
      contract: { properties: { id: { not: { multipleOf: 100 } } } },
    });
    for (let kills = 0; kills < 3; kills++) {
      running = start(["run", file], world.env);
      expect((await running.done).signal).toBe("SIGKILL");
      expect([await world.harvest(), await world.everything()]).toEqual([{}, expect.not.stringContaining(API_KEY)]);
    }
    const { stdout } = await start(["run", file, "--json"], world.env).done;
    expect(JSON.parse(stdout)).toMatchObject({
      errors: [],
      counts: { read: 1500, written: 1485, rejected: 15 },
      totals: { files: 1 },
    });
    expect(await world.ids()).toEqual(idsOf(rows(1500)).filter((id) => id % 100));
    expect(new Set(idsOf(await world.rejects())).size).toBe(15);
    expect(world.requests.length).toBeLessThanOrEqual(500 + 3 * 26);
    expect([await world.store.list(`staging/${world.id}/`), (await verify(world.store, world.id)).problems]).toEqual([
      [],
      [],
    ]);
  });

  test("goes on after pages whose keys take several megabytes to remember", async () => {
    let isDown = true;
    const world = await apiWorld(
      (request) => (isDown && request.query.page === "21" ? reply(500) : pageOf(request, 22, 6000)),
      { kind },
    );
    const run = () => world.run({ ...SOURCE, retry: { attempts: 1 } }, { key: ["id"] });
    expect((await run()).state).toBe("failed");
    isDown = false;
    expect(await run()).toMatchObject({ errors: [], counts: { written: 132_000 } });
    expect(world.requests.length).toBeLessThan(30);
  });

  test("has every record once, whichever write a crash comes at", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await apiWorld((request) => pageOf(request, world.requests.length === 1 ? 1 : 23), { kind });
      const source = {
        ...SOURCE,
        pagination: { type: "next-url", next_path: "next" },
        incremental: { cursor_path: "id", param: "since", lookback: 5 },
      };
      await world.run(source);
      await world.run(source, {}, { store: dyingStore(world) });
      expect((await world.run(source, {}, { clock: hoursLater(1) })).state).toBe("completed");
      expect(await world.ids()).toEqual(idsOf(rows(69)));
      expect((await verify(world.store, world.id)).problems).toEqual([]);
    });
  });
});

test.each([
  ["goes on after an outage", 503, 0, {}, "41"],
  ["starts over after half a day", 503, 13, {}, undefined],
  ["starts over under other fields", 503, 0, { fields: ["id"] }, undefined],
  ["starts over after a reply that was no data", 200, 0, {}, undefined],
])("a walk that failed lands nothing, and %s", async (_, status, hours, rest, firstPage) => {
  let isDown = true;
  const world = await apiWorld((request) =>
    isDown && request.query.page === "45" ? reply(status, "{}") : pageOf(request, 50),
  );
  const output = { compression: "gzip" };
  expect([(await world.run(SOURCE, { output })).state, await world.harvest()]).toEqual(["failed", {}]);
  [isDown, world.requests.length] = [false, 0];
  world.clock.time += hours * 3_600_000;
  expect((await world.run(SOURCE, { output, ...rest })).state).toBe("completed");
  expect([world.requests[0].query.page, await world.ids()]).toEqual([firstPage, idsOf(rows(150))]);
});

test("a walk whose link has expired, or whose request has changed, starts over with nothing twice", async () => {
  let failure = ["45", 503];
  const world = await apiWorld((request) =>
    request.query.page === (failure[0] ?? "none")
      ? reply(failure[1] === 503 ? 503 : failure.splice(0)[1])
      : pageOf(request, 50),
  );
  const replace = { output: { mode: "replace" } };
  await world.run(SOURCE, replace);
  failure = ["41", 410];
  expect(codes((await world.run(SOURCE, replace)).notices)).toEqual(["API_STARTED_OVER"]);
  expect(await world.ids()).toEqual(idsOf(rows(150)));
  failure = ["45", 503];
  await world.run(SOURCE, replace);
  [failure, world.requests.length] = [["none"], 0];
  await world.run({ ...SOURCE, query: { api_key: "other" } }, replace);
  expect([world.requests.length, await world.ids()]).toEqual([50, idsOf(rows(150))]);
});
