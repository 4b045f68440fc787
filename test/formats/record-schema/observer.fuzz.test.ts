import { Ajv } from "ajv";
import addFormats from "ajv-formats";
import fc from "fast-check";
import { expect, test } from "vitest";
import { schemaByKernel } from "../../../src/formats/record-schema/kernel.js";
import { SchemaObserver } from "../../../src/formats/record-schema/observer.js";
import { schemaOfLines } from "../../../src/formats/record-schema/reference.js";
import { jsonSchemaDocument } from "../../../src/schema/json-schema.js";
import { MAX_FIELDS, MAX_OPTIONAL_FIELDS, widen } from "../../../src/schema/stored/record-schema.js";
import { check } from "../../support/fuzz.js";

const oneOf = (...texts) => fc.constantFrom(...texts);
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));
const number = joined(
  oneOf("", "-"),
  oneOf("0", "7", "120", "9223372036854775807", "9223372036854775808", "9223372036854775809", "1".repeat(40)),
  oneOf("", "", ".5", ".250", `.${"3".repeat(20)}`),
  oneOf("", "", "", "e3", "E-7", "e+25"),
);
const time = joined(
  oneOf("2024", "2026", "1900", "2000", "0000", "1677", "2262", "20x6"),
  oneOf("-02-29", "-06-13", "-06-13", "-04-31", "-08-31", "-13-01", "-01-00"),
  fc.oneof(
    oneOf(""),
    joined(
      oneOf(
        "T08:30:00",
        "T23:59:59",
        "T24:00:00",
        "T08:60:00",
        "T08:30:60",
        " 08:30:00",
        "T08:30",
        " 08:30",
        "T08:30:",
      ),
      oneOf("", "", ".", ".1", ".123456789", ".1234567890"),
      oneOf("", "Z", "+00:00", "-00:00", "+00:30", "+02:00", "-23:59", "+24:00", "+0200", "Z "),
    ),
  ),
);
const space = oneOf("", "", "", " ");
const key = oneOf(
  "a",
  "b",
  "ab",
  "",
  'q"',
  "é",
  "a key of more than sixteen bytes",
  "a key of more than sixteen bytes!",
);
const { value, object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(oneOf("null", "true", "false"), number, fc.oneof(time, fc.string()).map(JSON.stringify)),
    fc.array(tie("value"), { maxLength: 3 }).map((items) => `[${items.join()}]`),
    tie("object"),
  ),
  object: fc
    .array(joined(space, key.map(JSON.stringify), space, oneOf(":"), space, tie("value"), space), { maxLength: 4 })
    .map((members) => `{${members.join()}}`),
}));
const records = fc.array(fc.oneof(object, object, value), { maxLength: 5 });
const linesOf = (texts) => Buffer.from(texts.map((text) => `${text}\n`).join(""));
const schemaOf = (texts) => schemaOfLines(linesOf(texts));
const inNameOrder = (schema) =>
  JSON.parse(JSON.stringify(schema), (name, member) =>
    name === "fields" ? member.sort((a, b) => (a.name < b.name ? -1 : 1)) : member,
  );

test("the kernel gives the reference's schema", () => {
  const scalars = fc.array(fc.oneof(time.map(JSON.stringify), number), { maxLength: 2 });
  check(
    fc.property(fc.oneof(records, scalars), (texts) => {
      expect(schemaByKernel(linesOf(texts))).toStrictEqual(schemaOf(texts));
    }),
    3000,
  );
});

test("the schema does not depend on how records are cut into blocks, or on their order", () => {
  check(
    fc.property(records, records, records, (...blocks) => {
      const [a, b, c] = blocks.map(schemaOf);
      const whole = schemaOf(blocks.flat());
      expect(widen(widen(a, b), c)).toStrictEqual(whole);
      expect(inNameOrder(widen(c, widen(b, a)))).toEqual(inNameOrder(whole));
    }),
  );
});

test("every record passes the JSON Schema, and a value of another kind does not", () => {
  const ajv = addFormats(new Ajv({ allowUnionTypes: true }));
  check(
    fc.property(fc.array(object, { minLength: 1, maxLength: 5 }), (texts) => {
      const validate = ajv.compile(jsonSchemaDocument("p", schemaOf(texts)));
      expect(texts.filter((text) => !validate(JSON.parse(text)))).toEqual([]);
      expect(validate([])).toBe(false);
    }),
    150,
  );
});

test.each([
  ["-12.50", { number: { digits: 2, scale: 2, fraction: true } }],
  ["1.5e3", { number: { digits: 4, scale: 0, fraction: true } }],
  ["1e-99999999999", { number: { digits: 0, scale: 1000, fraction: true } }],
  ["-9223372036854775808", { number: { digits: 19, scale: 0 } }],
  ["9223372036854775808", { number: { digits: 19, scale: 0, beyondInt64: true } }],
  ['"2024-02-29"', { string: { date: true } }],
  ['"2026-02-29"', { string: { text: true } }],
  ['"2026-06-13T08:30:00.120+02:00"', { string: { timestamp: { precision: 3, offset: true } } }],
  ["[]", { array: { items: {} } }],
])("%s", (text, schema) => {
  expect(schemaOf([text])).toStrictEqual(schema);
  expect(schemaByKernel(linesOf([text]))).toStrictEqual(schema);
});

function observed(texts) {
  const observer = new SchemaObserver();
  observer.observe(linesOf(texts));
  expect(observer.schema).toStrictEqual(schemaOf(texts));
  return observer.schema;
}

const keysOf = (count) => Array.from({ length: count }, (_, i) => `"k${i}":true`);

test("an object becomes a map past either limit", () => {
  const oneKeyEach = (count) => keysOf(count).map((member) => `{${member}}`);
  const map = { object: { values: { boolean: true } } };
  expect(observed(oneKeyEach(MAX_OPTIONAL_FIELDS)).object.fields).toHaveLength(MAX_OPTIONAL_FIELDS);
  for (const count of [MAX_OPTIONAL_FIELDS + 1, 50_000]) expect(observed(oneKeyEach(count))).toEqual(map);
  expect(observed([`{${keysOf(MAX_FIELDS).join()}}`]).object.fields).toHaveLength(MAX_FIELDS);
  for (const count of [MAX_FIELDS + 1, 50_000]) expect(observed([`{${keysOf(count).join()}}`])).toEqual(map);
  expect(observed([`{"${"k".repeat(4_000_000)}":true}`])).toEqual(map);
});

test("a key that is spelled in two ways is one field", () => {
  expect(observed(['{"é":true}', '{"\\u00e9":true}']).object.fields).toEqual([
    { name: "é", schema: { boolean: true } },
  ]);
});
