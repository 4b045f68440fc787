import { expect, test } from "vitest";
import { localCluster } from "../support/cluster.js";
import { crashAtEveryWrite } from "../support/faults.js";
import { namesUnder } from "../support/removal.js";
import {
  filesWorld,
  lines,
  PARQUET,
  readFolders,
  rewrittenFilesIn,
  snapshotOf,
  streamWorld,
  typesOf,
} from "../support/widening.js";
import { codes, hoursLater, newWorld, onBothStores } from "../support/world.js";

const LONG = `1.${"3".repeat(45)}`;
/** Each record needs wider types than those before it. */
const STEPS = [
  ['{"id":1,"n":9007199254740993,"o":{"a":1}}', { n: "int64" }],
  ['{"id":2,"n":0.1}', { n: "decimal(38,18)" }],
  ['{"id":3,"n":0.1234567890123456789012}', { n: "decimal(38,22)" }],
  [`{"id":4,"n":${LONG}}`, { n: "json" }],
  ['{"id":5,"late":2.5}', { late: "decimal(38,18)" }],
  ['{"id":6,"o":{"b":[7]}}', { o: "struct" }],
  ['{"id":7,"n":"n/a"}', { n: "mixed" }],
];
const ROWS = [
  { id: "1", n: "9007199254740993", o: { a: "1" } },
  { id: "2", n: "0.1" },
  { id: "3", n: "0.1234567890123456789012" },
  { id: "4", n: LONG },
  { id: "5", late: "2.5" },
  { id: "6", o: { b: ["7"] } },
  { id: "7", n: "n/a" },
];
const both = (rows) => ({ pyarrow: rows, duckdb: rows });
const messagesOf = ({ notices }, code) => notices.filter((one) => one.code === code).map(({ message }) => message);

test("pyarrow and DuckDB get every digit and column of the whole folder after each widening", async () => {
  const stream = await streamWorld();
  const files = await filesWorld();
  const folders = [];
  for (const [i, [record, types]] of STEPS.entries()) {
    // Later uploads come first by name.
    for (const [world, receipt] of [
      [stream, await stream.poll([record])],
      [files, await files.harvest({ [`${i === 1 ? "_" : ""}${9 - i}.json`]: [record] })],
    ]) {
      expect(receipt).toMatchObject({ state: "completed", counts: { read: 1, written: 1 }, files: [{ records: 1 }] });
      expect(await typesOf(world)).toMatchObject(types);
      expect(await world.lines()).toEqual(STEPS.slice(0, i + 1).map(([line]) => line));
      folders.push(snapshotOf(world));
    }
  }
  expect(await readFolders(folders)).toEqual(folders.map((_, i) => both(ROWS.slice(0, (i >> 1) + 1))));
});

onBothStores("a widening", (kind) => {
  test("says what it did and why, once, and names the batch by its own commit", async () => {
    const world = await streamWorld({ kind });
    await world.poll(['{"id":1,"n":1,"t":1}']);
    await world.poll(['{"id":2,"n":2,"t":2}']);
    const events = [];
    const progress = [];
    const options = { onEvent: (event) => events.push(event), onProgress: (now) => progress.push(now) };
    const receipt = await world.poll(['{"id":3,"n":0.5,"t":"x","b":true}'], {}, options);
    expect(messagesOf(receipt, "COLUMNS_WIDENED")).toEqual([
      expect.stringMatching(/"n" goes from int64 to decimal\(38,18\); "t" .* to text; "b" is new.* 2 earlier files/),
    ]);
    expect(messagesOf(receipt, "KEPT_AS_TEXT")).toEqual([
      'The column "t" is stored as text, since it holds numbers and strings.',
    ]);
    expect(progress.some(({ source, records }) => source.includes("widening") && records === 2)).toBe(true);
    const ready = events.filter(({ type }) => type.endsWith("file.ready")).map(({ data }) => data);
    expect(ready.map(({ reason }) => reason)).toEqual(["compacted", "compacted", undefined]);
    expect(Number(/(\d+)\.parquet$/.exec(ready[2].key)[1])).toBe(ready[2].commit);

    expect(codes((await world.poll(['{"id":4,"n":4,"t":4,"b":false}'])).notices)).toEqual([]);
    expect(await typesOf(world)).toEqual({ id: "int64", n: "decimal(38,18)", t: "mixed", b: "boolean" });
    expect(await rewrittenFilesIn(world)).toBe(2);
  });
});

test.each([
  ["a stream", streamWorld, (world, id, record, options) => world.poll([record], {}, options)],
  ["uploads", filesWorld, (world, id, record, options) => world.harvest({ [`${id % 3}.json`]: [record] }, {}, options)],
])("after a crash at any write of a widening of %s, readers lose nothing", async (_, newCase, add) => {
  const records = ['{"id":1,"n":1,"o":{"a":1}}', '{"id":2,"n":2}', '{"id":3,"n":0.5,"o":{"b":2},"c":3}'];
  const rows = [
    { id: "1", n: "1", o: { a: "1" } },
    { id: "2", n: "2" },
    { id: "3", n: "0.5", o: { b: "2" }, c: "3" },
  ];
  const folders = [];
  let finished = 0;
  await crashAtEveryWrite(async (dying) => {
    const world = await newCase();
    for (const id of [1, 2]) await add(world, id, records[id - 1]);
    await add(world, 3, records[2], { store: dying(world) }).catch(() => undefined);
    folders.push(snapshotOf(world));
    const isCommitted =
      (await world.log()).flatMap(({ changes = [] }) => changes).filter((one) => !one.reason).length > 2;
    const options = { clock: hoursLater(1) };
    const receipt = await (world.poll?.([], {}, options) ?? world.harvest({}, {}, options));
    finished += messagesOf(receipt, "COLUMNS_WIDENED").filter((message) => message.includes("finished")).length;
    await typesOf(world);
    if (world.poll && !isCommitted) await add(world, 3, records[2], options);
    expect(await world.lines()).toEqual(records);
    expect(await typesOf(world)).toMatchObject({ n: "decimal(38,18)", c: "int64" });
    expect(await rewrittenFilesIn(world)).toBe(2);
  });
  expect(finished).toBeGreaterThan(0);
  for (const read of await readFolders(folders))
    expect(read).toEqual(both(rows.slice(0, Math.max(2, read.duckdb.length))));
});

test("uploads that each add a column are not all rewritten for each", async () => {
  const world = await newWorld();
  const count = 40;
  // Each large file has a commit of its own.
  for (let i = 0; i < count; i++) await world.uploadLarge(`${i}.json`, lines(`{"id":${i},"c${i}":1}`));
  const receipt = await world.run({ ...PARQUET, source: { type: "very-large-file", format: "json" } });
  expect(receipt).toMatchObject({ state: "completed", counts: { written: count } });
  expect(Object.keys(await typesOf(world))).toHaveLength(count + 1);
  expect(await rewrittenFilesIn(world)).toBeLessThan(2 * count);
});

test("many files are rewritten in bounded commits, and a cancelled widening is finished by the next run", async () => {
  const world = await filesWorld();
  const count = 210;
  await world.harvest(Object.fromEntries(Array.from({ length: count }, (_, i) => [`${i}.json`, [`{"id":${i}}`]])));
  const cancel = new AbortController();
  const onProgress = ({ source, records }) => source.includes("widening") && records > 200 && cancel.abort();
  const cancelled = await world.harvest({ "wide.json": ['{"id":0.5}'] }, {}, { signal: cancel.signal, onProgress });
  expect(cancelled).toMatchObject({ state: "cancelled", errors: [], counts: { written: 0 } });
  expect(await rewrittenFilesIn(world)).toBe(200);

  expect(await world.harvest({})).toMatchObject({ state: "completed", counts: { written: 1 } });
  expect(await typesOf(world)).toEqual({ id: "decimal(38,18)" });
  expect(await rewrittenFilesIn(world)).toBe(count);
});

test.each([
  ["parts", "local", {}],
  ["Spark's tasks", "spark", {}],
  ["partitions on Spark", "spark", { partition_by: [{ name: "odd", path: "parity" }] }],
])("%s of one file get one set of types, and a repeat of the file is known", async (_, engine, output) => {
  const world = await newWorld();
  const records = Array.from({ length: 3000 }, (_, id) => `{"id":${id},"parity":${id % 2},"n":${id * 7919}}`);
  records.push('{"id":3000,"parity":0,"n":0.25,"last":true}');
  const config = {
    source: { type: "very-large-file", format: "json", engine },
    output: { format: "parquet", part_size: "10KB", ...output },
  };
  const run = () => world.run(config, { cluster: localCluster(world.settings) });
  await world.uploadLarge("a.jsonl", lines(...records));
  expect(await run()).toMatchObject({ state: "completed", counts: { written: 3001 } });
  expect((await namesUnder(world, `harvest/${world.id}/`)).length).toBeGreaterThan(1);
  expect(await typesOf(world)).toMatchObject({ n: "decimal(38,18)", last: "boolean" });

  await world.uploadLarge("b.jsonl", lines('{"id":"x","parity":1}'));
  await run();
  expect(await typesOf(world)).toMatchObject({ id: "mixed" });
  await world.uploadLarge("a.jsonl", lines(...records));
  expect(await run()).toMatchObject({ state: "completed", counts: { written: 0 }, files: [] });
  expect((await world.lines()).slice(0, -1).sort()).toEqual(records.sort());
});
