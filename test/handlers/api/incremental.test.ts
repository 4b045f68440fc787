import fc from "fast-check";
import { expect, test } from "vitest";
import { DedupeIndex } from "../../../src/handlers/dedupe-index.js";
import { verify } from "../../../src/inspect/verify.js";
import { apiWorld, reply } from "../../support/api.js";
import { check } from "../../support/fuzz.js";
import { codes, onBothStores } from "../../support/world.js";

const KEY = { key: ["id"] };
const since = (more = {}) => ({ incremental: { cursor_path: "at", param: "since", ...more } });
const from = (records, { query }) =>
  records.filter(({ at }) => query.since === undefined || at >= (typeof at === "number" ? +query.since : query.since));

test.each([
  ['"2026-05-01T10:00:00.123456789+02:00"', {}, "2026-05-01T10:00:00.123456789+02:00"],
  ["9007199254740993", {}, "9007199254740993"],
  ["9007199254740993", { lookback: 2 }, "9007199254740991"],
  ['"2026-05-01T00:00:00.000001+02:00"', { lookback: "1s" }, "2026-04-30T23:59:59.000001+02:00"],
  ['"2026-05-01 10:00:00"', { lookback: "10m" }, "2026-05-01 09:50:00"],
  ['"2026-05-01"', { lookback: "1h" }, "2026-04-30"],
  ['"2026-05-01T10:00:00.9Z"', { param_format: "unix" }, "1777629600"],
  ['"Fri, 01 May 2026 10:00:00 GMT"', { param_format: "iso" }, "2026-05-01T10:00:00Z"],
  ["1777629600123", { cursor_format: "unix-ms", lookback: "1m" }, "1777629540123"],
  ["1777629600", { cursor_format: "unix", param_format: "DD MMM YYYY h:mm A" }, "01 May 2026 10:00 AM"],
  ['"01/05/2026"', { cursor_format: "DD/MM/YYYY", lookback: "1d" }, "30/04/2026"],
  ['"01HXZ"', { cursor_format: "text" }, "01HXZ"],
])("the cursor %s with %j is sent as %s, and its record is not stored again", async (at, options, sent) => {
  const world = await apiWorld(() => `[{"id":1,"at":${at}}]`);
  await world.run(since(options));
  expect(await world.run(since(options))).toMatchObject({ state: "completed", counts: { read: 1, skipped: 1 } });
  await world.run(since(options));
  expect(world.requests.map(({ query }) => query.since)).toEqual([undefined, sent, sent]);
});

test("times are ordered by their instant and numbers by their size, not as text", async () => {
  const times = await apiWorld(() => [{ at: "2026-05-01T09:00:00Z" }, { at: "2026-05-01T10:30:00+02:00" }]);
  const numbers = await apiWorld(() => [{ at: "10" }, { at: "9" }]);
  for (const world of [times, times, numbers, numbers]) await world.run(since());
  expect([times, numbers].map(({ requests }) => requests[1].query.since)).toEqual(["2026-05-01T09:00:00Z", "10"]);
});

test.each([
  [{ at: "01/05/2026" }, {}, "CURSOR_INVALID"],
  [{ at: 1777629600 }, { lookback: "1h" }, "CURSOR_INVALID"],
  [{ at: 5 }, { initial: "2026-01-01" }, "CURSOR_INVALID"],
  [{ updated: 5 }, {}, "CURSOR_NOT_FOUND"],
])("%j under %j is refused, not guessed at", async (record, options, code) => {
  const world = await apiWorld(() => [record]);
  expect(await world.run(since(options))).toMatchObject({ state: "failed", errors: [{ code }] });
});

onBothStores("an incremental API", (kind) => {
  test("ties, late arrivals and records with no cursor come once, and a changed record comes again", async () => {
    const records = [
      { id: 1, at: 10 },
      { id: 2, at: 20, v: "a" },
      { id: 3, at: null },
    ];
    const world = await apiWorld((request) => [...from(records, request).filter(({ at }) => at), records[2]], { kind });
    const run = () => world.run(since({ lookback: 5, initial: 0 }), KEY);
    await run();
    records.push({ id: 4, at: 20 }, { id: 5, at: 16 });
    await run();
    for (const v of ["b", "a", "a"]) {
      records[1] = { v, at: 20, id: 2 };
      await run();
    }
    expect(await world.ids()).toEqual([1, 2, 3, 4, 5, 2, 2]);
    expect(world.requests.map(({ query }) => query.since)).toEqual(["0", "15", "15", "15", "15"]);
    expect(await world.store.list(`state/${world.id}/memory/`)).toHaveLength(1);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

test("with no key, equal records at the cursor are each stored once", async () => {
  const records = [{ at: 1 }, { at: 1 }];
  const world = await apiWorld(() => records);
  await world.run(since());
  records.push({ at: 1 }, { at: 1 });
  await world.run(since());
  await world.run(since());
  expect(await world.lines()).toHaveLength(4);
});

test("a field that is not kept is no change, and a longer lookback brings nothing back", async () => {
  const world = await apiWorld((_, n) => [
    { id: 1, at: 1 },
    { id: 2, at: 9, served: n },
  ]);
  await world.run(since(), { ...KEY, fields: ["id"] });
  await world.run(since({ lookback: 100 }), { ...KEY, fields: ["id"], on_change: "continue" });
  expect(await world.ids()).toEqual([1, 2]);
});

test("whichever way key and fields change between runs, capped ones too, no record is stored again", async () => {
  const step = fc.record({
    key: fc.constantFrom(undefined, ["id"], ["id", "v"]),
    fields: fc.constantFrom(undefined, ["id"], ["id", "v"]),
    added: fc.nat(2),
    cap: fc.constantFrom(1, 2, 1000),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 6 }), async (steps) => {
    const records = [{ id: 0, at: 1, v: "a" }];
    const world = await apiWorld(({ query }) => records.slice(+query.offset, +query.offset + 2));
    const last = { ...steps.at(-1), added: 0, cap: 1000 };
    for (const { key, fields, added, cap } of [...steps, last, last]) {
      for (let i = 0; i < added; i++) records.push({ id: records.length, at: 1, v: "a" });
      await world.run(
        { ...since(), pagination: { type: "offset", max_requests: cap } },
        { key, fields, on_change: "continue" },
      );
    }
    expect((await world.ids()).sort((a, b) => a - b)).toEqual(records.map(({ id }) => id));
  });
  await check(property, 8);
});

test("a corrected key lets a record in that the old one took for a repeat", async () => {
  const world = await apiWorld((_, n) => [1, 2].slice(0, n).map((line) => ({ id: 1, line, at: 1 })));
  await world.run(since(), { ...KEY, fields: ["id"] });
  await world.run(since(), { key: ["id", "line"], on_change: "continue" });
  expect(await world.lines()).toEqual(['{"id":1}', '{"id":1,"line":2,"at":1}']);
});

test.each([
  [
    { transform: '{"id": id, "now": state}', fields: ["id", "now"] },
    ['{"id":1,"now":"open"}', '{"id":1,"now":"paid"}'],
  ],
  [{ transform: '{"due": $lookup({"open": 1, "paid": 0}, state)}' }, ['{"due":1}', '{"due":0}']],
  [{ filter: 'state = "paid" and id > 0', fields: ["id"] }, ['{"id":1}']],
])("under %j, a change counts in a field that the expression reads, and in no other", async (steps, lines) => {
  const world = await apiWorld((_, n) => [{ id: 1, at: 1, state: n === 1 ? "open" : "paid", served: n }]);
  for (let i = 0; i < 3; i++) await world.run(since(), { ...KEY, ...steps });
  expect(await world.lines()).toEqual(lines);
});

test.each([
  "$",
  '$sift(function($v, $k) { $k = "v" })',
  '{"all": *}',
  '{"v": $lookup("v")}',
  '{"v": $lookup($, "v")}',
  'id.{"all": %}',
])("under the transform %s any change counts", async (transform) => {
  const world = await apiWorld((_, n) => [{ id: 1, at: 1, v: Math.min(n, 2) }]);
  for (let i = 0; i < 3; i++) await world.run(since(), { ...KEY, transform: `$merge([{"id": id}, ${transform}])` });
  expect(await world.ids()).toEqual([1, 1]);
});

const xmlRecord = (id, more) => `<e><id>${id}</id><at>1</at>${more}</e>`;
test.each([
  ["csv", {}, ["id,at,v\n1,1,5\n", "id,at,v\n1,1,5\nx,1,pending\n"]],
  [
    "xml",
    { records_path: "r.e" },
    [
      `<r>${xmlRecord(1, "<t>a</t>")}</r>`,
      `<r>${xmlRecord(1, "<t>a</t>")}${xmlRecord(2, '<t n="1">a</t><t>b</t>')}</r>`,
    ],
  ],
])("a record of %s is not stored again when another changes its types or shapes", async (format, source, bodies) => {
  for (const rest of [KEY, {}]) {
    const world = await apiWorld((_, n) => reply(200, bodies[n - 1]));
    for (const _ of bodies) expect((await world.run({ ...since(), format, ...source }, rest)).counts.written).toBe(1);
  }
});

test("a failure or a wrong total leaves the cursor where it was, and what did land is not repeated", async () => {
  const answers = [
    { data: [{ id: 1, at: 1 }], total: 1 },
    reply(400),
    { data: [{ id: 3, at: 3 }], total: 2 },
    {
      data: [
        { id: 2, at: 2 },
        { id: 3, at: 3 },
      ],
      total: 2,
    },
    { data: [], total: 0 },
  ];
  const world = await apiWorld((_, n) => answers[n - 1]);
  const states = [];
  for (const _ of answers)
    states.push(
      (await world.run({ ...since(), records_path: "data", pagination: { type: "none", total_path: "total" } })).state,
    );
  expect(states).toEqual(["completed", "failed", "partial", "completed", "completed"]);
  expect([world.requests.map(({ query }) => query.since), await world.ids()]).toEqual([
    [undefined, "1", "1", "1", "3"],
    [1, 3, 2],
  ]);
});

test("a record that changes behind the walk is not passed over, and one from the future hides nothing", async () => {
  const records = [
    { id: 1, at: "2026-05-01T00:00:00Z" },
    { id: 2, at: "2026-05-02T00:00:00Z" },
  ];
  const world = await apiWorld((request, n) => {
    if (n === 2) [records[0].at, records[1].at] = ["2026-06-01T00:00:01Z", "2026-06-01T00:00:02Z"];
    return from(records, request).slice(request.query.page - 1, +request.query.page);
  });
  const run = () => world.run({ ...since(), pagination: { type: "page" } }, KEY);
  await run();
  await run();
  expect(await world.ids()).toEqual([1, 2, 1]);
  records.unshift({ id: 3, at: "2099-01-01T00:00:00Z" });
  await run();
  records.push({ id: 4, at: "2026-06-01T00:00:03Z" });
  await run();
  expect(await world.ids()).toEqual([1, 2, 1, 3, 4]);
});

test("whatever the order, the caps and the failures, every record lands once", async () => {
  const step = fc.record({
    added: fc.array(fc.nat(1), { maxLength: 7 }),
    cap: fc.integer({ min: 1, max: 4 }),
    failsAt: fc.nat(8),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 6 }), fc.boolean(), async (steps, newestFirst) => {
    const records = [];
    let failsIn = Infinity;
    const world = await apiWorld((request) => {
      const due = from(records, request);
      return failsIn-- === 0
        ? reply(400)
        : (newestFirst ? due.reverse() : due).slice(+request.query.offset, +request.query.offset + 2);
    });
    const run = (max_requests) => world.run({ ...since(), pagination: { type: "offset", max_requests } }, KEY);
    for (const { added, cap, failsAt } of steps) {
      for (const gap of added) records.push({ id: records.length, at: (records.at(-1)?.at ?? 0) + gap });
      failsIn = failsAt;
      await run(cap);
    }
    failsIn = Infinity;
    await run(1000);
    expect((await run(1000)).state).toBe("completed");
    expect((await world.ids()).sort((a, b) => a - b)).toEqual(records.map(({ id }) => id));
  });
  await check(property, 30);
});

test("a capped walk goes on in the next run, and starts over if its cursor has expired", async () => {
  let expired;
  const world = await apiWorld(({ query: { cursor = 0 } }) =>
    cursor === expired
      ? ((expired = undefined), reply(410))
      : { data: [{ id: +cursor, at: 9 - cursor }], next: cursor < 4 ? +cursor + 1 : null },
  );
  const run = (max_requests) =>
    world.run({ ...since(), records_path: "data", pagination: { type: "cursor", cursor_path: "next", max_requests } });
  await run(2);
  await run(1);
  expired = "3";
  expect(codes((await run(9)).notices)).toEqual(["API_STARTED_OVER"]);
  expect(world.requests.map(({ query }) => query.cursor).join()).toBe(",1,2,3,,1,2,3,4");
  expect(await world.ids()).toEqual([0, 1, 2, 3, 4]);
});

test("templates place the cursor in a URL, a query and a body, each escaped for its place", async () => {
  const world = await apiWorld(() => [{ at: "2026-05-01T10:00:00+02:00" }]);
  const source = {
    url: `${world.url}/since/\${cursor}?keep=a,b`,
    query: { filter: "at ge ${cursor:YYYY-MM-DD}", plain: "$${cursor}" },
    body: { from: "${cursor:unix}", text: "<${cursor}>" },
    incremental: { cursor_path: "at", initial: "2026-01-01" },
  };
  await world.run(source);
  await world.run(source);
  expect(world.requests[1]).toMatchObject({
    target: "/since/2026-05-01T10%3A00%3A00%2B02%3A00?keep=a,b&filter=at%20ge%202026-05-01&plain=%24%7Bcursor%7D",
    body: '{"from":1777622400,"text":"<2026-05-01T10:00:00+02:00>"}',
  });
});

test("the ledger agrees with a Map, through growth, saving and loading", () => {
  let [ledger, model] = [new DedupeIndex(1), new Map()];
  for (let walk = 1; walk <= 3; walk++) {
    const met = new Set();
    for (let i = 0; i < 20_000; i++) {
      const [identity, version] = [String((i * 7919 * walk) % 15_000), String(i % 3)];
      const sighting = ledger.meet(identity, version, i);
      if (sighting.wasMet !== met.has(identity) || sighting.isKnown !== (model.get(identity)?.version === version))
        expect.unreachable(identity);
      if (!met.has(identity)) model.set(identity, { version, mark: i });
      met.add(identity);
    }
    const lines = [...ledger.lines((mark) => mark >= 2000)];
    model = new Map([...model].filter(([, { mark }]) => mark >= 2000));
    ledger = new DedupeIndex(walk + 1);
    for (const line of lines) ledger.load(line);
    expect(Buffer.from(lines.map((line) => Buffer.from(line, "base64")).flatMap((bytes) => [...bytes]))).toHaveLength(
      32 * model.size,
    );
  }
});

test("a first page of old records and several versions of one record are no trouble", async () => {
  const records = [{ id: 9, at: 1 }, ...[7, 8, 8, 8, 8].map((at, v) => ({ id: 1, at, v }))];
  const world = await apiWorld((_, n) => ({
    data: n % 2 ? records.slice(0, 1) : records.slice(n > 4 ? 2 : 1),
    next: n % 2,
  }));
  const source = {
    ...since({ lookback: 3 }),
    records_path: "data",
    pagination: { type: "cursor", cursor_path: "next", has_more_path: "next" },
  };
  for (let i = 0; i < 3; i++) expect((await world.run(source, KEY)).state).toBe("completed");
  expect(await world.lines()).toEqual(records.map((record) => JSON.stringify(record)));
});

test("a record that moves to the last page holds the cursor, and the one that it hid comes next time", async () => {
  const records = [1, 2, 3, 4].map((id) => ({ id, at: id }));
  const world = await apiWorld((request, n) => {
    if (n === 2) records.push({ ...records.shift(), at: 5 });
    return from(records, request).slice(2 * request.query.page - 2, 2 * request.query.page);
  });
  const run = () => world.run({ ...since(), pagination: { type: "page" } }, KEY);
  expect([codes((await run()).errors), (await run()).state, await world.ids()]).toEqual([
    ["API_ORDER_CHANGED"],
    "completed",
    [1, 2, 4, 1, 3],
  ]);
});
