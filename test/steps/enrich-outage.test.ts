import { describe, expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { validateConfig } from "../../src/schema/config/validate.js";
import { apiServer, apiWorld, idsOf, reply, rows } from "../support/api.js";
import { tableWorld } from "../support/events.js";
import { topicWorld } from "../support/kafka.js";
import { hoursLater, newWorld, withServers } from "../support/world.js";

/** A detail service that answers 500 for the ids in `bad`, and `outage` for all while that is set. */
async function detailService() {
  const service = { bad: new Set(), outage: undefined };
  const { url, requests } = await apiServer(
    ({ path }) => service.outage ?? (service.bad.has(Number(path.slice(1))) ? reply(500) : {}),
  );
  const enrich = { url: `${url}/\${record.id}`, into: "detail", retry: { attempts: 2, delay: "1ms" } };
  return Object.assign(service, { enrich, requests });
}

const STREAMS = {
  async kafka() {
    const world = await topicWorld();
    return { world, add: (records) => world.produce(records.map((record) => JSON.stringify(record))) };
  },
  async postgres() {
    const world = await tableWorld();
    const add = (records) => world.sql("INSERT INTO t SELECT id, id FROM unnest($1::int[]) id", [idsOf(records)]);
    return { world, add };
  },
};

for (const [server, open] of Object.entries(STREAMS)) {
  withServers([server], "a stream with enrich", () => {
    async function stream() {
      const { world, add } = await open();
      const service = await detailService();
      const rest = { enrich: service.enrich };
      return {
        service,
        add,
        run: (more, options) => world.run({}, { ...rest, ...more }, options),
        retry: (options) => retryRejects(world.config({}, rest), { settings: world.settings, ...options }),
        ids: async () => (await world.lines()).map((line) => Number(JSON.parse(line).id)).sort((a, b) => a - b),
      };
    }

    test("goes past bad records at its start, in its middle and in a batch of their own", async () => {
      const { service, add, run, retry, ids } = await stream();
      service.bad = new Set(idsOf([...rows(30), ...rows(30, 41), ...rows(30, 81)]));
      await add(rows(80));
      expect(await run()).toMatchObject({ errors: [], counts: { written: 20, rejected: 60 } });
      await add(rows(30, 81));
      expect(await run()).toMatchObject({ errors: [], counts: { written: 0, rejected: 30 } });
      service.bad.clear();
      await retry();
      expect(await ids()).toEqual(idsOf(rows(110)));
    });

    test("waits for a service that is down, however few records have come, and loses none", async () => {
      const { service, add, run, ids } = await stream();
      await add(rows(3));
      await run();
      service.outage = reply(500);
      await add(rows(2, 4));
      const waiting = { counts: { rejected: 0 }, errors: [{ message: expect.stringContaining("answered before") }] };
      expect(await run()).toMatchObject(waiting);
      await add(rows(200, 6));
      const before = service.requests.length;
      expect(await run({}, { clock: hoursLater(2) })).toMatchObject(waiting);
      expect(service.requests.length - before).toBeLessThan(100);
      service.outage = undefined;
      expect(await run({}, { clock: hoursLater(3) })).toMatchObject({ state: "completed" });
      expect(await ids()).toEqual(idsOf(rows(205)));
    });

    test("that has had only bad records waits for an hour, or until max_rejects allows them", async () => {
      const { service, add, run } = await stream();
      service.bad = new Set(idsOf(rows(60)));
      await add(rows(30));
      const waiting = { counts: { rejected: 0 }, errors: [{ hint: expect.stringContaining('"max_rejects": "100%"') }] };
      expect(await run()).toMatchObject(waiting);
      expect(await run({ max_rejects: 10 })).toMatchObject(waiting);
      expect(await run({ max_rejects: "100%" })).toMatchObject({ errors: [], counts: { rejected: 30 } });
      await add(rows(30, 31));
      expect(await run()).toMatchObject(waiting);
      expect(await run({}, { clock: hoursLater(2) })).toMatchObject({ errors: [], counts: { rejected: 30 } });
    });
  });
}

test("max_rejects on a topic needs enrich", () => {
  const config = { id: "p", source: { type: "kafka", topic: "t" }, max_rejects: 100 };
  expect(validateConfig(config).ok).toBe(false);
  expect(validateConfig({ ...config, enrich: { url: "https://example.com/", into: "a" } }).ok).toBe(true);
});

test("a file goes past a run of bad records, and the stored probes show no value", async () => {
  const world = await newWorld();
  const service = await detailService();
  service.bad = new Set(idsOf(rows(30, 70_001)));
  await world.upload(
    "a.csv",
    `id,n\n${rows(300, 70_000)
      .map(({ id }) => `${id},a\n`)
      .join("")}`,
  );
  const receipt = await world.run({ enrich: service.enrich, fields: ["n"] });
  expect(receipt).toMatchObject({ errors: [], counts: { written: 270, rejected: 30 } });
  const stored = String(await world.store.get(`state/${world.id}/enrich-health.json`));
  expect(stored).toMatch(/^\{"format":\d+,"sealed":"[\w+/=]+"\}\n$/);
});

describe("an incremental API", () => {
  test.each([[reply(500)], [reply(401)], [{ error: "quota exceeded" }], [reply(200, "<html></html>")]])(
    "gets no rejects from the outage %j, in a walk that is resumed",
    async (outage) => {
      const service = await detailService();
      const world = await apiWorld(({ query }, n) => {
        if (n === 31) service.outage = outage;
        return query.page > 60 ? [] : rows(1, +query.page);
      });
      const source = { pagination: { type: "page" }, incremental: { cursor_path: "id" } };
      const run = () => world.run(source, { enrich: service.enrich });
      expect(await run()).toMatchObject({ state: "failed", counts: { rejected: 0 } });
      service.outage = undefined;
      expect(await run()).toMatchObject({ state: "completed", counts: { written: 60, rejected: 0 } });
    },
  );
});
