import { describe, expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { harvester, until } from "../support/cli.js";
import { kafkaEvents } from "../support/events.js";
import { tcpProxy } from "../support/faults.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { codes, csvOf, newWorld, serverSettings, withServers } from "../support/world.js";

/** Another address of the test broker, which advertises itself. It is `up`, `down`, or accepts and stays `silent`. */
async function broker(state = "up") {
  const proxy = await tcpProxy(`kafka://${serverSettings.HARVESTER_KAFKA_BROKERS}`, true);
  proxy.down = state === "down";
  if (state === "silent") proxy.stall();
  return Object.assign(proxy, { address: `127.0.0.1:${proxy.port}` });
}

async function listOf(...states) {
  const brokers = await Promise.all(states.map((state) => broker(state)));
  return brokers.map(({ address }) => address).join();
}

withServers(["kafka"], "a list of brokers", () => {
  describe.each([
    ["one that is down", ["down", "up"]],
    ["six that are down", [...Array(6).fill("down"), "up"]],
    ["one that accepts and never answers", ["silent", "up"]],
  ])("that starts with %s", (_, states) => {
    test("serves a topic, its group's offsets and doctor", async () => {
      const world = await topicWorld({ env: { HARVESTER_KAFKA_BROKERS: await listOf(...states) } });
      await world.produce(numbered(3));
      expect(await world.run()).toMatchObject({ state: "completed", notices: [], counts: { written: 3 } });
      expect(await world.groupOffsets()).toEqual([3]);
      expect(await harvester(["doctor"], world.env)).toMatchObject({
        status: 0,
        stdout: expect.stringMatching(/ok +kafka/),
      });
    });

    test("serves a target", async () => {
      const { topic } = await topicWorld();
      const world = await newWorld("folder", { HARVESTER_KAFKA_BROKERS: await listOf(...states) });
      await world.upload("a.csv", csvOf(2));
      expect(await world.run({ publish: [{ type: "kafka", topic }] })).toMatchObject({ state: "completed" });
      expect(await kafkaEvents(topic)).toHaveLength(2);
    });
  });

  test("keeps a topic going while each broker in turn is away", async () => {
    const brokers = [await broker(), await broker()];
    const world = await topicWorld({ env: { HARVESTER_KAFKA_BROKERS: brokers.map(({ address }) => address).join() } });
    const run = await world.follow({ flush: { max_age: "50ms" } });
    for (const [turn, away] of brokers.entries()) {
      away.down = true;
      away.cut();
      await world.produce(numbered(2, 2 * turn));
      await until(async () => (await world.groupOffsets())[0] === 2 * (turn + 1), "the group's offset");
      away.down = false;
    }
    await run.stop();
    expect(await world.numbers()).toEqual(upTo(4));
  });

  test("fails the run if none answers", async () => {
    const world = await topicWorld();
    const settings = readSettings({ ...world.env, HARVESTER_KAFKA_BROKERS: await listOf("down", "down") });
    expect(await world.run({}, {}, { settings })).toMatchObject({
      state: "failed",
      errors: [{ code: "KAFKA_UNREACHABLE" }],
    });
  });

  test("of a tenant leads to no broker that the address rules refuse", async () => {
    const world = await topicWorld();
    await world.produce(numbered(1));
    const [down, up] = [await broker("down"), await broker()];
    let wasReached = false;
    up.onTurn = () => (wasReached = true);
    // A name passes validation, and is checked when it is dialled.
    const source = { type: "external-kafka", brokers: [down.address, `localhost:${up.port}`] };
    const allowing = (...hosts) =>
      world.run(source, {}, { settings: readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS: hosts.join() }) });

    expect(codes((await allowing(down.address)).errors)).toEqual(["ADDRESS_REFUSED"]);
    expect(wasReached).toBe(false);
    expect(await allowing(...source.brokers, up.address)).toMatchObject({ counts: { written: 1 } });
  });
});
