import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { encode } from "iconv-lite";
import { expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { StoreError } from "../../src/lib/problem.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { BUCKET_NAME } from "../../src/schema/settings/settings.js";
import { bucketFor } from "../../src/schema/sources/uploads.js";
import { harvester, SLOW_STORE, start, until } from "../support/cli.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { codes, csvOf, hoursLater, newWorld, onBothStores, scratchFile, withServers } from "../support/world.js";

const large = (part_size, source = {}, rest = {}) => ({
  source: { type: "very-large-file", ...source },
  ...rest,
  output: { part_size, ...rest.output },
});
const numbers = (count) => Array.from({ length: count }, (_, i) => i + 1);
const ids = async (world) => (await world.lines()).map((line) => Number(JSON.parse(line).id));
const pendingEntries = async (world) => (await world.log()).filter(({ type }) => type === "pending");
const SMALL_BLOCKS = { tuning: { blockBytes: 2000 } };

/** A store that fails for good once this many parts are pending. */
function dyingAfter(world, parts) {
  return gatedStore(world.settings, async () => {
    if ((await pendingEntries(world)).length >= parts) throw new StoreError("CRASH", "the process is dead", "");
  });
}

async function expectClean(world) {
  expect([(await verify(world.store, world.id)).problems, await world.store.list("staging/")]).toEqual([[], []]);
}

onBothStores("a very large file", (kind) => {
  test("given on the command line needs no set-up, and lands as full parts in source order", async () => {
    const world = await newWorld(kind);
    const { status, stdout } = await harvester(
      ["run", world.configFile(large("10KB")), scratchFile("big.csv", csvOf(2000)), "--json"],
      world.env,
    );
    const { files } = JSON.parse(stdout);

    expect([status, files[0].key, files.length]).toEqual([0, `harvest/${world.id}/big.csv.part-000001.jsonl`, 6]);
    for (const { bytes } of files.slice(0, -1)) expect(10_000 - bytes).toSatisfy((room) => room >= 0 && room < 30);
    expect(Object.values(await world.harvest()).join("")).toBe(
      numbers(2000)
        .map((n) => `{"id":${n},"name":"r${n}"}\n`)
        .join(""),
    );
  });

  test("is resumed inside after kill -9, with its staged parts kept and none published early", async () => {
    const world = await newWorld(kind);
    await world.uploadLarge("big.csv", csvOf(700_000));
    const config = world.configFile(large("1MB"));
    const { child, done } = start(["run", config], world.env, SLOW_STORE);
    await until(async () => (await pendingEntries(world)).length >= 6, "six parts");
    child.kill("SIGKILL");
    await done;
    const kept = (await pendingEntries(world)).flatMap(({ parts }) => parts.map(({ staged }) => staged));
    expect(await world.harvest()).toEqual({});

    const receipt = JSON.parse((await harvester(["run", config, "--json"], world.env)).stdout);
    const { files } = (await world.log()).find(({ type }) => type === "commit").changes[0];
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 700_000 } });
    expect(files.slice(0, kept.length).map(({ staged }) => staged)).toEqual(kept);
    expect((await ids(world)).join()).toBe(numbers(700_000).join());
    await expectClean(world);
  });

  test("is there once after a crash at any step, and a reader never sees old and new parts together", async () => {
    await crashAtEveryWrite(
      async (dyingStore) => {
        const world = await newWorld(kind);
        await world.uploadLarge("a.csv", csvOf(60, "old"));
        await world.run(large("1KB"));
        await world.uploadLarge("a.csv", `${csvOf(90, "new")}1,2,3\n`);
        await world.run(large("1KB"), { store: dyingStore(world) });
        expect(
          new Set(
            Object.values(await world.harvest())
              .join()
              .match(/old|new/g),
          ).size,
        ).toBeLessThan(2);

        await world.run(large("1KB"), { clock: hoursLater(1) });
        expect([await ids(world), (await world.rejects()).length]).toEqual([numbers(90), 1]);
        expect(Object.keys(await world.harvest())[0]).toBe("a.csv.g2.part-000001.jsonl");
        await expectClean(world);
      },
      kind === "folder" ? 1 : 2,
    );
  });
});

const rows = numbers(600);
const mixedCsv = `Title\nid;text;kwh\n${rows.map((n) => (n % 70 ? `${n};"é\n${n}";${n > 300 ? "1,5" : 2}\n` : `${n};too;many;cells\n`)).join("")}Total;;9\n`;

test.each([
  ["CSV with rejects and a footer", "csv", mixedCsv],
  ["CSV whose last value changes a type", "csv", `${csvOf(600)}unknown,x\n`],
  ["CSV under a contract", "csv", csvOf(600), {}, { contract: { properties: { id: { not: { multipleOf: 50 } } } } }],
  [
    "gzipped CSV, as gzipped arrays",
    "csv",
    gzipSync(mixedCsv),
    {},
    { output: { format: "json", compression: "gzip" } },
  ],
  ["UTF-16 CSV", "csv", encode(mixedCsv, "utf16")],
  ["JSON Lines", "json", rows.map((n) => (n % 70 ? `{"id": ${n}, "pad": "xxxxxxxx"}\n` : "broken\n")).join("")],
  [
    "JSON Lines with a field that one early record has, and one that none has",
    "json",
    rows.map((n) => `{"identifier":${n}${n === 2 ? ',"rare":1' : ""}}\n`).join(""),
    {},
    { fields: ["identifier", "rare", "absent"] },
  ],
  ["a JSON array", "json", JSON.stringify(rows.map((id) => ({ id, pad: "xxxxxxxx" })))],
  ["XML", "xml", `<l>${rows.map((n) => `<r id="${n}"><v>xxxxxxxx</v></r>`).join("")}</l>`, { records_path: "l.r" }],
  [
    "Parquet",
    "parquet",
    Buffer.from(parquetWriteBuffer({ columnData: [{ name: "identifier_of_row", data: rows }], rowGroupSize: 130 })),
  ],
])("%s gives the same files when it is resumed after any part", async (_, format, content, source, rest) => {
  const config = large("3KB", { format, ...source }, rest);
  const outcomeOf = async (world, { files, counts, notices }) => [
    files.map(({ sha256 }) => sha256),
    counts,
    notices,
    await world.rejects(),
  ];
  const undisturbed = await newWorld();
  await undisturbed.uploadLarge("f", content);
  const expected = await outcomeOf(undisturbed, await undisturbed.run(config, SMALL_BLOCKS));
  const entries = (await pendingEntries(undisturbed)).length;
  expect(entries).toBeGreaterThan(2);

  for (let parts = 1; parts <= entries; parts++) {
    const world = await newWorld();
    await world.uploadLarge("f", content);
    await world.run(config, { ...SMALL_BLOCKS, store: dyingAfter(world, parts) });
    expect(await outcomeOf(world, await world.run(config, { ...SMALL_BLOCKS, clock: hoursLater(1) }))).toEqual(
      expected,
    );
    expect(await pendingEntries(world)).toHaveLength(entries);
  }
});

test.each(["\ufeff", ""])("a resumed run reads only the rest of a UTF-8 file (mark: %j)", async (mark) => {
  const world = await newWorld();
  const content = mark + csvOf(500_000, "é");
  await world.uploadLarge("a.csv", content);
  await world.run(large("1MB"), { store: dyingAfter(world, 12) });
  const starts = [];
  const store = Object.assign(Object.create(world.store), {
    read: (object, start, end) => (starts.push(start), world.store.read(object, start, end)),
  });
  await world.run(large("1MB"), { store, clock: hoursLater(1) });

  expect(starts.at(-1)).toBeGreaterThan(content.length / 2);
  expect((await ids(world)).join()).toBe(numbers(500_000).join());
});

test.each([
  ["the upload changes", (world) => world.uploadLarge("b.csv", csvOf(300, "new")), 300],
  ["the upload is removed", (world) => world.store.remove(`upload/${world.id}/b.csv`), 0],
  ["a staged part is lost", async (world) => world.store.remove((await pendingEntries(world))[0].parts[0].staged), 400],
  ["an earlier name arrives", (world) => world.uploadLarge("a0.csv", csvOf(5)), 405],
])("pending parts do no harm when %s", async (_, disturb, records) => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(1));
  await world.uploadLarge("b.csv", csvOf(400));
  await world.run(large("1KB"), { store: dyingAfter(world, 3) });
  await disturb(world);
  expect((await world.run(large("1KB"), { clock: hoursLater(1) })).counts.written).toBe(records);
  expect(await world.lines()).toHaveLength(records + 1);
  await expectClean(world);
});

test("a cancelled run's parts are kept, and a file that fails at its end lands nothing", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", `${csvOf(2000)}1,"cut sho`);
  const cancel = new AbortController();
  const store = gatedStore(
    world.settings,
    async () => void ((await pendingEntries(world)).length === 2 && cancel.abort()),
  );
  expect((await world.run(large("1KB"), { ...SMALL_BLOCKS, store, signal: cancel.signal })).state).toBe("cancelled");
  expect((await world.store.list("staging/")).length).toBeGreaterThanOrEqual(2);

  expect(codes((await world.run(large("1KB"), SMALL_BLOCKS)).errors)).toEqual(["FILE_TRUNCATED"]);
  expect([await world.harvest(), await world.store.list("staging/")]).toEqual([{}, []]);
});

test("a file with none of the fields fails also when it is resumed", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.jsonl", '{"i":3}\n'.repeat(3000));
  const config = large("1KB", { format: "json" }, { fields: ["absent"] });
  await world.run(config, { ...SMALL_BLOCKS, store: dyingAfter(world, 4) });
  expect(codes((await world.run(config, { ...SMALL_BLOCKS, clock: hoursLater(1) })).errors)).toEqual([
    "FIELDS_NOT_FOUND",
  ]);
});

test("an upload that is replaced midway is noticed", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(700_000));
  let replaced;
  const store = gatedStore(world.settings, async (step) => {
    if (step.startsWith("after stage")) await (replaced ??= world.uploadLarge("a.csv", csvOf(700_000, "x")));
  });
  expect(codes((await world.run(large("1MB"), { store })).errors)).toEqual(["UPLOAD_CHANGED"]);
  expect(await world.harvest()).toEqual({});
});

test("rejects from several parts are retried together", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(300));
  await world.run(large("1KB", {}, { contract: { properties: { id: { not: { multipleOf: 100 } } } } }), SMALL_BLOCKS);
  await retryRejects(world.config(large("1KB", {}, { contract: { properties: { id: { maximum: 250 } } } })), {
    settings: world.settings,
  });
  expect([(await ids(world)).slice(-2), await world.rejects()]).toMatchObject([[100, 200], [{ raw: "300,r300" }]]);
  await expectClean(world);
});

test("every id has a bucket name of its own", () => {
  const names = ["meters", "Meters", "a_b", "a-b", "x-", "x".repeat(100)].map((id) => bucketFor(id));
  expect([names[0], new Set(names).size, names.every((name) => BUCKET_NAME.test(name))]).toEqual([
    "harvester-meters",
    6,
    true,
  ]);
});

withServers(["minio"], "the pipeline's bucket", () => {
  test("is created on first use, and is never the store itself", async () => {
    const world = await newWorld("minio");
    const bucket = `${world.id}-in`;
    expect((await world.run(large("1MB", { bucket }))).notices).toMatchObject([
      { code: "NOTHING_NEW", message: expect.stringContaining(bucket) },
    ]);
    await world.store.bucket(bucket).put("2026/a.csv", [Buffer.from(csvOf(3))]);
    expect((await world.run(large("1MB", { bucket }))).files).toMatchObject([
      { key: `harvest/${world.id}/2026/a.csv.part-000001.jsonl` },
    ]);
    expect(codes((await world.run(large("1MB", { bucket: world.id }))).errors)).toEqual(["BUCKET_IN_USE"]);
  });
});
