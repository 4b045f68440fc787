import { describe, expect, test } from "vitest";
import { runOperation, validateConfig } from "../../../src/index.js";
import { verify } from "../../../src/inspect/verify.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { apiWorld, reply } from "../../support/api.js";
import { crashAtEveryWrite } from "../../support/faults.js";
import { codes } from "../../support/world.js";

const HOUR = 3_600_000;
const WINDOW = { query: { from: "${window.start}", to: "${window.end}" }, window_start: "2026-06-10" };
const AHEAD = { ...WINDOW, window_step: "1d", window_offset: "1d" };
const START = "2026-06-11T00:00:00Z";
const EXPLODE = { explode: "points" };
const BY_POINT = { ...EXPLODE, key: ["start", "points.n"] };

const series = (numbers, rest) => ({ start: START, ...rest, points: numbers.map((n) => ({ n })) });
const worldOf = (answer) => apiWorld(answer, { start: "2026-06-10T12:00:00Z" });
/** An API with records for tomorrow only. */
const tomorrow = (parentsOf) =>
  worldOf(({ query }, n) => (query.from <= START && START < query.to ? parentsOf(n) : []));
const recordsOf = async (world) => (await world.lines()).map((line) => JSON.parse(line));
const numbersOf = async (world) => (await recordsOf(world)).map(({ points }) => points?.n ?? points);
const optionsOf = ({ settings, clock }) => ({ settings, clock });

describe.each([
  ["in steps", AHEAD],
  ["with no step", { ...WINDOW, window_offset: "1d" }],
  ["with a cursor", { ...AHEAD, incremental: { cursor_path: "start" } }],
  ["with items", { ...AHEAD, headers: { zone: "${item}" }, for_each: { values: ["a"], into: "zone" } }],
])("an open window %s", (_, source) => {
  test.each([
    ["no key", EXPLODE, false],
    ["the parent's key", { ...EXPLODE, key: ["start"] }, false],
    ["the parent's key, and a stamp that is not kept", { ...EXPLODE, key: ["start"], fields: ["points"] }, true],
    ["the point's key, and a stamp", BY_POINT, true],
  ])("gives each point once under %s", async (_, rest, isStamped) => {
    let numbers = [2, 3];
    const world = await tomorrow((n) => [series(numbers, { document: isStamped ? n : 0 })]);
    await world.run(source, rest);
    numbers = [1, 2, 3, 4];
    world.clock.time += HOUR;
    expect(await world.run(source, rest)).toMatchObject({ counts: { read: 4, written: 2, skipped: 2 } });
    for (const hours of [1, 20, 30]) {
      world.clock.time += hours * HOUR;
      expect(await world.run(source, rest)).toMatchObject({ state: "completed", counts: { written: 0 } });
    }
    expect(await numbersOf(world)).toEqual([2, 3, 1, 4]);
    const rebuild = runOperation(
      world.id,
      { type: "rebuild" },
      { ...optionsOf(world), config: world.config(source, rest) },
    );
    expect(await rebuild).toMatchObject({ state: "completed" });
    expect(await numbersOf(world)).toEqual([1, 2, 3, 4]);
  });
});

test("a corrected point is stored again, unless only a field that is not kept has changed", async () => {
  let first = { n: 1, price: 5, seen: 1 };
  const world = await tomorrow(() => [{ start: START, points: [first, { n: 2, price: 5 }] }]);
  const rest = { ...BY_POINT, fields: ["points[].n", "points[].price"] };
  for (const change of [{}, { seen: 2 }, { price: 6 }, { price: 5 }]) {
    first = { ...first, ...change };
    await world.run(AHEAD, rest);
  }
  expect((await recordsOf(world)).map(({ points }) => `${points.n}:${points.price}`)).toEqual([
    "1:5",
    "2:5",
    "1:6",
    "1:5",
  ]);
});

test.each([
  ["equal values", "a", [{ a: [1, 1] }, { a: [1, 1, 1] }], [{ a: 1 }, { a: 1 }, { a: 1 }]],
  [
    "lists",
    "a",
    [
      { a: [[1, 2]] },
      {
        a: [
          [1, 2],
          [3, 4],
        ],
      },
    ],
    [{ a: [1, 2] }, { a: [3, 4] }],
  ],
  ["one path twice", ["a", "a"], [{ a: [[1]] }, { a: [[1, [2, 3]]] }], [{ a: 1 }, { a: [2, 3] }]],
  [
    "a list on the way",
    "a.b",
    [{ a: [{ b: [1] }] }, { a: [{ b: [1] }, { b: [2] }] }],
    [{ a: { b: 1 } }, { a: { b: 2 } }],
  ],
  ["an index", "a[0].b", [{ a: [{ b: [1] }] }, { a: [{ b: [1, 2] }] }], [{ a: [{ b: 1 }] }, { a: [{ b: 2 }] }]],
])("a parent that grows gives each element once, with %s", async (_, explode, versions, records) => {
  let parent;
  const world = await tomorrow(() => [parent]);
  for (parent of versions) await world.run(AHEAD, { explode });
  expect(await recordsOf(world)).toEqual(records);
});

test("an XML point is the same once it has siblings", async () => {
  let points = "<points><n>1</n></points>";
  const world = await worldOf((_, n) =>
    reply(200, `<all><s id="${n}"><start>${START}</start>${points}</s></all>`, { "content-type": "text/xml" }),
  );
  const source = { records_path: "all.s", incremental: { cursor_path: "start" } };
  await world.run(source, BY_POINT);
  points += "<points><n>2</n></points>";
  await world.run(source, BY_POINT);
  expect(await numbersOf(world)).toEqual(["1", "2"]);
});

test("a cursor may be in the points, of which there may be none yet", async () => {
  let numbers = [];
  const world = await worldOf((_, n) => [series(numbers, { document: n })]);
  const source = { incremental: { cursor_path: "points.n", param: "since" } };
  for (numbers of [[], [1, 2], [1, 2, 3], [3]]) expect((await world.run(source, BY_POINT)).state).toBe("completed");
  expect(await numbersOf(world)).toEqual([null, 1, 2, 3]);
  expect(world.requests.at(-1).query.since).toBe("3");
});

test("a total counts parents, and one that a page repeats is skipped", async () => {
  const pages = [
    [series([1, 2]), series([3])],
    [series([3]), series([4, 5])],
  ];
  const world = await worldOf(({ query }) => ({ total: 3, data: pages[query.page - 1] ?? [] }));
  const receipt = await world.run(
    { records_path: "data", pagination: { type: "page", total_path: "total" } },
    BY_POINT,
  );
  expect(receipt).toMatchObject({ state: "completed", counts: { read: 6, written: 5, skipped: 1 } });
});

test("a point that source.columns rejects is rejected and retried alone", async () => {
  const world = await tomorrow(() => [series([1, "x", 3, 4])]);
  const contract = { properties: { points: { properties: { n: { maximum: 3 } } } } };
  await world.run({ ...AHEAD, columns: { "points.n": { type: "integer" } } }, { ...EXPLODE, contract });
  const rejects = await world.rejects();
  expect(rejects).toMatchObject([{ position: { element: 4 } }, { firstElement: 2 }]);
  await retryRejects(world.config(AHEAD, EXPLODE), optionsOf(world));
  await world.run(AHEAD, EXPLODE);
  expect(await numbersOf(world)).toEqual([1, 3, 4, "x"]);
});

test("a rebuild notices one lost point behind an open window", async () => {
  let numbers = [1, 2];
  const world = await worldOf(({ query }) => [series(query.from < "2026-06-10" ? numbers : [8, 9])]);
  const source = { ...AHEAD, window_start: "2026-06-09" };
  await world.run(source, EXPLODE);
  numbers = [1];
  const options = { ...optionsOf(world), config: world.config(source, EXPLODE) };
  const outcome = await runOperation(world.id, { type: "rebuild" }, options).catch((error) => ({ errors: [error] }));
  expect(outcome.errors).toMatchObject([{ hint: expect.stringContaining("--allow-loss") }]);
  expect(await numbersOf(world)).toEqual([1, 2, 8, 9, 8, 9]);
});

test("adding or removing explode stores no parent again", async () => {
  const world = await tomorrow(() => [series([1, 2])]);
  await world.run(AHEAD);
  for (const rest of [EXPLODE, EXPLODE, {}])
    expect(await world.run(AHEAD, rest)).toMatchObject({ state: "completed", counts: { written: 0 } });
});

test("a stamp that stores points again, a key that joins two and a wrong path are told of", async () => {
  const stamped = await tomorrow((n) => [series([1, 2], { document: n })]);
  expect(codes((await stamped.run(AHEAD, EXPLODE)).notices)).toEqual([]);
  expect(codes((await stamped.run(AHEAD, EXPLODE)).notices)).toEqual(["ELEMENTS_STORED_AGAIN"]);
  const zones = await tomorrow(() => ["a", "b"].map((zone) => series([1, 2], { zone })));
  expect(codes((await zones.run(AHEAD, BY_POINT)).notices)).toEqual(["KEY_REPEATED"]);
  const misspelt = await tomorrow(() => [series([1, 2])]);
  expect(codes((await misspelt.run(AHEAD, { explode: ["points", "tgas"] })).notices)).toEqual(["LIST_NOT_FOUND"]);
});

test("a parent's cursor outside a key that names the point is refused", () => {
  const source = { type: "api", url: "https://example.com", incremental: { cursor_path: "updated" } };
  const { problems } = validateConfig({ id: "p", source, ...BY_POINT });
  expect(problems).toMatchObject([{ hint: expect.stringContaining("add it to key") }]);
});

test("each point is stored once, whichever write a crash comes at", async () => {
  await crashAtEveryWrite(async (dyingStore) => {
    let numbers = [1, 2];
    const world = await tomorrow((n) => [series(numbers, { document: n })]);
    await world.run(AHEAD, BY_POINT, { store: dyingStore(world) });
    numbers = [1, 2, 3];
    world.clock.time += HOUR;
    expect((await world.run(AHEAD, BY_POINT)).state).toBe("completed");
    expect(await numbersOf(world)).toEqual([1, 2, 3]);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});
