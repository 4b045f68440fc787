import { gzipSync } from "node:zlib";
import { ByteWriter, parquetWriteBuffer } from "hyparquet-writer";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { parquetMetadata } from "hyparquet";
import { expect, test } from "vitest";
import { ExpansionLimit } from "../../src/formats/parquet/expansion.js";
import { readRecords } from "../../src/formats/read.js";
import { MIB } from "../../src/lib/limits.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { harvester } from "../support/cli.js";
import { inputOf, read } from "../support/read.js";
import { newWorld, scratchFile } from "../support/world.js";

const GROUP_ROWS = 2000;
const SOURCE = { type: "file", format: "parquet" };
const TOO_LARGE = { code: "PARQUET_TOO_LARGE" };

/**
 * A file of one row, repeated. Its footer lists the same row group `groups` times, so it is quick to make, and says that
 * each has `claimedRows`.
 */
function repeated(row, groups, { padding = 0, claimedRows = GROUP_ROWS } = {}) {
  const columnData = Object.entries(row).map(([name, value]) => ({ name, data: Array(GROUP_ROWS).fill(value) }));
  const one = parquetWriteBuffer({ columnData, rowGroupSize: GROUP_ROWS, statistics: false });
  const metadata = parquetMetadata(one);
  const group = { ...metadata.row_groups[0], num_rows: BigInt(claimedRows) };
  const footer = new ByteWriter();
  writeMetadata(footer, { ...metadata, row_groups: Array(groups).fill(group) });
  const pages = Buffer.from(one).subarray(0, -8 - metadata.metadata_length);
  return Buffer.concat([pages, Buffer.alloc(padding), Buffer.from(footer.getBuffer()), Buffer.from("PAR1")]);
}

/** About 20 GB of JSON, nearly all of it from one entry of a dictionary. */
const longValues = (options) => repeated({ id: 1, text: "x".repeat(100_000) }, 100, options);

async function countOf(file, fields) {
  const context = newReadContext({ id: "a", source: SOURCE, fields }, "a", {}, () => undefined, {});
  let records = 0;
  for await (const { count } of readRecords(inputOf(file), context)) records += count;
  return records;
}

test("a run and a preview refuse a small file that repeats a long value", async () => {
  const file = longValues();
  expect(file.length).toBeLessThan(30_000);
  const world = await newWorld();
  const config = world.configFile({ source: SOURCE });
  await world.upload("a.parquet", file);
  const run = await harvester(["run", config, "--json"], world.env);
  expect(JSON.parse(run.stdout)).toMatchObject({ state: "failed", errors: [TOO_LARGE], counts: { written: 0 } });
  const preview = await harvester(["preview", config, scratchFile("a.parquet", file)], world.env);
  expect(preview).toMatchObject({ stdout: "", stderr: expect.stringContaining("8 GiB or 20,000 times its size") });
});

test("a row count that passes the limit is refused from the footer, before the first block", async () => {
  const file = repeated({ a: 1 }, 1, { claimedRows: 1e11 });
  await expect(read("parquet", file)).rejects.toMatchObject(TOO_LARGE);
});

test("rejected rows count too", async () => {
  const file = repeated({ text: "x".repeat(100_000), bad: Uint8Array.of(0xff) }, 100);
  await expect(read("parquet", file, { columns: { bad: { type: "string" } } })).rejects.toMatchObject(TOO_LARGE);
});

test("a gzipped file is measured by its size as it arrived", async () => {
  await expect(countOf(gzipSync(longValues({ padding: 2 * MIB })))).rejects.toMatchObject(TOO_LARGE);
});

test("only the chosen fields count", async () => {
  expect(await countOf(longValues(), ["id"])).toBe(100 * GROUP_ROWS);
});

test("a file of constant columns is read, though it expands by more than the ratio", async () => {
  const file = repeated({ site: "Kiel", terms: "x".repeat(10_000) }, 5);
  expect(5 * GROUP_ROWS * 10_000).toBeGreaterThan(20_000 * file.length);
  expect(await countOf(file)).toBe(5 * GROUP_ROWS);
});

test("a large file may pass 8 GiB, and its large first rows do not condemn it", () => {
  const limit = new ExpansionLimit(10 * MIB);
  limit.add({ rows: 100, bytes: 100 * MIB, rowsLeft: 1e9 });
  limit.add({ rows: 1e9 - 1, bytes: 190_000 * MIB, rowsLeft: 1 });
  expect(() => limit.add({ rows: 1, bytes: 10_000 * MIB, rowsLeft: 0 })).toThrow("expand past the limit");
});
