import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { type JsonTree, stringifyTree, textOf } from "../../src/formats/json/tree.js";
import { type Checks, readFile } from "./read.js";

interface Expected {
  rows: number;
  columns: string[];
  types?: string[];
  /** As Python prints what pyarrow reads. */
  first_values_as_text?: Record<string, (string | null)[]>;
}

export function* parquetChecks(root: string): Checks {
  for (const set of ["modern", "parquet-testing"]) {
    const folder = join(root, set);
    const all = JSON.parse(readFileSync(join(folder, "expected.json"), "utf8")) as Record<string, Expected>;
    for (const [name, expected] of Object.entries(all)) yield [`${set}/${name}`, () => check(folder, name, expected)];
  }
}

async function check(
  folder: string,
  name: string,
  { rows, columns, types, first_values_as_text }: Expected,
): Promise<void> {
  const { records, rejects } = await readFile(join(folder, name), { format: "parquet" });
  assert.deepEqual([records.length, rejects], [rows, []]);
  for (const record of records) assert.deepEqual([...record.keys()], columns);
  const column = (key: string): JsonTree[] => records.map((record) => record.get(key)!);

  for (const [key, values] of Object.entries(first_values_as_text ?? {})) {
    const type = types![columns.indexOf(key)]!;
    const actual = column(key)
      .slice(0, values.length)
      .map((value) => comparable(value, type));
    assert.deepEqual(
      actual,
      values.map((value) => fromPython(value ?? "None", type)),
    );
  }
  const table = join(folder, name.replace(".parquet", "_expect.csv"));
  if (existsSync(table)) {
    const actual = records.map((record) =>
      [...record.values()].map((leaf) => (leaf === "null" ? "" : textOf(leaf as string))),
    );
    assert.deepEqual(actual, parse(readFileSync(table), { from: 2 }));
  }
  if (name === "int96_from_spark.parquet") {
    const documented = /epoch: (.*)\./.exec(readFileSync(join(folder, "SOURCE.txt"), "utf8"))![1]!.split(", ");
    const micros = column(columns[0]!).map((leaf) =>
      leaf === "null" ? leaf : String(epochNanos(textOf(leaf as string)) / 1000n),
    );
    assert.deepEqual(micros, documented);
  }
}

function comparable(value: JsonTree, type: string): string {
  if (typeof value !== "string" || value === "null") return stringifyTree(value);
  if (type.startsWith("timestamp")) return String(epochNanos(textOf(value)));
  return /^(double|float)/.test(type) ? String(Number(textOf(value))) : textOf(value);
}

function fromPython(text: string, type: string): string {
  if (text === "None") return "null";
  if (type.startsWith("timestamp")) return /^-?\d+$/.test(text) ? text : String(epochNanos(text));
  if (/^(double|float)/.test(type)) return String(Number(text.replace("inf", "Infinity")));
  if (type === "bool") return text.toLowerCase();
  if (type === "binary") {
    const bytes = text
      .slice(2, -1)
      .replace(/\\x(..)/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
    return Buffer.from(bytes, "latin1").toString("base64");
  }
  if (!/^(list|struct|map)/.test(type)) return text;
  const json = text.replaceAll("'", '"').replaceAll("None", "null").replaceAll("(", "[").replaceAll(")", "]");
  if (!type.startsWith("map")) return JSON.stringify(JSON.parse(json));
  const entries = JSON.parse(json) as [unknown, unknown][];
  return stringifyTree(new Map(entries.map(([key, value]) => [String(key), JSON.stringify(value)])));
}

function epochNanos(iso: string): bigint {
  const [, year, rest, time, fraction = ""] = /^([+-]?\d+)(-\d\d-\d\d)[T ]([\d:]{8})(?:\.(\d+))?/.exec(iso)!;
  // `Date` ends in the year 275760, and the calendar repeats every 400 years.
  const cycles = Math.floor((Number(year) - 2000) / 400);
  const ms =
    BigInt(Date.parse(`${Number(year) - 400 * cycles}${rest}T${time}Z`)) + BigInt(cycles) * 146_097n * 86_400_000n;
  return ms * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}
