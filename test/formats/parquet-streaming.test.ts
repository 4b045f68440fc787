import fc from "fast-check";
import { parquetMetadata } from "hyparquet";
import { ByteWriter, parquetWriteBuffer } from "hyparquet-writer";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { serializeTCompactProtocol } from "hyparquet-writer/src/thrift.js";
import { afterEach, expect, test, vi } from "vitest";
import { linesOf } from "../../src/formats/ascii.js";
import { Arena } from "../../src/formats/parquet/arena.js";
import { FlatCursor } from "../../src/formats/parquet/flat-cursor.js";
import { DEFAULT_TUNING } from "../../src/formats/read-context.js";
import { readRecords } from "../../src/formats/read.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { check } from "../support/fuzz.js";
import { inputOf, read } from "../support/read.js";

afterEach(() => vi.restoreAllMocks());

const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8" };
const INT = { type: "INT32" };
const field = (repetition_type) => (name, rest) => ({ name, repetition_type, ...rest });
const [required, optional, repeated] = ["REQUIRED", "OPTIONAL", "REPEATED"].map(field);
const group = (num_children, converted_type?) => ({ num_children, converted_type });
const listOf = (name, element) => [
  optional(name, group(1, "LIST")),
  repeated("list", group(1)),
  optional("element", element),
];
const TUNINGS = [{}, { blockBytes: 1 }, { blockBytes: 1, fastPath: false }];

function blocksOf(input, { bookmark, ...tuning }) {
  const config = { id: "a", source: { type: "file", format: "parquet" } };
  const how = { bookmark, tuning: { ...DEFAULT_TUNING, ...tuning } };
  return readRecords(
    input,
    newReadContext(config, "a", {}, () => undefined, how),
  );
}

async function linesFrom(file, options) {
  const lines = [];
  for await (const block of blocksOf(inputOf(file), options)) lines.push(...linesOf(block.lines));
  return lines;
}

/** Repeated runs of `[value, count]`, for values of up to eight bits. */
function runs(pairs) {
  const writer = new ByteWriter();
  for (const [value, count] of pairs) {
    writer.appendVarInt(2 * count);
    writer.appendUint8(value);
  }
  return Buffer.from(writer.getBuffer());
}

const entriesIn = (pairs) => pairs.reduce((sum, [, count]) => sum + count, 0);

function page(header, body) {
  const writer = new ByteWriter();
  serializeTCompactProtocol(writer, {
    field_1: header.field_7 ? 2 : 0,
    field_2: body.length,
    field_3: body.length,
    ...header,
  });
  return Buffer.concat([Buffer.from(writer.getBuffer()), body]);
}

/** A file of one leaf, from version 1 pages of levels. Every value is a 7 from the dictionary. */
function fromLevels(elements, rows, pages) {
  const dataPages = pages.map(({ rep, def }) => {
    const sections = [rep, def].filter(Boolean).map(runs);
    const levels = sections.flatMap((bytes) => [Buffer.from(Uint32Array.of(bytes.length).buffer), bytes]);
    const entries = entriesIn(def);
    const header = { field_5: { field_1: entries, field_2: 8, field_3: 3, field_4: 3 } };
    return page(header, Buffer.concat([...levels, Buffer.of(1), runs([[0, entries]])]));
  });
  const chunk = Buffer.concat([page({ field_7: { field_1: 1, field_2: 0 } }, Buffer.of(7, 0, 0, 0)), ...dataPages]);
  const size = BigInt(chunk.length);
  const meta_data = {
    type: "INT32",
    encodings: [],
    path_in_schema: elements.map(({ name }) => name),
    codec: "UNCOMPRESSED",
    num_values: BigInt(entriesIn(pages.flatMap(({ def }) => def))),
    total_uncompressed_size: size,
    total_compressed_size: size,
    data_page_offset: 4n,
  };
  const num_rows = BigInt(rows);
  const footer = new ByteWriter();
  writeMetadata(footer, {
    version: 1,
    schema: [{ name: "root", num_children: 1 }, ...elements],
    num_rows,
    row_groups: [{ columns: [{ file_offset: 4n, meta_data }], total_byte_size: size, num_rows }],
  });
  return Buffer.concat([Buffer.from("PAR1"), chunk, Buffer.from(footer.getBuffer()), Buffer.from("PAR1")]);
}

/** The levels of lists of these lengths, whose items are not null. */
const listLevels = (...lengths) => ({
  rep: lengths.flatMap((length) => [
    [0, 1],
    [1, length - 1],
  ]),
  def: lengths.map((length) => [3, length]),
});

const INTEGERS = ["PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"];
const LEAVES = [
  [INT, fc.integer(), INTEGERS],
  [{ type: "INT64" }, fc.bigInt(-(2n ** 62n), 2n ** 62n), INTEGERS],
  [{ type: "DOUBLE" }, fc.integer().map((n) => n / 7), ["PLAIN", "RLE_DICTIONARY", "BYTE_STREAM_SPLIT"]],
  [{ type: "BOOLEAN" }, fc.boolean(), ["PLAIN", "RLE"]],
  [
    TEXT,
    fc.string({ unit: fc.constantFrom(...'aaaé"\n'), maxLength: 200, size: "+1" }),
    ["PLAIN", "RLE_DICTIONARY", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
  ],
];

/** The schema elements and the values of a field, with one letter of `kinds` for each level of nesting. */
function nested(name, kinds, leaf, leafValues) {
  if (kinds.length === 0) return { elements: [optional(name, leaf)], values: fc.option(leafValues) };
  const [kind, ...below] = kinds;
  const inner = nested({ l: "element", m: "value", s: "a" }[kind], below, leaf, leafValues);
  const [above, values] = {
    l: [[optional(name, group(1, "LIST")), repeated("list", group(1))], fc.array(inner.values, { maxLength: 4 })],
    m: [
      [optional(name, group(1, "MAP")), repeated("key_value", group(2)), required("key", TEXT)],
      fc.dictionary(fc.constantFrom("x", "y", 'z"'), inner.values, { noNullPrototype: true }),
    ],
    s: [[optional(name, group(2)), optional("b", leaf)], fc.record({ b: fc.option(leafValues), a: inner.values })],
  }[kind];
  return { elements: [...above, ...inner.elements], values: fc.option(values) };
}

const exactJson = (value) =>
  JSON.stringify(value, (_, item) => (typeof item === "bigint" ? `#${item}` : item)).replace(/"#(-?\d+)"/g, "$1");

test("any nesting and encoding gives the values that were written, from any row on", () => {
  const kinds = fc.array(fc.constantFrom(..."lms"), { minLength: 1, maxLength: 3 });
  const columns = fc.tuple(kinds, fc.constantFrom(...LEAVES)).chain(([kind, [leaf, leafValues, encodings]]) => {
    const { elements, values } = nested("v", kind, leaf, leafValues);
    // An encoding holds for all of a column's leaves, and a map's keys are text.
    const encoding = fc.constantFrom(...(kind.includes("m") && leaf !== TEXT ? ["PLAIN"] : encodings));
    return fc.record({
      elements: fc.constant(elements),
      encoding,
      data: fc.array(values, { minLength: 20, maxLength: 60 }),
    });
  });
  const options = fc.record({
    codec: fc.constantFrom("SNAPPY", "UNCOMPRESSED"),
    rowGroupSize: fc.constantFrom(25, 1000),
    pageSize: fc.constantFrom(40, 100_000),
  });
  return check(
    fc.asyncProperty(
      columns,
      options,
      fc.constantFrom(...TUNINGS),
      fc.nat(19),
      async (column, how, tuning, bookmark) => {
        const { elements, data, encoding } = column;
        const schema = [{ name: "root", num_children: 1 }, ...elements];
        const file = parquetWriteBuffer({ schema, columnData: [{ name: "v", data, encoding }], ...how });
        const expected = data.slice(bookmark).map((v) => exactJson({ v }));
        expect(await linesFrom(file, { ...tuning, bookmark })).toEqual(expected);
      },
    ),
    100,
  );
});

test.each([
  ["no annotation", [repeated("v", INT)], 1, "[7,7]"],
  ["two levels", [required("v", group(1, "LIST")), repeated("element", INT)], 1, "[7,7]"],
  ["array", [required("v", group(1, "LIST")), repeated("array", group(1)), required("a", INT)], 1, '[{"a":7},{"a":7}]'],
  [
    "a tuple",
    [required("v", group(1, "LIST")), repeated("v_tuple", group(1)), required("a", INT)],
    1,
    '[{"a":7},{"a":7}]',
  ],
  [
    "a list in a list",
    [required("v", group(1, "LIST")), repeated("x", group(1, "LIST")), repeated("y", INT)],
    2,
    "[[7],[7]]",
  ],
])("a legacy list: %s", async (_, elements, level, json) => {
  const file = fromLevels(elements, 2, [
    {
      rep: [
        [0, 1],
        [1, 1],
        [0, 1],
      ],
      def: [
        [level, 2],
        [0, 1],
      ],
    },
  ]);
  expect(await linesFrom(file, {})).toEqual([`{"v":${json}}`, '{"v":[]}']);
});

test.each([...TUNINGS, { blockBytes: 1, threads: 2, threadedBytes: 0 }])("rows span pages, with %o", async (tuning) => {
  const file = fromLevels(listOf("v", INT), 4, [
    listLevels(1, 2),
    { rep: [[1, 3000]], def: [[3, 3000]] },
    {
      rep: [
        [1, 1],
        [0, 2],
      ],
      def: [
        [2, 1],
        [0, 1],
        [3, 1],
      ],
    },
    { rep: [[1, 1]], def: [[3, 1]] },
  ]);
  const lines = [[7], [...Array(3002).fill(7), null], null, [7, 7]].map((v) => JSON.stringify({ v }));
  for (const bookmark of [0, 2, 3])
    expect(await linesFrom(file, { ...tuning, bookmark })).toEqual(lines.slice(bookmark));
});

test.each([
  ["lists", listOf("v", INT), 100_000, listLevels(...Array(100_000).fill(20_000)), Array(20_000).fill(7)],
  ["a flat column", [optional("v", INT)], 1e9, { def: [[1, 1e9]] }, 7],
])(
  "the first rows of a page with a billion entries are read without the rest: %s",
  async (_, elements, rows, levels, v) => {
    const byReference = vi.spyOn(FlatCursor.prototype, "next");
    const before = process.memoryUsage().arrayBuffers;
    const blocks = blocksOf(inputOf(fromLevels(elements, rows, [levels])), { blockBytes: 10_000 });
    const { value: block } = await blocks.next();
    expect(linesOf(block.lines)[0]).toBe(JSON.stringify({ v }));
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(400e6);
    expect(byReference).not.toHaveBeenCalled();
    await blocks.return(undefined);
  },
);

test("a row of a billion items fails with its number", async () => {
  const file = fromLevels(listOf("v", INT), 2, [listLevels(1, 1e9)]);
  await expect(read("parquet", file)).rejects.toMatchObject({
    code: "RECORD_TOO_LARGE",
    message: expect.stringContaining("in row 2"),
  });
});

test("a list column with fewer rows than its group is damaged", async () => {
  const file = fromLevels(listOf("v", INT), 3, [listLevels(2, 2)]);
  await expect(read("parquet", file)).rejects.toMatchObject({ code: "PARQUET_INVALID" });
});

test.each(TUNINGS)("an invalid item rejects only its row, with %o", async (tuning) => {
  const data = [["a"], ["b", "\xff", "c"], ["d"]].map((items) => items.map((item) => Buffer.from(item, "latin1")));
  const schema = [{ name: "root", num_children: 1 }, ...listOf("v", TEXT)];
  expect(
    await read("parquet", parquetWriteBuffer({ schema, columnData: [{ name: "v", data }] }), { tuning }),
  ).toMatchObject({
    lines: ['{"v":["a"]}', '{"v":["d"]}'],
    rejects: [{ position: { record: 2 }, raw: '{"v":null}' }],
  });
});

test("a large row group is fetched as it is needed, each byte once, into memory that is used again", async () => {
  const ids = Array.from({ length: 8000 }, (_, i) => i);
  const schema = [{ name: "root", num_children: 2 }, required("id", INT), ...listOf("v", INT)];
  const columnData = [
    { name: "id", data: ids, encoding: "PLAIN" },
    { name: "v", data: ids.map((id) => Array(50).fill(id)), encoding: "PLAIN" },
  ];
  const file = parquetWriteBuffer({
    schema,
    columnData,
    codec: "UNCOMPRESSED",
    rowGroupSize: ids.length,
    pageSize: 5000,
  });
  const pageBytes = parquetMetadata(file).row_groups[0].columns.reduce(
    (sum, { meta_data }) => sum + Number(meta_data.total_compressed_size),
    0,
  );
  const input = inputOf(file);
  const bytes = vi.spyOn(input, "bytes");
  // Sniffing starts at the file's first byte, and the footer is read up to its last.
  const fetched = () =>
    bytes.mock.calls.reduce((sum, [start, end]) => (start > 0 && end < input.size ? sum + end - start : sum), 0);
  const take = vi.spyOn(Arena.prototype, "take");

  const lines = [];
  for await (const block of blocksOf(input, { blockBytes: 2000 })) {
    if (lines.length === 0) expect(fetched()).toBeLessThan(pageBytes / 10);
    lines.push(...linesOf(block.lines));
  }
  expect(lines).toEqual(ids.map((id) => JSON.stringify({ id, v: Array(50).fill(id) })));
  expect(fetched()).toBe(pageBytes);
  const slabs = new Set(take.mock.results.map(({ value }) => value.buffer));
  expect([...slabs].reduce((sum, { byteLength }) => sum + byteLength, 0)).toBeLessThan(pageBytes / 4);
});
