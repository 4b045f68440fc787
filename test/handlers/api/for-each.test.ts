import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { runOperation, runPipeline } from "../../../src/index.js";
import { statusOf } from "../../../src/inspect/status.js";
import { verify } from "../../../src/inspect/verify.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { masked } from "../../../src/schema/config/masking.js";
import { hostRulesIn } from "../../../src/schema/tenancy/addresses.js";
import { tenantFaults } from "../../../src/schema/tenancy/trust.js";
import { apiServer, apiWorld, reply } from "../../support/api.js";
import { start, until } from "../../support/cli.js";
import { crashAtEveryWrite } from "../../support/faults.js";
import { codes, seededRandom } from "../../support/world.js";

const HOUR = 3_600_000;
const ONCE = { retry: { attempts: 1 } };
const BY_N = { incremental: { cursor_path: "n", param: "since" } };
const PAGED = { pagination: { type: "page" } };
const REPLACE = { output: { mode: "replace" } };

const numbers = (count) => Array.from({ length: count }, (_, i) => i + 1);
const each = (values, rest) => ({ query: { m: "${item}" }, for_each: { values, ...rest } });
/** The first `count` records of the item in the request, from its cursor on, two to a page. */
function readings({ query: { m, since = 0, page } }, count) {
  const records = numbers(count).flatMap((n) => (n >= since ? { id: `${m}${n}`, n } : []));
  return page ? records.slice(2 * page - 2, 2 * page) : records;
}
const recordsOf = async (world) => (await world.lines()).map((line) => JSON.parse(line));
const operate = (world, source, operation, rest) =>
  runOperation(world.id, operation, {
    settings: world.settings,
    clock: world.clock,
    config: world.config(source, rest),
  });

describe("order and pace", () => {
  test("records are in the order of the items, whatever the timing, and `concurrency` items call at once", async () => {
    const random = seededRandom(1);
    const calls = { now: 0, most: 0 };
    const world = await apiWorld(async (request) => {
      calls.most = Math.max(calls.most, ++calls.now);
      await until(() => calls.most >= 5);
      await sleep(random() * 6);
      calls.now--;
      return readings(request, 3);
    });
    const values = numbers(30).map((n) => `m${n}-`);
    expect(await world.run({ ...each(values, { concurrency: 5 }), ...PAGED })).toMatchObject({
      state: "completed",
      totals: { files: 1 },
    });
    expect(await world.ids()).toEqual(values.flatMap((m) => [`${m}1`, `${m}2`, `${m}3`]));
    expect(calls.most).toBe(5);
  });

  test("all other items are read while the first is slow, even if their records outgrow memory", async () => {
    const padding = "x".repeat(20_000);
    const world = await apiWorld(async ({ query: { m } }) => {
      if (m === "1") await until(() => world.requests.length === 40);
      return numbers(50).map((n) => ({ id: `${m}.${n}`, padding }));
    });
    const contract = { properties: { id: { not: { const: "39.7" } } } };
    await world.run(each(numbers(40), { concurrency: 2, into: "m" }), { contract });
    const ids = numbers(40).flatMap((m) => numbers(50).map((n) => `${m}.${n}`));
    expect(await world.ids()).toEqual(ids.filter((id) => id !== "39.7"));
    expect(await world.rejects()).toMatchObject([{ position: { record: 7 }, item: '{"m":39}' }]);
  });

  test("an item that pauses between tries gives up its place", async () => {
    const world = await apiWorld((request) => (request.query.m === "a" ? reply(503) : readings(request, 1)));
    const stop = new AbortController();
    const source = { ...each(["a", "b", "c"], { concurrency: 1 }), retry: { delay: "1m" } };
    const running = runPipeline(world.config(source), { settings: world.settings, signal: stop.signal });
    await until(() => world.requests.length === 3);
    stop.abort();
    expect((await running).state).toBe("cancelled");
    expect(world.requests.map(({ query }) => query.m)).toEqual(["a", "b", "c"]);
  });

  test("the list's call and all items keep one rate limit", async () => {
    const world = await apiWorld(({ path }) => (path === "/list" ? numbers(9) : []));
    const for_each = { url: `${world.url}/list` };
    const started = world.clock.time;
    await world.run({ query: { m: "${item}" }, for_each, rate_limit: { requests: 1 } });
    expect([world.requests.length, world.clock.time - started]).toEqual([10, 9000]);
  });

  test("fewer items call at once when the API refuses so many", async () => {
    let calls = 0;
    const world = await apiWorld(async (request) => {
      if (calls >= 2) return reply(429);
      calls++;
      await sleep(3);
      calls--;
      return readings(request, 1);
    });
    const source = { ...each(numbers(80)), retry: { delay: "20ms", attempts: 8 } };
    const receipt = await runPipeline(world.config(source), { settings: world.settings });
    expect(receipt).toMatchObject({ errors: [], counts: { written: 80 } });
    expect(world.requests.length).toBeLessThan(240);
  });
});

describe("an item that fails", () => {
  test.each([
    ["with a cursor", BY_N, ["b1", "b2", "b3"]],
    ["with none", {}, ["a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2", "c3"]],
  ])("is named and stores nothing, %s", async (_, keys, later) => {
    let isDown = true;
    const world = await apiWorld((request) =>
      isDown && request.query.m === "b" && request.query.page === "2" ? reply(500) : readings(request, 3),
    );
    const source = { ...each(["a", "b", "c"]), ...PAGED, ...keys };
    expect(await world.run(source)).toMatchObject({
      state: "partial",
      errors: [{ code: "HTTP_STATUS", message: expect.stringContaining('item "b": page 2') }],
    });
    expect((await statusOf(world.store, world.id)).health.state).not.toBe("ok");
    isDown = false;
    expect((await world.run(source)).state).toBe("completed");
    expect(await world.ids()).toEqual(["a1", "a2", "a3", "c1", "c2", "c3", ...later]);
  });

  test("at max_requests goes on in the next run with a cursor, and is skipped with none", async () => {
    const world = await apiWorld((request) => readings(request, request.query.m === "a" ? 5 : 1));
    const source = { ...each(["a", "b"]), pagination: { type: "page", max_requests: 2 } };
    expect(await world.run(source)).toMatchObject({ state: "partial", counts: { read: 5, written: 1, skipped: 4 } });
    const other = { id: "other" };
    expect(codes((await world.run({ ...source, ...BY_N }, other)).errors)).toEqual(["API_REQUEST_CAP"]);
    expect(await world.run({ ...source, ...BY_N }, other)).toMatchObject({ errors: [], counts: { written: 1 } });
  });

  test("keeps the earlier files under replace, as does a list that breaks off", async () => {
    let broken;
    const world = await apiWorld((request) => {
      const { path, query } = request;
      if (broken && (query.m ?? `page ${query.page}`) === broken) return reply(400);
      return path === "/list" ? ([["a"], ["b"]][query.page - 1] ?? []) : readings(request, broken ? 2 : 1);
    });
    const source = { query: { m: "${item}" }, for_each: { url: `${world.url}/list`, ...PAGED } };
    await world.run(source, REPLACE);
    for (const [what, state] of [
      ["b", "partial"],
      ["page 2", "partial"],
      ["page 1", "failed"],
    ]) {
      broken = what;
      expect([(await world.run(source, REPLACE)).state, await world.ids()]).toEqual([state, ["a1", "b1"]]);
    }
  });

  test("among hundreds that fail hides no sound one, and the errors stay few", async () => {
    const world = await apiWorld((request) => (request.query.m <= 600 ? reply(500) : readings(request, 1)));
    const { state, counts, errors } = await world.run({ ...each(numbers(620)), retry: { attempts: 2, delay: "1ms" } });
    expect([state, counts.written, errors.length]).toEqual(["partial", 20, 11]);
    expect(errors.at(-1).message).toContain('590 more items failed, with HTTP_STATUS: "11", "12"');
  });

  test("with all others fails the run, which gives up after two minutes", async () => {
    const world = await apiWorld(() => {
      world.clock.time += 1000;
      return reply(503);
    });
    const { state, errors } = await world.run({ ...each(numbers(5000)), ...ONCE });
    expect([state, errors[0].message]).toEqual(["failed", expect.stringContaining("all 5,000 items failed")]);
    expect(world.requests.length).toBeLessThan(300);
  });
});

describe("positions", () => {
  test("follow items that are added, reordered, repeated, dropped and brought back", async () => {
    let count = 2;
    const world = await apiWorld((request) => readings(request, count));
    const run = async (values) => expect((await world.run({ ...each(values), ...BY_N })).errors).toEqual([]);
    await run(["a", "b"]);
    count = 3;
    await run(["c", "a", "a"]);
    count = 4;
    await run(["b", "a"]);
    expect(await world.ids()).toEqual(["a1", "a2", "b1", "b2", "c1", "c2", "c3", "a3", "b3", "b4", "a4"]);
    const rekeyed = { ...BY_N, query: { m: "${item.m}" }, for_each: { values: [{ m: "a", x: 1 }], key: "x" } };
    expect((await world.run(rekeyed)).errors[0].message).toContain("source.for_each.key changed");
  });

  test.each([
    ["a cursor", BY_N],
    ["a window", { headers: { from: "${window.start}", to: "${window.end}" }, window_offset: "1h" }],
  ])("by %s cost an empty poll no write, and no log entry grows with the items", async (_, keys) => {
    const logAfter = async (items, end_date) => {
      const world = await apiWorld((request) => readings(request, 1));
      await world.run({ ...each(numbers(items)), ...keys, mode: "polling", interval: "1m", end_date });
      expect(await world.ids()).toHaveLength(items);
      return (await world.log()).map((entry) => JSON.stringify(entry).length);
    };
    const few = await logAfter(2, "2026-06-01T00:00:30Z");
    const many = await logAfter(150, "2026-06-01T00:03:30Z");
    expect(many.length).toBeLessThanOrEqual(few.length + 1);
    expect(Math.max(...many)).toBeLessThan(Math.max(...few) + 300);
  });

  test("let a walk over 1,000 items that is killed go on where it was", async () => {
    let running;
    const world = await apiWorld((request, n) => {
      if (n === 900) running.child.kill("SIGKILL");
      return readings(request, 1);
    });
    const values = numbers(1000).map((n) => `${n}-`);
    const file = world.configFile(each(values));
    for (const signal of ["SIGKILL", null]) {
      running = start(["run", file], world.env);
      expect((await running.done).signal).toBe(signal);
    }
    expect(await world.ids()).toEqual(values.map((m) => `${m}1`));
    expect(world.requests.length).toBeLessThan(1600);
  });

  test("give every record once, whichever write a crash comes at", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      // A part ends after a second.
      const world = await apiWorld((request) => {
        world.clock.time += 100;
        return readings(request, 1);
      });
      const values = numbers(25).map((n) => `${n}-`);
      const source = { ...each(values, { concurrency: 2 }), ...BY_N };
      await world.run(source, {}, { store: dyingStore(world) });
      world.clock.time += HOUR;
      expect((await world.run(source)).state).toBe("completed");
      expect(await world.ids()).toEqual(values.map((m) => `${m}1`));
      expect((await verify(world.store, world.id)).problems).toEqual([]);
    });
  });
});

describe("with windows", () => {
  const DAILY = { window_start: "2026-05-29", window_step: "1d" };
  const dailyOf = (values) => ({
    ...DAILY,
    for_each: { values },
    query: { m: "${item}", from: "${window.start}", to: "${window.end}" },
  });
  const dayOf = ({ query: { m, from, to } }) => (to === from ? [] : [{ id: m + from.slice(8, 10) }]);

  test("each step is one commit, and a failed or new item catches up alone", async () => {
    let isDown = true;
    const world = await apiWorld((request) =>
      isDown && dayOf(request)[0]?.id === "b30" ? reply(400) : dayOf(request),
    );
    expect(await world.run(dailyOf(["a", "b"]))).toMatchObject({ state: "partial", totals: { files: 3, errors: 1 } });
    isDown = false;
    await world.run(dailyOf(["a", "b", "c"]));
    expect(await world.ids()).toEqual(["a29", "b29", "a30", "a31", "b30", "c29", "b31", "c30", "c31"]);
  });

  test("a back-fill and the next run give an item that is new the whole range once", async () => {
    const world = await apiWorld(dayOf);
    await world.run(dailyOf(["a"]));
    const source = dailyOf(["a", "b"]);
    expect((await operate(world, source, { type: "backfill", from: "2026-05-27" })).counts.written).toBe(2);
    await world.run(source);
    const all = ["a", "b"].flatMap((m) => [27, 28, 29, 30, 31].map((day) => m + day));
    expect((await world.ids()).sort()).toEqual(all);
    expect((await operate(world, source, { type: "rebuild" })).errors).toEqual([]);
    await world.run(source);
    expect((await world.ids()).sort()).toEqual(all);
  });
});

describe("lifecycle", () => {
  test("a back-fill by cursor repeats nothing, also for an item that had no records", async () => {
    const world = await apiWorld((request) => readings(request, request.query.m === "b" ? 2 : 4));
    const incremental = { ...BY_N.incremental, initial: 3 };
    await world.run({ ...each(["a", "b"]), incremental });
    const source = { ...each(["a", "b", "c"]), incremental };
    await operate(world, source, { type: "backfill", from: "2" });
    await world.run(source);
    expect(await world.ids()).toEqual(["a3", "a4", "a2", "b2", "c2", "c3", "c4"]);
  });

  test("a new item's records do not hide from a rebuild that another's are gone", async () => {
    const world = await apiWorld((request) => readings(request, 2));
    await world.run({ ...each(["a", "b"]), ...BY_N });
    const { errors } = await operate(world, { ...each(["a", "c"]), ...BY_N }, { type: "rebuild" });
    expect(codes(errors)).toEqual(["REBUILD_WOULD_LOSE"]);
  });

  test("an erased item stays in no object, and the other items go on", async () => {
    const person = "ada@example.com";
    let isDown = false;
    const world = await apiWorld(({ path, query }) => {
      if (path === "/list") return [{ mail: person }, { mail: "bob@example.com" }];
      if (isDown && path.includes("ada")) return reply(404);
      return readings({ query: { ...query, m: "r" } }, isDown ? 3 : 2);
    });
    const for_each = { url: `${world.url}/list`, into: "user" };
    const source = { url: `${world.url}/users/\${item.mail}`, for_each, ...BY_N };
    const rest = { contract: { properties: { n: { not: { const: 2 } } } } };
    await world.run(source, rest);
    isDown = true;
    await world.run(source, rest);
    await operate(world, source, { type: "erase", field: "user.mail", values: [person] }, rest);
    await world.run(source, rest);
    isDown = false;
    await world.run(source, rest);
    expect(await world.everything()).not.toMatch(/ada(@|%40)/);
    expect([await world.ids(), (await world.rejects()).length]).toEqual([["r1", "r3"], 1]);
  });
});

describe("a list that a call gives", () => {
  test("keeps its digits, and its values are escaped for their place", async () => {
    const list = '{"data":[{"id":12345678901234567890,"name":"a/b?c&d \\"e\\""}]}';
    const world = await apiWorld(({ path }) => (path === "/list" ? reply(200, list) : [{}]));
    const for_each = { url: `${world.url}/list`, records_path: "data", key: "id", into: "of" };
    const body = { id: "${item.id}", text: "is ${item.name}" };
    await world.run({ url: `${world.url}/x/\${item.name}`, body, for_each });
    expect(world.requests[1]).toMatchObject({
      target: "/x/a%2Fb%3Fc%26d%20%22e%22",
      body: '{"id":12345678901234567890,"text":"is a/b?c&d \\"e\\""}',
    });
    expect(await world.lines()).toEqual([`{"of":${list.slice(9, -2)}}`]);
  });

  test("makes the run partial if it has more pages, or records that name no item or the same one", async () => {
    const data = [{ id: 1, m: "a" }, { m: "b" }, { id: 1, m: "c" }, { id: 2 }];
    const world = await apiWorld((request) => (request.query.m ? readings(request, 1) : { data, has_more: true }));
    const for_each = { url: world.url, records_path: "data", key: "id" };
    const { errors } = await world.run({ query: { m: "${item.m}" }, for_each });
    expect(codes(errors)).toEqual(["API_ITEM_INVALID", "API_ITEM_AMBIGUOUS", "API_MORE_PAGES", "HTTP_REQUEST_INVALID"]);
    expect([errors[2].hint, await world.ids()]).toEqual([
      expect.stringContaining("source.for_each.pagination"),
      ["a1"],
    ]);
  });

  test("may give addresses, which get credentials only on its own origin", async () => {
    const other = await apiServer(() => [{ id: "there" }]);
    const world = await apiWorld(({ path }) =>
      path === "/list" ? [{ url: "/own" }, { url: `${other.url}/x` }] : [{ id: "here" }],
    );
    const keys = { auth: { type: "bearer", token: "t0ken.1" }, headers: { "x-tenant": "north" } };
    await world.run({ url: "${item.url}", for_each: { url: `${world.url}/list` }, ...keys });
    expect(await world.ids()).toEqual(["here", "there"]);
    const sent = ({ requests }) => requests.map(({ headers }) => [headers.authorization, headers["x-tenant"]]);
    expect(sent(world)).toEqual(Array(2).fill(["Bearer t0ken.1", "north"]));
    expect(sent(other)).toEqual([[undefined, undefined]]);
  });

  test("gives a tenant no way to a host that is closed to it", async () => {
    const other = await apiServer(() => []);
    const world = await apiWorld(() => [{ url: other.url }]);
    const trust = {
      allowHosts: hostRulesIn(new URL(world.url).host),
      hostsOfSecret: () => [],
      allowTopics: [],
      allowPublish: [],
    };
    const settings = { ...world.settings, trust };
    const { errors } = await world.run({ url: "${item.url}", for_each: { url: world.url } }, {}, { settings });
    expect([errors[0].message, other.requests]).toEqual([expect.stringContaining("item"), []]);
    const for_each = { url: other.url, headers: { Host: "x" }, tls: { ca: "ca.pem" } };
    const faults = [...tenantFaults(world.config({ query: { m: "${item}" }, for_each }), settings, trust)];
    expect(faults.map(({ at }) => at.slice(2).join("."))).toEqual(["tls.ca", "url", "headers.Host"]);
  });

  test("has its credentials hidden", () => {
    const for_each = {
      url: "https://me:hush@example.com/list?api_key=hush",
      headers: { "X-Own": "hush" },
      auth: { type: "bearer", token: "hush" },
      key: "id",
    };
    const shown = masked({ id: "p", source: { type: "api", url: "https://example.com/${item.id}", for_each } });
    expect([JSON.stringify(shown).includes("hush"), shown.source.for_each.key]).toEqual([false, "id"]);
  });
});

describe("into", () => {
  test("may be part of key, and a change of the item alone stores nothing again", async () => {
    let seen = 0;
    const world = await apiWorld(({ path }) =>
      path === "/list" ? ["a", "b"].map((id) => ({ id, seen: ++seen })) : [{ n: 1 }],
    );
    const source = { query: { m: "${item.id}" }, for_each: { url: `${world.url}/list`, into: "meter" }, ...BY_N };
    for (const written of [2, 0])
      expect(await world.run(source, { key: ["meter.id", "n"] })).toMatchObject({ errors: [], counts: { written } });
  });

  test.each([
    ["JSON", '[{"m":1},{"m":2}]', "application/json"],
    ["CSV", "m\n1\n2\n", "text/csv"],
  ])("rejects a %s record that has its key, and a retry adds the item", async (_, body, type) => {
    const world = await apiWorld(() => reply(200, body, { "content-type": type }));
    const incremental = { cursor_path: "m" };
    await world.run({ ...each(["a"], { into: "m" }), incremental });
    expect((await world.rejects())[0].reason).toContain("choose another for_each.into");
    await retryRejects(world.config({ ...each(["a"], { into: "meter" }), incremental }), {
      settings: world.settings,
      clock: world.clock,
    });
    expect(await recordsOf(world)).toEqual([1, 2].map((m) => ({ m, meter: "a" })));
  });

  test("is there for enrich, filter and explode", async () => {
    const world = await apiWorld(({ path }) => (path === "/items" ? [{ points: [1, 2] }] : { at: path }));
    const enrich = { url: `${world.url}/\${record.m}`, into: "detail" };
    await world.run(each(["a", "b"], { into: "m" }), { explode: "points", filter: "m = 'b'", enrich });
    expect(await recordsOf(world)).toEqual([1, 2].map((points) => ({ points, m: "b", detail: { at: "/b" } })));
  });
});

test.each([
  ["CSV", "text/csv", undefined, (v) => `v\n${v.join("\n")}\n`, [{ v: "x" }, { v: "y" }, { v: "1" }]],
  [
    "XML",
    "application/xml",
    "all.r",
    (v) => `<all><r>${v.map((one) => `<v>${one}</v>`).join("")}</r></all>`,
    [{ v: ["x", "y"] }, { v: ["1"] }],
  ],
])(
  "a %s item inherits the types of those before it, though it answers first",
  async (_, type, path, encode, records) => {
    const world = await apiWorld(async ({ query: { m } }) => {
      if (m === "a") await until(() => world.requests.length > 1).then(() => sleep(30));
      return reply(200, encode(m === "a" ? ["x", "y"] : ["1"]), { "content-type": type });
    });
    await world.run({ ...each(["a", "b"]), records_path: path, csv: path ? undefined : { header: true } });
    expect(await recordsOf(world)).toEqual(records);
  },
);

test.each([
  ["JSON", "application/json", undefined, (ids) => ids.map((id) => ({ id, text: id.repeat(20) }))],
  ["CSV", "text/csv", undefined, (ids) => `id,text\n${ids.map((id) => `${id},${id.repeat(20)}\n`).join("")}`],
  [
    "XML",
    "application/xml",
    "all.r",
    (ids) => `<all>${ids.map((id) => `<r><id>${id}</id><text>${id.repeat(20)}</text></r>`).join("")}</all>`,
  ],
])("%s replies of many blocks that are read at once keep their own records", async (_, type, records_path, encode) => {
  const idsOf = (m) => numbers(m === "a" ? 36_000 : 9000).map((n) => m + n);
  const world = await apiWorld(({ query: { m } }) => reply(200, encode(idsOf(m)), { "content-type": type }));
  await world.run({ ...each([..."abc"], { into: "m" }), records_path }, { key: ["id"] });
  const expected = [..."abc"].flatMap((m) => idsOf(m).map((id) => JSON.stringify({ id, text: id.repeat(20), m })));
  expect((await world.lines()).join() === expected.join()).toBe(true);
});

test("a preview shows the first page of the first items with records", async () => {
  const world = await apiWorld((request) => readings(request, request.query.m === "a" ? 0 : 3));
  const file = world.configFile({ ...each([..."abcde"], { into: "m" }), ...PAGED });
  const { stdout } = await start(["preview", file], world.env).done;
  expect(stdout.match(/\b[a-e]\d\b/g)).toEqual(["b1", "b2", "c1", "c2", "d1", "d2"]);
});

test.each([
  [{ query: { m: "${item}" } }, /unknown placeholder/],
  [{ for_each: { values: [1] } }, /for_each.*no effect/],
  [each(["${secret:A}"]), /cannot hold a secret/],
  [each(undefined), /names no items/],
  [each([1], { url: "https://example.com" }), /cannot stand beside values/],
  [{ ...each([{ id: 1 }, {}]), query: { m: "${item.id}" } }, /values.*has no value for/],
  [{ ...each(["a"]), url: "https://${item}.example.com/" }, /takes its host from the item/],
  [{ ...each(["https://a.example.com", "https://b.example.com"]), url: "${item}" }, /another origin/],
  [each(undefined, { url: "https://example.com/${item}" }), /for_each.url.*unknown placeholder/],
])("the config %j is refused", async (source, message) => {
  const world = await apiWorld(() => []);
  const refusal = await world.run(source).catch((error) => error);
  expect(JSON.stringify([refusal.message, refusal])).toMatch(message);
});
