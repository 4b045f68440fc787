import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { afterEach, expect, test, vi } from "vitest";
import { FlatCursor } from "../../src/formats/parquet/flat-cursor.js";
import { KernelValues } from "../../src/formats/parquet/kernel-values.js";
import { check } from "../support/fuzz.js";
import { read } from "../support/read.js";

afterEach(() => vi.restoreAllMocks());

const outcome = (file, options) =>
  read("parquet", file, options).then(
    ({ lines, rejects }) => ({ lines, rejects }),
    ({ code, message }) => ({ code, message }),
  );
const reference = (file, options) => outcome(file, { ...options, tuning: { fastPath: false } });
const sample = (name) => readFileSync(new URL(`samples/${name}.parquet`, import.meta.url));
const signed = (bits) =>
  fc.integer({ min: 1, max: bits - 1 }).chain((n) => fc.bigInt(-(2n ** BigInt(n)), 2n ** BigInt(n) - 1n));
const int32 = signed(32).map(Number);
const inUnit = (type, unit, isAdjustedToUTC = false) => ({
  type: type === "TIME" && unit === "MILLIS" ? "INT32" : "INT64",
  logical_type: { type, unit, isAdjustedToUTC },
});
const decimal = (type, scale, type_length?) => ({ type, type_length, converted_type: "DECIMAL", precision: 38, scale });
const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8" };
const text = fc.string({
  unit: fc.constantFrom(...'aaaZ1 é€😀"\\\n\r\t\b\f\x00\x1f\x7f\u2028'),
  maxLength: 50,
  size: "max",
});
const mostlyText = fc.oneof(
  { arbitrary: text.map((value) => Buffer.from(value)), weight: 30 },
  {
    arbitrary: fc.constantFrom([0xff], [0x61, 0xc3], [0xa9], [0xed, 0xa0, 0x80]).map((bytes) => Buffer.from(bytes)),
    weight: 1,
  },
);
const fractions = fc.tuple(int32, fc.nat(12)).map(([digits, scale]) => digits / 10 ** scale);
const INTEGERS = ["PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"];
const FIXED = ["PLAIN", "RLE_DICTIONARY", "BYTE_STREAM_SPLIT"];
const BYTES = ["PLAIN", "RLE_DICTIONARY", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"];

const KINDS = [
  [{ type: "INT32" }, int32, INTEGERS],
  [{ type: "INT64" }, signed(64), INTEGERS],
  [{ type: "INT32", converted_type: "UINT_32" }, fc.integer({ min: 0, max: 2 ** 32 - 1 }), ["PLAIN"]],
  [{ type: "INT64", converted_type: "UINT_64" }, fc.bigInt(0n, 2n ** 64n - 1n), ["PLAIN"]],
  [decimal("INT32", 2), signed(32), ["PLAIN"]],
  ...[0, 4, 18, 25].map((scale) => [decimal("INT64", scale), signed(64), INTEGERS]),
  ...[3, 8, 9, 13, 16, 20].map((width) => [decimal("FIXED_LEN_BYTE_ARRAY", 18, width), signed(8 * width), ["PLAIN"]]),
  ...[0, 2, 38, 45].map((scale) => [decimal("BYTE_ARRAY", scale), signed(136), ["PLAIN"]]),
  [{ type: "INT32", converted_type: "DATE" }, fc.integer({ min: -800_000, max: 3_000_000 }), INTEGERS],
  ...["MILLIS", "MICROS", "NANOS"].map((unit) => [inUnit("TIMESTAMP", unit, unit === "MICROS"), signed(64), INTEGERS]),
  [inUnit("TIME", "MILLIS"), fc.integer({ min: -10, max: 90_000_000 }), INTEGERS],
  [inUnit("TIME", "NANOS"), fc.bigInt(-10n, 90n * 10n ** 12n), INTEGERS],
  [{ type: "DOUBLE" }, fc.oneof(fc.double(), fractions), FIXED],
  [{ type: "FLOAT" }, fc.oneof(fc.float(), fractions), FIXED],
  [{ type: "BOOLEAN" }, fc.boolean(), ["PLAIN", "RLE"]],
  [TEXT, text, BYTES],
  [TEXT, fc.constantFrom("a", "é\n"), BYTES],
  [{ type: "BYTE_ARRAY" }, fc.uint8Array(), BYTES],
  [{ type: "FIXED_LEN_BYTE_ARRAY", type_length: 5 }, fc.uint8Array({ minLength: 5, maxLength: 5 }), FIXED],
  // The config pins these as text.
  ...[1, 2, 3].map(() => [{ type: "BYTE_ARRAY", pinned: true }, mostlyText, BYTES]),
  [{ converted_type: "LIST", num_children: 1 }, fc.array(int32, { maxLength: 3 }), [undefined]],
];
const LIST_ELEMENTS = [
  { name: "list", repetition_type: "REPEATED", num_children: 1 },
  { name: "element", type: "INT32", repetition_type: "OPTIONAL" },
];

function fileOf(columns, options = {}) {
  const nameOf = (index) => `c${index}${"é_".repeat(3 * index)}`;
  const schema = [
    { name: "root", num_children: columns.length },
    ...columns.flatMap(({ element, required }, index) => [
      { name: nameOf(index), repetition_type: required ? "REQUIRED" : "OPTIONAL", ...element },
      ...(element.num_children ? LIST_ELEMENTS : []),
    ]),
  ];
  const columnData = columns.map(({ data, encoding }, index) => ({ name: nameOf(index), data, encoding }));
  const compressors = { GZIP: (bytes) => gzipSync(bytes) };
  const pins = columns.flatMap(({ element }, index) => (element.pinned ? [[nameOf(index), { type: "string" }]] : []));
  return {
    file: Buffer.from(parquetWriteBuffer({ schema, columnData, compressors, statistics: false, ...options })),
    columns: Object.fromEntries(pins),
  };
}

const files = fc.integer({ min: 1, max: 70 }).chain((rows) => {
  const column = fc
    .tuple(fc.constantFrom(...KINDS), fc.constantFrom(0, 1, 2, 30))
    .chain(([[element, values, encodings], freq]) =>
      fc.record({
        element: fc.constant(element),
        required: fc.constant(freq === 0),
        data: fc.array(freq === 0 ? values : fc.option(values, { freq }), { minLength: rows, maxLength: rows }),
        encoding: fc.constantFrom(...encodings),
      }),
    );
  const options = fc.record({
    codec: fc.constantFrom("SNAPPY", "SNAPPY", "UNCOMPRESSED", "GZIP"),
    rowGroupSize: fc.constantFrom(25, 1000),
    pageSize: fc.constantFrom(60, 100_000),
  });
  return fc.tuple(fc.array(column, { minLength: 1, maxLength: 6 }), options).map((parts) => fileOf(...parts));
});

test("the kernel gives the reference's bytes and rejects, from any row of a page", () =>
  check(
    fc.asyncProperty(files, fc.constantFrom(10, 60, 2 ** 20), async ({ file, columns }, blockBytes) => {
      const expected = await reference(file, { columns });
      expect(expected).toHaveProperty("lines");
      expect(await outcome(file, { columns, tuning: { blockBytes } })).toEqual(expected);
    }),
    200,
  ));

test("a damaged file gives what the reference gives", () => {
  const written = fc
    .constantFrom("arrow", "pandas", "fastparquet")
    .map((name) => ({ file: sample(name), columns: {} }));
  const flips = fc.tuple(fc.noBias(fc.nat()), fc.nat(7));
  return check(
    fc.asyncProperty(fc.oneof(files, written), flips, async ({ file, columns }, [place, bit]) => {
      const damaged = Buffer.from(file);
      const pageBytes = file.length - 12 - file.readUInt32LE(file.length - 8);
      damaged[4 + (place % pageBytes)] ^= 1 << bit;
      expect(await outcome(damaged, { columns })).toEqual(await reference(damaged, { columns }));
    }),
    200,
  );
});

test("doubles and floats of any digits are spelt as the reference spells them", () =>
  check(
    fc.asyncProperty(fc.noShrink(fc.infiniteStream(fc.noBias(fc.nat(2 ** 26 - 1)))), async (stream) => {
      const next = () => stream.next().value;
      // Few bits make ties, and many bits make long texts.
      const data = Array.from({ length: 10_000 }, (_, i) => {
        const significand = 2 ** 52 + 2 ** 26 * next() + next();
        const step = i % 2 === 0 ? 1 : 2 ** (next() % 53);
        return (i % 3 === 0 ? -step : step) * Math.floor(significand / step) * 2 ** ((next() % 80) - 76);
      });
      const { file } = fileOf(["DOUBLE", "FLOAT"].map((type) => ({ element: { type }, data, encoding: "PLAIN" })));
      expect(await outcome(file)).toEqual(await reference(file));
    }),
    3,
  ));

test("INT96 timestamps are spelt as the reference spells them, with a zone or without", () => {
  const nanos = fc.oneof(fc.bigInt(0n, 86_400n * 10n ** 9n), signed(64));
  const days = fc.oneof(fc.integer({ min: 2_400_000, max: 2_470_000 }), fc.integer({ min: 1_700_000, max: 5_400_000 }));
  const values = fc.tuple(nanos, days).map(([inDay, day]) => {
    const bytes = Buffer.alloc(12);
    bytes.writeInt32LE(day, bytes.writeBigInt64LE(inDay));
    return bytes;
  });
  const zones = fc.constantFrom(undefined, "UTC", "-03:30", "Europe/Berlin");
  return check(
    fc.asyncProperty(fc.array(values, { minLength: 30 }), zones, async (data, timezone) => {
      const pandas = JSON.stringify({ columns: [{ name: "c0", metadata: { timezone } }] });
      const element = { type: "FIXED_LEN_BYTE_ARRAY", type_length: 12 };
      const { file } = fileOf([{ element, data }], { kvMetadata: [{ key: "pandas", value: pandas }] });
      // The writer has no INT96, so the type is changed in the footer's schema.
      file[file.lastIndexOf(Buffer.of(0x15, 0x0e, 0x15, 0x18)) + 1] = 0x06;
      const expected = await reference(file);
      expect(expected.lines[0]).toMatch(timezone ? /T[\d:.]+(Z|[+-][\d:]+)"/ : /T[\d:.]+"/);
      expect(await outcome(file)).toEqual(expected);
    }),
    20,
  );
});

test.each(["arrow", "pandas", "fastparquet", "periods"])("%s.parquet gives the reference's bytes", async (name) => {
  expect(await outcome(sample(name))).toEqual(await reference(sample(name)));
});

test("a step's reject has its row's number and text, after a row that the reader rejected", async () => {
  const data = ["a", "\xff", "b", "c"].map((value) => Buffer.from(value, "latin1"));
  const { file, columns } = fileOf([{ element: { type: "BYTE_ARRAY", pinned: true }, data }]);
  const contract = { properties: { c0: { enum: ["a", "c"] } } };
  expect(await outcome(file, { columns, contract })).toMatchObject({
    lines: ['{"c0":"a"}', '{"c0":"c"}'],
    rejects: [
      { position: { record: 2 }, raw: '{"c0":null}' },
      { position: { record: 3 }, raw: '{"c0":"b"}' },
    ],
  });
});

test("long values are written whole, and a row over the limit fails with its number", async () => {
  const fileWith = (length) => {
    const data = ["a", "\x01".repeat(length), "b"];
    return fileOf([{ element: TEXT, data, encoding: "PLAIN" }], { codec: "UNCOMPRESSED" }).file;
  };
  expect(await outcome(fileWith(100_000))).toEqual(await reference(fileWith(100_000)));
  expect(await outcome(fileWith(6_000_000))).toMatchObject({
    code: "RECORD_TOO_LARGE",
    message: expect.stringContaining("in row 2"),
  });
});

test("ordinary columns stay in the kernel, and `fastPath: false` turns it off", async () => {
  const column = (element, value, encoding?) => ({
    element,
    encoding,
    data: Array.from({ length: 3000 }, (_, i) => (i % 7 === 0 ? null : value(i))),
  });
  const { file } = fileOf(
    [
      column({ type: "INT64" }, (i) => BigInt(i) ** 5n),
      column({ type: "INT32" }, (i) => i, "DELTA_BINARY_PACKED"),
      column({ type: "DOUBLE" }, (i) => i / 7),
      column({ type: "FLOAT" }, (i) => i / 7, "BYTE_STREAM_SPLIT"),
      column(TEXT, (i) => `meter ${i}`, "DELTA_BYTE_ARRAY"),
      column(TEXT, (i) => `meter ${i}`, "DELTA_LENGTH_BYTE_ARRAY"),
      column(decimal("FIXED_LEN_BYTE_ARRAY", 18, 16), (i) => BigInt(i) * 10n ** 18n),
      column({ type: "INT32", converted_type: "DATE" }, (i) => 20_000 + i),
      column(inUnit("TIMESTAMP", "NANOS"), (i) => 1_781_337_600_000_000_001n + BigInt(i)),
      column({ type: "BOOLEAN" }, (i) => i % 3 === 0),
      column(TEXT, (i) => `Süd "${i}"\n`),
      column(TEXT, (i) => `site ${i % 5}`, "RLE_DICTIONARY"),
    ],
    { pageSize: 5000 },
  );
  const byCursor = vi.spyOn(FlatCursor.prototype, "next");
  const byHost = vi.spyOn(KernelValues.prototype, "writeValue");
  const fast = await outcome(file, { tuning: { blockBytes: 2000 } });
  expect(byHost).not.toHaveBeenCalled();
  for (const name of ["arrow", "pandas", "fastparquet"]) await outcome(sample(name));
  expect(byCursor).not.toHaveBeenCalled();

  expect(await outcome(file, { tuning: { blockBytes: 2000, threads: 2, threadedBytes: 0 } })).toEqual(fast);
  expect(await reference(file)).toEqual(fast);
  expect(byCursor).toHaveBeenCalledTimes(12 * 3000);
});
