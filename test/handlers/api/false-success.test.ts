import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { draftSource, sampleOf } from "../../../src/inspect/sample.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { apiWorld, reply, rows } from "../../support/api.js";
import { codes } from "../../support/world.js";

const xml = (body, status = 200) => reply(status, body, { "content-type": "application/xml" });
const csv = (body) => reply(200, body, { "content-type": "text/csv" });
const READINGS = [
  { id: 1, kwh: 4 },
  { id: 2, kwh: 5 },
];
const REPLACE = { output: { mode: "replace" } };
const WINDOW = { query: { from: "${window.start}" }, window_start: "2026-05-01T00:00:00Z" };
const DAY = 86_400_000;

/** An API that gives these replies in turn, and the last one from then on. */
const inTurn = (...answers) => apiWorld((_, n) => answers[Math.min(n, answers.length) - 1]);
const sampling = ({ settings, store }) => ({ settings, store, signal: new AbortController().signal, limit: 20 });

describe("a reply that is not data", () => {
  test.each([
    [{ error: "quota exceeded" }, "API_ERROR", "quota exceeded"],
    [{ success: false }, "API_ERROR", '"success": false'],
    [{ code: 429, message: "slow down", data: null }, "API_ERROR", "slow down"],
    [{ status: "pending" }, "API_ERROR", "pending"],
    [{ Note: "Our rate limit is 5 calls a minute" }, "API_ERROR", "5 calls"],
    [{ error: "quota exceeded", limit: 1000 }, "API_REPLY_CHANGED", "quota exceeded"],
    [[{ error: "quota exceeded" }], "API_REPLY_CHANGED", "quota exceeded"],
    [xml("<response><error>quota exceeded</error></response>"), "API_ERROR", "quota exceeded"],
    [reply(202, { job: 7 }), "API_REPLY_PENDING", "202"],
    [
      reply(206, "id\n1\n2", { "content-type": "text/csv", "content-range": "bytes 0-5/90" }),
      "API_REPLY_CUT",
      "0-5/90",
    ],
    [[{ page: 1, pages: 3, total: 12 }, rows(4)], "API_REPLY_WRAPPED", "one element"],
    [[{ page: 1, pages: 0, total: 0 }, null], "API_REPLY_WRAPPED", "one element"],
    [[rows(4), 12], "API_REPLY_WRAPPED", "one element"],
  ])("%j fails a first run and a preview", async (answer, code, words) => {
    const world = await inTurn(answer);
    const errors = [{ code, message: expect.stringContaining(words) }];
    expect(await world.run()).toMatchObject({ state: "failed", counts: { written: 0 }, errors });
    expect(await sampleOf(world.config(), sampling(world))).toMatchObject({ records: [], errors });
  });

  test.each([
    [{ error: "quota exceeded" }, "API_ERROR"],
    [reply(202, { status: "pending" }), "API_REPLY_PENDING"],
  ])("%j gives no draft", async (answer, code) => {
    const world = await inTurn(answer);
    await expect(draftSource(world.config(), sampling(world))).rejects.toMatchObject({ code });
  });

  test.each([
    [READINGS, { error: "quota exceeded" }, {}],
    [READINGS, { success: false }, { error_path: "fault" }],
    [READINGS, { wartung: true }, {}],
    [READINGS, { id: "too_many_requests", message: "Wait" }, {}],
    [READINGS, {}, {}],
    [READINGS, [{ feld: "a" }, { feld: "b" }], {}],
    [{ base: "EUR", rates: { USD: 1 } }, { hinweis: "später" }, {}],
    [{ base: "EUR", rates: { USD: 1 } }, [], {}],
    [{ data: READINGS }, { data: { message: "Wait" } }, { records_path: "data" }],
    [csv("id,kwh\n1,4\n"), csv("fehler,grund\n7,Wartung\n"), {}],
    [xml("<response><kwh>4</kwh></response>"), xml("<response><wartung>ja</wartung></response>"), {}],
  ])("after %j, %j replaces nothing, however often it comes", async (good, bad, source) => {
    const world = await inTurn(good, bad);
    await world.run(source, REPLACE);
    const stored = await world.harvest();
    const states = [(await world.run(source, REPLACE)).state, (await world.run(source, REPLACE)).state];
    expect(states).not.toContain("completed");
    expect(await world.harvest()).toEqual(stored);
  });

  test("another shape replaces data when it is asked for, or when the request has changed", async () => {
    const world = await inTurn(READINGS, [{ meter: "a" }], [{ site: "b" }]);
    await world.run({}, REPLACE);
    await world.run({ check_shape: false }, REPLACE);
    expect(await world.lines()).toEqual(['{"meter":"a"}']);
    await world.run({ query: { version: 2 } }, REPLACE);
    expect(await world.lines()).toEqual(['{"site":"b"}']);
  });

  test("a note replaces nothing where no shape is known", async () => {
    const world = await inTurn(READINGS, { message: "Bitte warten" });
    await world.run({}, REPLACE);
    expect((await world.run({ query: { version: 2 } }, REPLACE)).state).toBe("failed");
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("an object does not replace a list that was stored with no shape", async () => {
    const world = await inTurn(READINGS, { wartung: true }, rows(1, 3));
    await world.run({}, REPLACE);
    for (const [name, text] of Object.entries(await world.contents(`state/${world.id}/`))) {
      const withoutShape = text.replace(/,?"shape":\{.*?\}/, "");
      await world.store.put(`state/${world.id}/${name}`, [Buffer.from(withoutShape)]);
    }
    expect(await world.everything()).not.toMatch(/shape\b/);
    expect(codes((await world.run({}, REPLACE)).errors)).toEqual(["API_REPLY_CHANGED"]);
    expect(await world.ids()).toEqual([1, 2]);
    await world.run({}, REPLACE);
    expect(await world.ids()).toEqual([3]);
  });

  test("an error in the place of a later page is no record and no end", async () => {
    const world = await inTurn(READINGS, [{ error: "quota exceeded" }]);
    expect(await world.run({ pagination: { type: "page" } })).toMatchObject({
      state: "failed",
      counts: { written: 0 },
    });
  });

  test("a poll that gets one keeps its window for the next", async () => {
    const world = await inTurn(READINGS, { wartung: true }, [{ id: 3, kwh: 1 }]);
    const receipt = await world.run({ ...WINDOW, mode: "polling", end_date: "2026-06-01T00:02:30Z" });
    expect(codes(receipt.errors)).toEqual(["API_REPLY_CHANGED"]);
    expect(world.requests[2].query.from).toBe(world.requests[1].query.from);
    expect(await world.ids()).toEqual([1, 2, 3]);
  });

  test.each([
    ["a list, then its only record bare", READINGS, { id: 3, kwh: 1 }],
    ["a job that has failed", { job: 1, error: null }, { job: 2, error: "disk full" }],
    ["a list with one failed payment", [{ id: 1, status: "paid" }], [{ id: 2, status: "failed" }]],
    ["a switch", { status: true }, { status: false }],
    ["values by date", { "2026-05-01": 4 }, { "2026-05-02": 5 }],
    ["a message that is the data", { message: "a", status: "success" }, { message: "b", status: "success" }],
    ["a new field", READINGS, [{ id: 3, kwh: 1, site: "a" }]],
    [
      "rows that are lists",
      [
        [1, 2],
        [3, 4],
      ],
      [
        [5, 6],
        [7, 8],
      ],
    ],
    ["a key twice", '{"a":1,"a":2}', '[{"a":1,"a":2},{"a":3}]'],
    ["an order with lines", { id: 1, total: 99, lines: rows(2), next: "/orders/2" }, { total: 50, lines: rows(1) }],
  ])("%s is data", async (_, first, second) => {
    const world = await inTurn(first, second);
    const receipts = [await world.run({}, REPLACE), await world.run({}, REPLACE)];
    expect(receipts).toMatchObject([{ state: "completed" }, { state: "completed", totals: { files: 1 } }]);
  });

  test("an object that says there are no records is no record", async () => {
    const world = await inTurn({ message: "No records found" });
    expect(await world.run()).toMatchObject({ state: "completed", counts: { read: 0 } });
  });
});

describe("a reply with no records", () => {
  const SERIES = xml("<Prices><created>1</created><Point><eur>4</eur></Point></Prices>");
  const ofXml = { records_path: "Prices.Point", records_optional: true };
  const ofJson = { records_path: "data", records_optional: true };
  const acknowledgement = (text) => xml(`<Ack><Reason><code>999</code><text>${text}</text></Reason></Ack>`);

  async function windowsOf(good, empty, source) {
    const world = await inTurn(good, empty, empty, good);
    const states = [];
    for (let day = 0; day < 4; day++) {
      states.push((await world.run({ ...WINDOW, ...source })).state);
      world.clock.time += DAY;
    }
    return { states: states.slice(1, 3), lastFrom: world.requests[3].query.from };
  }

  test.each([
    [SERIES, acknowledgement("Service temporarily unavailable"), ofXml],
    [SERIES, xml("<Wartung><bis>morgen</bis></Wartung>"), ofXml],
    [SERIES, xml("<Prices><wartung>ja</wartung></Prices>"), ofXml],
    [SERIES, xml("<Prices>Back soon</Prices>"), { records_path: "Prices.Point" }],
    [{ data: READINGS }, { wartung: true }, ofJson],
    [{ data: READINGS }, { data: null, message: "backend timeout" }, ofJson],
    [{ data: READINGS }, { data: [], message: "Try again later" }, { records_path: "data" }],
    [csv("id,kwh\n1,4\n"), csv("Bitte warten"), { records_optional: true }],
  ])("%#: moves no window if its meaning is unclear", async (good, empty, source) => {
    expect(await windowsOf(good, empty, source)).toEqual({
      states: ["partial", "partial"],
      lastFrom: "2026-06-01T00:00:00Z",
    });
  });

  test.each([
    [SERIES, acknowledgement("No matching data found for Day-ahead Prices"), ofXml],
    [SERIES, xml("<Prices><created>2</created></Prices>"), ofXml],
    [SERIES, acknowledgement("Keine Daten"), { ...ofXml, check_shape: false }],
    [{ kind: "list", data: READINGS }, { kind: "list", estimate: 0 }, ofJson],
    [csv("id,kwh\n1,4\n"), csv("No data"), { records_optional: true }],
  ])('%#: moves the window if it means "none"', async (good, empty, source) => {
    expect(await windowsOf(good, empty, source)).toEqual({
      states: ["completed", "completed"],
      lastFrom: "2026-06-03T00:00:00Z",
    });
  });
});

describe("a sign of more pages", () => {
  const withHeaders = (headers, status = 200) => reply(status, rows(4), headers);
  const feed = (more) => xml(`<f:feed xmlns:f="urn:f">${more}<f:entry><id>1</id></f:entry></f:feed>`);

  test.each([
    [withHeaders({ "content-range": "0-3/12" }, 206), undefined],
    [withHeaders({ "content-range": "items 0-3/12" }), undefined],
    [withHeaders({ "content-range": "0-3/*" }, 206), undefined],
    [withHeaders({ "x-pagination-page-count": "3" }), undefined],
    [withHeaders({ "x-next-page": "2" }), undefined],
    [withHeaders({ "x-ms-continuation": "abc" }), undefined],
    [withHeaders({ "x-has-more": "true" }), undefined],
    [withHeaders({ "x-pagination": '{"HasNext":true}' }), undefined],
    [{ data: rows(4), isLast: false }, "data"],
    [{ data: rows(4), next_offset: 4, truncated: false }, "data"],
    [{ data: rows(4), cursor: "a", next_cursor: "b" }, "data"],
    [{ data: rows(4), metadata: { continue: "abc" } }, "data"],
    [{ data: rows(4), LastEvaluatedKey: { id: 4 } }, "data"],
    [{ data: rows(4), result_info: { total_count: 12 } }, "data"],
    [{ data: [], "@odata.nextLink": "/items?skip=4" }, "data"],
    [[{ total: 12, data: rows(4) }], "[].data"],
    [{ data: rows(4), has_more: true }, undefined],
    [{ results: rows(4), next: "/items?page=2" }, undefined],
    [feed('<f:link rel="next" href="/items?page=2"/>'), "f:feed.f:entry"],
    [feed('<resumptionToken cursor="0">abc</resumptionToken>'), "f:feed.f:entry"],
  ])("%j makes the run partial", async (answer, records_path) => {
    const world = await inTurn(answer);
    expect(await world.run({ records_path })).toMatchObject({ state: "partial", errors: [{ code: "API_MORE_PAGES" }] });
  });

  test.each([
    [withHeaders({ "content-range": "0-3/4" }, 206), undefined],
    [withHeaders({ "content-range": "0-3/*" }), undefined],
    [withHeaders({ "x-next-page": "", "x-total-pages": "1", "sforce-locator": "null" }), undefined],
    [{ data: rows(4), last: true, next_offset: null, metadata: { continue: "" }, LastEvaluatedKey: null }, "data"],
    [{ data: rows(4), has_more: false, next_cursor: "b" }, "data"],
    [[1, 2].map((id) => ({ id, total: 99, data: rows(1) })), "[].data"],
    [feed('<f:link rel="self" href="/items"/><resumptionToken cursor="0"/>'), "f:feed.f:entry"],
  ])("%j has none", async (answer, records_path) => {
    expect(await (await inTurn(answer)).run({ records_path })).toMatchObject({ state: "completed" });
  });

  test("is a notice in a preview", async () => {
    const world = await inTurn(withHeaders({ "content-range": "0-3/12" }, 206));
    expect(codes((await sampleOf(world.config(), sampling(world))).notices)).toEqual(["API_MORE_PAGES"]);
  });

  test.each([undefined, "header:Content-Range"])(
    "in ranges is followed, under the total_path %s",
    async (total_path) => {
      const world = await apiWorld(({ query }) => {
        const first = Number(query.offset);
        return first >= 12
          ? reply(416)
          : reply(206, rows(4, first + 1), { "content-range": `${first}-${first + 3}/12` });
      });
      const receipt = await world.run({ pagination: { type: "offset", total_path } });
      expect(receipt).toMatchObject({ state: "completed", counts: { written: 12 } });
    },
  );

  test.each([
    [{ has_more: true }, {}, ["API_MORE_PAGES"]],
    [{ total: 12 }, {}, ["API_TOTAL_MISMATCH"]],
    [{ total: 12 }, { ignore_total: true }, []],
    [{ total: 8 }, {}, []],
  ])("%j at the end of a walk under %j gives %j", async (sign, settings, expected) => {
    const world = await inTurn({ data: rows(4), next: "a", ...sign }, { data: rows(4, 5), next: null, ...sign });
    const pagination = { type: "cursor", cursor_path: "next", ...settings };
    expect(codes((await world.run({ records_path: "data", pagination })).errors)).toEqual(expected);
  });
});

describe("errors beside data", () => {
  const errors = [{ message: "kwh timed out", path: ["meters", 1, "kwh"] }];

  test("make the run partial and hold the cursor, and the whole record comes next time", async () => {
    const answer = (kwh, more) => ({ data: { meters: [READINGS[0], { id: 2, kwh }] }, ...more });
    const world = await inTurn(answer(null, { errors }), answer(5));
    const run = () => world.run({ records_path: "data.meters", incremental: { cursor_path: "id", param: "since" } });
    expect(await run()).toMatchObject({
      state: "partial",
      errors: [{ code: "API_PARTIAL_DATA", message: expect.stringContaining("kwh timed out") }],
    });
    expect(await run()).toMatchObject({ state: "completed", counts: { written: 1, skipped: 1 } });
    expect(world.requests[1].query.since).toBeUndefined();
    expect((await world.lines()).at(-1)).toBe('{"id":2,"kwh":5}');
  });

  test("on an early page are remembered by a walk that is resumed", async () => {
    const world = await apiWorld(({ query }, n) => {
      if (n === 25) return reply(500);
      return { data: query.page > 30 ? [] : rows(1, +query.page), errors: n === 2 ? errors : [] };
    });
    const run = () => world.run({ records_path: "data", pagination: { type: "page" }, retry: { attempts: 1 } });
    await run();
    expect(await run()).toMatchObject({ counts: { written: 30 }, errors: [{ code: "API_PARTIAL_DATA" }] });
  });

  test.each([
    [{ data: { meters: READINGS }, errors }, undefined, "partial"],
    [{ hits: READINGS, timed_out: true }, "hits", "partial"],
    [{ hits: READINGS, _shards: { failed: 1 } }, "hits", "partial"],
    [{ data: READINGS, errors: 2, status: "failed", error: { code: 0, message: "OK" } }, "data", "completed"],
    [{ errors }, "errors", "completed"],
  ])("%j under %s is %s", async (answer, records_path, state) => {
    expect((await (await inTurn(answer)).run({ records_path })).state).toBe(state);
  });
});

describe("a next link that drops the configured query", () => {
  const pagination = { type: "next-url", next_path: "next" };
  const source = { records_path: "data", pagination, query: { state: "open", page: 1 } };

  test("is followed with it, and with the cursor", async () => {
    const world = await inTurn({ data: rows(1), next: "/items?after=1" }, { data: rows(1, 2) });
    const receipt = await world.run({ ...source, incremental: { cursor_path: "id", param: "since", initial: 0 } });
    expect(receipt).toMatchObject({ state: "completed", notices: [] });
    expect(world.requests[1].query).toEqual({ after: "1", state: "open", since: "0" });
  });

  test("is followed as it is, with a notice, where the API refuses the query beside its cursor", async () => {
    const world = await apiWorld(({ query: { state, at = 0 } }) => {
      if (state && at) return reply(400);
      return { data: rows(1, +at), next: at < 3 ? `/items?at=${+at + 1}` : null };
    });
    const receipt = await world.run(source);
    expect(receipt).toMatchObject({
      state: "completed",
      counts: { written: 4 },
      notices: [{ code: "API_QUERY_DROPPED" }],
    });
    expect(world.requests).toHaveLength(5);
  });

  test("is named if it leads elsewhere, and so is a redirect that drops it", async () => {
    const moved = await inTurn({ data: rows(1), next: "/results/7" }, { data: rows(1, 2) });
    expect(codes((await moved.run(source)).notices)).toEqual(["API_QUERY_DROPPED"]);
    expect(moved.requests[1].target).toBe("/results/7");
    const redirected = await inTurn(reply(301, "", { location: "/items/" }), { data: rows(1) });
    expect(codes((await redirected.run(source)).notices)).toEqual(["API_QUERY_DROPPED"]);
  });
});

describe("a gzip file at the URL", () => {
  const packed = gzipSync("id,kwh\n1,4\n2,5\n");

  test.each([
    ["/a.csv.gz", { "content-type": "application/gzip" }, packed, {}],
    ["/export", { "content-type": "application/gzip" }, packed, { format: "csv" }],
    ["/export", { "content-type": "text/csv", "content-encoding": "gzip" }, gzipSync(packed), {}],
    [
      "/export",
      { "content-type": "application/octet-stream", "content-disposition": 'attachment; filename="a.csv.gz"' },
      packed,
      {},
    ],
    ["/a.json.gz", { "content-type": "application/gzip" }, gzipSync(JSON.stringify(READINGS)), {}],
  ])("%s with %j gives its records", async (path, headers, body, source) => {
    const world = await inTurn(reply(200, body, headers));
    await world.run({ url: world.url + path, ...source });
    expect(await world.lines()).toEqual(READINGS.map((record) => JSON.stringify(record)));
  });

  test.each([
    ["cut short", packed.subarray(0, -6), "HTTP_REPLY_DAMAGED"],
    ["too large", gzipSync(" ".repeat(5000)), "HTTP_REPLY_TOO_LARGE"],
  ])("fails if it is %s", async (_, body, code) => {
    const world = await inTurn(reply(200, body));
    expect(await world.run({ format: "csv", max_reply_size: "1KB" })).toMatchObject({
      state: "failed",
      errors: [{ code }],
    });
  });
});

test.each([
  xml(
    "<Ack><request>x</request><Reason><code>999</code><text>The period &amp; zone are wrong</text></Reason></Ack>",
    400,
  ),
  xml(
    '<s:Envelope xmlns:s="u"><s:Fault><faultstring>The period &amp; zone are wrong</faultstring></s:Fault></s:Envelope>',
    400,
  ),
  xml('<error code="7"><![CDATA[The period & zone are wrong]]></error>', 400),
  xml("<Ack><Reason><text>The period &amp; zone are wrong</text></Reason></Ack>"),
  reply(400, { errors: ["The period & zone are wrong"] }),
])("the reason in %j is shown", async (answer) => {
  const { errors } = await (await inTurn(answer)).run({ records_path: "Prices.Point" });
  expect(errors[0].message).toContain('"The period & zone are wrong"');
});

describe("a detail", () => {
  async function detailWorld(answer, settings) {
    const state = { answer };
    const world = await apiWorld(({ path }) => (path === "/items" ? rows(2) : path === "/1" ? {} : state.answer));
    const rest = { enrich: { url: `${world.url}/\${record.id}`, into: "detail", ...settings } };
    return { world, rest, state, receipt: await world.run({}, rest) };
  }

  test.each([
    [reply(202, { status: "pending" }), "202"],
    [{ error: "quota exceeded" }, "quota exceeded"],
    [xml("<r><error>quota exceeded</error></r>"), "quota exceeded"],
    [{ data: { kwh: null }, errors: [{ message: "timed out" }] }, "timed out"],
    [reply(200, rows(2), { link: '</2?page=2>; rel="next"' }), "Link header"],
    [reply(206, rows(4), { "content-range": "0-3/12" }), "4 of 12"],
    [{ data: rows(2), has_more: true }, "has_more is true"],
    [{ id: 2, lines: { data: rows(2), has_more: true } }, "lines.has_more is true"],
    [{ results: rows(2), next: "/2?page=2" }, "next speaks"],
    [{ comments: rows(2), startAt: 0, total: 9 }, "2 of 9"],
  ])("%j is rejected, and lands after a retry once it is whole", async (answer, words) => {
    const { world, rest, state, receipt } = await detailWorld(answer);
    expect(receipt).toMatchObject({ state: "partial", counts: { written: 1, rejected: 1 } });
    expect((await world.rejects())[0].reason).toContain(words);
    state.answer = { kwh: 4 };
    await retryRejects(world.config({}, rest), { settings: world.settings, clock: world.clock });
    expect((await world.lines())[1]).toBe('{"id":2,"detail":{"kwh":4}}');
  });

  test.each([
    [{ status: "pending" }],
    [{ status: "failed", reason: "no funds" }],
    [{ id: 2, error: "disk full" }],
    [{ id: 2, total: 99, pages: 300, next: "/3", more: "text", lines: rows(2) }],
    [{ total: 99, lines: rows(2) }],
    [{ data: rows(2), has_more: false, next_cursor: "a" }],
    [{ data: rows(2), has_more: true }, { pagination: { type: "none" } }],
    [{ data: rows(2), has_more: true, total_count: 9 }, { value_path: "total_count" }],
  ])("%j under %j is data", async (answer, settings) => {
    const { world } = await detailWorld(answer, settings);
    expect(await world.ids()).toContain(2);
  });
});
