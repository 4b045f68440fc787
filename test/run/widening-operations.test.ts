import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { readSettings, runPipeline } from "../../src/index.js";
import { UNIT_MS } from "../../src/lib/units.js";
import { planOf } from "../../src/lifecycle/changes/plan.js";
import { currentRecords, openExisting } from "../../src/outputs/read-stored.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { replay } from "../../src/publish/replay.js";
import { apiWorld } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { ANNA, erase, keysHolding } from "../support/erasing.js";
import { rabbitExchange } from "../support/events.js";
import { namesUnder } from "../support/removal.js";
import { serviceWorld } from "../support/service.js";
import { operate } from "../support/side-track.js";
import { filesWorld, lines, PARQUET, rewrittenFilesIn, streamWorld, typesOf } from "../support/widening.js";
import { codes, newWorld, scratchFile, withServers } from "../support/world.js";

const MONEY = { type: "decimal", precision: 5, scale: 2 };
const pinned = (columns, rest?) => ({ source: { columns }, ...rest });
const effectsOf = async (world, config) =>
  (await planOf(config, await openExisting(world.store, world.id), new Date())).effects.join("\n");
const filesOf = (world) => namesUnder(world, `harvest/${world.id}/`);

test("a value that does not fit a pin is rejected, and widens the folder once a retry has no pin", async () => {
  const columns = { n: MONEY, "o.d": { type: "double" }, i: { type: "integer" } };
  const fitting = '{"id":1,"n":1.5,"o":[{"d":0.1}],"i":1}';
  const misfits = ['{"id":2,"n":1.005}', '{"id":3,"i":9223372036854775808}'];
  const [stream, files] = [await streamWorld(), await filesWorld()];
  await stream.poll([fitting, ...misfits], pinned(columns));
  await files.harvest({ "a.json": [fitting, ...misfits] }, pinned(columns));
  for (const [world, config] of [
    [stream, stream.config({}, PARQUET)],
    [files, files.config()],
  ]) {
    expect(await typesOf(world)).toEqual({ id: "int64", n: "decimal(5,2)", o: "list", i: "int64" });
    expect(await world.rejects()).toMatchObject([{ retryable: true }, { retryable: true }]);
    const receipt = await retryRejects(config, { settings: world.settings });
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 2 } });
    expect(await typesOf(world)).toMatchObject({ n: "decimal(38,18)", i: "decimal(38,0)" });
    expect(await world.lines()).toEqual([fitting, ...misfits]);
  }
});

test("a new pin retypes a stream's earlier files if their values fit it, and plan says which", async () => {
  const world = await streamWorld();
  await world.poll(['{"id":1,"a":0.5,"b":0.125}']);
  const edit = pinned({ a: { type: "double" }, b: MONEY });
  expect(await effectsOf(world, world.config(edit.source, PARQUET))).toMatch(
    /rewrites 1 Parquet file[^]*b is not stored as decimal\(5,2\)/,
  );
  expect(codes((await world.poll(['{"id":2,"a":1e300,"b":1}'], edit)).notices)).toContain("PIN_NOT_APPLIED");
  expect(await typesOf(world)).toEqual({ id: "int64", a: "double", b: "decimal(38,18)" });
});

test("a table's pin finds its column in any case, and one of XML finds an element's text", async () => {
  const table = await newWorld();
  await table.upload("a.csv", "id,Net Price,Day\n1,1.500,2026-06-13\n");
  await table.run({ ...PARQUET, ...pinned({ "net price": MONEY, day: { type: "string" } }) });
  expect(await typesOf(table)).toEqual({ id: "int64", "Net Price": "decimal(5,2)", Day: "string" });

  const xml = await newWorld();
  await xml.upload("a.xml", '<r><i><n unit="kg">1.5</n></i><i><n unit="kg">1.005</n></i></r>');
  const source = { format: "xml", records_path: "r.i", columns: { n: MONEY } };
  expect((await xml.run({ ...PARQUET, source })).counts).toMatchObject({ written: 1, rejected: 1 });
});

test.each([
  ["who", ANNA],
  ["price", "12.50"],
  ["share", "0.250"],
  ["share", "0.25"],
  ["big", "9007199254740993"],
  ["at", "2026-06-13T08:30:00.50+02:00"],
])("an erase by %s takes the record out of a widened file, and the types stay", async (field, value) => {
  const erased = `{"id":1,"who":"${ANNA}","price":12.50,"share":0.250,"big":9007199254740993,"at":"2026-06-13T08:30:00.50+02:00"}`;
  const config = pinned({ share: { type: "double" } }, { output: { format: "parquet", compression: "none" } });
  const world = await streamWorld();
  await world.poll([erased, '{"id":2}'], config);
  await world.poll(['{"id":3,"late":true}'], config);
  const types = await typesOf(world);
  expect(await keysHolding(world, ANNA)).toHaveLength(1);

  expect(await erase(world, field, [value])).toMatchObject({ state: "completed", erased: { records: 1 } });
  expect(await keysHolding(world, ANNA)).toEqual([]);
  expect(await typesOf(world)).toEqual(types);
  await world.poll([erased, '{"id":4,"later":1}'], config);
  expect(await world.ids()).toEqual([2, 3, 4]);
  expect(await typesOf(world)).toEqual({ ...types, later: "int64" });
});

test("a back-fill widens the live files, and a rebuild narrows the types again", async () => {
  let records = [{ id: 1, n: 0.5 }, { id: 2 }, { id: 3, n: 3 }];
  const world = await apiWorld(({ query }) => records.filter(({ id }) => id >= Number(query.since)));
  const source = { incremental: { cursor_path: "id", param: "since", initial: 2 } };
  await world.run(source, PARQUET);
  const config = world.config(source, PARQUET);
  expect(await operate(world, config, { type: "backfill", from: "1" })).toMatchObject({ counts: { written: 1 } });
  expect(await typesOf(world)).toEqual({ id: "int64", n: "decimal(38,18)" });
  const { commit } = (await world.log()).flatMap(({ changes = [] }) => changes).at(-1).source.files[0];
  expect(String(await buffer(currentRecords(world.store, world.id, commit - 1)))).toBe('{"id":1,"n":0.5}\n');

  records = records.map(({ id }) => ({ id, n: id }));
  expect(await operate(world, config, { type: "rebuild" })).toMatchObject({ state: "completed" });
  expect([await typesOf(world), await rewrittenFilesIn(world)]).toEqual([{ id: "int64", n: "int64" }, 1]);
});

test("a rebuild of uploads under other types overwrites no file, and remove and a repeat change no other", async () => {
  const world = await filesWorld();
  await world.harvest({ "a.json": ['{"id":1,"n":"1"}'] });
  await world.harvest({ "b.json": ['{"id":2,"n":2}'], "c.json": ['{"id":3}'] });
  expect(await world.harvest({ "a.json": ['{"id": 1, "n": "1"}'] })).toMatchObject({ counts: { written: 0 } });
  await operate(world, undefined, { type: "remove", names: ["c.json"] });
  expect(await typesOf(world)).toEqual({ id: "int64", n: "mixed" });

  await operate(world, world.config(pinned({ n: { type: "integer" } })), { type: "rebuild" });
  expect(await typesOf(world)).toEqual({ id: "int64", n: "int64" });
  expect(await filesOf(world)).toEqual(["a.json.g2.parquet", "b.json.g2.parquet"]);
});

test("a replacing poll takes its own types, and rewrites nothing", async () => {
  const world = await streamWorld();
  const config = { output: { format: "parquet", mode: "replace" } };
  await world.poll(['{"id":1,"n":"x"}'], config);
  await world.poll([], config);
  expect(await typesOf(world)).toEqual({ id: "int64", n: "string" });
  await world.poll(['{"id":2,"n":2}'], config);
  expect([await typesOf(world), await rewrittenFilesIn(world)]).toEqual([{ id: "int64", n: "int64" }, 0]);
});

test("widened files are compacted, widened again, and expire", async () => {
  const world = await streamWorld();
  const output = { format: "parquet", compact_after: "1h", lineage: true };
  const config = { output, retention: { max_age: "1d" } };
  await world.poll(['{"id":1}'], config);
  world.clock.time += 12 * UNIT_MS.h;
  await world.poll(['{"id":2,"a":1}'], config);
  world.clock.time += 2 * UNIT_MS.h;
  await world.poll(['{"id":3,"a":0.5}'], config);
  expect([await world.ids(), (await typesOf(world)).a]).toEqual([[1, 2, 3], "decimal(38,18)"]);
  world.clock.time += 20 * UNIT_MS.h;
  await world.poll(['{"id":4}'], config);
  expect([await world.ids(), (await typesOf(world)).a]).toEqual([[2, 3, 4], "decimal(38,18)"]);
});

test("an edit from JSON to Parquet and back converts uploads, and plan warns of a stream's mixed folder", async () => {
  const files = await filesWorld();
  const json = { output: { format: "json" } };
  await files.harvest({ "a.json": ['{"id":1}'], "b.json": ['{"id":2,"n":0.5}'] }, json);
  await files.harvest({});
  expect(await typesOf(files)).toEqual({ id: "int64", n: "decimal(38,18)" });
  await files.harvest({}, json);
  expect(await filesOf(files)).toEqual(["a.json.g2.json", "b.json.g2.json"]);

  const stream = await streamWorld();
  await stream.poll(['{"id":1}'], json);
  expect(await effectsOf(stream, stream.config({}, PARQUET))).toContain("keeps 1 JSON file beside");
  await stream.poll(['{"id":2}']);
  expect(await effectsOf(stream, stream.config({}, json))).toContain("keeps 1 Parquet file beside");
  await stream.poll(['{"id":3,"n":1}'], json);
  await stream.poll(['{"id":4,"n":0.5}']);
  expect(await stream.ids()).toEqual([1, 2, 3, 4]);
});

test("preview shows the records and the pins' rejects", async () => {
  const world = await filesWorld();
  const config = scratchFile("config.json", world.config(pinned({ n: MONEY })));
  const sample = scratchFile("a.jsonl", lines('{"n":1.50}', '{"n":1.005}'));
  const { stdout, stderr } = await harvester(["preview", config, sample], world.env);
  expect([stdout, stderr]).toEqual(['{"n":1.50}\n', expect.stringContaining("does not fit decimal(5,2)")]);
});

test("REST lists and downloads a widened file", async () => {
  const world = await serviceWorld();
  for (const [name, text] of Object.entries({ "a.csv": "id\n1\n", "b.csv": "id,n\n2,0.5\n" })) {
    await world.upload(name, text);
    await runPipeline(world.config(PARQUET), { settings: world.settings });
  }
  const { items } = await world.ok(`GET ${world.at}/files`);
  expect(items).toMatchObject([{ name: "a.csv.parquet", records: 1 }, { name: "b.csv.parquet" }]);
  const { text, headers } = await world.call(`GET ${world.at}/files/a.csv.parquet`);
  expect([text.slice(0, 4), Number(headers.get("content-length"))]).toEqual(["PAR1", items[0].bytes]);
});

withServers(["rabbitmq"], "a target", () => {
  test.each(["a stream", "uploads"])("of %s gets each record once, though it lags behind a widening", async (kind) => {
    const world = kind === "uploads" ? await filesWorld() : await streamWorld();
    const rabbit = await rabbitExchange(world.id);
    const settings = readSettings({ ...world.env, HARVESTER_RABBITMQ_URL: rabbit.url });
    const publishing = { publish: [rabbit.target] };
    const records = ['{"id":1}', '{"id":2,"n":1}', '{"id":3,"n":0.50}', '{"id":4,"n":"x"}'];
    const add = (i, config) =>
      world.poll?.([records[i]], config, { settings }) ??
      world.harvest({ [`${i}.json`]: [records[i]] }, config, { settings });
    const events = async () => (await rabbit.received()).splice(0).map(({ body, headers }) => [body, headers.event_id]);
    // A target that is left out of the config keeps its position.
    for (const [i, config] of [publishing, {}, {}, publishing].entries())
      expect((await add(i, config)).errors).toEqual([]);
    const sent = await events();
    expect(sent.map(([body]) => body)).toEqual(records);

    const config = world.poll ? world.config({}, publishing) : world.config(publishing);
    const context = { settings, store: world.store, signal: new AbortController().signal, notify() {} };
    await replay(config, { since: "2020-01-01" }, context);
    expect(await events()).toEqual(sent);
  });
});

test.each([
  ["only in the erased record", []],
  ["in a record that stays too", [`{"id":2,"likes":{"${ANNA}":2}}`]],
])("an erased value that is a key %s does not stop later widenings", async (_, others) => {
  const world = await streamWorld();
  await world.poll([`{"id":1,"who":"${ANNA}","likes":{"${ANNA}":1,"x":1}}`, ...others]);
  await world.poll(['{"id":3}']);
  await erase(world, "who", [ANNA]);
  if (others.length === 0) expect(await keysHolding(world, ANNA)).toEqual([]);
  expect((await world.poll(['{"id":4,"n":1}'])).errors).toEqual([]);
  expect(await typesOf(world)).toMatchObject({ n: "int64" });
  expect(await world.lines()).toEqual([...others, '{"id":3}', '{"id":4,"n":1}']);
});
