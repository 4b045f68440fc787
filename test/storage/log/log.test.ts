import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readSettings } from "../../../src/index.js";
import { verify } from "../../../src/inspect/verify.js";
import { toCheckpoint } from "../../../src/storage/log/checkpoint.js";
import { CommitLog } from "../../../src/storage/log/commit-log.js";
import { FolderStore } from "../../../src/storage/stores/folder-store.js";
import { gatedStore, httpProxy } from "../../support/faults.js";
import { codes, csvOf, newWorld, withServers } from "../../support/world.js";

test("a checkpoint equals a replay, and spares start-up the entries before it", async () => {
  const world = await newWorld();
  for (let run = 0; run < 40; run++) {
    await world.upload(`f${run % 3}.csv`, csvOf(run + 1));
    await world.run({ output: { format: run % 7 ? "json" : "jsonl" } });
  }
  const reads = [];
  const counting = Object.assign(Object.create(world.store), { get: (key) => (reads.push(key), world.store.get(key)) });
  const fromCheckpoint = (await CommitLog.open(counting, world.id)).state;
  expect(fromCheckpoint.head).toBe(120);
  expect(reads.length).toBeLessThan(15);

  const key = `state/${world.id}/checkpoint.json`;
  await world.store.put(key, [Buffer.from(String(await world.store.get(key)).replace(/"removed":\[(?=")/, '$&"x",'))]);
  expect(codes((await verify(world.store, world.id)).problems)).toEqual(["CHECKPOINT_DIFFERS"]);
  await world.store.remove(key);
  const replayed = (await CommitLog.open(world.store, world.id)).state;
  expect(toCheckpoint(replayed)).toEqual(toCheckpoint(fromCheckpoint));
});

test("every stored record has a format, and an unknown one is refused by name", async () => {
  const world = await newWorld();
  await world.upload("a.csv", "id,v\n1,a\n2,b,c\n");
  await world.run();
  const records = Object.values({ ...(await world.contents("state/")), ...(await world.contents("rejected/")) });
  expect(new Set(records.map((text) => JSON.parse(text).format))).toEqual(new Set([1, 2]));

  await world.store.put(`state/${world.id}/log/000000000004.json`, [Buffer.from('{"format":3}')]);
  expect((await world.run()).errors).toMatchObject([
    { code: "STORE_FORMAT_UNKNOWN", message: expect.stringContaining("format 3") },
  ]);
});

test("a store that ignores create-only writes is refused", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  const store = new FolderStore(world.env.HARVESTER_STORE);
  store.create = (key, body) => store.put(key, [body]).then(() => true);
  expect(codes((await world.run({}, { store })).errors)).toEqual(["STORE_UNSAFE"]);
  expect(await world.log()).toEqual([]);
});

test("a live run keeps its pipeline past the length of one lease", async () => {
  const world = await newWorld("folder", { HARVESTER_LEASE: "300ms" });
  await world.upload("a.csv", csvOf(1));
  let now = Date.now();
  const clock = { now: () => new Date(now) };
  let second;
  const store = gatedStore(world.settings, async (step) => {
    if (!step.startsWith("before stage")) return;
    now += 10_000;
    const renewed = async () =>
      Object.values(await world.contents("staging/"))
        .join()
        .includes(new Date(now + 300).toISOString());
    while (!(await renewed())) await sleep(20);
    second = await world.run({}, { clock });
  });
  expect((await world.run({}, { store, clock })).state).toBe("completed");
  expect(codes(second.errors)).toEqual(["PIPELINE_BUSY"]);
});

withServers(["minio"], "a store behind a faulty network", () => {
  async function runThrough(world, choose, changes) {
    const proxy = await httpProxy(world.env.HARVESTER_MINIO_URL, choose);
    return world.run(changes, { settings: readSettings({ ...world.env, HARVESTER_MINIO_URL: proxy.url }) });
  }

  test.each(["lose-reply", "503"])("every request that meets %s once is settled", async (fault) => {
    const world = await newWorld("minio");
    await world.upload("a.csv", csvOf(3));
    const seen = new Set();
    const receipt = await runThrough(world, ({ method, url }) => {
      const request = `${method} ${url.replace(/uploadId=[^&]*/, "")}`;
      return seen.size < seen.add(request).size ? fault : undefined;
    });

    expect(receipt).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect((await world.log()).map(({ type }) => type)).toEqual(["claim", "commit", "finish"]);
    expect(await verify(world.store, world.id)).toMatchObject({ records: 3, problems: [] });
  });

  test("a download that breaks off goes on from where it was", async () => {
    const world = await newWorld("minio");
    const content = randomBytes(200_000);
    await world.upload("blob.bin", content);
    const ranges = [];
    const cutThrice = ({ url, headers }) =>
      url.endsWith("blob.bin") && headers.range && ranges.push(headers.range) < 4 ? "cut-body" : undefined;
    await runThrough(world, cutThrice, { source: { format: "other" } });

    expect((await world.store.get(`harvest/${world.id}/blob.bin`)).equals(content)).toBe(true);
    expect(ranges).toHaveLength(4);
    expect(ranges[3]).not.toMatch(/=0-/);
  });
});
