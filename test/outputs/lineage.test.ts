import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiWorld } from "../support/api.js";
import { localCluster } from "../support/cluster.js";
import { ANNA, erase, jsonLines, storedRecords } from "../support/erasing.js";
import { expectTidy } from "../support/side-track.js";
import { codes, csvOf, newWorld } from "../support/world.js";

const LINEAGE = { output: { lineage: true } };
const JSON_LINEAGE = { source: { format: "json" }, ...LINEAGE };
const sequencesOf = (records) => records.map(({ _harvester }) => _harvester.sequence);
const expectAscending = (numbers) => expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b));

test("each record keeps its bytes, and says where it came from", async () => {
  const world = await newWorld();
  await world.upload('é "a".json', '{"n":1.10,"big":12345678901234567890}\n{}\n{"in":{"_harvester":{"source":1}}}\n');
  const { run_id } = await world.run(JSON_LINEAGE);
  const [{ _harvester }] = await storedRecords(world);
  const lineage = (sequence) => JSON.stringify({ source: 'é "a".json', run_id, at: _harvester.at, sequence });
  expect(Math.abs(Date.parse(_harvester.at) - Date.now())).toBeLessThan(60_000);
  expect(await world.lines()).toEqual([
    `{"n":1.10,"big":12345678901234567890,"_harvester":${lineage(1)}}`,
    `{"_harvester":${lineage(2)}}`,
    `{"in":{"_harvester":{"source":1}},"_harvester":${lineage(3)}}`,
  ]);
});

test("a record that cannot take lineage is rejected, and its retry ranks below all live ones", async () => {
  const world = await newWorld();
  await world.upload("a.json", '{"id":1}\n[2]\n{"id":3,"_harvester":5}\n{"id":4,"\\u005fharvester":5}\n{"id":5}\n');
  const config = { ...JSON_LINEAGE, max_rejects: 10 };
  expect((await world.run(config)).counts).toMatchObject({ written: 2, rejected: 3 });
  expect((await world.rejects()).map(({ raw, reason }) => [raw, reason.split(",")[0]])).toEqual([
    ["[2]", "it is not an object"],
    ['{"id":3,"_harvester":5}', "it has a field _harvester"],
    ['{"id":4,"\\u005fharvester":5}', "it has a field _harvester"],
  ]);
  await retryRejects(world.config({ ...config, transform: '{"value": $}' }), { settings: world.settings });
  const retried = (await storedRecords(world)).slice(2);
  expect(retried.map(({ value }) => value)).toEqual([[2], { id: 3, _harvester: 5 }, { id: 4, _harvester: 5 }]);
  expectAscending([...sequencesOf(retried), 0]);
});

test("an output is the same as before, or as another's, whatever its lineage", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(3));
  await world.run(LINEAGE);
  const before = await world.harvest();
  expect((await world.run({ ...LINEAGE, filter: "id > 0" })).counts.written).toBe(0);
  expect(await world.harvest()).toEqual(before);
  await world.upload("b.csv", csvOf(3));
  expect(codes((await world.run({ ...LINEAGE, filter: "id > 0" })).notices)).toContain("DUPLICATE_UPLOAD");
  expect((await world.run({ output: { lineage: true, compression: "gzip" } })).counts.written).toBe(6);
  expect((await world.run({ output: { compression: "gzip" } })).counts.written).toBe(6);
});

test.each(["json", "parquet"])("a file that waits for a later one is numbered by its commit, as %s", async (format) => {
  const world = await newWorld();
  await world.upload("a.csv", "id,day\n1,01/02/2026\n");
  await world.upload("b.csv", "id\n2\n");
  await world.upload("c.csv", "id,day\n3,13/02/2026\n");
  await world.run({ output: { lineage: true, format } });
  await expectTidy(world);
  const stored = (await world.log()).flatMap(({ changes = [] }) => changes.map(({ source }) => source.name));
  const records = (await storedRecords(world)).sort((a, b) => a._harvester.sequence - b._harvester.sequence);
  expect(stored).not.toEqual(["a.csv", "b.csv", "c.csv"]);
  expect(records.map(({ _harvester }) => _harvester.source)).toEqual(stored);
});

test.each([{}, { partition_by: [{ name: "odd", path: "odd" }] }])(
  "a resumed file goes on from its numbers, with %j",
  async ({ partition_by }) => {
    const world = await newWorld();
    const config = { source: { type: "very-large-file" }, output: { lineage: true, part_size: "5KB", partition_by } };
    await world.uploadLarge("a.csv", `id,odd\n${Array.from({ length: 500 }, (_, id) => `${id},${id % 2}\n`).join("")}`);
    const stop = new AbortController();
    const store = Object.create(world.store);
    let staged = 0;
    store.stage = (...given) => {
      if (++staged === 5) stop.abort();
      return world.store.stage(...given);
    };
    const tuning = { blockBytes: 256 };
    expect((await world.run(config, { store, signal: stop.signal, tuning })).state).toBe("cancelled");
    const { files } = await world.run(config, { tuning });
    const records = (await storedRecords(world)).sort((a, b) => a.id - b.id);
    expect(Math.max(...files.map(({ bytes }) => bytes))).toBeLessThanOrEqual(5000);
    expect(new Set(records.map(({ _harvester }) => _harvester.run_id)).size).toBe(2);
    expect(records).toHaveLength(500);
    expectAscending(sequencesOf(records));
  },
);

test("on Spark, ranges and files side by side are numbered in their order", async () => {
  const world = await newWorld();
  const source = { type: "very-large-file", format: "json", engine: "spark" };
  const rows = (count) => jsonLines(...Array.from({ length: count }, (_, id) => ({ id })));
  await world.uploadLarge("a.json", rows(5000));
  // It has more records than numbers were reserved for.
  await world.uploadLarge("b.json.gz", gzipSync("{}\n".repeat(3000)));
  await world.uploadLarge("c.json", rows(100));
  const cluster = localCluster(world.settings);
  const receipt = await world.run({ source, output: { lineage: true, part_size: "8KB" } }, { cluster });
  expect(receipt).toMatchObject({ state: "completed", counts: { written: 8100 } });
  expect(cluster.orders.filter(({ range }) => range).length).toBeGreaterThan(1);
  expectAscending(sequencesOf(await storedRecords(world)));
});

test("an API is named without its path or query", async () => {
  const world = await apiWorld(() => [{ id: 1 }]);
  await world.run({ url: `${world.url}/bot123456:token/items?since=5` }, LINEAGE);
  expect((await storedRecords(world))[0]._harvester.source).toBe(new URL(world.url).origin);
});

test("an erase looks at a record's own fields, and takes the value out of the others' source", async () => {
  const world = await newWorld();
  await world.upload(`${ANNA}.json`, jsonLines({ id: 1, source: "web" }));
  await world.upload("b.json", jsonLines({ id: 2, source: ANNA }, { id: 3, source: "shop" }));
  await world.run(JSON_LINEAGE);
  expect(codes((await erase(world, "_harvester.source", ["b.json"])).errors)).toEqual(["FIELD_UNKNOWN"]);
  expect(codes((await erase(world, "run_id", ["x"])).errors)).toEqual(["FIELD_UNKNOWN"]);
  expect((await erase(world, "source", [ANNA, "b.json"])).erased.records).toBe(1);
  // What the erase has left is what a new conversion gives.
  expect((await world.run({ ...JSON_LINEAGE, filter: "id > 0" })).counts.written).toBe(0);
  await world.upload(`more ${ANNA}.json`, jsonLines({ id: 4, source: "web" }));
  await world.run({ ...JSON_LINEAGE, filter: "id > 0" });
  expect((await storedRecords(world)).map(({ id, _harvester }) => [id, _harvester.source])).toEqual([
    [1, "[erased].json"],
    [3, "b.json"],
    [4, "more [erased].json"],
  ]);
});
