import { createRequire } from "node:module";
import { expect, test, vi } from "vitest";
import { checkServers } from "../../src/inspect/doctor.js";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { numbered, topicWorld, upTo } from "../support/kafka.js";
import { withServers } from "../support/world.js";

const require = createRequire(import.meta.url);
const Broker = require("kafkajs/src/broker");
const ConnectionPool = require("kafkajs/src/network/connectionPool");
const { apiVersions } = Broker.prototype;
const FETCH = 1;

/** The test broker answers every Fetch version from 4 on. This makes it seem to offer only these. */
function offerFetch(minVersion, maxVersion) {
  vi.spyOn(Broker.prototype, "apiVersions").mockImplementation(async function () {
    return { ...(await apiVersions.call(this)), [FETCH]: { minVersion, maxVersion } };
  });
}

withServers(["kafka"], "a broker's Fetch versions", () => {
  test("are each read alike, without an aborted transaction", async () => {
    const world = await topicWorld({ partitions: 2 });
    await world.produce(numbered(2), "-p", "0");
    const aborted = await (await world.transactor("a"))();
    await aborted.send(['{"n":-1}']);
    await aborted.abort();
    await world.produce(numbered(2, 2), "-p", "1");
    const send = vi.spyOn(ConnectionPool.prototype, "send");
    for (const version of upTo(8, 4)) {
      offerFetch(0, version);
      send.mockClear();
      const receipt = await world.run({}, { id: `${world.id}-v${version}` });
      expect(receipt, `version ${version}`).toMatchObject({ state: "completed", counts: { written: 4 } });
      const fetches = send.mock.calls.map(([{ request }]) => request).filter(({ apiKey }) => apiKey === FETCH);
      expect(new Set(fetches.map(({ apiVersion }) => apiVersion))).toEqual(new Set([version]));
    }
  });

  test.each([
    [0, 3, "too old: it offers Fetch versions 0 to 3"],
    [12, 20, "too new: it offers Fetch versions 12 to 20"],
  ])("from %i to %i fail a run at its start, and doctor, by name", async (oldest, newest, words) => {
    const world = await topicWorld();
    offerFetch(oldest, newest);
    expect(await world.run()).toMatchObject({
      state: "failed",
      errors: [{ code: "KAFKA_VERSION_UNSUPPORTED", message: expect.stringContaining(words) }],
    });
    const checks = await checkServers(readServiceSettings(world.env));
    expect(checks.find(({ name }) => name === "kafka")).toMatchObject({
      state: "failed",
      detail: expect.stringContaining(words),
    });
  });
});
