import { brotliCompressSync, gzipSync } from "node:zlib";
import { encode } from "iconv-lite";
import { expect, test } from "vitest";
import { statusOf } from "../../../src/inspect/status.js";
import { verify } from "../../../src/inspect/verify.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { apiWorld, reply, rows } from "../../support/api.js";
import { read } from "../../support/read.js";
import { codes, onBothStores } from "../../support/world.js";

const XML = { "content-type": "application/xml" };
const CSV = { "content-type": "text/csv" };

test("numbers keep their digits through records_path and fields", async () => {
  const world = await apiWorld(
    () => '{ "features": [ {"attributes": {"id": 9007199254740993, "sum": -98765432109876543210.0001, "x": 1.10}} ] }',
  );
  await world.run({ records_path: "features[].attributes" }, { fields: ["id", "sum"] });
  expect(await world.lines()).toEqual(['{"id":9007199254740993,"sum":-98765432109876543210.0001}']);
});

test("an XML reply has the shape of the same text as a file, and its envelope gives the cursor", async () => {
  const page = (next) =>
    `<?xml version="1.0"?><f:feed xmlns:f="urn:f"><f:next kind="a">${next}</f:next><constructor/><entry n="00${next.length}"><constructor>a &amp; b</constructor><t>1</t><t>2</t><p>x <b>y</b> z</p></entry></f:feed>`;
  const world = await apiWorld(({ query }) => reply(200, page(query.cursor ? "" : "a&amp;b"), XML));
  const receipt = await world.run({
    records_path: "feed.entry",
    pagination: { type: "cursor", cursor_path: "feed.f:next" },
  });
  expect(receipt.state).toBe("completed");
  expect(world.requests.map(({ query }) => query.cursor)).toEqual([undefined, "a&b"]);
  expect((await world.lines())[1]).toBe((await read("xml", page(""), { records_path: "feed.entry" })).lines[0]);
});

test("a CSV reply is read as a file is, and a row that breaks a pin can be retried", async () => {
  const world = await apiWorld(() => reply(200, "meter;kwh;day\n00420;1,5;31.12.2026\n17;n/a x;30.12.2026\n", CSV));
  const source = { columns: { kwh: { type: "number" }, day: { format: "DD.MM.YYYY" } } };
  expect((await world.run(source, { fields: ["meter", "kwh", "day"] })).counts).toMatchObject({
    written: 1,
    rejected: 1,
  });
  const relaxed = world.config({ columns: { ...source.columns, kwh: { type: "string" } } }, { fields: ["kwh", "day"] });
  await retryRejects(relaxed, { settings: world.settings });
  expect(await world.lines()).toEqual([
    '{"meter":"00420","kwh":1.5,"day":"2026-12-31"}',
    '{"kwh":"n/a x","day":"2026-12-30"}',
  ]);
});

test.each([
  ["a missing records_path", { meta: 1, results: [] }, {}, "RECORDS_PATH_NOT_FOUND", '"meta", "results"'],
  ["an HTML page", reply(200, "<!DOCTYPE html><html><body>Sign in</body></html>"), {}, "FORMAT_MISMATCH", "HTML page"],
  [
    "a piece of HTML",
    reply(200, "<h1>Busy</h1>", { "content-type": "text/html" }),
    { format: "xml" },
    "FORMAT_MISMATCH",
    "HTML page",
  ],
  ["plain text", reply(200, "try later"), {}, "FORMAT_MISMATCH", "try later"],
  ["an empty 200", reply(200), {}, "API_REPLY_EMPTY", "no content"],
  ["cut JSON", reply(200, '{"data":[{"id":1},'), {}, "FILE_TRUNCATED", "breaks off"],
  ["cut XML", reply(200, "<data><a>1</a>", XML), {}, "FILE_TRUNCATED", "never closed"],
  ["an error in a 200", { data: [{ id: 1 }], error: { code: 7 } }, { error_path: "error" }, "API_ERROR", '{"code":7}'],
  ["a failure in a 200", { data: [], ok: false, msg: "busy" }, {}, "API_ERROR", '"ok": false, "msg": "busy"'],
  ["a 400", reply(400, { data: [{ id: 1 }], message: "bad date" }), {}, "HTTP_STATUS", '400 Bad Request: "bad date"'],
  ["a 304 that nobody asked for", reply(304), {}, "API_REPLY_EMPTY", "no content"],
  ["a large reply", { data: rows(500) }, { max_reply_size: "1KB" }, "HTTP_REPLY_TOO_LARGE", "1000 bytes"],
  [
    "a gzip bomb",
    reply(200, gzipSync(" ".repeat(50_000)), { "content-encoding": "gzip" }),
    { max_reply_size: "1KB" },
    "HTTP_REPLY_TOO_LARGE",
    "1000 bytes",
  ],
])("%s fails the run, is not asked for again, and stores nothing", async (_, answer, source, code, words) => {
  const world = await apiWorld(() => answer);
  const receipt = await world.run({ records_path: "data", ...source });
  expect(receipt).toMatchObject({
    state: "failed",
    counts: { read: 0 },
    errors: [{ code, message: expect.stringContaining(words) }],
  });
  expect([world.requests.length, await world.harvest()]).toEqual([1, {}]);
});

test("an XML element whose name starts with an underscore leads to the next page", async () => {
  const world = await apiWorld((_, n) =>
    reply(200, `<r><_links>${n === 1 ? "<next>?page=2</next>" : ""}</_links><item><n>${n}</n></item></r>`, XML),
  );
  await world.run({ records_path: "r.item", pagination: { type: "next-url", next_path: "r._links.next" } });
  expect(await world.lines()).toEqual(['{"n":"1"}', '{"n":"2"}']);
});

test("an XML error that stands where the records were is no empty page", async () => {
  const world = await apiWorld((_, n) =>
    reply(200, n === 1 ? "<r><n>1</n><item>a</item></r>" : "<r><fault>x</fault></r>", XML),
  );
  const receipt = await world.run({ records_path: "r.item", pagination: { type: "page" } });
  expect(receipt.errors).toMatchObject([{ code: "API_ERROR", message: expect.stringContaining("fault") }]);
});

test.each([
  ["an empty list", { data: [], error: null }, { error_path: "error" }],
  ["a 204", reply(204), {}],
  ["null", { errcode: 0, errmsg: "ok", message: "Request completed successfully", data: null }, {}],
  ["null with a message and a status", { status: "success", errorCode: "00", message: "Fetched", data: null }, {}],
  ["null with a message and a success", { success: true, message: "Fertig", data: null }, {}],
  ["a failure that says there is no more", { status: false, message: "No more records", data: [] }, {}],
  ["an empty list with a message", { status: 404, message: "No orders", data: [] }, {}],
  ["null with a message under records_optional", { message: "No orders", data: null }, { records_optional: true }],
  ["a failure that error_path does not name", { success: false, data: [] }, { error_path: "fault" }],
  ["an absent path under records_optional", { kind: "list" }, { records_optional: true }],
])("%s is a success with no file", async (_, answer, source) => {
  const world = await apiWorld(() => answer);
  const receipt = await world.run({ records_path: "data", ...source });
  expect([receipt.state, codes(receipt.notices), await world.harvest()]).toEqual(["completed", ["NOTHING_NEW"], {}]);
});

test("packed replies, JSON Lines and other charsets are read, and a cut gzip stream is asked for again", async () => {
  const packed = gzipSync(JSON.stringify(rows(2000)));
  const answers = [
    reply(200, packed.subarray(0, -20), { "content-encoding": "gzip" }),
    reply(200, packed, { "content-encoding": "gzip" }),
    reply(200, brotliCompressSync('{"id":"a"}\n{"id":"b"}\n'), { "content-encoding": "br" }),
    reply(200, Buffer.from('[{"id":"\xe1"}]', "latin1"), { "content-type": "application/json; charset=iso-8859-7" }),
    reply(200, '\ufeff[{"id":"é"}]', { "content-type": "text/html; charset=ISO-8859-1" }),
  ];
  const world = await apiWorld((_, n) => answers[n - 1]);
  for (let i = 0; i < 4; i++) await world.run();
  expect((await world.ids()).slice(1999)).toEqual([2000, "a", "b", "α", "é"]);
});

onBothStores("runs of an API", (kind) => {
  test("each adds a file, named by its commit", async () => {
    const world = await apiWorld((_, n) => reply(200, rows(2, 2 * n), { etag: '"same"' }), { kind });
    await world.run();
    await world.run({}, { output: { format: "jsonl", compression: "gzip" } });
    expect(Object.keys(await world.harvest())).toEqual(["000000000002.json", "000000000005.jsonl.gz"]);
    expect(await world.ids()).toEqual([2, 3, 4, 5]);
    expect(await statusOf(world.store, world.id)).toMatchObject({ files: 2, records: 4 });
  });

  test("a complete one replaces the earlier ones with their rejects, and an incomplete or failed one does not", async () => {
    let answer = { data: [...rows(2), { id: "x" }], total: 3 };
    const world = await apiWorld(() => answer, { kind });
    const source = { records_path: "data", pagination: { type: "none", total_path: "total" } };
    const rest = { output: { mode: "replace" }, contract: { properties: { id: { type: "integer" } } } };
    await world.run(source, { contract: rest.contract });
    await world.run(source, { contract: rest.contract });
    answer = { data: rows(1, 7), total: 2 };
    expect(await world.run(source, rest)).toMatchObject({
      state: "partial",
      counts: { read: 1, written: 0, skipped: 1 },
    });
    answer = reply(404);
    expect((await world.run(source, rest)).state).toBe("failed");
    expect(await world.ids()).toEqual([1, 2, 1, 2]);

    answer = { data: rows(2, 7), total: 2 };
    expect((await world.run(source, rest)).state).toBe("completed");
    expect([await world.ids(), await world.rejects()]).toEqual([[7, 8], []]);
    answer = { data: [], total: 0 };
    await world.run(source, rest);
    expect(Object.values(await world.harvest())).toEqual(["[]\n"]);
    expect(await statusOf(world.store, world.id)).toMatchObject({ files: 1, records: 0, rejects: 0 });
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

test.each([
  ["an empty CSV reply", reply(200, "id,name\n1,a\n", CSV), reply(200, "", CSV), {}],
  ["a line of text for CSV", reply(200, "id,name\n1,a\n", CSV), reply(200, "Error: rate limit exceeded", CSV), {}],
  [
    "null beside an error",
    { data: rows(1) },
    { data: null, errors: [{ message: "timeout" }] },
    { records_path: "data" },
  ],
  ...[
    { data: null, status: "error" },
    { data: [], success: false, message: "Rate limit exceeded" },
    { data: [], meta: { code: 429 } },
    { data: [], Success: false },
    { data: [], error: "No more requests today" },
    { data: null, message: "It did not end successfully" },
    { data: [], status: "REQUEST_DENIED", error_message: "The key is invalid" },
    { data: null, message: "backend timeout" },
  ].map((bad) => [JSON.stringify(bad), { data: rows(1) }, bad, { records_path: "data" }]),
  ["an object for a list", rows(1), { message: "try later" }, { pagination: { type: "link-header" } }],
])("%s replaces nothing", async (_, good, bad, source) => {
  const world = await apiWorld((_, n) => (n === 1 ? good : bad));
  const run = () => world.run(source, { output: { mode: "replace" } });
  expect([(await run()).state, (await run()).state, await world.ids()]).toEqual(["completed", "failed", [1]]);
});

test.each(["application/x-ndjson", "application/json"])(
  "a page of JSON Lines as %s is a list, with one record or none too",
  async (type) => {
    const pages = ['{"id":1}\n{"id":2}\n', '{"id":3}\n', ""];
    const world = await apiWorld(({ query }) => reply(200, pages[query.page - 1], { "content-type": type }));
    expect((await world.run({ pagination: { type: "page" } })).state).toBe("completed");
    expect(await world.ids()).toEqual([1, 2, 3]);
  },
);

test.each([
  [
    "that of the earlier pages",
    "text/csv",
    "windows-1250",
    "1,Łódź\n2,Świętochłowice\n3,Częstochowa\n4,Białystok",
    "Óôŕ",
  ],
  ["Latin-1, if the server says so", "text/csv; charset=iso-8859-1", "windows-1252", "1,Lyon", "Óôà"],
])("a page whose code page is unclear is read in %s", async (_, type, encoding, clear, unclear) => {
  const pages = [`id,city\n${clear}\n`, `id,city\n9,${unclear}\n`, "id,city\n"];
  const world = await apiWorld(({ query }) =>
    reply(200, encode(pages[query.page - 1], encoding), { "content-type": type }),
  );
  await world.run({ pagination: { type: "page" } });
  expect((await world.lines()).at(-1)).toBe(`{"id":9,"city":"${unclear}"}`);
});
