import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { HarvesterError } from "../../src/lib/problem.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { borrowErasures } from "../../src/spark/lent-erasures.js";
import { Keyring } from "../../src/storage/keyring.js";
import { apiServer } from "../support/api.js";
import { until } from "../support/cli.js";
import { localCluster, twice } from "../support/cluster.js";
import { ANNA, erase, keysHolding } from "../support/erasing.js";
import { codes, csvOf, newWorld } from "../support/world.js";
import {
  configOf,
  csvOfRows,
  jsonLinesOfRows,
  lines,
  onBothEngines,
  QUOTED_AND_RETYPED,
  resultOf,
  SAMPLES,
  STEPS,
} from "./comparing.js";

/** Gives the result that both engines have, and Spark's orders. */
async function onBoth(format, files, changes, clusterOptions) {
  let cluster;
  const openWorld = async () => {
    const world = await newWorld();
    cluster = localCluster(world.settings, clusterOptions);
    return { world, options: { cluster } };
  };
  return { ...(await onBothEngines(openWorld, format, files, changes)), orders: cluster.orders };
}

const conversionsOf = (orders, name) => orders.filter(({ kind, file }) => kind === "convert" && file.name === name);
const noticeCodes = ({ notices }) => notices.map((notice) => notice.split(" ")[0]);
const pendingEntries = async (world) => (await world.log()).filter(({ type }) => type === "pending");
const untilAborted = (signal) => sleep(60_000, undefined, { signal });

test("the engine spark says what it lacks", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(1));
  expect((await world.run(configOf("spark", "csv"))).errors).toMatchObject([
    { code: "SETTING_MISSING", hint: expect.stringContaining("HARVESTER_SPARK_URL") },
  ]);
});

test("with a cluster and a folder store, the hint names only the store", async () => {
  const world = await newWorld("folder", { HARVESTER_SPARK_URL: "sc://127.0.0.1:15002" });
  await world.uploadLarge("a.csv", csvOf(1));
  const { errors } = await world.run(configOf("spark", "csv"));
  expect(errors).toMatchObject([{ code: "SETTING_MISSING", hint: expect.stringContaining("HARVESTER_STORE") }]);
  expect(errors[0].hint).not.toContain("HARVESTER_SPARK_URL");
});

test.each(Object.keys(SAMPLES))("%s with steps, when every task runs twice at once", async (format) => {
  const [files, source] = SAMPLES[format];
  const result = await onBoth(format, files, { ...STEPS, source }, { around: twice });
  expect(result).toMatchObject({ state: "partial", errors: [] });
  expect(noticeCodes(result)).toEqual(expect.arrayContaining(["FIELD_NOT_FOUND", "TRANSFORM_GIVES_NOTHING"]));
  for (const name of Object.keys(files).filter((each) => each.includes("large")))
    expect(conversionsOf(result.orders, name).length).toBeGreaterThan(1);
});

test("a quoted line break across a range's edge, and a late value that retypes a column", async () => {
  const result = await onBoth("csv", { "a.csv": QUOTED_AND_RETYPED });
  expect(JSON.parse(result.lines[1]).code).toBe("1");
  expect(result.orders.length).toBeGreaterThan(2);
});

test("a retry takes the rejects of a file's ranges", async () => {
  const world = await newWorld();
  const cluster = localCluster(world.settings);
  await world.uploadLarge("a.csv", csvOfRows(5000));
  const { counts } = await world.run(configOf("spark", "csv", { contract: STEPS.contract }), { cluster });
  const retried = await retryRejects(world.config(configOf("spark", "csv")), { settings: world.settings });
  expect([counts.rejected, retried.counts.written]).toEqual([24, 19]);
  expect((await world.rejects()).map(({ position }) => position.line)).toEqual([901, 1801, 2701, 3601, 4501]);
});

test("a file over a megabyte is hashed by a task", async () => {
  const files = { "a.csv": csvOf(90_000), "b.csv": csvOf(90_000) };
  const result = await onBoth("csv", files, { output: { part_size: "1MB" } });
  expect(noticeCodes(result)).toEqual(["DUPLICATE_UPLOAD"]);
  expect(result.orders.filter(({ kind }) => kind === "hash")).toHaveLength(2);
});

const lateOnly = lines(
  4000,
  (i) => `${JSON.stringify({ id: i, pad: "x".repeat(20), ...(i === 3990 && { late: [1, 2] }) })}\n`,
);

test.each([
  [{ fields: ["late"] }, []],
  [{ fields: ["id", "lat"] }, ["FIELD_NOT_FOUND"]],
  [{ fields: ["nothing"] }, ["FIELDS_NOT_FOUND"]],
  [{ explode: "late" }, []],
  [{ explode: "lat" }, ["LIST_NOT_FOUND"]],
  [{ filter: "late[0] > 0" }, []],
  [{ filter: "nothing" }, ["FILTER_GIVES_NOTHING"]],
  [{ transform: '{"id": id, "late": late}' }, []],
  [{ source: { columns: { late: { type: "string" }, lat: { type: "string" } } } }, ["COLUMN_NOT_FOUND"]],
])("the steps judge the whole file, of which one range has a path: %j", async (changes, told) => {
  const result = await onBoth("json", { "a.jsonl": lateOnly }, changes);
  expect([...noticeCodes(result), ...codes(result.errors)]).toEqual(told);
});

test.each([
  [5, "partial"],
  [4, "failed"],
])("max_rejects of %i counts over all ranges", async (max_rejects, state) => {
  const result = await onBoth("json", { "a.jsonl": jsonLinesOfRows(5000) }, { max_rejects });
  expect(result.state).toBe(state);
});

test.each([
  ["30%", "partial"],
  ["20%", "failed"],
])("after a flood of rejects, later ranges are only counted: max_rejects %s", async (max_rejects, state) => {
  const flood = lines(400_000, (i) => `{"id":${100_000 + i}}\n`);
  const changes = {
    max_rejects,
    filter: "id < 202000 or id % 100 = 0",
    contract: { properties: { id: { minimum: 202_000 } } },
  };
  let turn = Promise.resolve();
  const around = (_order, attempt) => (turn = turn.then(attempt));
  const output = { part_size: "80KB" };
  const result = await onBoth("json", { "a.jsonl": flood }, { ...changes, output }, { around, slots: 1 });
  expect(result.state).toBe(state);
  const counted = (when) => result.orders.filter(({ onlyCounts }) => onlyCounts === when).length;
  expect(counted("always")).toBeGreaterThan(0);
  expect(counted("never")).toBe(state === "partial" ? counted("always") : 0);
});

test("a file's own fault is the same error, and the other files land", async () => {
  const result = await onBoth("csv", { "a.csv": csvOf(3), "b.csv": '{"id": 1}', "c.csv": csvOf(4) });
  expect([codes(result.errors), result.counts.written]).toEqual([["FORMAT_MISMATCH"], 7]);
});

test("files of one shape are converted once each, side by side within a bound", async () => {
  const files = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`${100 + i}.csv`, csvOf(5, `f${i}-`)]));
  const running = { now: 0, most: 0 };
  async function around(_order, attempt) {
    running.most = Math.max(running.most, ++running.now);
    await sleep(20);
    return attempt().finally(() => running.now--);
  }
  const { orders } = await onBoth("csv", files, {}, { around, slots: 4 });
  expect([orders.length, running.most]).toEqual([40, 9]);
});

test("files that change the inferred schema give what they give in turn", async () => {
  const files = {
    "1.csv": "id,day,amount\n1,01/02/2026,5\n",
    "2.csv": "id,day,amount\n2,03/04/2026,6\n",
    "3.csv": "ID,day,amount,note\n3,13/04/2026,unknown,x\n",
    "4.csv": "id,amount,day\n4,7,05/06/2026\n",
    "5.csv": "id,day,amount\n5,07/08/2026,8\n",
  };
  expect(noticeCodes(await onBoth("csv", files))).toContain("DRIFT_NEW_COLUMN");
});

test.each(["cancel", "outage"])(
  "after its %s, the next run does only the unfinished tasks of each file",
  async (stop) => {
    const files = {
      "a.jsonl": jsonLinesOfRows(10),
      "b.jsonl": jsonLinesOfRows(4000),
      "c.jsonl": jsonLinesOfRows(3000),
    };
    const world = await newWorld();
    for (const [name, content] of Object.entries(files)) await world.uploadLarge(name, content);
    const [cancel, down] = [new AbortController(), new AbortController()];
    const finished = [];
    const first = localCluster(world.settings, {
      async around({ file, range }, attempt, signal) {
        if (range?.start === 0) {
          await untilAborted(AbortSignal.any([signal, down.signal])).catch(() => undefined);
          throw new HarvesterError("SPARK_FAILED", "the cluster is down", "");
        }
        const report = await attempt();
        finished.push([file.name, range?.start].join());
        return report;
      },
    });
    const progress = [];
    const onProgress = ({ bytes_done }) => progress.push(bytes_done);
    const running = world.run(configOf("spark", "json"), { cluster: first, signal: cancel.signal, onProgress });
    await until(async () => (await pendingEntries(world)).some(({ source }) => source === "c.jsonl"));
    (stop === "cancel" ? cancel : down).abort();
    expect(await running).toMatchObject({
      state: stop === "cancel" ? "cancelled" : "partial",
      counts: { written: 10 },
    });
    expect(progress.at(-1)).toBeGreaterThan(files["b.jsonl"].length / 2);
    expect((await pendingEntries(world)).length).toBeLessThan(finished.length - 1);

    // The second file's commit comes while the third one's tasks are only pending.
    const stopAgain = new AbortController();
    const second = localCluster(world.settings, {
      around: ({ file }, attempt, signal) => (file?.name === "c.jsonl" ? untilAborted(signal) : attempt()),
    });
    const runningAgain = world.run(configOf("spark", "json"), { cluster: second, signal: stopAgain.signal });
    await until(async () => (await world.log()).some(({ releases }) => releases?.includes("b.jsonl")));
    stopAgain.abort();
    await runningAgain;
    const third = localCluster(world.settings);
    const result = await resultOf(world, await world.run(configOf("spark", "json"), { cluster: third }));

    const redone = [...second.orders, ...third.orders].filter(({ kind }) => kind === "convert");
    expect(new Set(redone.map(({ file, range }) => `${file.name} ${range.start}`))).toEqual(
      new Set(["b.jsonl 0", "c.jsonl 0"]),
    );
    const { lines: records, rejects } = await onBoth("json", files);
    expect(result).toMatchObject({ lines: records, rejects });
  },
);

test("what an attempt stages after its run has ended is swept by the next claim", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(5));
  const cluster = localCluster(world.settings);
  await world.run(configOf("spark", "csv"), { cluster });
  await cluster.run(cluster.orders[0], new AbortController().signal);
  expect(await world.store.list("staging/")).toHaveLength(1);
  const result = await resultOf(world, await world.run(configOf("spark", "csv"), { cluster }));
  expect(result.lines).toHaveLength(5);
});

test("an upload that changes before its task reads it fails, and is taken by the next run", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(5));
  const around = (_order, attempt) => world.uploadLarge("a.csv", csvOf(7)).then(attempt);
  const run = (options) => world.run(configOf("spark", "csv"), { cluster: localCluster(world.settings, options) });
  expect(codes((await run({ around })).errors)).toEqual(["UPLOAD_CHANGED"]);
  expect((await run()).counts.written).toBe(7);
});

test("tasks skip erased values, and their orders do not hold them", async () => {
  const world = await newWorld();
  const cluster = localCluster(world.settings);
  await world.uploadLarge("a.csv", "id,email\n1,bo@example.org\n");
  await world.run(configOf("spark", "csv"), { cluster });
  await erase(world, "email", [ANNA]);
  const row = (i) => `${i},${i % 1000 === 5 ? ANNA : `user${i}@example.org`}${i === 3005 ? ",extra" : ""}\n`;
  await world.uploadLarge("b.csv", `id,email\n${lines(4000, row)}`);
  const { counts } = await resultOf(world, await world.run(configOf("spark", "csv"), { cluster }));
  expect(counts).toEqual({ read: 4000, written: 3996, rejected: 0, skipped: 4 });
  expect(await keysHolding(world, ANNA)).toEqual([`upload/${world.id}/b.csv`]);
  expect(JSON.stringify(cluster.orders)).not.toContain(ANNA);
});

test("what tasks are lent for erased values opens nothing else in the store", async () => {
  const world = await newWorld();
  const executors = localCluster(world.settings);
  let lent;
  const run = async (order, signal) => {
    if (order.erasures) lent = await borrowErasures(world.store, order.erasures);
    return executors.run(order, signal);
  };
  await world.uploadLarge("a.csv", "id,email\n1,bo@example.org\n");
  await world.run(configOf("spark", "csv"), { cluster: executors });
  await erase(world, "email", [ANNA]);
  await world.uploadLarge("b.csv", `id,email\n2,${ANNA}\n`);
  await world.run(configOf("spark", "csv"), { cluster: { ...executors, run } });
  const storedConfig = (await Keyring.open(world.store, world.settings)).encrypt("a credential");
  expect(lent.values.isIn(ANNA)).toBe(true);
  expect(Keyring.ofKey(lent.list.key).tryDecrypt(storedConfig)).toBeUndefined();
});

test("enrich stays local, with a notice", async () => {
  const world = await newWorld();
  const cluster = localCluster(world.settings);
  const { url } = await apiServer(() => ({ ok: true }));
  await world.uploadLarge("a.csv", csvOfRows(2));
  const receipt = await world.run(configOf("spark", "csv", { enrich: { url, into: "more" } }), { cluster });
  expect([codes(receipt.notices), receipt.counts.written, cluster.orders]).toEqual([["SPARK_NOT_USED"], 2, []]);
});
