import { readdirSync, readFileSync } from "node:fs";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { Config } from "../../src/schema/config/config.js";
import { surelyMeets } from "../../src/schema/config/quick-check.js";
import { schemaChecker } from "../../src/schema/config/schema-faults.js";

const EXAMPLES = readdirSync("config/examples", { recursive: true })
  .filter((name) => name.endsWith(".json"))
  .map((name) => parse(readFileSync(`config/examples/${name}`, "utf8")))
  .filter((example) => example?.source);

const SCALARS = [undefined, null, true, 0, -1, 1.5, 1e12, NaN, Infinity, "", "x", "csv", "10m", "😀", "x".repeat(5000)];
const ODD_VALUES = [...SCALARS, [], ["x"], ["x", "x"], [{}, {}], [1], Array(1), {}, { x: 1 }, { type: "api" }];

/** Copies of the value, each with one member replaced or added, at any depth. */
function* mutantsOf(value) {
  yield* ODD_VALUES;
  if (typeof value !== "object" || value === null) return;
  const isList = Array.isArray(value);
  for (const key of [...Object.keys(value), isList ? value.length : "constructor"]) {
    for (const member of mutantsOf(Object.hasOwn(value, key) ? value[key] : null))
      yield Object.assign(isList ? [] : {}, value, { [key]: member });
  }
}

test("every example config is recognised as valid without ajv", () => {
  expect(EXAMPLES.filter((config) => !surelyMeets(config, Config))).toEqual([]);
});

test("the quick check accepts no config that ajv refuses", () => {
  const faultsOf = schemaChecker(Config);
  const mutants = EXAMPLES.flatMap((config) => [...mutantsOf(config)]);
  const accepted = mutants.filter((config) => surelyMeets(config, Config));
  expect(accepted.length).toBeGreaterThan(500);
  expect(accepted.flatMap(faultsOf)).toEqual([]);
});

test.each([
  { minimum: 1 },
  { maximum: 1 },
  { minLength: 2 },
  { maxLength: 1 },
  { minItems: 2 },
  { maxItems: 1 },
  { uniqueItems: true },
  { minProperties: 1 },
  { multipleOf: 2 },
  { oneOf: [{ type: "number" }, { type: "integer" }] },
])("the quick check accepts no value that breaks %j", (rule) => {
  const schema = { type: ["number", "string", "array", "object"], ...rule };
  const accepted = ODD_VALUES.filter((value) => surelyMeets(value, schema));
  expect(accepted.flatMap(schemaChecker(schema))).toEqual([]);
});
