import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { runOperation, runPipeline } from "../../src/index.js";
import { draftApiConfig } from "../../src/inspect/draft-api.js";
import { draftConfig } from "../../src/inspect/draft-config.js";
import { draftFilesConfig } from "../../src/inspect/draft-files.js";
import { unwatched } from "../../src/inspect/sample.js";
import { preview } from "../../src/inspect/preview.js";
import { slowPartsOf } from "../../src/inspect/slow-parts.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { validateConfig } from "../../src/schema/config/validate.js";
import { ExplodeGroup } from "../../src/steps/explode-group.js";
import { apiServer } from "../support/api.js";
import { crashAtEveryWrite } from "../support/faults.js";
import { inputOf, read } from "../support/read.js";
import { runSteps } from "../support/steps.js";
import { codes, hoursLater, newWorld } from "../support/world.js";

const JSON_SOURCE = { format: "json" };
const sample = (name) => readFileSync(new URL(`../inspect/samples/${name}`, import.meta.url));
const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");
const numbers = (count) => Array.from({ length: count }, (_, i) => i + 1);
const contextOf = (world) => unwatched({ ...world, signal: new AbortController().signal }, () => undefined);

test.each([
  [
    "digits",
    "a",
    '{"k":1.10,"a":[100.00,-0],"z":9007199254740993}',
    ['{"k":1.10,"a":100.00,"z":9007199254740993}', '{"k":1.10,"a":-0,"z":9007199254740993}'],
  ],
  ["an empty list", "a", '{"a":[],"k":1}', ['{"a":null,"k":1}']],
  ["no such key", "a.b", '{"a":{"k":1}}', ['{"a":{"k":1,"b":null}}']],
  ["a value that is no list", "a", '{"a":{"k":1}}', ['{"a":{"k":1}}']],
  ["a list on the way", "a.b", '{"a":[{"b":[1,2]},{"b":3}]}', ['{"a":{"b":1}}', '{"a":{"b":2}}', '{"a":{"b":3}}']],
  [
    "two lists in turn",
    ["b", "a"],
    '{"a":[1,2],"b":[3,4]}',
    ['{"a":1,"b":3}', '{"a":2,"b":3}', '{"a":1,"b":4}', '{"a":2,"b":4}'],
  ],
  ["a list of lists", "a", '{"a":[[1,2],[]]}', ['{"a":[1,2]}', '{"a":[]}']],
])("explode with %s", async (_, explode, record, lines) => {
  expect(await runSteps({ explode }, [record])).toMatchObject({ lines });
});

test("a tombstone passes untouched, also through the steps after explode", async () => {
  const records = ['{"a":[1,2],"k":1}', '{"key":"gone"}', '{"a":[3],"k":1}'];
  const { lines } = await runSteps({ explode: "a", fields: ["a"] }, records, { tombstones: [1] });
  expect(lines).toEqual(['{"a":1}', '{"a":2}', '{"key":"gone"}', '{"a":3}']);
});

test("a path at which no record has a list is told of, with a hint", async () => {
  const content = jsonLines([{ day: null }, { day: { points: [1], note: "[1]" } }]);
  const said = async (explode) => (await read("json", content, { explode })).said;
  expect(await said("day.pionts")).toMatch(/"day.pionts", where no record has a list. Did you mean "points"\?/);
  expect(await said("day.note")).toMatch(/A value that is no list is kept as it is/);
  expect(await said("day.points")).toBe("");
});

test.each([
  [{ format: "csv" }, "a", /has no effect on the format "csv"/],
  [JSON_SOURCE, ["a", "b..c"], /"b..c" is not a path of keys/],
  [JSON_SOURCE, "a[][0].b", /is not a path of keys/],
  [JSON_SOURCE, 7, /explode/],
])("explode is refused where it cannot work: %j %j", (source, explode, message) => {
  const { problems } = validateConfig({ id: "p", source: { type: "file", ...source }, explode });
  expect(problems.map((problem) => problem.message)).toEqual([expect.stringMatching(message)]);
});

test("the draft of one series gives a dated record for each point, whether an element repeats or not", async () => {
  const { config: draft } = await draftConfig(inputOf(sample("series-one.xml"), "series.xml"), () => undefined);
  expect(draft).toMatchObject({ source: { records_path: "Doc.TimeSeries" }, explode: "Period.Point" });
  const world = await newWorld();
  const period = (start, value) =>
    `<Period><timeInterval><start>${start}</start></timeInterval><resolution>PT15M</resolution><Point><position>2</position><quantity>${value}</quantity></Point></Period>`;
  const periods = period("2026-03-03T00:00Z", "1.50") + period("2026-03-04T00:00+01:00", "2.50");
  await world.upload("1.xml", sample("series-one.xml"));
  await world.upload("2.xml", sample("series-two.xml"));
  await world.upload("3.xml", `<Doc><TimeSeries><zone>CC</zone><unit>MW</unit>${periods}</TimeSeries></Doc>`);
  const transform = `(
    $minutes := $lookup({'PT15M': 15, 'PT30M': 30, 'PT60M': 60}, Period.resolution);
    $start := $toMillis(Period.timeInterval.start);
    {'zone': zone, 'at': $fromMillis($start + (Period.Point.position - 1) * $minutes * 60000), 'mw': Period.Point.quantity}
  )`;
  const columns = { "Period.Point.position": { type: "integer" }, "Period.Point.quantity": { type: "number" } };
  const config = { source: { ...draft.source, columns }, explode: draft.explode, transform };
  expect(slowPartsOf(config)).toEqual([]);
  expect(await world.run(config)).toMatchObject({ state: "completed", counts: { read: 9, written: 9 }, notices: [] });
  const lines = await world.lines();
  expect(lines.slice(2)).toEqual([
    '{"zone":"AA","at":"2026-03-01T02:00:00.000Z","mw":12}',
    '{"zone":"AA","at":"2026-03-02T00:00:00.000Z","mw":20}',
    '{"zone":"AA","at":"2026-03-02T01:00:00.000Z","mw":21}',
    '{"zone":"BB","at":"2026-03-02T00:00:00.000Z","mw":70}',
    '{"zone":"BB","at":"2026-03-02T01:00:00.000Z","mw":71}',
    '{"zone":"CC","at":"2026-03-03T00:15:00.000Z","mw":1.50}',
    '{"zone":"CC","at":"2026-03-03T23:15:00.000Z","mw":2.50}',
  ]);
  await world.run({ ...config, transform: `($power(2, 2); ${transform})` });
  expect(await world.lines()).toEqual(lines);
});

const POINTS = '[{"ts":"2026-03-01T00:00","kwh":1},{"ts":"2026-03-01T01:00","kwh":2}]';

test.each([
  ["one parent", `{"data":{"meter":"m","readings":${POINTS}}}`, "data.readings"],
  ["a list of parents", `{"items":[{"meter":"m","readings":${POINTS}}]}`, "readings"],
  ["lines of parents", `{"meter":"m","readings":${POINTS}}\n`.repeat(2), "readings"],
  ["a root element", '<m id="1"><unit>kWh</unit><v t="1">5</v><v t="2">6</v></m>', "m.v"],
  ["an order's lines", '{"order":1,"lines":[{"sku":"a","position":1,"qty":2},{"sku":"b","position":2,"qty":1}]}'],
  ["two lists", `{"meter":"m","readings":${POINTS},"alarms":[{"code":"a"}]}`],
])("the draft of %s", async (_, content, explode = undefined) => {
  const { config } = await draftConfig(inputOf(content), () => undefined);
  expect(config.explode).toBe(explode);
  const { type, format, ...options } = config.source;
  const { codes } = await read(format, content, { ...options, explode: config.explode });
  expect(codes).toEqual([]);
});

test("a folder of series is drafted with explode", async () => {
  const files = ["series-one.xml", "series-two.xml"].map((name) => inputOf(sample(name), name));
  const { config } = await draftFilesConfig("series", files, contextOf(await newWorld()));
  expect(config.explode).toBe("Period.Point");
});

test("an API's series is drafted with explode", async () => {
  const { url } = await apiServer(() => ({ items: [{ meter: "m", readings: JSON.parse(POINTS) }] }));
  const { config } = await draftApiConfig({ type: "api", url }, contextOf(await newWorld()));
  expect(config).toMatchObject({ source: { records_path: "items" }, explode: "readings" });
});

test("a retry starts after explode for an exploded record, and before it for a parent", async () => {
  const world = await newWorld();
  await world.upload(
    "a.json",
    jsonLines([
      { day: "01.02.2026", a: [[1], [2]] },
      { day: "soon", a: [3, [2], 4, [2]] },
    ]),
  );
  const source = { ...JSON_SOURCE, columns: { day: { type: "date", format: "DD.MM.YYYY" } } };
  const contract = { properties: { a: { not: { const: [2] } } } };
  const strict = { source, explode: "a", contract };
  expect((await world.run(strict)).counts).toEqual({ read: 3, written: 1, rejected: 2, skipped: 0 });
  const [exploded, parent] = await world.rejects();
  expect(exploded).toMatchObject({ position: { line: 1, element: 2 }, raw: '{"day":"2026-02-01","a":[2]}' });
  expect(parent.position).toEqual({ line: 2 });

  const retry = (keys) => retryRejects(world.config(keys), { settings: world.settings });
  expect((await retry({ ...strict, source: JSON_SOURCE })).counts).toEqual({
    read: 5,
    written: 2,
    rejected: 3,
    skipped: 0,
  });
  const rejects = await world.rejects();
  expect(rejects.map(({ position }) => position)).toEqual([
    { line: 1, element: 2 },
    { line: 2, element: 2 },
    { line: 2, element: 4 },
  ]);
  expect(new Set(rejects.map(({ id }) => id)).size).toBe(3);

  expect((await retry({ source, explode: "a" })).counts).toEqual({ read: 3, written: 3, rejected: 0, skipped: 0 });
  expect((await world.lines()).map((line) => JSON.parse(line).a)).toEqual([[1], 3, 4, [2], [2], [2]]);
});

test("a retried parent whose records fill several blocks keeps each of their rejects", async () => {
  const world = await newWorld();
  await world.upload(
    "a.json",
    jsonLines([
      { n: 1, a: [1] },
      { n: "x", pad: "x".repeat(50_000), a: numbers(100) },
    ]),
  );
  await world.run({ source: { ...JSON_SOURCE, columns: { n: { type: "integer" } } }, explode: "a" });
  const contract = { properties: { a: { not: { multipleOf: 10 } } } };
  const { counts } = await retryRejects(world.config({ source: JSON_SOURCE, explode: "a", contract }), world);
  expect(counts).toEqual({ read: 100, written: 90, rejected: 10, skipped: 0 });
  expect((await world.rejects()).map(({ position }) => position.element)).toEqual(numbers(10).map((n) => 10 * n));
});

test("the example in the docs gives the record that it shows", async () => {
  const page = readFileSync(new URL("../../docs/explode.md", import.meta.url), "utf8");
  const [, xml, config, record] = /```xml\n(.*?)```\s*```json\n(.*?)```\s*The second record is `(.*?)`/s.exec(page);
  const { id, ...keys } = JSON.parse(config);
  const world = await newWorld();
  await world.upload("prices.xml", xml);
  await world.run(keys);
  expect((await world.lines())[1]).toBe(record);
});

test("an edit of explode converts the uploads again, and another spelling of it does not", async () => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines([{ a: [1, 2] }]));
  const written = async (explode) => (await world.run({ source: JSON_SOURCE, explode })).counts.written;
  expect(await written(undefined)).toBe(1);
  expect(await written("a")).toBe(2);
  expect(await written(["a"])).toBe(0);
});

test("max_rejects counts exploded records", async () => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines([{ a: numbers(10) }]));
  const keys = { source: JSON_SOURCE, explode: "a", contract: { properties: { a: { maximum: 7 } } } };
  const { errors } = await world.run({ ...keys, max_rejects: 2 });
  expect(errors).toMatchObject([{ code: "TOO_MANY_REJECTS", message: expect.stringContaining("element 8") }]);
  expect((await world.run({ ...keys, max_rejects: "30%" })).counts).toMatchObject({ written: 7, rejected: 3 });
});

test.each([true, false])("a block that is lost inside a parent is caught (fast path: %s)", async (fastPath) => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines([{ a: [1] }, { pad: "x".repeat(fastPath ? 1 : 50_000), a: numbers(100) }]));
  const { apply } = ExplodeGroup.prototype;
  vi.spyOn(ExplodeGroup.prototype, "apply").mockImplementation(function* (parents) {
    let large = 0;
    for (const block of apply.call(this, parents)) if (block.count < 2 || ++large !== (fastPath ? 1 : 2)) yield block;
  });
  const { errors } = await world.run({ source: JSON_SOURCE, explode: "a" }, { tuning: { fastPath } });
  expect(codes(errors)).toEqual(["RECORDS_UNACCOUNTED"]);
});

test("a run that is killed inside a parent goes on there", async () => {
  const parents = numbers(4).map((n) => ({ n, pad: "x".repeat(40), a: numbers(25) }));
  const keys = {
    source: { type: "very-large-file", ...JSON_SOURCE },
    output: { part_size: "1KB" },
    explode: "a",
    filter: "a % 5 != 0",
    contract: { properties: { a: { not: { const: 13 } } } },
  };
  const expected = parents.flatMap((parent) =>
    parent.a.filter((a) => a % 5 && a !== 13).map((a) => ({ ...parent, a })),
  );
  let attempts = 0;
  await crashAtEveryWrite(async (dying) => {
    const world = await newWorld();
    await world.uploadLarge("a.json", jsonLines(parents));
    await world.run(keys, { store: dying(world), tuning: { blockBytes: 200 } });
    await world.run(keys, { clock: hoursLater(1), tuning: { blockBytes: 200, fastPath: ++attempts % 2 === 0 } });
    expect(await world.lines()).toEqual(expected.map((record) => JSON.stringify(record)));
    expect((await world.rejects()).map(({ position }) => position)).toEqual(
      numbers(4).map((line) => ({ line, element: 13 })),
    );
  }, 3);
});

test.each([
  ["as it is", {}, "a.who"],
  ["copied", { transform: "{'n': n, 'who': a.who}" }, "who"],
  ["computed", { transform: "{'who': a.who & ''}" }, "who", { transform: "{'name': a.who}" }],
])("an erased element, stored %s, stays out and leaves its siblings", async (_, steps, field, edit = {}) => {
  const world = await newWorld();
  const keys = { source: JSON_SOURCE, explode: "a", ...steps };
  const parent = (n) => jsonLines([{ n, a: [{ who: "first-person" }, { who: "second-person" }] }]);
  await world.upload("1.json", parent(1));
  await world.run(keys);
  const erase = { type: "erase", field, values: ["first-person"] };
  await runOperation(world.id, erase, { settings: world.settings, config: world.config(keys) });
  await world.upload("2.json", parent(2));
  expect(await world.run({ ...keys, ...edit })).toMatchObject({ state: "completed" });
  expect(await world.lines()).toEqual(Array(2).fill(expect.stringContaining("second-person")));
});

test("an API's total, key and cursor see the parents", async () => {
  const world = await newWorld();
  const items = numbers(3).map((id) => ({ id, a: [1, 2] }));
  const { url } = await apiServer(({ query: { page } }) => ({
    total: items.length,
    items: items.slice(2 * page - 2, 2 * page),
  }));
  const pagination = { type: "page", total_path: "total" };
  const source = { type: "api", url, records_path: "items", pagination, incremental: { cursor_path: "id" } };
  const run = () => runPipeline({ id: world.id, source, key: ["id"], explode: "a" }, { settings: world.settings });
  expect(await run()).toMatchObject({ state: "completed", counts: { read: 6, written: 6 } });
  items.push({ id: 4, a: [1, 2] });
  expect(await run()).toMatchObject({ state: "completed", counts: { written: 2 } });
});

test("a preview calls enrich only for the records that it shows", async () => {
  const world = await newWorld();
  let calls = 0;
  const { url } = await apiServer(() => ({ call: ++calls }));
  const config = world.config({ source: JSON_SOURCE, explode: "a", enrich: { url: `${url}/\${record.a}`, into: "b" } });
  const input = inputOf(jsonLines([{ a: numbers(100) }]));
  await preview(config, { ...contextOf(world), input, limit: 3, onError: expect.unreachable });
  expect(calls).toBe(3);
});
