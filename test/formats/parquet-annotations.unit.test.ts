import { readFileSync } from "node:fs";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { read } from "../support/read.js";

// samples/make-parquet.py writes these files with pyarrow, pandas and fastparquet.
const sample = (name, options) => read("parquet", readFileSync(`test/formats/samples/${name}.parquet`), options);

/** One INT64 column `v`, with these keys in the footer. */
function withFooter(keys, data = [672n]) {
  const kvMetadata = Object.entries(keys).map(([key, value]) => ({ key, value }));
  return Buffer.from(parquetWriteBuffer({ columnData: [{ name: "v", type: "INT64", data }], kvMetadata }));
}
const pandasType = (numpy_type) => ({ pandas: JSON.stringify({ columns: [{ name: "v", numpy_type }] }) });

describe.each([
  ["the fast path", { fastPath: true }],
  ["the plain path", { fastPath: false }],
  ["threads", { threads: 2, threadedBytes: 0 }],
])("on %s", (_, tuning) => {
  test("a pandas frame keeps its durations, periods, zone, intervals and named index", async () => {
    expect(await sample("pandas", { tuning })).toMatchObject({
      notices: [],
      lines: [
        '{"wait":90,"month":"2026-01","at":"2026-03-29T01:59:59.000000+01:00","band":{"left":0,"right":5,"closed":"left"},"kind":90,"meter":9007199254740993}',
        '{"wait":-1.5,"month":"1969-12","at":"2026-03-29T03:00:00.000000+02:00","band":{"left":5,"right":10,"closed":"left"},"kind":-1.5,"meter":9007199254740995}',
        '{"wait":null,"month":null,"at":null,"band":null,"kind":null,"meter":9007199254740997}',
      ],
    });
  });

  test("Arrow's types hold in every unit and at any depth", async () => {
    const { lines, records } = await sample("arrow", { tuning });
    expect(lines[0]).toContain('{"s":90,"ms":0.1,"ns":9223372036.854775807,"zero":0,');
    expect(records[0]).toMatchObject({
      laps: [1.5, null],
      trip: { n: 7, took: 0.007 },
      stops: { a: 2 },
      utc: "2026-07-01T12:00:00.000Z",
      fixed: "2026-07-01T08:30:00.000000001-03:30",
      zones: ["2026-07-01T08:00:00.000-04:00", "1850-01-01T00:00:00.000Z"],
      id: "00000000-0000-0000-0000-000000000001",
      flag: true,
    });
  });
});

test("a period of each frequency reads as pandas prints it", async () => {
  const { records } = await sample("periods");
  const frequencies = Object.keys(records[0]).filter((key) => !key.endsWith(" printed"));
  expect(frequencies).toHaveLength(16);
  for (const record of records) {
    for (const frequency of frequencies)
      expect(record[frequency], frequency).toBe(record[`${frequency} printed`].replace(" ", "T"));
  }
});

test("fastparquet's file, which has no Arrow schema, gives the same values", async () => {
  expect((await sample("fastparquet")).lines).toEqual((await sample("pandas", { fields: ["wait", "at"] })).lines);
});

test("fields may choose the index alone", async () => {
  expect((await sample("pandas", { fields: ["meter"] })).lines).toEqual(
    [3, 5, 7].map((last) => `{"meter":900719925474099${last}}`),
  );
});

test("an index whose range is for other rows is left out, with a notice", async () => {
  const pandas = JSON.stringify({ index_columns: [{ kind: "range", name: "id", start: 5, stop: 9, step: 1 }] });
  const { lines, codes } = await read("parquet", withFooter({ pandas }));
  expect({ lines, codes }).toEqual({ lines: ['{"v":672}'], codes: ["PARQUET_METADATA"] });
});

test.each([
  ["period[A-DEC]", 56n, "2026"],
  ["period[H]", 1n, "1970-01-01T01:00"],
  ["period[M]", -(2n ** 63n), null],
  ["timedelta64[ns]", -(2n ** 63n), null],
])("%s: %s is %s", async (type, stored, v) => {
  expect((await read("parquet", withFooter(pandasType(type), [stored]))).records).toEqual([{ v }]);
});

test("an unknown frequency fails the file", async () => {
  await expect(read("parquet", withFooter(pandasType("period[SM-15]")))).rejects.toThrow('frequency "SM-15"');
});

test("a footer key that cannot be read is a notice, and the other still holds", async () => {
  const file = withFooter({ ...pandasType("period[M]"), "ARROW:schema": "/////wgAAAAAAQIDBAUGBw==" });
  expect(await read("parquet", file)).toMatchObject({ records: [{ v: "2026-01" }], codes: ["PARQUET_METADATA"] });
});
