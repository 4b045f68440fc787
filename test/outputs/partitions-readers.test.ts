import { execFile } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { SparkConnection } from "../../src/clients/spark-connect.js";
import { erase, jsonLines, storedRecords } from "../support/erasing.js";
import { by, DAY, SITE } from "../support/partitions.js";
import { expectSound } from "../support/removal.js";
import { sharedSpark } from "../support/spark.js";
import { analystsPython } from "../support/python.js";
import { codes, newWorld, withServers } from "../support/world.js";

const HOUR = { name: "hour", path: "ts", by: "hour" };
const RECORDS = [
  { id: 1, ts: "2026-06-13T05:00:00Z", site: "007" },
  { id: 2, ts: "2026-06-13T06:00:00Z", site: "a/b é+%" },
  { id: 3, ts: "2026-06-14T05:00:00Z", site: "007" },
  { id: 4, ts: "2026-06-14T05:00:00Z", site: ".." },
];

async function storedFolder(records, levels = [DAY, HOUR, SITE]) {
  const world = await newWorld();
  await world.upload("2026/a.json", jsonLines(...records));
  expect((await world.run(by(levels, { output: { format: "parquet" } }))).errors).toEqual([]);
  return { ...world, folder: join(world.store.location, "harvest", world.id) };
}

/** A reader that still answers has not opened these files. */
function spoilDay(folder, day) {
  const names = readdirSync(join(folder, day), { recursive: true }).filter((name) => name.endsWith(".parquet"));
  expect(names.length).toBeGreaterThan(1);
  for (const name of names) writeFileSync(join(folder, day, name), "this is no Parquet file");
}

async function python(folder, expression) {
  const script = `import sys, json, duckdb, pandas as pd, pyarrow.parquet as pq, pyarrow.dataset as ds
folder = sys.argv[1]
files = f"'{folder}/**/*.parquet'"
print(json.dumps(${expression}, default=str))`;
  const { stdout } = await promisify(execFile)(analystsPython(), ["-c", script, folder]);
  return JSON.parse(stdout);
}

test("pandas, pyarrow and DuckDB read a field that is also a partition, after a widening and an erase too, and DuckDB prunes by day", async () => {
  const world = await storedFolder([...RECORDS, { ...RECORDS[0], id: 6, site: "gone" }]);
  await world.upload("b.json", jsonLines({ ...RECORDS[0], id: 5, added: true }));
  const widened = await world.run(by([DAY, HOUR, SITE], { output: { format: "parquet" } }));
  expect(codes(widened.notices)).toContain("COLUMNS_WIDENED");
  await erase(world, "id", ["5"]);
  await erase(world, "site", ["gone"]);
  const read = await python(
    world.folder,
    `[pd.read_parquet(folder).to_dict("records"), pq.read_table(folder).to_pylist(),
      duckdb.sql(f"select * exclude (ts) from {files}").to_arrow_table().to_pylist(), ds.dataset(folder).to_table().to_pylist()]`,
  );
  const exact = RECORDS.map(({ id, site }) => ({ id, site_value: site, added: null }));
  const withFolders = RECORDS.map(({ ts, site }, i) => ({ ...exact[i], site, day: ts.slice(0, 10) }));
  const inOrder = read.map((rows) => rows.sort((a, b) => a.id - b.id));
  expect(inOrder).toMatchObject([withFolders, withFolders, withFolders, exact]);

  spoilDay(world.folder, "day=2026-06-14");
  const query = `duckdb.sql(f"select id from {files} where day = '2026-06-13' order by id").fetchall()`;
  expect(await python(world.folder, query)).toEqual([[1], [2]]);
  await expect(python(world.folder, query.replace("=", ">="))).rejects.toThrow("day=2026-06-14");
});

test("pandas keeps the digits of integers among nulls, and a key is one value as a number and as text", async () => {
  const world = await newWorld();
  await world.upload("a.json", '{"key":7,"n":9007199254740993}\n{"key":"7"}\n{"key":"A7","n":null}\n');
  await world.run({ source: { format: "json" }, output: { format: "parquet" } });
  const read = await python(
    join(world.store.location, "harvest", world.id),
    `[str(pd.read_parquet(folder)["n"][0]), duckdb.sql(f"select key, count(*) from {files} group by 1 order by 1").fetchall()]`,
  );
  expect(read).toEqual([
    "9007199254740993",
    [
      ["7", 2],
      ["A7", 1],
    ],
  ]);
});

test("pandas works with a default partition, if it is given the folders' values as plain ones", async () => {
  const { folder } = await storedFolder([...RECORDS, { id: 5 }]);
  const frame = 'pd.read_parquet(folder, partitioning=ds.partitioning(flavor="hive"))';
  expect(await python(folder, `${frame}.groupby("day", dropna=False).size().tolist()`)).toEqual([2, 2, 1]);
});

test.each([[["007", "7", "", null]], [[7, 1.5, null]]])("cat gives the exact values %j", async (sites) => {
  const records = sites.map((site, id) => ({ id, Site: site, site_value: "its own" }));
  const world = await storedFolder(records, [{ name: "site", path: "Site" }]);
  expect((await storedRecords(world)).sort((a, b) => a.id - b.id)).toEqual(records);
  await expectSound(world);
});

withServers(["spark"], "Spark", () => {
  test("reads a partitioned folder, and prunes by day", async () => {
    const { HARVESTER_SPARK_URL } = await sharedSpark();
    const { folder } = await storedFolder([...RECORDS, { id: 5, ts: "2026-06-15T00:00:00Z", site: null }]);
    const spark = new SparkConnection({ address: new URL(HARVESTER_SPARK_URL).host, useSsl: false });
    onTestFinished(() => spark.close());
    const rows = async (where) => {
      const columns = "concat_ws('|', id, day, hour, site, site_value)";
      return (await spark.query(`select ${columns} from parquet.\`${folder}\` where ${where}`)).sort();
    };
    const firstDay = ["1|2026-06-13|2026-06-13-05|007|007", "2|2026-06-13|2026-06-13-06|a/b é+%|a/b é+%"];
    const others = [
      "3|2026-06-14|2026-06-14-05|007|007",
      "4|2026-06-14|2026-06-14-05|..|..",
      "5|2026-06-15|2026-06-15-00",
    ];
    expect(await rows("true")).toEqual([...firstDay, ...others]);

    spoilDay(folder, "day=2026-06-14");
    expect(await rows("day = '2026-06-13'")).toEqual(firstDay);
    await expect(rows("true")).rejects.toThrow();
  });
});
