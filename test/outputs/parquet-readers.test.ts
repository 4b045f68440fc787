import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { SparkConnection } from "../../src/clients/spark-connect.js";
import { sharedSpark } from "../support/spark.js";
import { csvOf, newWorld, scratchFile, withServers } from "../support/world.js";
import { analystsPython } from "../support/python.js";
import { linesOf, written } from "./parquet-support.js";

const LONG = "z".repeat(80);
const RECORDS = [
  `{"id":-9223372036854775808,"price":-12345678901234567890.123456789012345678,"day":"1500-03-01","at":"2026-06-13T08:30:00.123456+02:00","local":"2026-06-13T08:30:00","lines":[{"n":1},{}],"mixed":"12","text":"${LONG}"}`,
  '{"id":2,"price":0.5,"mixed":12,"text":"é"}',
];
const PINS = [{ keys: ["price"], type: "decimal", precision: 38, scale: 18 }];
const FILTER = `price < -1 and text = '${LONG}' and id < 0`;

async function storedFile() {
  return scratchFile("a.parquet", (await written([linesOf(RECORDS)], { pins: PINS })).file);
}

test("DuckDB reads each type, and its filters find the row through the statistics", async () => {
  const columns = 'id, price, day, epoch_us("at"), local, lines[1].n, mixed';
  const query = `select concat_ws('|', ${columns}) from '${await storedFile()}' where ${FILTER}`;
  const script = "import duckdb, sys; print(*duckdb.sql(sys.argv[1]).fetchall()[0])";
  expect(String(execFileSync(analystsPython(), ["-c", script, query])).trim()).toBe(
    "-9223372036854775808|-12345678901234567890.123456789012345678|1500-03-01|1781332200123456|2026-06-13 08:30:00|1|12",
  );
});

test("another pipeline reads the file as its source", async () => {
  const world = await newWorld();
  await world.upload("a.parquet", (await written([linesOf(['{"id":1,"tags":["a"]}', '{"id":2}'])])).file);
  await world.run({ source: { format: "parquet" } });
  expect(await world.lines()).toEqual(['{"id":1,"tags":["a"]}', '{"id":2,"tags":null}']);
});

withServers(["spark", "minio"], "Spark", () => {
  test("reads each type, and its filters find the row through the statistics", async () => {
    const { HARVESTER_SPARK_URL } = await sharedSpark();
    const spark = new SparkConnection({ address: new URL(HARVESTER_SPARK_URL).host, useSsl: false });
    onTestFinished(() => spark.close());
    const columns = "id, price, day, unix_micros(at), local, typeof(local), lines[0].n, mixed";
    expect(
      await spark.query(`select concat_ws('|', ${columns}) from parquet.\`${await storedFile()}\` where ${FILTER}`),
    ).toEqual([
      "-9223372036854775808|-12345678901234567890.123456789012345678|1500-03-01|1781332200123456|2026-06-13 08:30:00|timestamp_ntz|1|12",
    ]);
  }, 90_000);

  test("writes Parquet on its executors", async () => {
    const world = await newWorld("minio-prefix", await sharedSpark());
    await world.uploadLarge("a.csv", csvOf(3));
    const receipt = await world.run({
      source: { type: "very-large-file", engine: "spark" },
      output: { format: "parquet" },
    });
    expect(receipt.errors).toEqual([]);
    expect(Object.keys(await world.harvest())).toEqual([expect.stringMatching(/\.parquet$/)]);
    expect(await world.lines()).toEqual([1, 2, 3].map((id) => `{"id":${id},"name":"r${id}"}`));
  }, 90_000);
});
