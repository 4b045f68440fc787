import { describe, expect, test } from "vitest";
import { apiWorld, reply, rows } from "../../support/api.js";
import { codes } from "../../support/world.js";

const data = rows(2);
const LIST = { records_path: "data" };
const REPLACE = { output: { mode: "replace" } };
const WINDOW = { query: { from: "${window.start}" }, window_start: "2026-05-01T00:00:00Z" };

/** Runs once for each reply, a day apart. */
async function runEach(answers, source = {}, rest = {}) {
  const world = await apiWorld((_, n) => answers[n - 1]);
  const receipts = [];
  while (receipts.length < answers.length) {
    receipts.push(await world.run(source, rest));
    world.clock.time += 86_400_000;
  }
  return { world, receipts, states: receipts.map(({ state }) => state) };
}

describe("an empty list", () => {
  test.each([
    [{ timed_out: false }, { timed_out: true, _shards: { failed: 5 } }, "API_PARTIAL_DATA"],
    [{}, { incomplete_results: true }, "API_PARTIAL_DATA"],
    [{ status: "OK" }, { status: "OVER_QUERY_LIMIT" }, "API_REPLY_UNCLEAR"],
    [{}, { status: "OVER_QUERY_LIMIT" }, "API_REPLY_UNCLEAR"],
    [{ retCode: 0, retMsg: "OK" }, { retCode: 10006, retMsg: "Too many visits!" }, "API_REPLY_UNCLEAR"],
    [{ status: "1" }, { status: "0" }, "API_REPLY_UNCLEAR"],
    [{ header: { resultCode: "00" } }, { header: { resultCode: "22" } }, "API_REPLY_UNCLEAR"],
    [{ code: 200, msg: "Erledigt" }, { code: 200, msg: "Kontingent verbraucht" }, "API_REPLY_UNCLEAR"],
  ])("after %j, beside %j, replaces nothing", async (good, bad, code) => {
    const answers = [
      { ...good, data },
      { ...bad, data: [] },
    ];
    const { world, receipts } = await runEach(answers, LIST, REPLACE);
    expect(receipts[1]).toMatchObject({ state: "partial", errors: [{ code }] });
    expect(await world.ids()).toEqual([1, 2]);
  });

  test.each([
    [{ status: "OK" }, { status: "ZERO_RESULTS" }],
    [
      { status: "1", message: "OK" },
      { status: "0", message: "No transactions found" },
    ],
    [{ message: "Gefunden: 2" }, { message: "Gefunden: 0" }],
    [
      { code: 7, request_id: "a" },
      { code: 7, request_id: "b" },
    ],
  ])("after %j, beside %j, means none", async (good, none) => {
    const answers = [
      { ...good, data },
      { ...none, data: [] },
    ];
    expect((await runEach(answers, LIST)).states).toEqual(["completed", "completed"]);
  });

  test.each([{ status: "OVER_QUERY_LIMIT" }, { timed_out: true }])("beside %j keeps the first window", async (bad) => {
    const { world, states } = await runEach([{ ...bad, data: [] }, { data }], { ...LIST, ...WINDOW });
    expect(states).toEqual(["partial", "completed"]);
    expect(world.requests[1].query.from).toBe(WINDOW.window_start);
  });

  test.each([
    [4, "partial"],
    [3, "completed"],
  ])("with another status, after %i records in pages of 2, leaves the walk %s", async (count, state) => {
    const world = await apiWorld(({ query: { page } }) => {
      const records = rows(count).slice(page * 2 - 2, page * 2);
      return { status: records.length > 0 ? "Gut" : "Schluss", data: records };
    });
    expect((await world.run({ ...LIST, pagination: { type: "page" } })).state).toBe(state);
  });

  test("is compared with a message that is not stored in clear", async () => {
    const { world } = await runEach([{ message: "Hello Mx Example", data }], LIST);
    expect(await world.everything()).not.toContain("Mx Example");
  });
});

test.each([
  { status: "OVER_QUERY_LIMIT" },
  { status: "maintenance" },
  { ok: true, retry_in: 30 },
  { message: "No data could be loaded because the database is down" },
])("%j under records_optional moves no window", async (bad) => {
  const good = { ok: true, status: "OK", data };
  const { world, states } = await runEach([good, bad, good], { ...LIST, ...WINDOW, records_optional: true });
  expect(states).toEqual(["completed", "partial", "completed"]);
  expect(world.requests[2].query.from).toBe(world.requests[1].query.from);
});

describe("another shape", () => {
  const [up, down] = [{ status: "UP" }, { status: "DOWN", message: "db unreachable" }];

  test.each([
    ["a status page", [up, down, up], {}],
    ["a status page that starts down", [down, up, down], REPLACE],
    ["a log", [[{ at: 1, error: "disk full", message: "a" }], [{ error: "timeout", message: "b" }]], {}],
  ])("of %s is stored", async (_, answers, rest) => {
    expect((await runEach(answers, {}, rest)).states).toEqual(answers.map(() => "completed"));
  });

  test("is added with a notice, and an earlier one stays known", async () => {
    const { world, receipts } = await runEach([{ temp: 1 }, { rain: 2 }, { temp: 3 }]);
    expect(receipts.map(({ notices }) => codes(notices))).toEqual([[], ["DRIFT_SHAPE"], []]);
    expect(await world.lines()).toEqual(['{"temp":1}', '{"rain":2}', '{"temp":3}']);
  });

  test("moves no window, however often it comes", async () => {
    const { world, states } = await runEach([{ temp: 1 }, { zu: true }, { zu: true }, { temp: 2 }], WINDOW);
    expect(states).toEqual(["completed", "partial", "partial", "completed"]);
    expect(world.requests[3].query.from).toBe(world.requests[1].query.from);
  });

  test.each([
    [{ temp: 1 }, { maintenance: true }],
    [{ temp: 1 }, { status: "OVER_QUERY_LIMIT" }],
    [{ temp: 1 }, { error: "no", limit: 10 }],
    [{ temp: 1 }, { retCode: 10006, left: 3 }],
    [
      { retCode: 0, result: { temp: 1 } },
      { retCode: 10006, result: {} },
    ],
    [[{ temp: 1, error: null }], [{ error: "no" }]],
  ])("after %j, %j is not added", async (good, bad) => {
    const { world, states } = await runEach([good, bad]);
    expect(states).toEqual(["completed", "failed"]);
    expect(await world.lines()).toHaveLength(1);
  });
});

describe("a dropped parameter that is put back into a link", () => {
  const source = { ...LIST, query: { since: 0 }, pagination: { type: "next-url", next_path: "next" } };
  const pageAfter = (id) => ({ data: rows(1, id + 1), next: id < 2 ? `/items?after=${id + 1}` : null });

  test.each([
    ["leads to the first page", pageAfter(0)],
    ["leads to a first page that has changed", { ...pageAfter(0), data: rows(1, 9) }],
    ["is refused in a 200", { ok: false, error: "invalid_arguments" }],
    ["is refused by a status", { status: "INVALID_REQUEST", data: [] }],
  ])("is left out if it %s", async (_, answer) => {
    const world = await apiWorld(({ query }) => (query.since && query.after ? answer : pageAfter(+(query.after ?? 0))));
    expect(await world.run(source)).toMatchObject({ state: "completed", notices: [{ code: "API_QUERY_DROPPED" }] });
    expect(await world.ids()).toEqual([1, 2, 3]);
  });

  test.each([
    [2, "quota exceeded"],
    [3, "oops"],
  ])("stays if call %i fails with %j", async (call, error) => {
    const world = await apiWorld(({ query }, n) => (n === call ? { error } : pageAfter(+(query.after ?? 0))));
    expect(await world.run(source)).toMatchObject({ state: "failed", errors: [{ code: "API_ERROR" }] });
    expect(world.requests).toHaveLength(call);
  });
});

describe("a detail", () => {
  async function enrichedWith(answer, settings) {
    const world = await apiWorld(({ path }) => (path === "/items" ? data : path === "/1" ? { results: [1] } : answer));
    await world.run({}, { enrich: { url: `${world.url}/\${record.id}`, into: "detail", ...settings } });
    return world;
  }

  test.each([
    [{ status: "OVER_QUERY_LIMIT", results: [] }, "enrich.error_path"],
    [{ status: "OVER_QUERY_LIMIT", results: [] }, "enrich.error_path", { value_path: "results" }],
    [{ retCode: 10006, retMsg: "Too many visits!", result: {} }, "enrich.error_path"],
    [{ valid: false, error: "Invalid API key" }, "enrich.error_path"],
    [{ id: 2, lines: { data, has_more: true } }, "enrich.pagination"],
  ])("%j is rejected, and the reason names %s", async (answer, setting, settings) => {
    const world = await enrichedWith(answer, settings);
    expect(await world.rejects()).toMatchObject([{ reason: expect.stringContaining(setting) }]);
  });

  test.each([
    { valid: false, error: "Mailbox does not exist" },
    { status: "ZERO_RESULTS", results: [] },
    { retCode: 0, retMsg: "Erledigt", result: {} },
    { message: "Orders fetched", data: [] },
    { id: 2, status: "open", items: [] },
    { data: { kwh: 1 }, errors: [{ message: "kwh is deprecated", extensions: { severity: "WARNING" } }] },
  ])("%j is stored", async (answer) => {
    expect(await (await enrichedWith(answer)).ids()).toEqual([1, 2]);
  });
});

test.each([
  [{ data, errors: [{ message: "old field", extensions: { severity: "WARNING" } }] }, LIST, []],
  [{ data, errors: [{ message: "old field", level: "warning" }, { message: "boom" }] }, LIST, ["API_PARTIAL_DATA"]],
  [{ data, cursor: "abc" }, LIST, ["API_MORE_PAGES"]],
  [{ data, cursor: "abc" }, {}, ["API_MORE_PAGES"]],
  [{ data, cursor: "abc", total: 2 }, LIST, []],
  [{ error: "quota" }, LIST, ["API_ERROR"]],
])("%j under %j gives the errors %j", async (answer, source, expected) => {
  expect(codes((await runEach([answer], source)).receipts[0].errors)).toEqual(expected);
});

test.each([
  ["next_path", { type: "next-url", next_path: "nxt" }, [{ data, next: "/items?page=2" }]],
  ["ignore_total", { type: "page" }, [{ total: 1500, data }, { data: [] }]],
  ["total_path", { type: "page" }, [{ data }, { data: rows(1, 3) }, reply(400)]],
])("a hint names %s where that is the cure", async (setting, pagination, answers) => {
  const world = await apiWorld((_, n) => answers[n - 1]);
  expect((await world.run({ ...LIST, pagination })).errors).toMatchObject([{ hint: expect.stringContaining(setting) }]);
});
