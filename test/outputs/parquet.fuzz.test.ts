import { execFileSync } from "node:child_process";
import { Decimal } from "decimal.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../support/fuzz.js";
import { scratchFile, scratchFolder } from "../support/world.js";
import { analystsPython } from "../support/python.js";
import { chosenFor, linesOf, readBack, retyped, written } from "./parquet-support.js";

/** A number as it is spelled. */
class Spelled {
  constructor(readonly text) {}
}

const digits = (most) =>
  fc.string({ unit: fc.constantFrom(..."00123456789"), minLength: 1, maxLength: most, size: "max" });
const whole = (most) => fc.tuple(fc.constantFrom("", "-"), digits(most)).map(([sign, text]) => sign + BigInt(text));
const fraction = (before, after) => fc.tuple(whole(before), digits(after)).map((parts) => parts.join("."));
const power = fc.tuple(fraction(3, 5), fc.integer({ min: -12, max: 12 })).map((parts) => parts.join("e"));
const instant = fc
  .date({ min: new Date("0001-01-03"), max: new Date("9999-12-29"), noInvalidDate: true })
  .map((date) => date.toISOString());
const time = (most, ...zones) =>
  fc
    .tuple(
      instant,
      fc.option(digits(most)),
      fc.constantFrom(...zones),
      fc.constantFrom("T", " "),
      fc.constantFrom(19, 19, 16),
    )
    .map(
      ([iso, part, zone, separator, length]) =>
        iso.slice(0, length).replace("T", separator) + (part && length === 19 ? `.${part}` : "") + zone,
    );
const numbers = [
  whole(18),
  whole(20),
  whole(40),
  fraction(4, 3),
  fraction(20, 18),
  fraction(8, 30),
  fraction(25, 25),
  power,
];
const SCALARS = [
  ...numbers.map((text) => text.map((one) => new Spelled(one))),
  fc.boolean(),
  fc.string({ unit: "binary", maxLength: 40, size: "max" }),
  fc.string({ unit: fc.constantFrom(...'ab"\\\n\0é'), maxLength: 90, size: "max" }),
  fc.constantFrom("day", "night", "\ud83d", ""),
  instant.map((iso) => iso.slice(0, 10)),
  time(6, "Z"),
  time(6, ""),
  time(6, "Z", "+05:30", "-08:00"),
  time(9, "Z", ""),
];
const key = fc.constantFrom("a", "b", "c", "A", "", 'é"', "a long key with spaces");

/** Arbitraries of arbitraries: the values of a column mostly share a shape, as real ones do. */
const { shape, struct } = fc.letrec((tie) => ({
  shape: fc
    .oneof(
      { maxDepth: 3 },
      { weight: 6, arbitrary: fc.constantFrom(...SCALARS) },
      { weight: 2, arbitrary: tie("shape").map((item) => fc.array(item, { maxLength: 4 })) },
      { weight: 2, arbitrary: tie("struct") },
      fc.tuple(tie("shape"), tie("shape")).map((both) => fc.oneof(...both)),
    )
    .map((value) => fc.option(value, { freq: 8 })),
  struct: fc
    .dictionary(key, tie("shape"), { maxKeys: 5 })
    .map((members) => fc.record(members, { requiredKeys: [], noNullPrototype: true })),
}));
const records = fc
  .oneof({ weight: 6, arbitrary: struct }, shape)
  .chain((record) =>
    fc
      .tuple(fc.array(record, { maxLength: 25, size: "max" }), fc.constantFrom(1, 1, 12))
      .map(([some, times]) => some.flatMap((one) => Array(times).fill(one))),
  );
const compression = fc.constantFrom("snappy", "gzip", "none");

function jsonOf(value) {
  if (value instanceof Spelled) return value.text;
  if (Array.isArray(value)) return `[${value.map(jsonOf).join()}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}:${jsonOf(member)}`)}}`;
}

/** Keeps the spelling of every number that has no exponent, and leaves out the order of keys. */
function parsed(json) {
  const marked = json.replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.e-]*)/g, (all, number) => {
    if (number === undefined) return all;
    const [mantissa, exponent] = number.split("e");
    const decimals = Math.max(0, (mantissa.split(".")[1]?.length ?? 0) - Number(exponent));
    return JSON.stringify({
      $number: exponent ? number.match(/^-?/)[0] + new Decimal(number).abs().toFixed(decimals) : number,
    });
  });
  return JSON.parse(marked);
}

test("records come back as they were, also from a file that has been brought to wider types", () =>
  check(
    fc.asyncProperty(records, records, compression, async (values, later, compression) => {
      const lines = values.map(jsonOf);
      const { file } = await written([linesOf(lines)], { compression });
      expect((await readBack(file)).map(parsed)).toEqual(lines.map(parsed));
      const wider = await retyped(file, chosenFor([...lines, ...later.map(jsonOf)]).types);
      expect((await readBack(wider.file)).map(parsed)).toEqual(lines.map(parsed));
    }),
  ));

/** What pyarrow must give for a value in a column of this type. */
function expected(value, column) {
  if (value === undefined || value === null) return null;
  if (column.type === "json") return jsonOf(value);
  if (column.type === "mixed" && typeof value !== "string") return jsonOf(value);
  if (column.type === "list") return value.map((item) => expected(item, column.element));
  if (column.type === "struct")
    return Object.fromEntries(
      column.fields.map(({ name, storedAs, type }) => [storedAs ?? name, expected(value[name], type)]),
    );
  if (value instanceof Spelled) {
    const exact = new Decimal(value.text);
    expect(exact.decimalPlaces()).toBeLessThanOrEqual(column.scale ?? 0);
    return { $number: (exact.isZero() ? exact.abs() : exact).toFixed(column.scale ?? 0) };
  }
  if (column.type === "date") return { $time: value };
  if (column.type === "timestamp") {
    const [, seconds, part = "", zone] = /^(.{16}(?::\d\d)?)(?:\.(\d+))?(.*)$/.exec(value);
    const micros = Number(part) === 0 ? "" : `.${part.padEnd(6, "0")}`;
    return {
      $time:
        new Date(seconds.replace(" ", "T") + (zone || "Z")).toISOString().slice(0, 19) + micros + (zone && "+00:00"),
    };
  }
  return typeof value === "string" && !value.isWellFormed() ? JSON.stringify(value).slice(1, -1) : value;
}

function expectedRow(record, { fields, hasWholeRecords }) {
  const isObject = record?.constructor === Object;
  const isWhole = hasWholeRecords && (!isObject || fields.length === 1);
  return expected(isWhole ? { [fields.at(-1).name]: record } : record, { type: "struct", fields });
}

test("pyarrow reads every digit, and the statistics enclose the values", async () => {
  const numRuns = 300 * Number(process.env.RUNS ?? 1);
  const cases = fc.sample(fc.tuple(records, compression), { seed: Number(process.env.SEED ?? 2026), numRuns });
  const many = Array.from({ length: 9000 }, (_, i) => ({
    a: new Spelled(`${i % 700}.25`),
    b: `text ${i}`,
    c: i % 3 === 0,
  }));
  cases.push([many, "snappy"]);
  const folder = scratchFolder();
  const paths = [];
  for (const [index, [values, compression]] of cases.entries())
    paths.push(
      scratchFile(`${index}.parquet`, (await written([linesOf(values.map(jsonOf))], { compression })).file, folder),
    );

  const output = execFileSync(analystsPython(), ["test/outputs/parquet-rows.py", ...paths], {
    maxBuffer: 2 ** 30,
  });
  const files = String(output).trimEnd().split("\n");
  expect(files).toHaveLength(cases.length);
  for (const [index, [values]] of cases.entries()) {
    const { types } = chosenFor(values.map(jsonOf));
    expect(JSON.parse(files[index])).toEqual({
      rows: values.map((record) => expectedRow(record, types)),
      boundsHold: true,
    });
  }
}, 120_000);
