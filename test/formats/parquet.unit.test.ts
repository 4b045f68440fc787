import { readFileSync } from "node:fs";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import parquetjs from "parquetjs-lite";
import { expect, test } from "vitest";
import { leafOf } from "../../src/formats/parquet/values.js";
import { readRecords } from "../../src/formats/read.js";
import { collect, inputOf, read } from "../support/read.js";
import { scratchFile } from "../support/world.js";

const parquet = (content, options) => read("parquet", content, options);

/** One optional column `v`. `below` holds the schema elements under it. */
function fileOf(element, data, below = [], options = {}) {
  const schema = [{ name: "root", num_children: 1 }, { name: "v", repetition_type: "OPTIONAL", ...element }, ...below];
  return Buffer.from(parquetWriteBuffer({ schema, columnData: [{ name: "v", data }], ...options }));
}
const valuesOf = async (file, options) =>
  (await parquet(file, options)).lines.map((line) => line.slice(5, -1)).join(" ");
const timestamp = (unit, isAdjustedToUTC) => ({
  type: "INT64",
  logical_type: { type: "TIMESTAMP", unit, isAdjustedToUTC },
});
const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8" };

test.each(["UNCOMPRESSED", "GZIP", "SNAPPY"])("a file that parquetjs-lite wrote (%s)", async (compression) => {
  const schema = new parquetjs.ParquetSchema({
    name: { type: "UTF8", compression },
    kwh: { type: "DOUBLE", optional: true, compression },
    at: { type: "TIMESTAMP_MILLIS", compression },
    tags: { type: "UTF8", repeated: true, compression },
    site: { optional: true, fields: { city: { type: "UTF8", compression }, open: { type: "BOOLEAN", compression } } },
  });
  const path = scratchFile("written.parquet", "");
  const writer = await parquetjs.ParquetWriter.openFile(schema, path);
  writer.setRowGroupSize(1);
  await writer.appendRow({
    name: "Süd",
    kwh: 1.1,
    at: new Date(1),
    tags: ["a", "b"],
    site: { city: "Kiel", open: true },
  });
  await writer.appendRow({ name: "Mill", at: new Date(1000) });
  await writer.close();

  expect((await parquet(readFileSync(path))).lines).toEqual([
    '{"name":"Süd","kwh":1.1,"at":"1970-01-01T00:00:00.001Z","tags":["a","b"],"site":{"city":"Kiel","open":true}}',
    '{"name":"Mill","kwh":null,"at":"1970-01-01T00:00:01.000Z","tags":[],"site":null}',
  ]);
});

test.each([
  [{ type: "INT64" }, [9007199254740993n, -(2n ** 63n), null], "9007199254740993 -9223372036854775808 null"],
  [{ type: "INT64", converted_type: "UINT_64" }, [2n ** 64n - 1n], "18446744073709551615"],
  [{ type: "INT32", converted_type: "UINT_32" }, [4294967295], "4294967295"],
  [
    { type: "FIXED_LEN_BYTE_ARRAY", type_length: 13, converted_type: "DECIMAL", precision: 30, scale: 4 },
    [-987654321098765432100001n, 5n],
    "-98765432109876543210.0001 0.0005",
  ],
  [{ type: "INT32", converted_type: "DECIMAL", precision: 5, scale: 2 }, [-10n], "-0.10"],
  [{ type: "DOUBLE" }, [NaN, Infinity, -Infinity, -0, 0.1, 1e21], '"NaN" "Infinity" "-Infinity" -0 0.1 1e+21'],
  [{ type: "FLOAT" }, [1.1, 16777216], "1.1 16777216"],
  [
    timestamp("MICROS", true),
    [1781337600000001n, 1781337600000002n],
    '"2026-06-13T08:00:00.000001Z" "2026-06-13T08:00:00.000002Z"',
  ],
  [timestamp("NANOS", false), [-1n], '"1969-12-31T23:59:59.999999999"'],
  [{ type: "INT32", converted_type: "DATE" }, [-165, 2932897, -719528], '"1969-07-20" "+010000-01-01" "0000-01-01"'],
  [{ type: "INT64", converted_type: "TIME_MICROS" }, [30_600_000_001n], '"08:30:00.000001"'],
  [{ type: "BYTE_ARRAY" }, [Uint8Array.of(0xff, 0, 0xfe)], '"/wD+"'],
  [TEXT, ['\ufeff"\n😀'], '"\ufeff\\"\\n😀"'],
])("%o", async (element, data, values) => {
  expect(await valuesOf(fileOf(element, data))).toBe(values);
});

test("INT96 keeps its nanoseconds, and a JSON column its digits", () => {
  const int96 = Buffer.alloc(12);
  int96.writeInt32LE(2_461_205, int96.writeBigInt64LE(28_800_000_000_001n));
  expect(leafOf({ type: "INT96" }, false).write(int96)).toBe('"2026-06-13T08:00:00.000000001"');
  expect(
    leafOf({ type: "BYTE_ARRAY", converted_type: "JSON" }, false).write(Buffer.from('{"id":\n9007199254740993}')),
  ).toBe('{"id":9007199254740993}');
});

test("lists and maps, with any key", async () => {
  const list = [
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
    { name: "element", type: "INT32", repetition_type: "OPTIONAL" },
  ];
  expect(await valuesOf(fileOf({ converted_type: "LIST", num_children: 1 }, [[1, null], [], null], list))).toBe(
    "[1,null] [] null",
  );
  const map = [
    { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
    { name: "key", repetition_type: "REQUIRED", ...TEXT },
    { name: "value", repetition_type: "OPTIONAL", type: "INT32" },
  ];
  expect(
    await valuesOf(
      fileOf(
        { converted_type: "MAP", num_children: 1 },
        [
          new Map([
            ["__proto__", 1],
            ["2", null],
          ]),
        ],
        map,
      ),
    ),
  ).toBe('{"__proto__":1,"2":null}');
});

test.each([
  ["GZIP", gzipSync],
  ["BROTLI", brotliCompressSync],
])("the codec %s", async (codec, compress) => {
  expect(
    await valuesOf(fileOf(TEXT, ["a", "b"], [], { codec, compressors: { [codec]: (bytes) => compress(bytes) } })),
  ).toBe('"a" "b"');
});

test("binary is text when pinned so, and bytes that are not text are rejected", async () => {
  const file = fileOf({ type: "BYTE_ARRAY" }, [Buffer.from("Süd"), Uint8Array.of(0xff)]);
  expect((await parquet(file)).codes).toEqual(["PARQUET_BINARY"]);
  expect(await parquet(file, { columns: { v: { type: "string" } } })).toMatchObject({
    lines: ['{"v":"Süd"}'],
    rejects: [{ position: { record: 2 } }],
  });
});

test("only the chosen columns are fetched, by range", async () => {
  const data = Array.from({ length: 4000 }, (_, i) => i);
  const columnData = [
    { name: "id", data, type: "INT32" },
    { name: "bulk", data: data.map((i) => `${i}`.repeat(1000)), type: "STRING" },
  ];
  const input = inputOf(Buffer.from(parquetWriteBuffer({ columnData, codec: "UNCOMPRESSED", rowGroupSize: 500 })));
  let fetched = 0;
  const counting = { ...input, bytes: (start, end) => ((fetched += end - start), input.bytes(start, end)) };
  const { records } = await collect("parquet", { fields: ["ID"] }, (reading) => readRecords(counting, reading));
  expect([records.length, records.at(-1)]).toEqual([4000, { ID: 3999 }]);
  expect(fetched).toBeLessThan(input.size / 5);
});

test("a later file keeps the first one's keys, and a retyped column is drift", async () => {
  const write = (...columnData) => Buffer.from(parquetWriteBuffer({ columnData }));
  const { inferred } = await parquet(write({ name: "a", data: [1] }, { name: "b", data: [2] }));
  expect(await parquet(write({ name: "B", data: ["x"] }, { name: "A", data: [1] }), { inferred })).toMatchObject({
    lines: ['{"a":1,"b":"x"}'],
    codes: ["DRIFT_RETYPED_COLUMN"],
  });
});

test("a gzipped file is read; a cut or damaged one fails", async () => {
  const file = fileOf(TEXT, ["a", "b"]);
  expect(await valuesOf(gzipSync(file))).toBe('"a" "b"');
  await expect(parquet(file.subarray(0, -10))).rejects.toMatchObject({ code: "FILE_TRUNCATED" });
  await expect(parquet(Buffer.from(file).fill(0x7f, 4, 30))).rejects.toMatchObject({ code: "PARQUET_INVALID" });
});

test.each([true, false])("an LZ4 column of only nulls is read, with the fast path %s", async (fastPath) => {
  // A block of LZ4 may be up to 14 bytes as they are, after their count.
  const compressors = { LZ4_RAW: (bytes) => Uint8Array.of(bytes.length << 4, ...bytes) };
  const file = fileOf({ type: "INT32" }, [null, null], [], { codec: "LZ4_RAW", compressors });
  expect(await valuesOf(file, { tuning: { fastPath } })).toBe("null null");
});
