import fc from "fast-check";
import { expect, test } from "vitest";
import { fitted } from "../../src/formats/values/fit.js";
import { expectSameAsReference, FILE } from "../support/steps.js";
import { codes, newWorld } from "../support/world.js";

const PARQUET = { format: "parquet" };
const MONEY = { type: "decimal", precision: 5, scale: 2 };

test.each([
  ["999.99", MONEY, "999.99"],
  ["-999.99", MONEY, "-999.99"],
  ["1000", MONEY, undefined],
  ["1.005", MONEY, undefined],
  ["1.500", MONEY, "1.5"],
  ["1e2", MONEY, "1e2"],
  ["0.001e5", MONEY, "100"],
  ["-500e-4", MONEY, "-0.05"],
  ["0e99", MONEY, "0"],
  ["1e999999999999", MONEY, undefined],
  ['"1"', MONEY, undefined],
  ["0.25", { type: "decimal", precision: 2, scale: 2 }, "0.25"],
  ["9223372036854775807", { type: "integer" }, "9223372036854775807"],
  ["9223372036854775808", { type: "integer" }, undefined],
  ["0.1234567890123456789012", { type: "double" }, "0.1234567890123456789012"],
  ["1e400", { type: "double" }, undefined],
  ["1e-400", { type: "double" }, undefined],
  ["0e-400", { type: "double" }, "0e-400"],
  ['"2026-06-13T08:30:00.123456000Z"', { type: "datetime" }, '"2026-06-13T08:30:00.123456Z"'],
  ['"2026-06-13T08:30:00.123456001Z"', { type: "datetime" }, undefined],
])("%s under %j is %s", (json, pinned, expected) => {
  expect(fitted(json, pinned)).toBe(expected);
});

test("the compiled form keeps and rejects what the reference form does", async () => {
  const leaf = fc.constantFrom("1", "1.5", "1.500", "1.005", "1000", "1e2", "1e400", "null", '"2"', '{"#text":1.005}');
  const value = fc.oneof(
    leaf,
    fc.array(leaf, { maxLength: 3 }).map((items) => `[${items.join()}]`),
  );
  const record = fc.tuple(value, value).map(([a, b]) => `{"a":${a},"n":[{"b":${b}},{}]}`);
  const source = { ...FILE, columns: { a: MONEY, "n.b": { type: "double" } } };
  await expectSameAsReference({ source, output: PARQUET }, fc.sample(record, { numRuns: 500, seed: 1 }));
});

test("a decimal's pin finds a table's column in any case, and rejects retryably", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "id,Net Price\n1,1.50\n2,1.005\n");
  const receipt = await world.run({ source: { columns: { "net price": MONEY } } });
  expect(receipt.counts).toMatchObject({ written: 1, rejected: 1 });
  expect(await world.rejects()).toMatchObject([
    { reason: '"net price": "1.005" does not fit decimal(5,2)', retryable: true, raw: "2,1.005" },
  ]);
});

test("after transform, a decimal's pin holds for the column that it computes, and a type for reading does not", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "id,n\n1,3\n2,3000\n");
  const columns = { n: { type: "integer" }, half: MONEY };
  const receipt = await world.run({ source: { columns }, transform: '{"n": n & " pieces", "half": n / 2}' });
  expect(await world.lines()).toEqual(['{"n":"3 pieces","half":1.5}']);
  expect(await world.rejects()).toMatchObject([{ reason: '"half": "1500" does not fit decimal(5,2)' }]);
  expect(codes(receipt.notices)).not.toContain("COLUMN_NOT_FOUND");
});

test("a decimal's pin on a column that transform renames gets a notice", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "id,n\n1,3\n");
  const receipt = await world.run({ source: { columns: { n: MONEY } }, transform: '{"m": n}' });
  expect(codes(receipt.notices)).toContain("COLUMN_NOT_FOUND");
});
