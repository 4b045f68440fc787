import { join } from "node:path";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { harvester } from "../support/cli.js";
import { read } from "../support/read.js";
import { sftpWorld } from "../support/sftp.js";
import { csvOf, newWorld, scratchFile, scratchFolder, withServers } from "../support/world.js";

const parquetOf = (columns) =>
  Buffer.from(parquetWriteBuffer({ columnData: Object.entries(columns).map(([name, data]) => ({ name, data })) }));
const recordsOf = async (world) => (await world.lines()).map((line) => JSON.parse(line));

const CONTENT = {
  csv: "id,kwh\n1,1.5\n2,2.5\n",
  json: '{"id":1,"kwh":1.5}\n{"id":2,"kwh":2.5}\n',
  parquet: parquetOf({ id: [1, 2], kwh: [1.5, 2.5] }),
};

describe.each(Object.keys(CONTENT))("%s in key=value folders", (format) => {
  const first = async (name, options) => {
    const { lines, notices } = await read(format, CONTENT[format], { name, ...options });
    expect({ count: lines.length, notices }).toEqual({ count: 2, notices: [] });
    return lines[0];
  };
  const NAME = "export/region=north/month=03/part-0";

  test.each([
    [undefined, '{"id":1,"kwh":1.5,"region":"north","month":3}'],
    [["kwh"], '{"kwh":1.5}'],
    [["kwh", "month"], '{"kwh":1.5,"month":3}'],
    [["month", "kwh", "region", "id"], '{"month":3,"kwh":1.5,"region":"north","id":1}'],
    [["region"], '{"region":"north"}'],
  ])("with the fields %j", async (fields, line) => {
    expect(await first(NAME, { fields })).toBe(line);
  });

  test("source.columns types a folder's text", async () => {
    const columns = { month: { type: "string" }, day: { type: "date", format: "DD.MM.YYYY" } };
    expect(await first("month=03/day=01.03.2026/a", { columns })).toBe(
      '{"id":1,"kwh":1.5,"month":"03","day":"2026-03-01"}',
    );
  });

  test("threads give the same records", async () => {
    const tuning = { threads: 2, threadedBytes: 0 };
    expect(await first(NAME, { tuning })).toBe(await first(NAME));
  });

  test("a file's own column is kept, with a notice if the folder says otherwise", async () => {
    expect(await read(format, CONTENT[format], { name: "id=7/site=x/a" })).toMatchObject({
      lines: ['{"id":1,"kwh":1.5,"site":"x"}', '{"id":2,"kwh":2.5,"site":"x"}'],
      codes: ["PARTITION_NOT_ADDED"],
    });
  });
});

test.each([
  ["k=-12", { k: -12 }],
  ["k=2147483648", { k: "2147483648" }],
  ["k=01234", { k: "01234" }],
  ["k=1.5", { k: "1.5" }],
  ["k=2026-03-01", { k: "2026-03-01" }],
  ["k=", { k: "" }],
  ["k=a=b", { k: "a=b" }],
  ["k=__HIVE_DEFAULT_PARTITION__", { k: null }],
  ["the%20k=S%C3%BCd%2F10%3A00+%22", { "the k": 'Süd/10:00+"' }],
  ["k=100%", { k: "100%" }],
  ["=x", {}],
])("the folder %s gives %j", async (folder, record) => {
  expect((await read("json", "{}", { name: `${folder}/x=1.json` })).records).toEqual([record]);
});

test("each JSON record is asked whether it has the key, however it spells it", async () => {
  const content = '{"r\\u00e9gion":"own"}\n{"in":{"région":1}}\n[1]\n';
  expect((await read("json", content, { name: "région=nord/a.jsonl" })).lines).toEqual([
    '{"r\\u00e9gion":"own"}',
    '{"in":{"région":1},"région":"nord"}',
    "[1]",
  ]);
});

test("XML records get the columns too", async () => {
  const { lines } = await read("xml", "<a><r><v>1</v></r></a>", { name: "year=2026/a.xml", records_path: "a.r" });
  expect(lines).toEqual(['{"v":"1","year":2026}']);
});

test("two values for one key fail the file", async () => {
  await expect(read("json", "{}", { name: "k=1/k=2/a" })).rejects.toMatchObject({ code: "PARTITION_INVALID" });
});

test("a key has one type in all files, also in those of later runs", async () => {
  const world = await newWorld();
  for (const folder of ["store=12/year=2025", "store=A7/year=2026"]) await world.upload(`${folder}/a.csv`, csvOf(1));
  await world.run();
  await world.upload("store=B1/year=unknown/a.csv", csvOf(1));
  expect((await world.run()).errors).toMatchObject([
    { code: "PARTITION_INVALID", hint: expect.stringContaining("source.columns") },
  ]);
  const keysOf = async () => (await recordsOf(world)).map(({ store, year }) => ({ store, year }));
  expect(await keysOf()).toEqual([
    { store: "12", year: 2025 },
    { store: "A7", year: 2026 },
  ]);

  await world.run({ source: { columns: { year: { type: "string" } } } });
  expect((await keysOf()).map(({ year }) => year)).toEqual(["2025", "2026", "unknown"]);
});

test("filter sees the columns, in a file of several parts", async () => {
  const world = await newWorld();
  for (const region of ["north", "south"]) await world.uploadLarge(`region=${region}/a.csv`, csvOf(200));
  const changes = { filter: 'region = "south"', fields: ["region", "id"], output: { part_size: "1KB" } };
  const { counts } = await world.run({ source: { type: "very-large-file" }, ...changes });
  expect(counts).toMatchObject({ read: 400, written: 200, skipped: 200 });
  expect(await recordsOf(world)).toEqual(Array.from({ length: 200 }, (_, i) => ({ region: "south", id: i + 1 })));
});

test.each(Object.keys(CONTENT))("a %s reject has the columns when it is retried", async (format) => {
  const world = await newWorld();
  for (const store of ["12", "A7"]) await world.upload(`store=${store}/a`, CONTENT[format]);
  const source = { format };
  await world.run({ source, max_rejects: 10, contract: { properties: { kwh: { maximum: 2 } } } });
  await retryRejects(world.config({ source }), { settings: world.settings });
  expect((await recordsOf(world)).filter(({ id }) => id === 2)).toEqual([
    { id: 2, kwh: 2.5, store: "12" },
    { id: 2, kwh: 2.5, store: "A7" },
  ]);
});

test("the command line keeps the folders, whichever level is named", async () => {
  const world = await newWorld();
  const folder = scratchFolder();
  const paths = ["north", "south", "west"].map((region) =>
    scratchFile(`region=${region}/day=2026-03-01/part-0.parquet`, parquetOf({ kwh: [1.5] }), folder),
  );
  scratchFile("_SUCCESS", "", folder);
  const config = world.configFile({ source: { format: "parquet" } });
  const preview = await harvester(["preview", config, paths[0]], world.env);
  expect(preview.stdout).toBe('{"kwh":1.5,"region":"north","day":"2026-03-01"}\n');

  for (const named of [[join(folder, "region=north"), paths[1]], [folder]])
    expect(await harvester(["run", config, ...named], world.env)).toMatchObject({ status: 0 });
  expect((await recordsOf(world)).map(({ region }) => region)).toEqual(["north", "south", "west"]);
});

const MARKERS = [
  "_SUCCESS",
  "_metadata",
  "day=1/_common_metadata",
  "day=1/.part-0.csv.crc",
  "day=1/_started_123",
  "day=1/_committed_123",
  "day=1_$folder$",
  "_temporary/0/day=x/part-0.csv",
];
const LOOKALIKES = ["_2026.csv", "_metadata.csv", "_temporary_staff/a.csv", "checks.crc", "day=1/part-0.csv"];

test("writers' markers are passed over and named, and files with similar names are read", async () => {
  const world = await newWorld();
  for (const name of [...MARKERS, ...LOOKALIKES]) await world.upload(name, name === "_SUCCESS" ? "" : csvOf(1));
  const { errors, notices } = await world.run();
  expect(errors).toEqual([]);
  expect(Object.keys(await world.harvest())).toEqual(LOOKALIKES.map((name) => `${name}.json`));
  expect((await recordsOf(world)).at(-1)).toMatchObject({ day: 1 });
  expect(notices.filter(({ code }) => code !== "DUPLICATE_UPLOAD")).toMatchObject([
    { code: "MARKERS_PASSED_OVER", message: expect.stringContaining("_temporary/0/") },
    { code: "DRIFT_NEW_FIELD", source: "day=1/part-0.csv" },
  ]);
  expect((await world.run()).errors).toEqual([]);
});

test("markers alone are no files, except under the format other", async () => {
  const world = await newWorld();
  await world.upload("_SUCCESS", "");
  expect(await world.run()).toMatchObject({
    state: "completed",
    notices: [{ message: expect.stringContaining("no files") }],
  });
  await world.run({ source: { format: "other" } });
  expect(Object.keys(await world.harvest())).toEqual(["_SUCCESS"]);
});

withServers(["sftp"], "a partitioned folder on an SFTP server", () => {
  test("gives its columns one type, and its markers are left alone", async () => {
    const world = await sftpWorld();
    for (const name of ["store=12/a.csv", "store=A7/a.csv", "_temporary/0/store=9/a.csv"]) world.put(name, csvOf(1));
    world.put("_SUCCESS", "");
    expect((await world.run({ recursive: true })).errors).toEqual([]);
    expect((await recordsOf(world)).map(({ store }) => store)).toEqual(["12", "A7"]);
  });
});
