import fc from "fast-check";
import { expect, test } from "vitest";
import { formatPath } from "../../src/lib/path.js";
import { check } from "../support/fuzz.js";
import { read } from "../support/read.js";
import { expectSameAsReference, FILE, jsonText, NAMES, runSteps, TABLE, watchReference } from "../support/steps.js";

const path = fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 3 }).map((keys) => formatPath(keys));

test("compiled fields gives what its reference gives", () =>
  check(
    fc.asyncProperty(
      fc.uniqueArray(path, { minLength: 1, maxLength: 4 }),
      fc.array(jsonText.record, { minLength: 1, maxLength: 12 }),
      fc.constantFrom(FILE, TABLE),
      fc.constantFrom(undefined, [0]),
      async (fields, records, source, tombstones) => {
        await expectSameAsReference({ fields, source }, records, { tombstones });
      },
    ),
    300,
  ));

test("ordinary records never reach the reference, and one with a key twice does", async () => {
  const deferred = watchReference();
  const records = ['{"a":100.00,"b":[{"c":-0,"d":1}]}', '{"a":1,"x":{"k":1,"\\u006b":2}}', '{"b":null,"a":"é"}'];
  expect(await runSteps({ fields: ["a", "b.c"] }, records)).toMatchObject({
    lines: ['{"a":100.00,"b":[{"c":-0}]}', '{"a":"é","b":null}'],
    rejects: [{ reason: 'it has the key "k" twice, with different values' }],
  });
  expect(deferred()).toEqual([records[1]]);
});

test("records too large, deep or wide for the index keep their place among the others", async () => {
  const members = (count, prefix) => Array.from({ length: count }, (_, i) => `"${prefix}${i}":${i}`).join();
  const records = [
    `{"a":"${"x".repeat(1 << 20)}"}`,
    `{"a":"${"y".repeat(900_000)}"}`,
    `{"a":${"[".repeat(70)}${"]".repeat(70)}}`,
    `{"a":[${"0,".repeat(70_000)}0]}`,
    `{${members(3000, "k")},"a":1}`,
  ].flatMap((record, i) => [`{"a":${i}}`, record]);
  const { lines } = await expectSameAsReference({ fields: ["a"] }, records);
  expect(lines).toHaveLength(10);
});

test("objects that are maps, with ever new keys, stay compiled", async () => {
  const deferred = watchReference();
  const records = Array.from({ length: 60_000 }, (_, i) => `{"by_id":{"k${i}":1,"j${i}":2},"a":${i}}`);
  const { lines } = await runSteps({ fields: ["a"] }, records);
  expect(lines).toEqual(records.map((_, i) => `{"a":${i}}`));
  expect(deferred()).toEqual([]);
});

test("threads give the same records, rejects and notices", async () => {
  const record = (i) =>
    i % 50 === 7 ? "7" : i % 70 === 9 ? '{"a":1,"a":2}' : i % 90 === 3 ? '{"a":1,"a":1}' : `{"a":${i},"b":2}`;
  const content = Array.from({ length: 2000 }, (_, i) => `${record(i)}\n`).join("");
  const readWith = async (tuning) => {
    const { lines, rejects, said } = await read("json", content, { fields: ["a", "bb"], tuning });
    return { lines, rejects, said };
  };
  const threaded = await readWith({ threads: 2, threadedBytes: 0, blockBytes: 1000 });
  expect(threaded).toEqual(await readWith({ fastPath: false }));
  expect(threaded.said).toContain('Did you mean "b"?');
});
