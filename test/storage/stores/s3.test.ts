import { expect, onTestFinished, test } from "vitest";
import { readSettings } from "../../../src/index.js";
import { openStore } from "../../../src/storage/stores/open-store.js";
import { httpProxy } from "../../support/faults.js";
import { csvOf, newWorld, withServers } from "../../support/world.js";

const LARGE = { source: { type: "very-large-file" } };

/** Settings for the world's store behind a proxy, and the requests that have passed it. */
async function watched(world, choose = () => undefined) {
  const requests = [];
  const proxy = await httpProxy(world.env.HARVESTER_MINIO_URL, (request) => {
    requests.push(`${request.method} ${request.url}`);
    return choose(request);
  });
  return { requests, settings: readSettings({ ...world.env, HARVESTER_MINIO_URL: proxy.url }) };
}

withServers(["minio"], "a bucket's region", () => {
  test("is asked for once in a run", async () => {
    const world = await newWorld("minio");
    await world.uploadLarge("a.csv", csvOf(3));
    const { requests, settings } = await watched(world);
    expect(await world.run(LARGE, { settings })).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(requests.filter((request) => request.endsWith("?location"))).toEqual([
      `GET /${world.id}?location`,
      `GET /harvester-${world.id}?location`,
    ]);
  });

  test("is asked for again if the bucket was missing", async () => {
    const world = await newWorld("minio");
    const store = await openStore({ ...world.settings.store, bucket: `${world.id}-later` });
    onTestFinished(() => store.close());
    expect(await store.get("a")).toBeUndefined();
    await store.prepare();
    await store.put("a", [Buffer.from("one")]);
    expect(String(await store.get("a"))).toBe("one");
  });
});
