import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test, vi } from "vitest";
import * as textBlocks from "../../src/formats/blocks/text-blocks.js";
import { verify } from "../../src/inspect/verify.js";
import * as output from "../../src/outputs/output.js";
import { RejectFile } from "../../src/outputs/staging.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { runSession } from "../../src/run/session.js";
import { noCounts } from "../../src/schema/stored/receipt.js";
import * as applySteps from "../../src/steps/apply-steps.js";
import { Pool } from "../../src/workers/pool.js";
import { apiWorld, rows } from "../support/api.js";
import { tableWorld } from "../support/events.js";
import { numbered, topicWorld } from "../support/kafka.js";
import { codes, csvOf, newWorld, withServers } from "../support/world.js";

// Each test breaks Harvester on purpose, and expects it to notice and to store nothing.

const ROWS = 600;
const SMALL_BLOCKS = { tuning: { blockBytes: 500 } };

/** Passes the items on, less the first that `isLost` picks. */
function losing(isLost) {
  let hasLost = false;
  return async function* (items) {
    for await (const item of items) {
      if (!hasLost && isLost(item)) hasLost = true;
      else yield item;
    }
  };
}

const FAULTS = {
  "between the reader and the steps"() {
    const { compileSteps } = applySteps;
    const lose = losing(({ count }) => count > 0);
    vi.spyOn(applySteps, "compileSteps").mockImplementation((...args) => {
      const steps = compileSteps(...args);
      return (blocks, reading) => steps(lose(blocks), reading);
    });
  },
  "in the writer"() {
    const { stageLines } = output;
    const lose = losing((lines) => lines.length > 0);
    vi.spyOn(output, "stageLines").mockImplementation((stage, lines, form) => stageLines(stage, lose(lines), form));
  },
};

/** The run fails by name and stores nothing. With the fault gone, the next one stores every record. */
async function expectCaught(world, run, message) {
  const broken = await run();
  vi.restoreAllMocks();
  expect(broken).toMatchObject({
    counts: noCounts(),
    errors: [{ code: "RECORDS_UNACCOUNTED", message: expect.stringMatching(message) }],
  });
  expect(await world.harvest()).toEqual({});
  expect(await run()).toMatchObject({ state: "completed", counts: { read: ROWS, written: ROWS } });
  expect(await verify(world.store, world.id)).toMatchObject({ records: ROWS, problems: [] });
}

const FILES = {
  CSV: [{ format: "csv" }, csvOf(ROWS)],
  "JSON Lines": [{ format: "json" }, `${rows(ROWS).map(JSON.stringify).join("\n")}\n`],
  "a JSON array": [{ format: "json" }, JSON.stringify(rows(ROWS))],
  XML: [{ format: "xml", records_path: "l.r" }, `<l>${"<r><v>1</v></r>".repeat(ROWS)}</l>`],
  Parquet: [
    { format: "parquet" },
    Buffer.from(
      parquetWriteBuffer({ columnData: [{ name: "id", data: rows(ROWS).map(({ id }) => id) }], rowGroupSize: 100 }),
    ),
  ],
};

async function fileWorld(kind, { type = "file", ...rest } = {}) {
  const world = await newWorld();
  const [source, content] = FILES[kind];
  await world.upload("f", content);
  return [world, (options) => world.run({ source: { type, ...source }, ...rest }, { ...SMALL_BLOCKS, ...options })];
}

describe.each(Object.entries(FAULTS))("a block that is lost %s", (_, inject) => {
  const IMBALANCE = /600 were read, but \d+ written/;

  test.each(Object.keys(FILES))("is caught in %s", async (kind) => {
    const [world, run] = await fileWorld(kind);
    inject();
    await expectCaught(world, run, IMBALANCE);
  });

  test("is caught in a file of gzipped parts", async () => {
    const output = { part_size: "2KB", compression: "gzip" };
    const [world, run] = await fileWorld("CSV", { type: "very-large-file", output });
    inject();
    await expectCaught(world, run, IMBALANCE);
  });

  test("is caught in an API's pages, and the cursor stays", async () => {
    const world = await apiWorld(({ query }) => (query.page > 30 || query.since ? [] : rows(20, 20 * query.page)));
    const source = { pagination: { type: "page" }, incremental: { cursor_path: "id", param: "since" } };
    inject();
    await expectCaught(world, () => world.run(source), IMBALANCE);
  });

  withServers(["kafka"], "of a topic", () => {
    test("is caught, and the offsets stay", async () => {
      const world = await topicWorld();
      await world.produce(numbered(ROWS));
      inject();
      await expectCaught(world, () => world.run(), IMBALANCE);
    });
  });

  withServers(["postgres"], "of a table", () => {
    test("is caught, and the cursor stays", async () => {
      const world = await tableWorld();
      await world.sql(`INSERT INTO t SELECT n, n FROM generate_series(1, ${ROWS}) n`);
      inject();
      await expectCaught(world, () => world.run(), IMBALANCE);
    });
  });
});

test("a block that is lost in a retry's writer leaves the rejects as they were", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(100));
  await world.run({ contract: { properties: { id: { minimum: 6 } } } });
  const before = await world.rejects();
  FAULTS["in the writer"]();

  expect((await retryRejects(world.config(), { settings: world.settings })).errors).toMatchObject([
    { code: "RECORDS_UNACCOUNTED", message: expect.stringContaining("5 were read, but 0 written") },
  ]);
  expect(before).toHaveLength(5);
  expect(await world.rejects()).toEqual(before);
});

describe("inside the reader", () => {
  test.each([
    ["CSV", "a middle", ({ place }) => place.offset > 1000],
    ["CSV", "the last", ({ lines }) => lines.includes('"id":600')],
    ["JSON Lines", "the first", () => true],
    ["JSON Lines", "the last", ({ lines }) => lines.includes('"id":600')],
  ])("%s that loses %s block before it is counted has a gap", async (kind, _, isLost) => {
    const [world, run] = await fileWorld(kind);
    const { convertText } = textBlocks;
    const lose = losing(isLost);
    vi.spyOn(textBlocks, "convertText").mockImplementation((...args) => lose(convertText(...args)));
    await expectCaught(world, run, /bytes \d+ to \d+ are missing/);
  });

  test.each(["CSV", "JSON Lines", "Parquet"])("%s whose thread gives back no records is caught", async (kind) => {
    const [world, run] = await fileWorld(kind);
    const convert = Pool.prototype.run;
    let blocks = 0;
    vi.spyOn(Pool.prototype, "run").mockImplementation(async function (...args) {
      const outcome = await convert.apply(this, args);
      if (++blocks !== 5) return outcome;
      return { result: { ...outcome.result, count: 0 }, lines: outcome.lines.subarray(0, 0) };
    });
    await expectCaught(world, run, /600 were read/);
  });

  test("an upload of which the store gives too few bytes is caught", async () => {
    const [world, run] = await fileWorld("JSON Lines");
    const read = world.store.read.bind(world.store);
    vi.spyOn(world.store, "read").mockImplementation((object) => read(object, '{"id":1}\n'.length));
    await expectCaught(world, () => run({ store: world.store }), /the store gave \d+ of the \d+ bytes/);
  });
});

test("rejects that are lost on their way to the store are caught", async () => {
  const world = await newWorld();
  await world.upload("a.csv", `${csvOf(100)}1,2,3\n`);
  vi.spyOn(RejectFile.prototype, "add").mockResolvedValue();
  expect((await world.run()).errors).toMatchObject([
    { code: "RECORDS_UNACCOUNTED", message: expect.stringContaining("101 were read, but 100 written, 0 rejected") },
  ]);
});

test("the log takes no commit that is out of balance, whoever built it", async () => {
  const world = await newWorld();
  const source = { name: "a", files: [], rejects: [] };
  const change = { feed: "append", source, files: [], rejects: [], replaces: [], counts: { ...noCounts(), read: 1 } };
  const receipt = await runSession(world.id, { settings: world.settings }, ({ batch }) =>
    batch.commitAlone({ changes: [change] }),
  );
  expect(codes(receipt.errors)).toEqual(["RECORDS_UNACCOUNTED"]);
  expect((await world.log()).map(({ type }) => type)).toEqual(["claim", "finish"]);
});

test.each([
  ["an array", { format: "json" }, "files"],
  ["gzipped lines", { format: "jsonl", compression: "gzip" }, "files"],
  ["rejects", {}, "rejects"],
])("verify counts the records of %s against the log", async (_, form, list) => {
  const world = await newWorld();
  await world.upload("a.csv", `${csvOf(30)}1,2,3\n`);
  await world.run({ output: form });
  expect((await verify(world.store, world.id)).problems).toEqual([]);

  const [, commit] = await world.log();
  const file = commit.changes[0].source[list][0];
  const held = file.records;
  file.records += 2;
  await world.store.put(`state/${world.id}/log/000000000002.json`, [Buffer.from(JSON.stringify(commit))]);
  expect((await verify(world.store, world.id)).problems).toMatchObject([
    { code: "COUNT_DIFFERS", message: expect.stringMatching(`holds ${held} records?, and the log says ${held + 2}`) },
  ]);
});

test("verify names a gzipped file that was changed", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(30));
  const [{ key }] = (await world.run({ output: { compression: "gzip" } })).files;
  await world.store.put(key, [(await world.store.get(key)).fill(0, 20, 40)]);
  expect((await verify(world.store, world.id)).problems).toMatchObject([
    { code: "FILE_DIFFERS", message: expect.stringContaining(key) },
  ]);
});
