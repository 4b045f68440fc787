import { expect, test } from "vitest";
import { verify } from "../../../src/inspect/verify.js";
import { StoreError } from "../../../src/lib/problem.js";
import { gatedStore } from "../../support/faults.js";
import { codes, hoursLater, newWorld, onBothStores } from "../../support/world.js";

const OLD = { "a.csv": "id,v\n1,old\n2,old,extra\n", "b.csv": "id,v\n3,old\n" };
const NEW = { "a.csv": "id,v\n1,new\n2,new\n", "c/d.csv": "id,v\n4,new\n5,new,extra\n" };
const array = (...records) => `[\n${records.map((record) => JSON.stringify(record)).join(",\n")}\n]\n`;
const BEFORE = { "a.csv.json": array({ id: 1, v: "old" }), "b.csv.json": array({ id: 3, v: "old" }) };
const AFTER = {
  ...BEFORE,
  "a.csv.json": array({ id: 1, v: "new" }, { id: 2, v: "new" }),
  "c/d.csv.json": array({ id: 4, v: "new" }),
};

/** The next run overwrites one file, adds one, removes one file of rejects and adds another. */
async function worldWithWorkDue(kind) {
  const world = await newWorld(kind);
  for (const [name, content] of Object.entries(OLD)) await world.upload(name, content);
  await world.run();
  for (const [name, content] of Object.entries(NEW)) await world.upload(name, content);
  return world;
}

/** Runs until the numbered step, from where every write does what `stop` does. */
function runUntil(world, step, stop, options = {}) {
  const reached = deferred();
  let steps = 0;
  const store = gatedStore(world.settings, async (name) => {
    if (steps++ < step) return;
    reached.resolve(name);
    await stop();
  });
  const receipt = world.run({}, { store, ...options });
  return { receipt, stoppedAt: Promise.race([reached.promise, receipt.then(() => undefined)]) };
}

function deferred() {
  let resolve;
  return { promise: new Promise((settle) => (resolve = settle)), resolve };
}

const die = () => Promise.reject(new StoreError("CRASH", "the process is dead", ""));

async function expectSettled(world, harvest, written) {
  expect(await world.harvest()).toEqual(harvest);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
  expect(await world.store.list(`staging/${world.id}/`)).toEqual([]);
  const log = await world.log();
  const runsOf = (type) =>
    log
      .filter((entry) => entry.type === type)
      .map(({ run_id }) => run_id)
      .sort();
  expect(runsOf("finish")).toEqual(runsOf("claim"));
  const receipts = log.filter(({ type }) => type === "finish").map(({ receipt }) => receipt);
  if (written) expect(receipts.reduce((sum, { counts }) => sum + counts.written, 0)).toBe(written);
}

async function expectWhole(world, step) {
  for (const [name, content] of Object.entries(await world.harvest()))
    expect([BEFORE[name], AFTER[name]], step).toContain(content);
}

onBothStores("the commit protocol", (kind) => {
  // Each write is two steps. A crash after one leaves the store as a crash before the next does, so slow MinIO skips those.
  const stride = kind === "folder" ? 1 : 2;

  test("a crash at any step leaves whole files, and a rerun leaves each record once", async () => {
    const steps = [];
    for (;;) {
      const world = await worldWithWorkDue(kind);
      const { receipt, stoppedAt } = runUntil(world, stride * steps.length, die);
      await receipt;
      if (!(await stoppedAt)) break;
      steps.push(await stoppedAt);
      await expectWhole(world, steps.at(-1));

      await world.run({}, { clock: hoursLater(1) });
      await expectSettled(world, AFTER, 5);
    }
    const expected =
      kind === "folder"
        ? ["create", "stage", "promote", "remove"]
        : ["create", "startUpload", "copyPart", "completeUpload"];
    for (const operation of expected) expect(steps.join("\n")).toContain(` ${operation} `);
  });

  test("so does a second crash, at any step of the recovery", async () => {
    let crashes = 0;
    for (; ; crashes++) {
      const world = await worldWithWorkDue(kind);
      const store = gatedStore(world.settings, async () => {
        if ((await world.log()).filter(({ type }) => type === "commit").length > 1) await die();
      });
      await world.run({}, { store });
      expect(await world.harvest()).toEqual(BEFORE);

      const second = runUntil(world, stride * crashes, die, { clock: hoursLater(1) });
      await second.receipt;
      if (!(await second.stoppedAt)) break;
      await expectWhole(world, await second.stoppedAt);
      await world.run({}, { clock: hoursLater(2) });
      await expectSettled(world, AFTER, 5);
    }
    expect(crashes).toBeGreaterThan(10);
  });

  test("a run paused at any step changes nothing when it wakes after a takeover", async () => {
    const outcomes = new Set();
    for (let step = 0; ; step++) {
      const world = await worldWithWorkDue(kind);
      const wake = deferred();
      const paused = runUntil(world, step, () => wake.promise);
      if (!(await paused.stoppedAt)) break;
      const hadClaim = (await world.log()).length > 3;

      // The successor overwrites the keys that the sleeper may copy to, and brings back rejects that it may delete.
      await world.run({}, { clock: hoursLater(1) });
      await world.upload("a.csv", "id,v\n1,last\n2,last,extra\n");
      await world.upload("c/d.csv", "id,v\n4,last\n");
      await world.run({}, { clock: hoursLater(1) });
      const state = async () => [await world.harvest(), await world.contents(`rejected/${world.id}/`)];
      const [before, entries] = [await state(), (await world.log()).length];

      wake.resolve();
      const receipt = await paused.receipt;
      outcomes.add(codes(receipt.errors)[0]);
      expect(await state(), await paused.stoppedAt).toEqual(before);
      if (hadClaim) expect(await world.log()).toHaveLength(entries);
      await world.run({}, { clock: hoursLater(2) });
      await expectSettled(world, {
        ...BEFORE,
        "a.csv.json": array({ id: 1, v: "last" }),
        "c/d.csv.json": array({ id: 4, v: "last" }),
      });
    }
    expect([...outcomes].sort()).toEqual(["RUN_DISPLACED", undefined]);
  });

  test("of runs started together, one commits", async () => {
    const world = await worldWithWorkDue(kind);
    const othersEnded = deferred();
    const store = gatedStore(world.settings, (name) =>
      name.includes("config.json") ? othersEnded.promise : undefined,
    );
    let ended = 0;
    const receipts = await Promise.all(
      [1, 2, 3, 4].map(() => world.run({}, { store }).finally(() => ++ended === 3 && othersEnded.resolve())),
    );

    expect(receipts.flatMap(({ errors }) => codes(errors))).toEqual([
      "PIPELINE_BUSY",
      "PIPELINE_BUSY",
      "PIPELINE_BUSY",
    ]);
    expect(receipts.map(({ counts }) => counts.written).sort()).toEqual([0, 0, 0, 3]);
    await expectSettled(world, AFTER, 5);
  });
});
