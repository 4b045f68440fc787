import fc from "fast-check";
import { expect, test } from "vitest";
import { formatPath } from "../../src/lib/path.js";
import { check } from "../support/fuzz.js";
import { expectSameAsReference, FILE, jsonText, runSteps, watchReference } from "../support/steps.js";

const path = fc
  .array(fc.constantFrom("a", "b", "ä", "#text"), { minLength: 1, maxLength: 2 })
  .map((keys) => formatPath(keys));
const pin = fc.constantFrom(
  { type: "string" },
  { type: "number" },
  { type: "integer" },
  { type: "boolean" },
  { strip: "a" },
);
const xmlValue = fc
  .tuple(jsonText.value, jsonText.value)
  .map(([a, b]) => `{"a":{"@unit":"kg","#text":${a}},"b":[${b}]}`);

test("compiled source.columns gives what its reference gives", () =>
  check(
    fc.asyncProperty(
      fc.dictionary(path, pin, { minKeys: 1, maxKeys: 3 }),
      fc.array(fc.oneof(jsonText.record, xmlValue), { minLength: 1, maxLength: 12 }),
      fc.constantFrom(undefined, ["a", "c"]),
      async (columns, records, fields) => {
        await expectSameAsReference({ source: { ...FILE, columns }, fields }, records);
      },
    ),
  ));

test("only a value that does not fit its pin reaches the reference", async () => {
  const deferred = watchReference();
  const columns = { day: { type: "date", format: "DD.MM.YYYY" }, "parts[].n": { type: "integer" } };
  const records = ['{"parts":[{"n":"007"},{"n":null}],"day":"13.06.2026","x":1.0}', '{"day":"soon"}'];
  expect(await runSteps({ source: { ...FILE, columns } }, records)).toMatchObject({
    lines: ['{"parts":[{"n":7},{"n":null}],"day":"2026-06-13","x":1.0}'],
    rejects: [{ raw: records[1] }],
  });
  expect(deferred()).toEqual([records[1]]);
});
