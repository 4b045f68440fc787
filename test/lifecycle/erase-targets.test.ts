import { expect, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { replay } from "../../src/publish/replay.js";
import { apiWorld } from "../support/api.js";
import { ANNA, erase, expectOnlyIn, jsonLines, keysHolding } from "../support/erasing.js";
import { rabbitExchange } from "../support/events.js";
import { crashAtEveryWrite, tcpProxy } from "../support/faults.js";
import { hoursLater, newWorld, withServers } from "../support/world.js";

const people = (...ids) => ids.map((id) => ({ id: Math.abs(id), mail: id < 0 ? ANNA : `p${id}@example.org` }));

/** A target that can be set down. `received` gives the record's id and the event's number, and empties the queue. */
async function newTarget(name) {
  const rabbit = await rabbitExchange(name);
  const proxy = await tcpProxy(rabbit.url);
  const settingsOf = (world) =>
    readSettings({ ...world.env, HARVESTER_RABBITMQ_URL: proxy.url, HARVESTER_FEEDBACK_WAIT: "0s" });
  const events = async () => (await rabbit.received()).splice(0);
  const received = async () =>
    (await events()).map(({ body, headers }) => `${JSON.parse(body).id} as ${headers.event_id.split("-")[1]}`);
  return { target: rabbit.target, proxy, settingsOf, events, received };
}

withServers(["rabbitmq"], "targets and erased records", () => {
  test("a replay sends the rest under their first ids, and a run sends nothing again", async () => {
    let records = people(1, -2, 3, 4, -5);
    const world = await apiWorld(() => records);
    const { target, settingsOf, events } = await newTarget(world.id);
    const settings = settingsOf(world);
    const rest = { publish: [{ ...target, routing_key: "id = 5 ? $error(mail) : 'ok'" }] };
    await world.run({}, rest, { settings });
    const first = await events();
    expect((await keysHolding(world, ANNA)).join()).toContain("/targets/");

    expect((await erase(world, "mail", [ANNA])).erased).toMatchObject({ records: 2, targets: ["rabbitmq:events"] });
    await erase(world, "id", ["3"]);
    await expectOnlyIn(world, ANNA, []);
    records = [];
    await world.run({}, rest, { settings });
    expect(await events()).toEqual([]);
    const context = { settings, store: world.store, signal: new AbortController().signal, notify: () => undefined };
    await replay(world.config({}, rest), { since: "2020-01-01" }, context);
    expect(await events()).toEqual([first[0], first[3]]);
  });

  test("a lagging target gets every other record of every version once, also after a crash", async () => {
    const { target, proxy, settingsOf, received } = await newTarget((await newWorld()).id);
    await crashAtEveryWrite(async (dying) => {
      const world = await newWorld();
      const run = async (records, options) => {
        await world.upload("a.jsonl", jsonLines(...records));
        const config = { source: { format: "json" }, publish: [target], output: { compression: "gzip" } };
        return world.run(config, { settings: settingsOf(world), broker: QUIET, ...options });
      };
      proxy.down = true;
      await run(people(-1, 2, -3));
      await run(people(4, -5, 6, -7));
      await erase(world, "mail", [ANNA], { store: dying(world) }).catch(() => undefined);
      const later = { clock: hoursLater(1), store: world.store };
      expect((await erase(world, "mail", [ANNA], later)).erased.targets).toEqual([]);
      await expectOnlyIn(world, ANNA, ["a.jsonl"]);

      // This keeps a copy of the rewritten file.
      await run(people(-8, 9), later);
      proxy.down = false;
      await run(people(-8, 9), later);
      expect(await received()).toEqual(["2 as 2", "4 as 1", "6 as 3", "9 as 1"]);
      expect((await statusOf(world.store, world.id)).targets).toMatchObject([{ sent: 4, backlog: 0 }]);
      await expectOnlyIn(world, ANNA, ["a.jsonl"]);
    }, 4);
  });
});

/** Takes the feedback, so that no run waits for the broker that is down. */
const QUIET = { publish: () => Promise.resolve(), reached: true };
