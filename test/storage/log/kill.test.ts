import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { verify } from "../../../src/inspect/verify.js";
import { keys } from "../../../src/storage/keys.js";
import { harvester, SLOW_STORE, start, until } from "../../support/cli.js";
import { csvOf, newWorld, onBothStores, seededRandom } from "../../support/world.js";

const FILES = 15;
const ROWS = 300;
const claims = async (world) => (await world.log()).filter(({ type }) => type === "claim").length;

onBothStores("real processes", (kind) => {
  test("kill -9 at random moments never shows part of a file, and a rerun leaves each record once", async () => {
    const world = await newWorld(kind);
    const config = world.configFile();
    const random = seededRandom(20_260_613);
    const tag = (round, file) => `round${round}file${file}row`;
    const uploadAll = async (round) => {
      for (let file = 0; file < FILES; file++) await world.upload(`f${file}.csv`, csvOf(ROWS, tag(round, file)));
    };
    // An undisturbed run tells how long the work takes here, so that the kills fall all over it.
    await uploadAll(0);
    const { started_at, finished_at } = JSON.parse((await harvester(["run", config, "--json"], world.env)).stdout);
    const duration = Date.parse(finished_at) - Date.parse(started_at);

    let [killed, round] = [0, 0];
    while (killed < 10) {
      await uploadAll(++round);
      const claim = keys.entry(world.id, (await world.store.list(`state/${world.id}/log/`)).length + 1);
      const { child, done } = start(["run", config], world.env);
      await until(() => world.store.stat(claim), "the claim");
      await sleep(random() * duration);
      child.kill("SIGKILL");
      if ((await done).signal) killed++;
      for (const content of Object.values(await world.harvest())) {
        const names = JSON.parse(content).map(({ name }) => name.replace(/\d+$/, ""));
        expect([names.length, new Set(names).size]).toEqual([ROWS, 1]);
      }
    }

    expect((await harvester(["run", config], world.env)).status).toBe(0);
    const names = (await world.lines()).map((line) => JSON.parse(line).name);
    const expected = Array.from(
      { length: FILES * ROWS },
      (_, i) => `${tag(round, i % FILES)}${Math.floor(i / FILES) + 1}`,
    );
    expect(names.sort()).toEqual(expected.sort());
    expect((await verify(world.store, world.id)).problems).toEqual([]);
    expect(await world.store.list("staging/")).toEqual([]);
    expect((await world.log()).filter(({ type }) => type === "finish")).toHaveLength(await claims(world));
  });

  test("a stopped process that wakes after a takeover commits nothing", async () => {
    const world = await newWorld(kind, { HARVESTER_LEASE: "1s" });
    await world.upload("a.csv", csvOf(100_000));
    const config = world.configFile();
    const sleeper = start(["run", config, "--json"], world.env, SLOW_STORE);
    await until(async () => (await claims(world)) === 1, "the claim");
    sleeper.child.kill("SIGSTOP");

    await until(async () => (await harvester(["run", config], world.env)).status === 0, "the takeover");
    const log = await world.log();
    sleeper.child.kill("SIGCONT");
    const { status, stdout } = await sleeper.done;

    expect([status, JSON.parse(stdout).errors[0].code]).toEqual([1, "RUN_DISPLACED"]);
    expect(await world.log()).toEqual(log);
    expect(await verify(world.store, world.id)).toMatchObject({ records: 100_000, commits: 1, problems: [] });
  });

  test.each(["SIGINT", "SIGTERM"])("%s ends a run as cancelled, with nothing half-written", async (signal) => {
    const world = await newWorld(kind);
    await world.upload("big.csv", csvOf(300_000));
    const { child, done } = start(["run", world.configFile(), "--json"], world.env, SLOW_STORE);
    await until(async () => (await claims(world)) === 1, "the claim");
    child.kill(signal);
    const { status, stdout } = await done;

    expect([status, JSON.parse(stdout).state]).toEqual([130, "cancelled"]);
    expect([await world.harvest(), await world.store.list("staging/")]).toEqual([{}, []]);
    expect((await world.log()).at(-1).receipt.state).toBe("cancelled");
  });
});
