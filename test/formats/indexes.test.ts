import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { abridgeJson } from "../../src/formats/json/abridge.js";
import { JsonDocument } from "../../src/formats/json/lookup.js";
import { readDocuments } from "../../src/formats/json/read-documents.js";
import { parsePath } from "../../src/lib/path.js";
import { FieldFinder } from "../../src/steps/erased/field-finder.js";
import { apiWorld, rows } from "../support/api.js";
import { collect, read, textInChunks } from "../support/read.js";

const json = (value, options) => read("json", JSON.stringify(value), options);

test.each([
  ["[1]", [{ total: 3 }, rows(3)]],
  ["[1][]", [{ total: 3 }, rows(3)]],
  ["results[1].rows", { results: [{ rows: rows(1, 9) }, { rows: rows(3) }, { rows: rows(1, 8) }] }],
  ["a[1][0]", { a: [[], [rows(3), rows(1, 9)]] }],
  ['"a.b"[1]', { "a.b": [rows(1, 9), rows(3)] }],
  ["a[][1]", { a: rows(3).map((row) => [{ id: 0 }, row]) }],
  ["a[].b[0]", { a: rows(3).map((row) => ({ b: [row, { id: 0 }] })) }],
  ["a[0].rows", { a: { rows: rows(3) } }],
  ["a[0]", { "a[0]": rows(3) }],
  ["a[0]", { a: [rows(1, 9)], "a[0]": rows(3) }],
  ["[1]", { "[1]": rows(3) }],
])("records_path %s takes its records, however the text arrives", async (records_path, value) => {
  for (const fastPath of [true, false]) {
    expect((await json(value, { records_path, tuning: { fastPath } })).records).toEqual(rows(3));
    const inPieces = (reading) => readDocuments(textInChunks(JSON.stringify(value, null, 1), [1, 3]), reading);
    expect((await collect("json", { records_path, tuning: { fastPath } }, inPieces)).records).toEqual(rows(3));
  }
});

test("the threads take no records from the lists beside the one that an index names", async () => {
  const value = { results: [{ rows: rows(9000, 1e5) }, { rows: rows(9000) }, { rows: rows(9000, 2e5) }] };
  const { records } = await json(value, { records_path: "results[1].rows", tuning: { blockBytes: 16_384 } });
  expect(records).toEqual(rows(9000));
});

test("an element that is not there fails a document, and rejects a line", async () => {
  await expect(json([{}, rows(1)], { records_path: "[2]" })).rejects.toThrow("the array has 2 elements");
  const { records, rejects } = await read("json", '{"a":[0,{"id":1}]}\n{"a":[0]}\n', { records_path: "a[1]" });
  expect(records).toEqual(rows(1));
  expect(rejects).toMatchObject([{ raw: '{"a":[0]}' }]);
});

test("in XML an index counts the elements of one name in each parent", async () => {
  const series = (...values) => `<s><x/>${values.map((value) => `<p><v>${value}</v></p>`).join("")}</s>`;
  const xml = `<d>${series(1, 2)}${series(3, 4, ...Array(3000).fill(5))}</d>`;
  const values = async (records_path) => (await read("xml", xml, { records_path })).records.map(({ v }) => v);
  expect(await values("d.s[0].p")).toEqual(["1", "2"]);
  expect(await values("d.s.p[1]")).toEqual(["2", "4"]);
  await expect(values("d.s[2].p")).rejects.toThrow("has 2 elements");
});

test.each([
  [["t[1].a"], { t: [null, { a: 3 }] }],
  [["t[0].b", "t.a"], { t: [{ b: 2, a: 1 }, { a: 3 }, { a: 5 }] }],
  [["m[][1]"], { m: [[null, 2], []] }],
  [["o[0].a"], { o: { a: 1 } }],
  [["k[0]"], { "k[0]": "named" }],
])("fields %j keeps an element at its index", async (fields, kept) => {
  const record = {
    t: [{ a: 1, b: 2 }, { a: 3 }, { a: 5 }],
    m: [[1, 2], [3]],
    o: { a: 1, b: 2 },
    k: [7],
    "k[0]": "named",
  };
  expect(await json([record], { fields })).toMatchObject({ lines: [JSON.stringify(kept)], codes: [] });
});

test("fields and columns take cells of rows that are lists, and of Parquet's lists", async () => {
  const typed = await json([["1", "2", "3"]], { fields: ["[0]", "[1]"], columns: { "[1]": { type: "number" } } });
  expect(typed.lines).toEqual(['["1",2]']);
  const pinned = await json([{ v: ["1", "2"], w: ["1"], "w[0]": "3" }], {
    columns: { "v[1]": { type: "number" }, "w[0]": { type: "number" } },
  });
  expect(pinned.records).toEqual([{ v: ["1", 2], w: ["1"], "w[0]": 3 }]);
  const columnData = [
    { name: "v", data: [[1, 2, 3]] },
    { name: "w[0]", data: ["named"] },
  ];
  const file = Buffer.from(parquetWriteBuffer({ columnData }));
  expect((await read("parquet", file, { fields: ["v[1]", "w[0]"] })).records).toEqual([
    { v: [null, 2], "w[0]": "named" },
  ]);
  expect((await read("csv", "t[1],b\nx,y\n", { fields: ["t[1]"] })).records).toEqual([{ "t[1]": "x" }]);
});

test("explode takes the list in the element that an index names", async () => {
  const parents = [{ r: [{ p: [0] }, { p: [1, 2] }] }, { r: [] }];
  expect((await json(parents, { explode: "r[1].p" })).records).toEqual([
    { r: [{ p: [0] }, { p: 1 }] },
    { r: [{ p: [0] }, { p: 2 }] },
    { r: [] },
  ]);
});

test("an erased field may have an index", () => {
  const lines = Buffer.from('{"mail":["a","b"]}\n{"mail":["b","a"]}\n');
  expect([...new FieldFinder("mail[1]", new Set(["a"])).find(lines).starts]).toEqual([19]);
});

test("a large reply keeps the element that an index names", async () => {
  const bytes = Buffer.from(JSON.stringify({ a: rows(300_000), b: [rows(300_000), { total: 7 }] }));
  const paths = ["a[250000].id", "b[1].total"].map(parsePath);
  const document = JsonDocument.of((await abridgeJson([bytes], paths)).bytes);
  expect(paths.map((path) => document.get(path))).toEqual(["250001", "7"]);
});

test("an API's key, cursor, total, body parameter and details take indexes", async () => {
  let data = [1, 2, 3].map((n) => ({ row: [`k${n}`, n], v: [0, n] }));
  const world = await apiWorld(({ path, body }) => {
    if (path !== "/items") return { found: [{ name: path }] };
    const { page } = JSON.parse(body).requests[0];
    return [{ total: data.length }, data.slice(2 * page - 2, 2 * page)];
  });
  const source = {
    body: { requests: [{ index: "x" }] },
    records_path: "[1]",
    pagination: { type: "page", in: "body", page_param: "requests[0].page", total_path: "[0].total" },
    incremental: { cursor_path: "row[1]", lookback: 5 },
  };
  const enrich = { url: `${world.url}/\${record.row[0]}`, into: "name", value_path: "found[0].name" };
  const rest = { key: ["row[0]"], fields: ["v[1]"], enrich };
  expect(await world.run(source, rest)).toMatchObject({ state: "completed", counts: { written: 3 } });
  expect(world.requests[0].body).toBe('{"requests":[{"index":"x","page":1}]}');
  data = data.with(0, { row: ["k1", 1], v: [0, 9] });
  expect(await world.run(source, rest)).toMatchObject({ state: "completed", counts: { written: 1, skipped: 2 } });
  expect((await world.lines()).at(-1)).toBe('{"v":[null,9],"name":"/k1"}');
});
