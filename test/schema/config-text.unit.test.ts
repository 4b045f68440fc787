import { expect, test } from "vitest";
import { bytesOf } from "../../src/lib/units.js";
import { validateConfigText } from "../../src/schema/config/config-text.js";
import { compileContract } from "../../src/schema/config/contract.js";

const read = (source, rest = {}) =>
  validateConfigText(
    JSON.stringify({ id: "a", source: { type: "file", format: "csv", ...source }, ...rest }, null, 1),
    "c.json",
  );

test.each([{ const: { a: 1 } }, { enum: [{ a: 1 }, { a: 2 }] }])(
  "a contract from a file compares objects by value: %j",
  (unit) => {
    const check = compileContract(read({}, { contract: { properties: { unit } } }).config.contract);
    expect(check({ unit: { a: 1 } })).toBeUndefined();
    expect(check({ unit: { a: 3 } })).toContain("unit must be equal to");
  },
);

test("__proto__ is a key like any other", () => {
  const { problems } = read(JSON.parse('{"__proto__": {"encoding": "utf-8"}}'));
  expect(problems).toMatchObject([{ path: "source.__proto__" }]);
});

test.each([[{ a: 1 }], [[{}]], [{ toString: 1 }]])("%j in place of a choice is refused", (given) => {
  for (const key of ["type", "format"])
    expect(read({ [key]: given }).problems).toMatchObject([
      { path: `source.${key}`, hint: expect.stringContaining("Use one of") },
    ]);
});

test.each(["2024", "007", "a/b~c"])("a fault in the column %s has its name and line", (name) => {
  expect(read({ columns: { [name]: null } }).problems).toMatchObject([{ path: `source.columns.${name}`, line: 7 }]);
  expect(read({ columns: { [name]: { format: ["iso", 5] } } }).problems).toMatchObject([
    { path: `source.columns.${name}.format[1]`, line: 10 },
  ]);
});

test("a size with a fraction is exact", () => {
  expect(["4.1MB", "1.005KB", "1.5KiB"].map(bytesOf)).toEqual([4_100_000, 1005, 1536]);
});
