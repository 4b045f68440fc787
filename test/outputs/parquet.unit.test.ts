import { describe, expect, it } from "vitest";
import { footerOf } from "../../src/outputs/parquet/files.js";
import { Readable } from "node:stream";
import { chosenFor, linesOf, readBack, retyped, written } from "./parquet-support.js";

const column = (values) => values.map((value) => `{"a":${value}}`);
const decimal = (scale) => ({ type: "decimal", precision: 38, scale });
const JSON_TEXT = { type: "json" };
const STRING = { type: "string" };

describe("a Parquet column", () => {
  it.each([
    [["9223372036854775807", "-9223372036854775808", "-0", "null"], { type: "int64" }],
    [["9223372036854775808", `-${"9".repeat(38)}`], decimal(0)],
    [["12.50", "3", "-0.0", "-0.000000000000000001", "99999999999999999999.5"], decimal(18)],
    [["0.0000000000000000001", "1.5"], decimal(24)],
    [[`0.${"7".repeat(38)}`], decimal(38)],
    [["true", "false", "null"], { type: "boolean" }],
    [['"0001-01-01"', '"2024-02-29"', '"9999-12-31"'], { type: "date" }],
    [['"1969-12-31T23:59:59.999999Z"', '"2026-06-13T08:30:00.50Z"'], { type: "timestamp", utc: true }],
    [['"2026-06-13T08:30:00"'], { type: "timestamp", utc: false }],
    [['"0001-01-01T00:00:00+14:00"', '"2026-06-13T08:30:00-00:00"'], { type: "timestamp", utc: true }, /in UTC/],
    [['"2026-06-13T08:30:00.123456789Z"'], STRING, /finer than microseconds/],
    [['"2026-06-13T08:30:00Z"', '"2026-06-13T08:30:00"'], STRING, /only some/],
    [['"2026-06-13T08:30:00Z"', '"2026-06-13"'], STRING, /dates and timestamps/],
    [[String.raw`"é\n\u0001\"\\😀"`, '""', String.raw`"a\ud83d\n"`], STRING],
    [["12", '"12"', '{"b":[1]}', "null"], JSON_TEXT, /numbers and strings and objects/],
    [["12.0", '"12.0"', "true", '"true"', String.raw`"a\ud83d"`, "null"], { type: "mixed" }, /as text, since/],
    [['"2026-06-13T08:30:00+00:00"', '"2026-06-13T08:30:00Z"'], { type: "timestamp", utc: true }],
    [['"2026-06-13T08:30"', '"2026-06-13 08:30:15.50"', '"2026-06-13 08:30"'], { type: "timestamp", utc: false }],
    [['"2026-06-13 08:30-23:59"', '"2026-06-13T08:30Z"'], { type: "timestamp", utc: true }, /in UTC/],
    [["1".repeat(40)], JSON_TEXT, /38 digits/],
    [["1e400"], JSON_TEXT, /38 digits/],
    [["{}"], JSON_TEXT, /empty objects/],
    [[String.raw`{"\ud800":1}`], JSON_TEXT, /lone surrogate/],
    [["[[1,null],[],null]", "[]", "null"], { type: "list", element: { type: "list", element: { type: "int64" } } }],
    [['{"b":null}', "{}", "null"], { type: "struct", fields: [{ name: "b", type: STRING }] }],
    [Array.from({ length: 1100 }, (_, i) => `{"k${i}":${i},"z":null}`), { type: "map", value: { type: "int64" } }],
  ])("case %#", async (values, type, reason?) => {
    const records = [...column(values), "{}"];
    const { types, notes } = chosenFor(records);
    expect(types.fields).toEqual([{ name: "a", type }]);
    expect(notes.map((note) => note.reason)).toEqual(reason ? [expect.stringMatching(reason)] : []);
    expect(await readBack((await written([linesOf(records)])).file)).toEqual(records);
  });

  it("is renamed if only its case tells it from another", async () => {
    const records = ['{"id":1,"ID":2,"id_2":3,"":4}'];
    const names = chosenFor(records).types.fields.map(({ name, storedAs }) => storedAs ?? name);
    expect(names).toEqual(["id", "ID_3", "id_2", "_2"]);
    expect(await readBack((await written([linesOf(records)])).file)).toEqual(records);
  });

  it("takes a pinned type", async () => {
    const records = ['{"a":[{"b":0.1},{"b":-1e300}],"c":1.5}'];
    const pins = [
      { keys: ["a", "b"], type: "double" },
      { keys: [" C"], isOfTable: true, type: "decimal", precision: 5, scale: 2 },
    ];
    expect(chosenFor(records, pins).types.fields[1].type).toEqual({ type: "decimal", precision: 5, scale: 2 });
    const { file } = await written([linesOf(records)], { pins });
    expect(await readBack(file)).toEqual(['{"a":[{"b":0.1},{"b":-1e+300}],"c":1.5}']);
  });
});

describe("a Parquet file", () => {
  it.each([[[]], [["{}"]], [["1", "null", '{"_record":2}', "[3]", "{}"]]])("holds the records %j", async (records) => {
    const { file, records: count } = await written([linesOf(records)]);
    expect({ count, records: await readBack(file) }).toEqual({ count: records.length, records });
  });

  it("differs from JSON in key order, exponents, escapes and repeated keys", async () => {
    const records = ['{"a":1e3,"b":[1,2]}', String.raw`{"c":"\u00e9\/","b":[3,4],"a":1.5E-7,"b":[5]}`];
    const { file } = await written([linesOf(records)]);
    expect(await readBack(file)).toEqual(['{"a":1000,"b":[1,2]}', '{"a":0.00000015,"b":[5],"c":"é/"}']);
  });

  it("is not written under types that would lose a value", async () => {
    const { types } = chosenFor(column(["1"]));
    for (const record of ['{"a":1.5}', '{"a":"1"}', '{"b":1}', '{"a":9223372036854775808}'])
      await expect(written([linesOf([record])], { types })).rejects.toThrow(/does not fit/);
  });

  it("copies its columns when one is added", async () => {
    const records = column(Array.from({ length: 100 }, (_, i) => `"text ${i}"`));
    const { file } = await written([linesOf(records)]);
    const wider = await retyped(file, chosenFor([...records, '{"b":[1]}']).types);
    const [chunk] = (await footerOf(Readable.from([file]))).groups[0].chunks;
    expect(wider.file.includes(file.subarray(4, 4 + chunk.pageBytes))).toBe(true);
    expect(await readBack(wider.file)).toEqual(records);
  });

  it("is the same from threads, and widens its earlier row groups for a late value", async () => {
    const block = (start) => Array.from({ length: 1000 }, (_, i) => `{"n":${start + i},"t":"${"x".repeat(1000)}"}`);
    const blocks = [...Array.from({ length: 50 }, (_, i) => block(1000 * i)), ['{"n":0.5,"late":true}']];
    const { file } = await written(blocks.map(linesOf), { threads: 2 });
    expect(file.equals((await written(blocks.map(linesOf))).file)).toBe(true);
    const { groups, types } = await footerOf(Readable.from([file]));
    expect({ groups: groups.length, type: types.fields[0].type }).toEqual({ groups: 4, type: decimal(18) });
    expect((await readBack(file)).join() === blocks.flat().join()).toBe(true);
  });

  it("cuts very sparse records into more row groups", async () => {
    const records = Array.from({ length: 5000 }, (_, i) => `{"k${i % 900}":${i}}`);
    const { file } = await written([linesOf(records)]);
    expect((await footerOf(Readable.from([file]))).groups).toHaveLength(2);
    expect(await readBack(file)).toEqual(records);
  });
});
