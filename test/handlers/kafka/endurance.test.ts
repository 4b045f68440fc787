import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { linesOf } from "../../../src/formats/ascii.js";
import { statusOf } from "../../../src/inspect/status.js";
import { verify } from "../../../src/inspect/verify.js";
import { currentRecords } from "../../../src/outputs/read-stored.js";
import { start, until } from "../../support/cli.js";
import { tcpProxy } from "../../support/faults.js";
import { numbered, topicWorld, upTo } from "../../support/kafka.js";
import { ownServers, seededRandom, withServers } from "../../support/world.js";

const [PARTITIONS, ROUNDS, SHARE] = [6, 8, 20_834];

withServers(["kafka", "minio"], "a million messages on six partitions", () => {
  test("are each stored once and in order, through kills, a broker restart and a store outage", async () => {
    const services = await ownServers("kafka");
    const world = await topicWorld({
      kind: "minio",
      partitions: PARTITIONS,
      brokers: services.settings().HARVESTER_KAFKA_BROKERS,
    });
    const minio = await tcpProxy(world.env.HARVESTER_MINIO_URL);
    const file = world.configFile(
      { until: undefined, flush: { max_bytes: "300KB", max_age: "200ms" } },
      { output: { format: "jsonl" } },
    );
    const begin = () => start(["run", file], { ...world.env, HARVESTER_MINIO_URL: minio.url });
    const stored = () =>
      statusOf(world.store, world.id).then(
        ({ records }) => records,
        () => 0,
      );
    const random = seededRandom(Number(process.env.SEED ?? 1));

    async function produce(half) {
      for (const partition of upTo(PARTITIONS))
        await world.produce(
          numbered(SHARE / 2, (half * SHARE) / 2),
          "-p",
          String(partition),
          "-X",
          "enable.idempotence=true",
        );
    }

    let run = begin();
    for (let round = 0; round < ROUNDS; round++) {
      const before = await stored();
      await produce(2 * round);
      await until(async () => (await stored()) > before, "more records");
      if (round === 2) {
        await services.down("kafka");
        await services.up("kafka");
      }
      if (round === 5) minio.cut((minio.down = true));
      await produce(2 * round + 1);
      if (round === 5) await sleep(3000).then(() => (minio.down = false));
      // The same process must get past the restart and the outage.
      if (round === 2 || round === 5)
        await until(async () => (await stored()) > (round + 0.5) * SHARE * PARTITIONS, "records from after the fault");
      await sleep(300 * random());
      run.child.kill("SIGKILL");
      expect((await run.done).signal).toBe("SIGKILL");
      run = begin();
    }
    await until(async () => (await stored()) >= PARTITIONS * ROUNDS * SHARE, "all records");
    run.child.kill("SIGTERM");
    await run.done;

    const next = Array(PARTITIONS).fill(0);
    for await (const lines of currentRecords(world.store, world.id)) {
      for (const line of linesOf(lines)) {
        const { n, _kafka } = JSON.parse(line);
        if (n !== next[_kafka.partition]++ || _kafka.offset !== n) expect.unreachable(line);
      }
    }
    expect(next).toEqual(Array(PARTITIONS).fill(ROUNDS * SHARE));
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});
