import { expect, test } from "vitest";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { readServiceSettings } from "../../../src/schema/settings/service-settings.js";
import { tableWorld } from "../../support/events.js";
import { topicWorld } from "../../support/kafka.js";
import { withServers } from "../../support/world.js";

const TABLE = "CREATE TABLE t (id int PRIMARY KEY, rev serial, doc jsonb)";

async function docsWorld(...docs) {
  const world = await tableWorld(TABLE);
  for (const [i, doc] of docs.entries())
    await world.sql("INSERT INTO t (id, doc) VALUES ($1, $2)", [i + 1, doc && JSON.stringify(doc)]);
  return world;
}

withServers(["postgres"], "a table moves past a batch", () => {
  test.each([1, 2, 100])("in which no row has one of fields, with the same result in batches of %i", async (size) => {
    const world = await docsWorld({ other: 1 }, { other: 2 }, null, { kwh: 4 }, []);
    expect(await world.run({ batch_size: size }, { fields: ["doc.kwh"] })).toMatchObject({
      state: "partial",
      errors: [],
      counts: { written: 3, rejected: 2 },
    });
    expect(await world.lines()).toEqual(['{"doc":null}', '{"doc":{"kwh":4}}', '{"doc":[]}']);
    expect((await world.rejects()).map(({ raw }) => JSON.parse(raw).id)).toEqual([1, 2]);
  });

  test.each([
    ["dok", 'none of the fields "dok" are rejected. Did you mean "doc"?'],
    ["doc.kwhh", 'none of the fields "doc.kwhh" are rejected.'],
  ])("under the misspelt field %s, names it, and loses no row", async (field, message) => {
    const world = await docsWorld({ kwh: 1 }, { kwh: 2 });
    const receipt = await world.run({}, { fields: [field] });
    expect(receipt).toMatchObject({ state: "partial", counts: { written: 0, rejected: 2 } });
    expect(receipt.notices).toMatchObject([{ code: "FIELDS_NOT_FOUND", message: expect.stringContaining(message) }]);
    await retryRejects(world.config({}, { fields: ["doc.kwh"] }), { settings: world.settings });
    expect(await world.lines()).toEqual(['{"doc":{"kwh":1}}', '{"doc":{"kwh":2}}']);
  });

  test.each([
    ["a pinned type", { columns: { "doc.kwh": { type: "integer" } } }, {}],
    ["the contract", {}, { contract: { properties: { doc: { properties: { kwh: { type: "integer" } } } } } }],
    ["filter", {}, { filter: "doc.kwh > 0" }],
    ["transform", {}, { transform: '{"id": id, "wh": doc.kwh * 1000}' }],
  ])("in which every row fails %s", async (_, source, rest) => {
    const world = await docsWorld({ kwh: "none" }, { kwh: "none" }, { kwh: 3 });
    expect(await world.run({ ...source, batch_size: 2 }, rest)).toMatchObject({
      errors: [],
      counts: { written: 1, rejected: 2 },
    });
    expect(await world.ids()).toEqual([3]);
  });

  test("with three rows in a row that are too costly for an expression", async () => {
    const world = await docsWorld("slow", "slow", "slow", "quick");
    const filter = "doc = 'quick' or $contains($pad('', 60, 'a') & '!', /^(a+)+$/)";
    expect(await world.run({}, { filter })).toMatchObject({ errors: [], counts: { written: 1, rejected: 3 } });
    expect(await world.ids()).toEqual([4]);
  });

  test("with a row that is too slow for a tenant's contract", async () => {
    const world = await docsWorld({ slow: 1 }, { quick: 2 });
    // Each level checks the next one twice.
    const levels = Array.from({ length: 45 }, (_, n) => ({ allOf: Array(2).fill({ $ref: `#/$defs/${n + 1}` }) }));
    const contract = {
      properties: { doc: { properties: { slow: { $ref: "#/$defs/0" } } } },
      $defs: { ...levels, 45: { type: "integer" } },
    };
    const settings = readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
    expect(await world.run({}, { contract }, { settings })).toMatchObject({
      errors: [],
      counts: { written: 1, rejected: 1 },
    });
    expect(await world.ids()).toEqual([2]);
  });
});

withServers(["kafka"], "a topic", () => {
  test("keeps its messages as rejects when the end of a field's path is misspelt", async () => {
    const world = await topicWorld();
    await world.produce(['{"doc":{"kwh":1}}']);
    expect(await world.run({ metadata: false }, { fields: ["doc.kwhh"] })).toMatchObject({
      state: "partial",
      counts: { written: 0, rejected: 1 },
      notices: [{ code: "FIELDS_NOT_FOUND" }],
    });
    await retryRejects(world.config({ metadata: false }, { fields: ["doc.kwh"] }), { settings: world.settings });
    expect(await world.lines()).toEqual(['{"doc":{"kwh":1}}']);
  });
});
