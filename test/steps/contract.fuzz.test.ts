import fc from "fast-check";
import { expect, test } from "vitest";
import { validateConfig } from "../../src/index.js";
import { compileContract } from "../../src/schema/config/contract.js";
import { partsSeenBy } from "../../src/steps/contract-parts.js";
import { slowPartOfContract } from "../../src/steps/contract.js";
import { check } from "../support/fuzz.js";
import { expectSameAsReference, FILE, jsonText, NAMES, runSteps, watchReference } from "../support/steps.js";

const TOPIC = { type: "kafka", topic: "t" };
const name = fc.constantFrom(...NAMES.filter((key) => key !== "__proto__"));
const limit = fc.constantFrom(0, 1, 1.1, -7, 100, 1000, 0.015, 9007199254740992, 0.12345678901234568);
const constant = fc.oneof(limit, fc.constantFrom(null, true, false, "", "a", "Köln", "ä/", 'a"b'));
const type = fc.constantFrom("null", "boolean", "number", "integer", "string", "array", "object");
const one = (key, value) => value.map((drawn) => ({ [key]: drawn }));

const { root } = fc.letrec((tie) => {
  const list = fc.array(tie("schema"), { minLength: 1, maxLength: 3 });
  const leaves = [
    one("type", fc.oneof(type, fc.uniqueArray(type, { minLength: 1, maxLength: 4 }))),
    one("enum", fc.uniqueArray(constant, { minLength: 1, maxLength: 6 })),
    one("const", constant),
    ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"].map((key) => one(key, limit)),
    one("multipleOf", fc.constantFrom(1, 2, 0.1, 0.05, 0.005, 100, 3, 1e-19)),
    ...["minLength", "maxLength", "minItems", "maxItems"].map((key) => one(key, fc.nat(4))),
    one("pattern", fc.constantFrom("^a", "^\\p{L}+$", "é$")),
    one("format", fc.constantFrom("date", "date-time", "email", "uuid", "uri", "int32", "int64", "double")),
    one("required", fc.uniqueArray(name, { maxLength: 2 })),
  ];
  const properties = one(
    "properties",
    fc.dictionary(name, tie("schema"), { minKeys: 1, maxKeys: 4, noNullPrototype: true }),
  );
  const branches = fc.oneof(
    properties,
    ...["additionalProperties", "items", "not"].map((key) => one(key, tie("schema"))),
    ...["allOf", "anyOf", "oneOf"].map((key) => one(key, list)),
    fc.record(
      { if: tie("schema"), then: tie("schema"), else: tie("schema") },
      { requiredKeys: ["if", "then"], noNullPrototype: true },
    ),
    fc.constantFrom({ items: { $ref: "#" } }, { additionalProperties: { $ref: "#/$defs/shared" } }),
  );
  const merged = (keywords) => Object.assign({}, ...keywords);
  return {
    keyword: fc.oneof({ maxDepth: 3, depthSize: "small" }, fc.oneof(...leaves), branches),
    schema: fc.oneof(
      { weight: 10, arbitrary: fc.array(tie("keyword"), { minLength: 1, maxLength: 2 }).map(merged) },
      fc.boolean(),
    ),
    root: fc
      .tuple(fc.oneof(properties, tie("keyword")), tie("keyword"), one("$defs", one("shared", tie("schema"))))
      .map(merged),
  };
});

const text = fc.constantFrom(
  "2026-02-28",
  "2026-02-30",
  "2026-06-13T08:00:00Z",
  "a@b.example",
  "urn:x",
  "😀😀",
  "\ud83d",
);
const record = fc.oneof(
  jsonText.record,
  jsonText.value,
  text.map((value) => JSON.stringify(value)),
  text.map((a) => JSON.stringify({ a })),
);

test("a compiled contract passes and rejects the records that ajv does, and decides most passes itself", async () => {
  const deferred = watchReference();
  const passes = { all: 0, deferred: 0 };
  await check(
    fc.asyncProperty(
      root,
      fc.array(record, { minLength: 20, maxLength: 40 }),
      fc.boolean(),
      async (contract, drawn, isTopic) => {
        const source = isTopic ? TOPIC : FILE;
        fc.pre(validateConfig({ id: "test", source, contract }).ok);
        expect(slowPartOfContract({ source, contract })).toBeUndefined();
        const records = isTopic ? drawn.map((json) => `{"a":${json},"_kafka":{"offset":1}}`) : drawn;
        const before = deferred().length;
        const { lines, rejects } = await expectSameAsReference({ source, contract }, records);
        passes.all += lines.length;
        passes.deferred += deferred().length - before - records.length - rejects.length;
      },
    ),
    80,
  );
  expect(passes.all).toBeGreaterThan(500);
  expect(passes.deferred).toBeLessThan(passes.all / 5);
});

test("long ids and long fractions stay compiled, unless they round to a limit", async () => {
  const deferred = watchReference();
  const contract = { properties: { id: { type: "integer", minimum: 1 }, x: { maximum: 0.5 } } };
  const records = ['{"id":1234567890123456789,"x":0.12345678901234567}', '{"x":0.50000000000000000001}'];
  expect(await runSteps({ contract }, records)).toMatchObject({ lines: [records[0]], rejects: [{ raw: records[1] }] });
  expect(deferred()).toEqual([records[1]]);
});

test.each([
  [{ uniqueItems: true }, "the keyword uniqueItems"],
  [{ properties: { a: { maximum: { $number: "9007199254740993" } } } }, "a number of more than 15 digits"],
  [{ $ref: "#/properties/a", properties: { a: {} } }, "the $ref #/properties/a"],
])("%j is left to ajv", (contract, part) => {
  expect(slowPartOfContract({ source: FILE, contract })).toBe(part);
});

test("a contract judges the parts of a record that it sees as it judges the whole", async () => {
  let shortened = 0;
  await check(
    fc.property(root, fc.array(record, { minLength: 20, maxLength: 40 }), (contract, records) => {
      fc.pre(validateConfig({ id: "test", source: FILE, contract }).ok);
      const breachOf = compileContract(contract);
      for (const json of records) {
        const seen = partsSeenBy(contract, Buffer.from(json)).toString();
        expect(breachOf(JSON.parse(seen))).toBe(breachOf(JSON.parse(json)));
        if (seen.length < json.length) shortened++;
      }
    }),
    40,
  );
  expect(shortened).toBeGreaterThan(50);
});
