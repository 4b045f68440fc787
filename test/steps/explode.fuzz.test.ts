import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { formatPath } from "../../src/lib/path.js";
import { Exploder } from "../../src/steps/compiled/explode.js";
import { Program } from "../../src/steps/compiled/program.js";
import { check } from "../support/fuzz.js";
import { read } from "../support/read.js";
import { expectSameAsReference, FILE, jsonText, NAMES, runSteps } from "../support/steps.js";

const keys = fc.array(fc.constantFrom(...NAMES.slice(0, 4)), { minLength: 1, maxLength: 3 });
const paths = fc.array(keys, { minLength: 1, maxLength: 3 });

test("compiled explode gives what its reference gives, alone and among other steps", () =>
  check(
    fc.asyncProperty(
      paths,
      fc.array(jsonText.record, { minLength: 1, maxLength: 12 }),
      fc.constantFrom(undefined, { b: { type: "string" } }),
      fc.constantFrom(
        {},
        { fields: ["a", "b", "c"] },
        { contract: { properties: { a: { not: { type: "number" } } } } },
      ),
      fc.constantFrom(undefined, [0]),
      async (paths, records, columns, later, tombstones) => {
        const config = { source: { ...FILE, columns }, explode: paths.map(formatPath), ...later };
        await expectSameAsReference(config, records, { tombstones });
      },
    ),
    150,
  ));

/** The rules, on parsed values. */
function exploded(value, [key, ...rest]) {
  if (Array.isArray(value)) {
    if (value.length === 0) return [null];
    return key === undefined ? value : value.flatMap((item) => exploded(item, [key, ...rest]));
  }
  if (key === undefined || value === null || typeof value !== "object") return [value];
  return exploded(value[key] ?? null, rest).map((element) => ({ ...value, [key]: element }));
}

const { parent } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, 1, "],"),
    tie("parent"),
    fc.array(tie("value"), { maxLength: 3 }),
  ),
  parent: fc.dictionary(fc.constantFrom(...NAMES.slice(0, 4)), tie("value")),
}));

test("both forms follow the rules", () =>
  check(
    fc.asyncProperty(paths, fc.array(parent, { minLength: 1, maxLength: 4 }), async (paths, parents) => {
      const expected = paths.reduce((records, path) => records.flatMap((one) => exploded(one, path)), parents);
      const records = parents.map((one) => JSON.stringify(one));
      const { lines } = await expectSameAsReference({ explode: paths.map(formatPath) }, records);
      expect(lines).toEqual(expected.map((one) => JSON.stringify(one)));
    }),
    200,
  ));

test("parents that the compiled form cannot take keep their place among the others", async () => {
  const records = [
    `{"a":[1,2],"pad":"${"x".repeat(1 << 20)}"}`,
    `{"a":[${"0,".repeat(70_000)}0]}`,
    `{"pad":"${"x".repeat(5000)}","a":[${"0,".repeat(999)}0]}`,
    '{"a":[1,2],"a":[1,2]}',
    '{"a":[1],"a":[2]}',
  ].flatMap((record, i) => [`{"a":[${i},${i}]}`, record]);
  const { lines, rejects } = await expectSameAsReference({ explode: "a" }, records);
  expect(lines).toHaveLength(10 + 2 + 70_001 + 1000 + 2);
  expect(rejects).toMatchObject([{ position: { record: 10 }, reason: expect.stringContaining("twice") }]);
});

test("a parent whose records would pass the limit is rejected whole, before any is made", async () => {
  const list = `[${"0,".repeat(99_999)}0]`;
  const { lines, rejects } = await runSteps({ explode: "a" }, [`{"a":${list},"b":${list}}`, '{"a":[1]}']);
  expect(lines).toEqual(['{"a":1}']);
  expect(rejects).toMatchObject([{ position: { record: 1 }, reason: expect.stringContaining("limit of 2048 MiB") }]);
});

const THREADS = { threads: 2, threadedBytes: 0, blockBytes: 1000 };
const steps = {
  columns: { n: { type: "integer" } },
  explode: "a",
  contract: { properties: { a: { not: { const: 13 } } } },
};

test("threads give the same records and rejects", async () => {
  const odd = { 7: '{"n":"x","a":[1]}', 9: '{"n":"1","n":"1","a":[1,13]}', 11: "broken", 13: '{"a":[]}' };
  const record = (i) => odd[i % 150] ?? `{"n":"${i}","a":[${i % 40},1.10]}`;
  const content = Array.from({ length: 2000 }, (_, i) => `${record(i)}\n`).join("");
  const readWith = async (tuning) => {
    const { lines, rejects, said } = await read("json", content, { ...steps, tuning });
    return { lines, rejects, said };
  };
  expect(await readWith(THREADS)).toEqual(await readWith({ fastPath: false }));
});

test("threads apply the steps before and after explode too", async () => {
  const spies = [vi.spyOn(Exploder.prototype, "run"), vi.spyOn(Program.prototype, "run")];
  const { lines } = await read("json", '{"n":"1","a":[1,2]}\n'.repeat(2000), { ...steps, tuning: THREADS });
  expect(lines).toEqual(Array(2000).fill(['{"n":1,"a":1}', '{"n":1,"a":2}']).flat());
  for (const spy of spies) expect(spy).not.toHaveBeenCalled();
});
