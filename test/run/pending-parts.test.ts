import { expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { StoreError } from "../../src/lib/problem.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { rabbitExchange } from "../support/events.js";
import { gatedStore } from "../support/faults.js";
import { codes, csvOf, hoursLater, newWorld, withServers } from "../support/world.js";

const inParts = (rest = {}) => ({ source: { type: "very-large-file" }, output: { part_size: "1KB" }, ...rest });
const pendingEntries = async (world, source) =>
  (await world.log()).filter((entry) => entry.type === "pending" && entry.source === source);
const stagedKeys = (parts) => parts.map(({ staged }) => staged);
const namesIn = async (world, tag) =>
  (await world.lines()).map((line) => JSON.parse(line).name).filter((name) => name?.startsWith(tag));
const allNames = (count, tag) => Array.from({ length: count }, (_, i) => `${tag}${i + 1}`);

function dyingAfter(world, source, parts, gate = () => undefined) {
  return gatedStore(world.settings, async (step) => {
    const count = (await pendingEntries(world, source)).length;
    if (count >= parts) throw new StoreError("CRASH", "the process is dead", "");
    await gate(step, count);
  });
}

withServers(["rabbitmq"], "a very large file with a target", () => {
  test("lands whole after a target's error between two parts and then a kill", async () => {
    const world = await newWorld();
    const rabbit = await rabbitExchange(world.id);
    const settings = { ...world.settings, rabbitmqUrl: rabbit.url };
    const config = inParts({ publish: [{ ...rabbit.target, routing_key: "name" }] });
    await world.uploadLarge("a.csv", "id,name\n1,\n");
    await world.uploadLarge("b.csv", csvOf(600, "b"));

    // The target meets a.csv's event once b.csv has two parts, and b.csv goes on once the target has told of it.
    const [twoParts, refused] = [promiseWithResolve(), promiseWithResolve()];
    const store = dyingAfter(world, "b.csv", 6, async (step, parts) => {
      if (parts === 2) twoParts.resolve();
      if (step.startsWith("before stage") && parts === 2) await refused.promise;
      if (step.includes("/targets/") && Object.keys(await world.harvest()).length > 0) await twoParts.promise;
    });
    const killed = await world.run(config, { settings, store, onError: refused.resolve });
    expect(codes(killed.errors)).toContain("CRASH");

    const receipt = await world.run(config, { settings, clock: hoursLater(1) });
    expect(receipt.counts).toMatchObject({ read: 600, written: 600 });
    expect(await namesIn(world, "b")).toEqual(allNames(600, "b"));
    expect(await rabbit.received()).toHaveLength(600);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

function promiseWithResolve() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

test("each file's parts are kept through other files' parts and commits, and through a retry", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", `${csvOf(20, "a")}21,too,many\n`);
  await world.run(inParts());
  await world.uploadLarge("b.csv", csvOf(300, "b"));
  await world.uploadLarge("c.csv", csvOf(300, "c"));
  await world.uploadLarge("d.csv", csvOf(5, "d"));
  await world.run(inParts(), { only: "b.csv", store: dyingAfter(world, "b.csv", 3) });
  await world.run(inParts(), { only: "c.csv", store: dyingAfter(world, "c.csv", 2), clock: hoursLater(1) });
  await world.run(inParts(), { only: "d.csv", clock: hoursLater(2) });
  await retryRejects(world.config(inParts()), { settings: world.settings });
  const kept = [...(await pendingEntries(world, "b.csv")), ...(await pendingEntries(world, "c.csv"))];

  expect((await world.run(inParts())).counts).toMatchObject({ read: 600, written: 600 });
  const committed = (await world.log()).flatMap(({ changes = [] }) => changes.flatMap(({ files }) => files));
  expect(kept).toHaveLength(5);
  expect(stagedKeys(committed)).toEqual(expect.arrayContaining(stagedKeys(kept.flatMap(({ parts }) => parts))));
  expect(await namesIn(world, "b")).toEqual(allNames(300, "b"));
  expect(await namesIn(world, "c")).toEqual(allNames(300, "c"));
  expect(await world.store.list("staging/")).toEqual([]);
});

test.each([
  ["loses its first parts", (entries) => [{ ...entries[2], continues: false }], "300 were read, but"],
  [
    "has two parts out of order",
    ([, second, third]) => [
      { ...second, parts: third.parts },
      { ...third, parts: second.parts },
    ],
    "are missing",
  ],
])("a file whose list of parts %s is refused, and the next run converts it whole", async (_, damage, message) => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(300));
  await world.run(inParts(), { store: dyingAfter(world, "a.csv", 3) });
  const damaged = damage(await pendingEntries(world, "a.csv"));
  const entries = (await world.store.list(`state/${world.id}/log/`)).slice(-damaged.length);
  for (const [i, { key }] of entries.entries()) await world.store.put(key, [Buffer.from(JSON.stringify(damaged[i]))]);

  expect(await world.run(inParts(), { clock: hoursLater(1) })).toMatchObject({
    state: "failed",
    errors: [{ code: "RECORDS_UNACCOUNTED", message: expect.stringContaining(message) }],
  });
  expect(await world.harvest()).toEqual({});
  expect((await world.run(inParts())).state).toBe("completed");
  expect(await namesIn(world, "r")).toEqual(allNames(300, "r"));
});
