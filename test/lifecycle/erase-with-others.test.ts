import { expect, test } from "vitest";
import { runOperation } from "../../src/pipeline/operations.js";
import { apiWorld } from "../support/api.js";
import { ANNA, erase, expectOnlyIn, keysHolding, storedIds } from "../support/erasing.js";
import { newWorld } from "../support/world.js";

const DAY_MS = 86_400_000;

/** An API that is read by `mail`, from `initial` on. */
async function peopleApi(initial, mails) {
  const records = mails.map((mail, i) => ({ id: i + 1, mail }));
  const world = await apiWorld(({ query }) => records.filter(({ mail }) => mail >= query.from));
  const source = { incremental: { cursor_path: "mail", cursor_format: "text", param: "from", initial } };
  const { settings, clock } = world;
  return {
    ...world,
    records,
    run: (rest) => world.run(source, { key: ["id"], ...rest }),
    operate: (operation, rest) =>
      runOperation(world.id, operation, { settings, clock, config: world.config(source, { key: ["id"], ...rest }) }),
  };
}

test("neither a back-fill nor a rebuild brings a value back, though the range starts at it", async () => {
  const world = await peopleApi("m", ["al@example.org", ANNA, "bob@example.org", "tim@example.org", "zoe@example.org"]);
  await world.run();
  await world.operate({ type: "backfill", from: ANNA });
  await erase(world, "mail", [ANNA, "zoe@example.org"]);
  await expectOnlyIn(world, ANNA, []);

  expect(await world.operate({ type: "rebuild" })).toMatchObject({ errors: [], counts: { written: 2 } });
  expect(await world.operate({ type: "backfill", from: "a" })).toMatchObject({ errors: [], counts: { written: 1 } });
  expect(await storedIds(world)).toEqual([3, 4, 1]);
  await expectOnlyIn(world, ANNA, []);
  await expectOnlyIn(world, "zoe@example.org", []);
});

test("a rewritten file expires when its original would have", async () => {
  const world = await peopleApi("a", ["al@example.org", ANNA]);
  const retention = { max_age: "10d" };
  await world.run({ retention });
  world.clock.time += 6 * DAY_MS;
  world.records.push({ id: 3, mail: "bob@example.org" });
  await world.run({ retention });
  await erase(world, "mail", [ANNA]);
  world.clock.time += 6 * DAY_MS;
  await world.run({ retention });
  expect(await storedIds(world)).toEqual([3]);
  await world.operate({ type: "rebuild" }, { retention });
  expect(await storedIds(world)).toEqual([3]);
  await expectOnlyIn(world, ANNA, []);
});

test("removing the named upload leaves the value nowhere, and a purge forgets it", async () => {
  const world = await newWorld();
  const operate = (operation) => runOperation(world.id, operation, { settings: world.settings });
  const upload = () => world.upload("a.csv", `id,mail\n1,${ANNA}\n2,bob@example.org\n`);
  await upload();
  await world.run();
  const { erased } = await erase(world, "mail", [ANNA]);
  await operate({ type: "remove", names: erased.uploads });
  await expectOnlyIn(world, ANNA, []);

  await operate({ type: "purge" });
  expect(await keysHolding(world, "/erasures/")).toEqual([]);
  await upload();
  await world.run();
  expect(await storedIds(world)).toEqual([1, 2]);
});
