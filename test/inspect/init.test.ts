import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { draftConfig, guessReading } from "../../src/inspect/draft-config.js";
import { apiServer, reply } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { inputOf } from "../support/read.js";
import { serviceWorld } from "../support/service.js";
import { codes, newWorld, scratchFile } from "../support/world.js";

const sample = (name) => readFileSync(`test/inspect/samples/${name}`, "utf8");

async function draftOf(content, name = "sample") {
  const notices = [];
  const { config } = await draftConfig(inputOf(content, name), (notice) => notices.push(notice));
  return { source: config.source, notices };
}

/** What one run of these files stores under the draft of the first. */
async function harvestUnderDraft(files) {
  const [[name, content]] = Object.entries(files);
  const { source } = await draftOf(content, name);
  const world = await newWorld();
  for (const file of Object.entries(files)) await world.upload(...file);
  expect(await world.run({ source })).toMatchObject({ state: "completed" });
  return (await world.lines()).map((line) => JSON.parse(line));
}

test("a bank statement keeps its entries beside its balances", async () => {
  expect(await harvestUnderDraft({ "a.xml": sample("statement.xml") })).toMatchObject([
    { Id: "S1", Bal: [{}, {}], Ntry: { Amt: { "#text": "42.00" } } },
  ]);
});

test("a bundle gives its entries, and not its links", async () => {
  expect(await harvestUnderDraft({ "a.json": sample("bundle.json") })).toMatchObject([
    { resource: { id: "a" } },
    { resource: { id: "b" } },
  ]);
});

test("points keep their zone and time, and a file of two series works under the draft of one", async () => {
  const series = (zone, day, ...quantities) => ({
    zone,
    unit: "MW",
    Period: { timeInterval: { start: `2026-03-${day}T00:00Z` }, Point: quantities.map((quantity) => ({ quantity })) },
  });
  expect(
    await harvestUnderDraft({ "1.xml": sample("series-one.xml"), "2.xml": sample("series-two.xml") }),
  ).toMatchObject([
    series("AA", "01", "10", "11", "12"),
    series("AA", "02", "20", "21"),
    series("BB", "02", "70", "71"),
  ]);
});

const ROWS = [{ id: 1 }, { id: 2 }];
const XML_ROWS = "<row><id>1</id></row><row><id>2</id></row>";
const FEATURES = [{ type: "Feature", geometry: { coordinates: [1, 2] } }];
const crs = (name) => ({ type: "name", properties: { name } });

test.each([
  ["counters and a cursor", { total_count: 9, incomplete_results: false, nextPageToken: "a", items: ROWS }, "items"],
  ["an outcome", { success: true, errors: [], messages: [], result: ROWS, result_info: { per_page: 2 } }, "result"],
  ["messages as records", { ok: true, messages: ROWS, response_metadata: { next_cursor: "" } }, "messages"],
  ["links as records", { links: [{ id: 1, url: "a", clicks: 3 }] }, "links"],
  ["a typed list", { object: "list", url: "/v1/a", has_more: false, data: ROWS }, "data"],
  ["OData", { "@odata.context": "a", "@odata.count": 2, value: ROWS }, "value"],
  ["OData 2", { d: { __count: "2", __next: "a", results: ROWS } }, "d.results"],
  ["HAL", { _links: { self: { href: "a" } }, _embedded: { orders: ROWS }, page: { size: 2 } }, "_embedded.orders"],
  ["GraphQL", { data: { users: { pageInfo: { hasNextPage: true }, nodes: ROWS } } }, "data.users.nodes"],
  [
    "search hits",
    { took: 1, timed_out: false, _shards: {}, hits: { total: { value: 2 }, max_score: 1.5, hits: ROWS } },
    "hits.hits",
  ],
  ["an empty page", { count: 0, next: null, results: [] }, "results"],
  ["JSON:API", { jsonapi: { version: "1.1" }, links: { self: "a" }, meta: { total: 2 }, data: ROWS }, "data"],
  ["JSON:API with included resources", { data: ROWS, included: [{ id: 7 }] }, undefined],
  ["a FHIR search", { resourceType: "Bundle", id: "b", type: "searchset", total: 1, entry: [{ id: 1 }] }, "entry"],
  ["GeoJSON", { type: "FeatureCollection", bbox: [1, 2], crs: crs("OGC:1.3:CRS84"), features: FEATURES }, "features"],
  ["GeoJSON in other coordinates", { type: "FeatureCollection", crs: crs("EPSG:3857"), features: FEATURES }, undefined],
  ["a meter after its readings", { readings: ROWS, meter: "m1" }, undefined],
  ["a unit under meta", { meta: { page: 1, unit: "kWh" }, data: ROWS }, undefined],
  ["an order's status", { status: "refunded", items: ROWS }, undefined],
  ["an order's total", '{"total":12.00,"items":[{"id":1}]}', undefined],
  ["a series' start", { start: 1767225600, values: ROWS }, undefined],
  ["two lists", { charges: ROWS, refunds: [] }, undefined],
  ["rows that need their columns", { columns: ["a", "b"], rows: [[1, 2]] }, undefined],
  ["records that name their fields", { fields: [{ id: "id", type: "int" }], records: ROWS }, "records"],
  ["one object", { data: { id: 1, name: "a" } }, undefined],
  [
    "RSS with one item",
    '<rss version="2.0"><channel><title>a</title><category>b</category><category>c</category><item><guid>1</guid></item></channel></rss>',
    "rss.channel.item",
  ],
  [
    "Atom",
    '<feed xmlns="urn:a"><id>a</id><link href="a"/><link href="b"/><entry><id>1</id></entry></feed>',
    "feed.entry",
  ],
  [
    "SOAP",
    `<s:Envelope xmlns:s="urn:s"><s:Header><Session>1</Session></s:Header><s:Body><Reply>${XML_ROWS}</Reply></s:Body></s:Envelope>`,
    "s:Envelope.s:Body.Reply.row",
  ],
  ["a list of one", "<orders><order><id>1</id><line>a</line><line>b</line></order></orders>", "orders.order"],
  ["a list of texts", "<ids><id>1</id><id>2</id></ids>", "ids.id"],
  ["a unit in an attribute", `<all><series unit="MW">${XML_ROWS}</series></all>`, "all.series"],
  ["a currency in a header", `<export><header><currency>EUR</currency></header>${XML_ROWS}</export>`, undefined],
  [
    "a market document with a revision",
    "<Doc><revisionNumber>2</revisionNumber><TimeSeries><mRID>1</mRID></TimeSeries><TimeSeries><mRID>2</mRID></TimeSeries></Doc>",
    undefined,
  ],
])("the records of %s", async (_, document, path) => {
  const { source } = await draftOf(typeof document === "string" ? document : JSON.stringify(document));
  expect(source.records_path).toBe(path);
});

test("what follows a long list is seen, and the notice names it and the other choice", async () => {
  const readings = Array.from({ length: 12_000 }, (_, id) => ({ id, note: "x".repeat(100) }));
  const { source, notices } = await draftOf(JSON.stringify({ readings, meter: "m1" }));
  expect(source.records_path).toBeUndefined();
  expect(notices).toMatchObject([
    { code: "RECORDS_KEPT_WHOLE", message: expect.stringMatching(/"meter".*records_path to readings/) },
  ]);
});

test("a file that is too large for one record gives its list, and says what that lacks", async () => {
  const readings = Array.from({ length: 34 }, () => ({ note: "x".repeat(1 << 20) }));
  const { source, notices } = await draftOf(JSON.stringify({ meter: "m1", readings }));
  expect(source.records_path).toBe("readings");
  expect(notices).toMatchObject([{ code: "RECORDS_LACK_DATA", message: expect.stringContaining('"meter"') }]);
});

test("the start of a gzipped file is enough for a guess", async () => {
  const items = Array.from({ length: 100_000 }, (_, id) => ({ id, note: "x".repeat(20) }));
  const gzipped = gzipSync(JSON.stringify({ items }));
  const start = inputOf(gzipped.subarray(0, gzipped.length - 100), "a.json.gz");
  expect((await guessReading(start, () => undefined)).options).toMatchObject({ format: "json", records_path: "items" });
});

test("an API's draft keeps what belongs to the records, on every page", async () => {
  const api = await apiServer(({ path, query: { after } }) => {
    if (path === "/series") return reply(200, sample("series-one.xml"), { "content-type": "application/xml" });
    if (path === "/numbered") return { meter: "m1", page: 1, total: 9, readings: ROWS };
    return { meter: after ? "m2" : "m1", total: 4, readings: ROWS, next: after ? null : "/linked?after=2" };
  });
  const { env } = await newWorld();
  const init = (path) => harvester(["init", api.url + path], env);
  expect(parse((await init("/series")).stdout).source).toMatchObject({ records_path: "Doc.TimeSeries" });
  expect((await init("/numbered")).stderr).toMatch(/RECORDS_LACK_DATA.*"meter"/);

  const world = await newWorld();
  const { source } = parse((await init("/linked")).stdout);
  expect(await world.run({ source: { format: undefined, ...source } })).toMatchObject({ state: "completed" });
  expect((await world.lines()).map((line) => JSON.parse(line))).toMatchObject([
    { meter: "m1", readings: ROWS },
    { meter: "m2", readings: ROWS },
  ]);
});

test("an API that counts in Content-Range is drafted with offsets", async () => {
  const api = await apiServer(() => reply(206, JSON.stringify(ROWS), { "content-range": "0-1/12" }));
  const { stdout } = await harvester(["init", api.url], (await newWorld()).env);
  expect(parse(stdout).source.pagination).toMatchObject({ type: "offset", total_path: "header:Content-Range" });
});

test("the console's draft chooses as init does", async () => {
  const { ok, id, at } = await serviceWorld("folder");
  const config = { id, source: { type: "file", format: "xml" } };
  await ok(`PUT ${at}`, config);
  await ok(`PUT ${at}/uploads/a.xml`, sample("series-one.xml"));
  const { source, notices } = await ok("POST /v1/draft", config);
  expect(source).toMatchObject({ records_path: "Doc.TimeSeries" });
  expect(codes(notices)).toContain("SERIES_FOUND");
});

const MARCH = "Date;Text;Amount\n13/03/2026;rent;-1.250,00\n28/03/2026;pay;2.400,50\n";
const APRIL = "Date;Text;Amount\n01/04/2026;rent;-1.250\n02/04/2026;fee;3.000\n";

test("init writes down the date order and decimal mark, so a file that shows neither is read at once", async () => {
  const world = await newWorld();
  const { source } = JSON.parse((await harvester(["init", scratchFile("march.csv", MARCH)])).stdout);
  expect(source.csv).toEqual({ date_order: "dmy", decimal: "," });
  await world.upload("april.csv", APRIL);
  expect(await world.run({ source })).toMatchObject({ state: "completed", counts: { written: 2 } });
  expect((await world.lines()).map((line) => JSON.parse(line))).toMatchObject([
    { Date: "2026-04-01", Amount: -1250 },
    { Date: "2026-04-02", Amount: 3000 },
  ]);
});

test.each([
  ["month first", "day,kwh\n03/13/2026,1.5\n", { date_order: "mdy", decimal: "." }],
  ["no such question", "day,n\n2026-03-13,1\n", undefined],
  ["values that leave it open", "day;n\n01/02/2026;1.250\n", undefined],
  ["only a guess", "id\tn\n1\t1.250\n", undefined],
  ["columns that differ", "a;b;c;d\n13/03/2026;03/13/2026;1,5;1.5\n", undefined],
  ["one column that shows it for another", "a;b\n13/03/2026;01/02/2026\n", { date_order: "dmy" }],
])("the CSV settings of a draft with %s", async (_, content, csv) => {
  expect((await draftOf(content, "a.csv")).source.csv).toEqual(csv);
});
