import pMap from "p-map";
import { expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { within } from "../../src/lib/clock.js";
import { apiWorld, rows } from "../support/api.js";
import { start as startCli } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld } from "../support/documents.js";
import { tableWorld } from "../support/events.js";
import { tcpProxy } from "../support/faults.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { sftpWorld } from "../support/sftp.js";
import { csvOf, newWorld, serverSettings, withServers } from "../support/world.js";

/** Less than the clients' own time-outs, which would end the run too. */
const HUNG_MS = 19_000;
const KAFKA = `kafka://${serverSettings.HARVESTER_KAFKA_BROKERS}`;

/** For each of the first turns of its talk, a run whose server falls silent there, and which is cancelled then. */
async function expectCancelsAt(turns, serverUrl, start, expected = "cancelled") {
  const outcomeAt = async (turn) => {
    const [proxy, stop] = [await tcpProxy(serverUrl, serverUrl === KAFKA), new AbortController()];
    const cancelled = new Promise((resolve) => stop.signal.addEventListener("abort", resolve));
    let seen = 0;
    proxy.onTurn = () => ++seen === turn && (proxy.stall(), stop.abort());
    const running = start(new URL(proxy.url), `p${turn}`, { signal: stop.signal });
    await Promise.race([cancelled, running]);
    const { state, errors } = await within(HUNG_MS, running).catch(() => ({ state: "hung", errors: [] }));
    proxy.close();
    return [state, ...errors.map(({ code }) => code)].join();
  };
  // An SSH server turns away the tenth of those who are signing in.
  const outcomes = await pMap(upTo(turns, 1), outcomeAt, { concurrency: 8 });
  expect(outcomes).toEqual(Array(turns).fill(expected));
}

const settingsWith = (world, more) => ({ settings: readSettings({ ...world.env, ...more }) });

test("a cancel ends a run whose API is silent", async () => {
  const world = await apiWorld(() => rows(2));
  await expectCancelsAt(2, world.url, ({ href }, id, options) => world.run({ url: href }, { id }, options));
});

withServers(["postgres"], "a cancel", () => {
  test("ends a run whose database is silent", async () => {
    const world = await tableWorld();
    await expectCancelsAt(16, world.url, ({ href }, id, options) =>
      world.run({ url: href, mode: "polling", interval: "10ms" }, { id }, options),
    );
  });
});

withServers(["sftp"], "a cancel", () => {
  test("ends a run whose SFTP server is silent", async () => {
    const world = await sftpWorld();
    world.put("a.csv", csvOf(2));
    await expectCancelsAt(32, `sftp://127.0.0.1:${serverSettings.TEST_SFTP_PORT}`, ({ port }, id, options) =>
      world.run({ port: Number(port), mode: "polling", interval: "10ms" }, options, { id }),
    );
  });
});

withServers(["kafka"], "a cancel", () => {
  test("ends a run whose topic is silent", async () => {
    const world = await topicWorld();
    await world.produce(numbered(2));
    await expectCancelsAt(24, KAFKA, ({ host }, id, options) =>
      world.run(
        { until: undefined },
        { id },
        { ...options, ...settingsWith(world, { HARVESTER_KAFKA_BROKERS: host }) },
      ),
    );
  });

  test("ends a process whose target is silent", async () => {
    const { topic } = await topicWorld();
    const start = async ({ host }, _id, { signal }) => {
      const world = await newWorld("folder", { HARVESTER_KAFKA_BROKERS: host });
      await world.upload("a.csv", csvOf(2));
      const { child, done } = startCli(
        ["run", world.configFile({ publish: [{ type: "kafka", topic }] }), "--json"],
        world.env,
      );
      signal.addEventListener("abort", () => child.kill());
      return JSON.parse((await done).stdout);
    };
    // All of its data has landed by then.
    await expectCancelsAt(4, KAFKA, start, "completed");
  });
});

withServers(DOCUMENT_SERVERS, "a cancel", () => {
  test.each([
    ["HARVESTER_TIKA_URL", 4],
    ["HARVESTER_MONGO_URL", 16],
    ["HARVESTER_ELASTICSEARCH_URL", 4],
  ])("ends a run whose server at %s is silent", async (setting, turns) => {
    await expectCancelsAt(turns, serverSettings[setting], async ({ port }, _id, options) => {
      const world = await documentWorld();
      await world.add({ "a.txt": "word" });
      const url = Object.assign(new URL(world.env[setting]), { port });
      return world.run({}, { ...options, ...settingsWith(world, { [setting]: url.href }) });
    });
  });
});

withServers([...DOCUMENT_SERVERS, "kafka"], "a cancel", () => {
  test("ends a run on documents whose Kafka is silent", async () => {
    await expectCancelsAt(8, KAFKA, async ({ host }, _id, options) => {
      const world = await documentWorld({ env: { HARVESTER_KAFKA_BROKERS: host } });
      await world.add({ "a.txt": "word" });
      return world.run({}, options);
    });
  });
});
