import { createHash, randomBytes } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { gatedStore } from "../support/faults.js";
import { codes, csvOf, newWorld, onBothStores, scratchFile, scratchFolder } from "../support/world.js";

const names = (object) => Object.keys(object);

onBothStores("the file handler", (kind) => {
  test("harvests every upload, and the receipt describes the files", async () => {
    const world = await newWorld(kind);
    await world.upload("a/june.csv", csvOf(2));
    await world.upload("july.csv.gz", gzipSync(csvOf(1)));
    const receipt = await world.run();

    const june = '[\n{"id":1,"name":"r1"},\n{"id":2,"name":"r2"}\n]\n';
    expect(await world.harvest()).toEqual({
      "a/june.csv.json": june,
      "july.csv.gz.json": '[\n{"id":1,"name":"r1"}\n]\n',
    });
    expect(receipt).toMatchObject({
      pipeline: world.id,
      state: "completed",
      counts: { read: 3, written: 3, rejected: 0, skipped: 0 },
    });
    const sha256 = createHash("sha256").update(june).digest("hex");
    expect(receipt.files[0]).toEqual({
      key: `harvest/${world.id}/a/june.csv.json`,
      records: 2,
      bytes: june.length,
      sha256,
    });
    expect(JSON.parse(await world.store.get(`state/${world.id}/receipts/${receipt.run_id}.json`))).toEqual({
      format: 1,
      ...receipt,
    });
  });

  test("a rerun takes only what is new or changed", async () => {
    const world = await newWorld(kind);
    for (const name of ["a.csv", "b.csv", "c.csv"]) await world.upload(name, csvOf(2));
    await world.run();
    expect(await world.run()).toMatchObject({
      state: "completed",
      counts: { read: 0 },
      files: [],
      notices: [{ code: "NOTHING_NEW" }],
    });

    await world.upload("a.csv", csvOf(2, "x"));
    await world.upload("b.csv", csvOf(2));
    await world.upload("d.csv", csvOf(1));
    const { files } = await world.run();
    expect(files.map(({ key }) => key.split("/").at(-1))).toEqual(["a.csv.json", "d.csv.json"]);
    expect((await world.lines()).map((line) => JSON.parse(line).name)).toEqual([
      "r1",
      "r2",
      "r1",
      "r2",
      "x1",
      "x2",
      "r1",
    ]);
  });

  test("a failed replacement leaves the earlier output", async () => {
    const world = await newWorld(kind);
    await world.upload("a.csv", csvOf(2));
    await world.run();
    const before = await world.harvest();
    for (const broken of ["", '{"not":"csv"}', gzipSync(csvOf(5000)).subarray(0, 900)]) {
      await world.upload("a.csv", broken);
      expect(await world.run()).toMatchObject({ state: "failed", counts: { read: 0 }, errors: [{ source: "a.csv" }] });
      expect([await world.harvest(), await world.store.list("staging/")]).toEqual([before, []]);
    }
  });

  test("stores other files byte for byte", async () => {
    const world = await newWorld(kind);
    const contents = { "photo.bin": randomBytes(3_000_000), "keep.gz": gzipSync("zipped"), empty: Buffer.alloc(0) };
    for (const [name, content] of Object.entries(contents)) await world.upload(name, content);
    expect((await world.run({ source: { format: "other" } })).counts.written).toBe(3);
    for (const [name, content] of Object.entries(contents)) {
      expect((await world.store.get(`harvest/${world.id}/${name}`)).equals(content)).toBe(true);
    }
  });

  test("an upload that changes while it is read fails, and lands in the next run", async () => {
    const world = await newWorld(kind);
    await world.upload("a.csv", csvOf(2));
    const store = Object.create(world.store);
    store.read = async function* (...range) {
      await world.upload("a.csv", csvOf(3));
      yield* world.store.read(...range);
    };
    expect(codes((await world.run({}, { store })).errors)).toEqual(["UPLOAD_CHANGED"]);
    expect((await world.run()).counts.written).toBe(3);
  });

  test("a name that could not be published fails before its commit", async () => {
    const world = await newWorld(kind);
    for (const name of ["a", "a.json/b", `${"x".repeat(250)}.csv`]) await world.upload(name, csvOf(1));
    const receipt = await world.run();
    expect([receipt.state, ...codes(receipt.errors)]).toEqual(["partial", "NAME_INVALID", "NAME_INVALID"]);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

test("a config change replaces the output only if it alters it, and a removed key is not used again", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  await world.run();
  expect(
    (await world.run({ max_rejects: 5, output: { format: "json" }, source: { csv: { delimiter: "," } } })).files,
  ).toEqual([]);

  await world.run({ fields: ["name"] });
  expect(await world.harvest()).toEqual({ "a.csv.json": '[\n{"name":"r1"}\n]\n' });
  await world.run({ output: { format: "jsonl" } });
  expect(await world.harvest()).toEqual({ "a.csv.jsonl": '{"id":1,"name":"r1"}\n' });
  await world.run();
  expect(names(await world.harvest())).toEqual(["a.csv.g2.json"]);
  await world.upload("a.csv", csvOf(2));
  await world.run();
  expect(names(await world.harvest())).toEqual(["a.csv.g2.json"]);
});

test.each([
  ["json", "none"],
  ["json", "gzip"],
  ["jsonl", "gzip"],
])("%s output with compression %s reads back, full or empty", async (format, compression) => {
  const world = await newWorld();
  await world.upload("big.csv", csvOf(100_000));
  await world.upload("none.csv", csvOf(0));
  const { files } = await world.run({ output: { format, compression } });
  const [big, none] = await Promise.all(
    files.map(async ({ key }) =>
      String((compression === "gzip" ? gunzipSync : Buffer.from)(await world.store.get(key))),
    ),
  );

  const records =
    format === "json"
      ? JSON.parse(big)
      : big
          .trimEnd()
          .split("\n")
          .map((line) => JSON.parse(line));
  expect([records.length, records.at(-1), none]).toEqual([
    100_000,
    { id: 100_000, name: "r100000" },
    format === "json" ? "[]\n" : "",
  ]);
  expect((await world.lines()).join()).toBe(records.map((record) => JSON.stringify(record)).join());
});

test("a file of another type fails by name, and the others go on", async () => {
  const world = await newWorld();
  await world.upload("good.csv", csvOf(2));
  await world.upload("page.csv", "<!DOCTYPE html><html><body>Sign in</body></html>");
  const receipt = await world.run();
  expect(receipt).toMatchObject({ state: "partial", counts: { read: 2, written: 2 } });
  expect(receipt.errors).toMatchObject([
    { code: "FORMAT_MISMATCH", source: "page.csv", message: "page.csv: it is an HTML page, not csv" },
  ]);
});

test("no files is nothing new, and the notice says where it looked", async () => {
  const world = await newWorld();
  const where = `There are no files under upload/${world.id}/ in ${world.env.HARVESTER_STORE}`;
  expect(await world.run()).toMatchObject({
    state: "completed",
    notices: [{ code: "NOTHING_NEW", message: expect.stringContaining(where) }],
  });
});

test("external-api reads the stored JSON files", async () => {
  const world = await newWorld();
  await world.upload("push-1.json", '{"items":[{"id":9007199254740993,"x":1}]}');
  await world.run({ source: { type: "external-api", format: undefined, records_path: "items" }, fields: ["id"] });
  expect(await world.lines()).toEqual(['{"id":9007199254740993}']);
});

test("local files and folders are uploaded, and the same content is not uploaded twice", async () => {
  const world = await newWorld();
  const folder = scratchFolder();
  scratchFile("2026/june.csv", csvOf(1), folder);
  scratchFile(".DS_Store", "\0\0\0\0", folder);
  const files = [folder, scratchFile("june.csv", csvOf(2))];
  await world.run({}, { files });
  const uploads = await world.store.list("upload/");
  expect(names(await world.harvest())).toEqual(["2026/june.csv.json", "june.csv.json"]);

  await world.run({}, { files });
  expect(await world.store.list("upload/")).toEqual(uploads);
  await expect(world.run({}, { files: [...files, scratchFile("june.csv", "")] })).rejects.toMatchObject({
    code: "FILE_NAME_CLASH",
  });
});

test("small files share commits, and a receipt's lists stop at 1,000", async () => {
  const world = await newWorld();
  for (let i = 0; i < 1005; i++) await world.upload(`${i}.csv`, csvOf(1));
  const receipt = await world.run({}, { clock: { now: () => new Date(0) } });
  expect([receipt.files.length, receipt.totals.files, receipt.counts.written]).toEqual([1000, 1005, 1005]);
  expect(await verify(world.store, world.id)).toMatchObject({ commits: 6, files: 1005, problems: [] });
});

test("a cancel keeps the files that were complete", async () => {
  const world = await newWorld();
  for (const name of ["a.csv", "b.csv"]) await world.upload(name, csvOf(2));
  const cancel = new AbortController();
  const store = gatedStore(world.settings, (step) => void (/^before stage .*2$/.test(step) && cancel.abort()));
  expect(await world.run({}, { store, signal: cancel.signal })).toMatchObject({
    state: "cancelled",
    counts: { written: 2 },
    errors: [],
  });
  expect(names(await world.harvest())).toEqual(["a.csv.json"]);
});

test("types carry forward from run to run, until the reading settings change", async () => {
  const world = await newWorld();
  await world.upload("1.csv", "zip,kwh\n00420,-\n00517,2\n");
  await world.run();
  await world.upload("2.csv", "KWH, Zip\n3,17\n");
  await world.run();
  expect((await world.lines()).at(-1)).toBe('{"zip":"17","kwh":"3"}');

  await world.run({ source: { csv: { null_values: ["-"] } } });
  expect(await world.lines()).toEqual([
    '{"zip":"00420","kwh":null}',
    '{"zip":"00517","kwh":2}',
    '{"zip":"17","kwh":3}',
  ]);
});

test("an upload that is only touched keeps its output, whatever was learned since", async () => {
  const world = await newWorld();
  await world.upload("1.csv", "d,v\n01/02/2026,1\n");
  await world.upload("2.csv", "d,v\n13/01/2026,2\n");
  await world.run();
  await world.upload("1.csv", "d,v\n01/02/2026,1\n");
  expect((await world.run()).files).toEqual([]);
});

test("correcting a pipeline's only file restores its column's type", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "qty\n5\noops\n4\n");
  await world.run();
  await world.upload("a.csv", "qty\n5\n");
  await world.run();
  expect(await world.lines()).toEqual(['{"qty":5}']);
});

test("a file that fails teaches nothing", async () => {
  const world = await newWorld();
  await world.upload("1.csv", "n,v\nword,a\nx,y,z\n");
  await world.upload("2.csv", "n,v\n7,b\n");
  await world.run({ max_rejects: 0 });
  expect(await world.lines()).toEqual(['{"n":7,"v":"b"}']);
});

test("a copied file is replaced once it is read as records, even if its bytes stay the same", async () => {
  const world = await newWorld();
  await world.upload("a.jsonl", '{"id":1}\n{"id":2}\n');
  await world.run({ source: { format: "other" } });
  expect((await world.run({ source: { format: "json" }, output: { format: "jsonl" } })).counts.written).toBe(2);
  expect([names(await world.harvest()), await world.lines()]).toEqual([["a.jsonl.jsonl"], ['{"id":1}', '{"id":2}']]);
});
