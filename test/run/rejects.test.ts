import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { harvester } from "../support/cli.js";
import { crashAtEveryWrite } from "../support/faults.js";
import { codes, hoursLater, newWorld, onBothStores } from "../support/world.js";

const atLeast = (minimum) => ({ contract: { properties: { kwh: { type: "number", minimum } } } });
const readings = (count, bad) =>
  `meter;kwh\n${Array.from({ length: count }, (_, i) => `${i ? i : "007"};${bad[i] ?? "1,5"}\n`).join("")}`;
const retry = (world, changes, options) =>
  retryRejects(world.config(changes), { settings: world.settings, ...options });

test("3 of 1,000 rows break the contract; after a fix, a retry adds only those", async () => {
  const world = await newWorld();
  await world.upload("june.csv", readings(1000, { 10: "-1,5", 500: "-2,000", 999: "-3" }));
  const config = world.configFile(atLeast(0));
  const run = await harvester(["run", config, "--json"], world.env);
  expect([run.status, JSON.parse(run.stdout).counts]).toEqual([
    3,
    { read: 1000, written: 997, rejected: 3, skipped: 0 },
  ]);
  expect((await harvester(["rejects", world.id], world.env)).stdout).toContain(
    "june.csv line 12: it breaks the contract: kwh must be >= 0\n    10;-1,5\n",
  );
  expect(await world.rejects()).toMatchObject(
    [12, 502, 1001].map((line) => ({ source: "june.csv", position: { line } })),
  );

  writeFileSync(config, JSON.stringify(world.config(atLeast(-10))));
  const again = await harvester(["rejects", world.id, "--retry", "--json"], world.env);
  expect([again.status, JSON.parse(again.stdout).counts]).toEqual([
    0,
    { read: 3, written: 3, rejected: 0, skipped: 0 },
  ]);
  await harvester(["rejects", world.id, "--retry"], world.env);

  const lines = await world.lines();
  expect(lines.slice(997)).toEqual([
    '{"meter":"10","kwh":-1.5}',
    '{"meter":"500","kwh":-2.000}',
    '{"meter":"999","kwh":-3}',
  ]);
  expect(await world.rejects()).toEqual([]);
});

test("what still fails stays, under its id, with the new reason", async () => {
  const world = await newWorld();
  await world.upload("a.csv", `${readings(30, { 1: "-1", 2: "-9" })}1;2;3\nx`);
  await world.run(atLeast(0));
  const before = await world.rejects();
  expect(await retry(world, atLeast(-5))).toMatchObject({
    state: "partial",
    counts: { read: 4, written: 1, rejected: 3 },
  });

  expect(await world.rejects()).toEqual([
    { ...before[1], reason: "it breaks the contract: kwh must be >= -5" },
    before[2],
    before[3],
  ]);
  expect((await world.log()).at(-2).changes[0].consumed).toEqual([before[0].id]);
});

test.each([
  ["json", '{"n":"1"}\n{"n":"£2"}\nbroken\n', undefined],
  ["xml", "<l><r><n>1</n></r><r><n>£2</n></r></l>", "l.r"],
  ["csv", "n\n1\n£2\n", undefined],
])("a corrected pin lets a %s reject in", async (format, content, records_path) => {
  const world = await newWorld();
  await world.upload("f", content);
  await world.run({ source: { format, records_path, columns: { n: { type: "number" } } } });
  await retry(world, { source: { format, records_path, columns: { n: { type: "number", strip: "£" } } } });
  expect(await world.lines()).toEqual(['{"n":1}', '{"n":2}']);
});

test("a retry takes the names that the config now gives", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "1,2\n3,4,5\n6,7\n");
  await world.run({ source: { csv: { header: ["a", "b"] } } });
  await retry(world, { source: { csv: { header: ["a", "b", "c"] } } });
  expect((await world.lines()).at(-1)).toBe('{"a":3,"b":4,"c":5}');
});

test("replacing a source retires its rejects and its retries' output", async () => {
  const world = await newWorld();
  await world.upload("a.csv", readings(5, { 1: "-1", 2: "-9" }));
  await world.run(atLeast(0));
  await retry(world, atLeast(-5));
  expect(Object.keys(await world.harvest())).toEqual(["a.csv.json", "a.csv.retry-5.json"]);

  await world.run(atLeast(-10));
  expect([Object.keys(await world.harvest()), (await world.lines()).length, await world.rejects()]).toEqual([
    ["a.csv.json"],
    5,
    [],
  ]);
});

onBothStores("a retry", (kind) => {
  test("adds each record once, whatever step it dies at", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await newWorld(kind);
      await world.upload("a.csv", readings(4, { 1: "-1", 2: "-9" }));
      await world.run(atLeast(0));
      await retry(world, atLeast(-5), { store: dyingStore(world) });

      await retry(world, atLeast(-5), { clock: hoursLater(1) });
      expect((await world.lines()).map((line) => JSON.parse(line).kwh)).toEqual([1.5, 1.5, -1]);
      expect([(await world.rejects()).length, (await verify(world.store, world.id)).problems]).toEqual([1, []]);
    });
  });
});

test.each([
  [20, 10, undefined, "partial"],
  [20, 11, undefined, "failed"],
  [200, 20, undefined, "partial"],
  [200, 21, undefined, "failed"],
  [3, 3, 100, "failed"],
  [20, 1, 0, "failed"],
  [20, 15, "75%", "partial"],
  [20, 16, "75%", "failed"],
])("%i rows with %i rejects under max_rejects %s: %s", async (count, bad, max_rejects, state) => {
  const world = await newWorld();
  await world.upload("a.csv", readings(count, Array(bad).fill("-1")));
  const receipt = await world.run({ ...atLeast(0), max_rejects });
  const landed = state === "partial";
  expect([receipt.state, codes(receipt.errors)]).toEqual([state, landed ? [] : ["TOO_MANY_REJECTS"]]);
  expect([(await world.lines()).length, (await world.rejects()).length]).toEqual(landed ? [count - bad, bad] : [0, 0]);
});
