import { expect, test } from "vitest";
import { replay } from "../../src/publish/replay.js";
import { targetPositions } from "../../src/storage/log/target-positions.js";
import { erase, jsonLines } from "../support/erasing.js";
import { kafkaEvents } from "../support/events.js";
import { topicWorld, upTo } from "../support/kafka.js";
import { runPipeline } from "../../src/index.js";
import { withServers } from "../support/world.js";

withServers(["kafka"], "a target of records in partitions", () => {
  test.each(["json", "parquet"])(
    "gets them in the source's order from %s, also after a stop and an erase",
    async (format) => {
      const world = await topicWorld();
      const { id, settings, store, topic } = world;
      const config = {
        id,
        source: { type: "file", format: "json" },
        output: { format, lineage: true, partition_by: [{ name: "site", path: "site" }] },
        publish: [{ type: "kafka", topic, key: "meter" }],
      };
      await world.upload(
        "a.json",
        jsonLines(...upTo(1400).map((n) => ({ n, meter: n % 5, site: `s${n % 3}`, late: n === 1399 || undefined }))),
      );
      // As Parquet, the staged parts are then widened to this file's column too.
      await world.upload("b.json", jsonLines({ n: 1400, meter: 0, site: "s0", more: 0.5 }));
      const stop = new AbortController();
      const stopping = Object.create(store);
      stopping.put = async (key, ...rest) => {
        await store.put(key, ...rest);
        if (key.includes("/targets/") && (await targetPositions(store, id))[0].sent > 0) stop.abort();
      };
      await runPipeline(config, { settings, store: stopping, signal: stop.signal });
      const received = async () => (await kafkaEvents(topic)).map(({ body }) => JSON.parse(body).n);
      expect(await received()).toEqual(upTo(500));

      await erase(world, "n", ["3", "700"]);
      await runPipeline(config, { settings });
      const expected = upTo(1401).filter((n) => n !== 700);
      expect(await received()).toEqual(expected);
      expect(await targetPositions(store, id)).toMatchObject([{ passed: 1401, sent: 1400 }]);

      await replay(
        config,
        { since: "2020-01-01" },
        { settings, store, signal: new AbortController().signal, notify() {} },
      );
      expect((await received()).slice(1400)).toEqual(expected.filter((n) => n !== 3));
    },
  );
});
