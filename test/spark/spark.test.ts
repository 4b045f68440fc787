import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Services } from "../../scripts/services/services.js";
import { verify } from "../../src/inspect/verify.js";
import { harvester, until } from "../support/cli.js";
import { tcpProxy } from "../support/faults.js";
import { temporaryKeys } from "../support/s3.js";
import { codes, csvOf, newWorld, scratchFolder, seededRandom, withServers } from "../support/world.js";

const config = (engine, format, { source, output, ...rest } = {}) => ({
  source: { type: "very-large-file", format, engine, ...source },
  output: { part_size: "60KB", ...output },
  ...rest,
});
const lines = (count, row) => Array.from({ length: count }, (_, i) => row(i)).join("");
const cycle = (i, ...values) => values[i % values.length];

test("the engine spark says what it lacks", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(1));
  expect((await world.run(config("spark", "csv"))).errors).toMatchObject([
    { code: "SETTING_MISSING", hint: expect.stringContaining("HARVESTER_SPARK_URL") },
  ]);
});

withServers(["minio", "spark"], "a cluster of two workers", () => {
  let services, cluster;
  beforeAll(async () => {
    services = new Services(scratchFolder(), true);
    await services.up("spark");
    cluster = services.settings();
  });
  afterAll(() => services.crash("spark"));

  /** Runs one file on both engines, expects the same of each, and returns Spark's receipt. */
  async function onBoth(name, format, content, changes) {
    const outcomes = [];
    for (const engine of ["local", "spark"]) {
      const world = await newWorld("minio", cluster);
      await world.uploadLarge(name, content);
      const receipt = await world.run(config(engine, format, changes));
      expect([
        receipt.errors,
        (await verify(world.store, world.id)).problems,
        await world.store.list("staging/", true),
      ]).toEqual([[], [], []]);
      const { lessons } = (await world.log()).find(({ type }) => type === "commit");
      const notices = codes(receipt.notices).filter((code) => code !== "SPARK_NOT_USED");
      outcomes.push([
        receipt,
        {
          lines: await world.lines(),
          rejects: await world.rejects(),
          counts: receipt.counts,
          notices: notices.sort(),
          lessons,
        },
      ]);
    }
    expect(outcomes[1][1]).toEqual(outcomes[0][1]);
    return outcomes[1][0];
  }

  async function expectOnSpark(...job) {
    const receipt = await onBoth(...job);
    expect(receipt.notices.filter(({ code }) => code === "SPARK_NOT_USED")).toEqual([]);
    return receipt;
  }

  test("a trailing minus in a column that an earlier file made a number, and then an empty report", async () => {
    const world = await newWorld("minio-prefix", { ...cluster, ...(await temporaryKeys()) });
    await world.uploadLarge("a.csv", "id,amt\n1,120\n");
    await world.run(config("local", "csv"));
    await world.uploadLarge("b.csv", "id,amt\n2,10\n3,30-\n");
    expect(await world.run(config("spark", "csv"))).toMatchObject({ state: "completed", notices: [] });
    await world.uploadLarge("c.csv", "Open orders\n\nNo data available\n");
    expect(await world.run(config("spark", "csv"))).toMatchObject({ state: "completed", counts: { read: 0 } });
    expect((await world.lines()).map((line) => JSON.parse(line).amt)).toEqual([120, 10, -30]);
  });

  test("CSV with awkward names, values and rows", async () => {
    const header = "id,`a`.b'); DROP --,${x},zip,kwh,day,at,ok,late,__proto__\n";
    const row = (i) => {
      if (i % 400 === 150)
        return cycle(
          Math.floor(i / 400),
          "1,too,many,,,,,,,,cells\n",
          "\n",
          `${i},short\n`,
          header,
          `${i},"a,b"x,,,,,,,,\n`,
        );
      const text = cycle(i, "Süd 😀", '"a, ""b"""', '5" pipe', " padded ", "back\\slash\t", "", "NA", "[x]");
      const kwh = cycle(
        i,
        "1.10",
        "-0",
        "999999999999999",
        '"1,234.50"',
        "NA",
        "",
        "0.12345678901234567890",
        "1.234",
        i % 500 ? "7" : ".5",
      );
      const day = cycle(i, "13/06/2026", "1/2/2026", "29/02/2024", "5/5/2026", i % 300 ? "2026-06-13" : "3 Jun 2026");
      const at = cycle(i, "2026-06-13 08:00:00.000001", "2026-06-13T08:00+05:30", "2026-06-13T08:00:00Z");
      return `${i},${text},x,${i === 1500 ? "00420" : 17},${kwh},${day},${at},${cycle(i, "TRUE", "false")},${i === 1700 ? "unknown" : i},${i > 1200 ? "word" : ""}\n`;
    };
    const receipt = await expectOnSpark(
      "ü [1] *.csv",
      "csv",
      `\ufeffExport of June\n${header}${lines(2400, row)}Total,,,,5,,,,,`,
    );
    expect([receipt.state, receipt.files.length > 3]).toEqual(["partial", true]);
  });

  test("European CSV with quoted line breaks, pins and fields, gzipped", async () => {
    const row = (i) =>
      `${i};"${cycle(i, "one\r\ntwo", 'say ""x""\n\n1;2', "Köln")}";${cycle(i, "1.204,50", "0,5", "1.234")};${cycle(i, "01.02.2026", "13.2.2026 08:30")};${i % 300 ? 2 : "2,5"}\r\n`;
    const changes = {
      fields: ["betrag", "nr", "text", "tag", "stk"],
      source: { columns: { stk: { type: "integer" } } },
      output: { compression: "gzip" },
    };
    const receipt = await expectOnSpark("eu.csv", "csv", `Nr;Text;Betrag;Tag;Stk\r\n${lines(2000, row)}`, changes);
    expect(receipt.counts).toMatchObject({ written: 1993, rejected: 7 });
  });

  test("codes among numbers and dates", async () => {
    const row = (i) =>
      `${i === 1500 ? "12E345" : 336699};1.200.${300 + (i % 9)};${i === 1400 ? "-" : ""}2.100.400;2024.1.5;6.1.${i === 1300 ? 2026 : 7601};6.1.7601;${i === 1600 ? "2-" : 1}\n`;
    const receipt = await onBoth(
      "codes.csv",
      "csv",
      `colour;firmware;net;release;day;build;grade\n${lines(2000, row)}`,
    );
    expect(codes(receipt.notices).filter((code) => code === "COLUMN_CODES")).toHaveLength(5);
  });

  test("a repeated header in a table of text, and rows inside stray quotes", async () => {
    const odd = { 300: "Nº,nombre,ciudad\n", 400: 'x,"Bo,Kiel\ny,Al,Graz\nz,12",Oslo\n' };
    const receipt = await expectOnSpark(
      "t.csv",
      "csv",
      `Nº,nombre,ciudad\n${lines(900, (i) => odd[i] ?? "k,Ana,León\n")}`,
    );
    expect(codes(receipt.notices)).toEqual(["CSV_LINES_PASSED_OVER", "CSV_ROWS_IN_CELL"]);
  });

  test("Parquet with awkward names and values", async () => {
    const random = seededRandom(4);
    const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8" };
    const time = (unit, isAdjustedToUTC) => ({
      type: "INT64",
      logical_type: { type: "TIMESTAMP", unit, isAdjustedToUTC },
    });
    const anyFloat = (i) =>
      i % 2
        ? (random() - 0.5) * 10 ** Math.floor(random() * 60 - 30)
        : cycle(i / 2, NaN, Infinity, -Infinity, -0, 0, 1.1, 1e21, 2e23, 1e-7, 100, null);
    const columns = [
      ["id", { type: "INT64" }, (i) => 9007199254740993n + BigInt(i)],
      ["ID", { type: "INT64", converted_type: "UINT_64" }, () => 2n ** 64n - 1n],
      ["a`b.c ${d}'", TEXT, (i) => cycle(i, 'é"\\\n😀', "", null, "[x]")],
      [
        "amount",
        { type: "FIXED_LEN_BYTE_ARRAY", type_length: 13, converted_type: "DECIMAL", precision: 30, scale: 10 },
        (i) => cycle(i, -987654321098765432100001n, 5n, 0n),
      ],
      ["double", { type: "DOUBLE" }, anyFloat],
      ["float", { type: "FLOAT" }, anyFloat],
      ["utc", time("MICROS", true), (i) => cycle(i, 1781337600000001n, -1n, -20_000_000_000_000_000n)],
      ["local", time("MILLIS", false), () => 1781337600120n],
      ["day", { type: "INT32", converted_type: "DATE" }, (i) => cycle(i, -165, -200_000)],
      ["ok", { type: "BOOLEAN" }, (i) => i % 2 === 0],
      ["blob", { type: "BYTE_ARRAY" }, (i) => new Uint8Array(i % 90).fill(255)],
      [
        "list",
        { converted_type: "LIST", num_children: 1 },
        (i) => cycle(i, [1, null], [], null),
        { name: "list", repetition_type: "REPEATED", num_children: 1 },
        { name: "element", type: "INT32" },
      ],
      [
        "map",
        { converted_type: "MAP", num_children: 1 },
        (i) => cycle(i, { b: 1, a: null }, {}),
        { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
        { name: "key", repetition_type: "REQUIRED", ...TEXT },
        { name: "value", type: "INT32" },
      ],
      [
        "site",
        { num_children: 1 },
        (i) => cycle(i, { "it`s": "Kiel" }, { "it`s": null }, null),
        { name: "it`s", ...TEXT },
      ],
    ];
    const elements = columns.flatMap(([name, element, , ...below]) => [{ name, ...element }, ...below]);
    const schema = [
      { name: "root", num_children: columns.length },
      ...elements.map((element) => ({ repetition_type: "OPTIONAL", ...element })),
    ];
    const columnData = columns.map(([name, , value]) => ({
      name,
      data: Array.from({ length: 1500 }, (_, i) => value(i)),
    }));
    const receipt = await expectOnSpark(
      "a.parquet",
      "parquet",
      Buffer.from(parquetWriteBuffer({ schema, columnData, rowGroupSize: 200, statistics: false })),
    );
    expect(receipt.files.length).toBeGreaterThan(3);
  });

  const oneColumn = (element, value) =>
    Buffer.from(
      parquetWriteBuffer({
        schema: [
          { name: "root", num_children: 1 },
          { name: "v", repetition_type: "OPTIONAL", ...element },
        ],
        columnData: [{ name: "v", data: [value] }],
      }),
    );

  test.each([
    ["a.csv.gz", "csv", gzipSync(csvOf(5)), "gzip"],
    ["late.csv", "csv", Buffer.from(`${csvOf(150_000)}1,café\n`, "latin1"), "not UTF-8"],
    ["open.csv", "csv", `${csvOf(5)}6,"open\n${lines(500, (i) => `${i},x\n`)}`, "quote"],
    ["aligned.txt", "csv", `id  kwh\n${lines(5, (i) => `${i}   1.5\n`)}`, "aligned"],
    ["types.csv", "csv", "H,2026-03-01\nD,Mill,5\nD,Quay,6\nT,2\n", "record types"],
    ["_hidden.csv", "csv", csvOf(5), "Spark"],
    [
      "nanos.parquet",
      "parquet",
      oneColumn({ type: "INT64", logical_type: { type: "TIMESTAMP", unit: "NANOS", isAdjustedToUTC: true } }, 1n),
      'column "v"',
    ],
    ["far.parquet", "parquet", oneColumn({ type: "INT32", converted_type: "DATE" }, 3_000_000), "exactly"],
    ["pandas.parquet", "parquet", readFileSync("test/formats/samples/pandas.parquet"), 'column "wait"'],
    ["region=north/a.csv", "csv", csvOf(5), "key=value"],
  ])("%s is converted locally, with a notice", async (name, format, content, reason) => {
    const { notices } = await onBoth(name, format, content, { output: { part_size: "1MB" } });
    expect(notices.find(({ code }) => code === "SPARK_NOT_USED").message).toContain(reason);
  });

  test("cancelling a run cancels its job", async () => {
    const world = await newWorld("minio", cluster);
    await world.uploadLarge("a.csv", csvOf(1_000_000));
    const sparkJobs = async () => {
      const api = `${cluster.TEST_SPARK_UI_URL}/api/v1/applications`;
      const [{ id }] = await (await fetch(api)).json();
      return (await fetch(`${api}/${id}/jobs`)).json();
    };
    const cancel = new AbortController();
    const running = world.run(config("spark", "csv", { output: { part_size: "10KB" } }), { signal: cancel.signal });
    const { jobId } = await until(async () => (await sparkJobs()).find(({ status }) => status === "RUNNING"), "a job");
    cancel.abort();

    expect([(await running).state, await world.harvest()]).toEqual(["cancelled", {}]);
    const ended = await until(
      async () => (await sparkJobs()).find((job) => job.jobId === jobId && job.status !== "RUNNING"),
      "its end",
    );
    expect(ended.status).toBe("FAILED");
  });

  test("doctor checks the cluster, and a run fails clearly when it is down", async () => {
    const world = await newWorld("minio", cluster);
    expect((await harvester(["doctor"], world.env)).stdout).toMatch(/ok +spark .* Spark 4\.1\.2 with S3 support/);

    const down = Object.assign(await tcpProxy(cluster.HARVESTER_SPARK_URL), { down: true });
    const cutOff = await newWorld("minio", { HARVESTER_SPARK_URL: down.url });
    await cutOff.uploadLarge("a.csv", csvOf(5));
    expect((await cutOff.run(config("spark", "csv"))).errors).toMatchObject([
      { code: "SPARK_FAILED", hint: expect.stringContaining("HARVESTER_SPARK_URL") },
    ]);
  });
});
