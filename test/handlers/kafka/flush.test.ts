import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { apiServer, reply } from "../../support/api.js";
import { harvester, start, until } from "../../support/cli.js";
import { gatedStore } from "../../support/faults.js";
import { numbered, skippingClock, topicWorld, upTo } from "../../support/kafka.js";
import { codes, scratchFolder, withServers } from "../../support/world.js";

const MINUTE = 60_000;
const fileCount = async (world) => Object.keys(await world.harvest()).length;

withServers(["kafka"], "the buffer", () => {
  test.each([
    [{ processing: "hourly" }, 10],
    [{ processing: "daily" }, 60],
    [{ processing: "daily", flush: { max_age: "3m" } }, 3],
  ])(
    "under %j is written when its oldest message is %i minutes old, on a silent topic, and never empty",
    async (source, minutes) => {
      const [world, clock] = [await topicWorld(), skippingClock()];
      const run = await world.follow(source, {}, { clock });
      clock.skip(120 * MINUTE);
      for (const n of [0, 1]) {
        const before = run.progress.bytes_done;
        await world.produce(numbered(1, n));
        await until(() => run.progress.bytes_done > before);
        clock.skip((n === 0 ? minutes - 1 : 0) * MINUTE);
      }
      await sleep(300);
      expect(await fileCount(world)).toBe(0);
      clock.skip(MINUTE);
      await until(async () => (await world.groupOffsets())[0] === 2);
      clock.skip(120 * MINUTE);
      expect(await run.stop()).toMatchObject({ state: "cancelled", totals: { files: 1 }, counts: { written: 2 } });
    },
  );

  test("is written each time that it reaches max_bytes, also inside a batch, and through the disk", async () => {
    const world = await topicWorld();
    const padded = upTo(10_000).map((n) => JSON.stringify({ n, pad: "x".repeat(1000 - String(n).length) }));
    await world.produce(padded, "-z", "zstd", "-X", "linger.ms=500");
    const { files } = await world.run({ flush: { max_bytes: "3MB" } });
    expect(files.map(({ records }) => Math.floor(records / 100))).toEqual([29, 29, 29, 12]);
    expect(await world.numbers()).toEqual(upTo(10_000));
  });

  test("is written at end_date", async () => {
    const [world, clock] = [await topicWorld(), skippingClock()];
    const end_date = new Date(Date.now() + 5 * MINUTE).toISOString();
    await world.produce(numbered(3));
    const run = await world.follow({ end_date }, {}, { clock });
    await until(() => run.progress.lag[0] === 0);
    clock.skip(5 * MINUTE);
    expect(await run.done).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(codes((await world.run({ end_date }, {}, { clock })).notices)).toContain("END_DATE_PASSED");
  });

  test("that a crash took before end_date is read after it, and nothing later is", async () => {
    const world = await topicWorld({ partitions: 2 });
    await world.run();
    await world.produce(numbered(3), "-p", "0");
    await sleep(10);
    const end_date = new Date().toISOString();
    await sleep(10);
    for (const partition of ["0", "1"]) await world.produce(numbered(1, 9), "-p", partition);
    expect((await world.run({ end_date, until: undefined })).state).toBe("completed");
    expect(await world.numbers()).toEqual([0, 1, 2]);
  });

  test("is enriched and written after a signal", async () => {
    const [world, api] = [await topicWorld(), await apiServer(() => ({}))];
    await world.produce(numbered(3));
    const run = await world.follow({}, { enrich: { url: api.url, into: "more" } });
    expect(await run.stop()).toMatchObject({ state: "cancelled", counts: { written: 3 } });
  });

  test("is written on SIGTERM, and leaves nothing in the temporary folder", async () => {
    const [world, TMPDIR] = [await topicWorld(), scratchFolder()];
    await world.produce(numbered(300_000));
    const { child, done } = start(["run", world.configFile({ until: undefined })], { ...world.env, TMPDIR });
    let log = "";
    child.stderr.on("data", (data) => (log += data));
    await until(() => log.includes('"lag":{"0":0}'));
    expect([await fileCount(world), readdirSync(TMPDIR)]).toEqual([0, []]);
    child.kill("SIGTERM");
    expect((await done).status).toBe(130);
    expect([(await world.lines()).length, await world.groupOffsets()]).toEqual([300_000, [300_000]]);
  });

  test("that cannot spill fails the run by name, and loses nothing", async () => {
    const world = await topicWorld();
    await world.produce(numbered(300_000));
    const { stdout } = await harvester(["run", world.configFile(), "--json"], {
      ...world.env,
      TMPDIR: "/no/such/folder",
    });
    expect(JSON.parse(stdout)).toMatchObject({ state: "failed", errors: [{ code: "BUFFER_FAILED" }] });
    await world.run();
    expect(await world.numbers()).toEqual(upTo(300_000));
  });

  test("fills again during an upload of any length, up to its bound, and the group moves only afterwards", async () => {
    const [world, clock] = [await topicWorld(), skippingClock()];
    const { promise: held, resolve: release } = withResolvers();
    const store = gatedStore(world.settings, (step) => (step.startsWith("before stage") ? held : undefined));
    await world.produce(numbered(1000, 1000));
    const run = await world.follow({ flush: { max_bytes: "2KB" } }, {}, { store, clock });
    try {
      await until(() => run.progress.bytes_done >= 4000);
      clock.skip(MINUTE);
      await sleep(600);
      expect(run.progress.bytes_done).toBeLessThan(4100);
      expect(run.progress.lag[0]).toBeGreaterThan(700);
      expect(await world.groupOffsets()).toEqual([0]);
    } finally {
      release();
    }
    await until(() => run.progress.lag[0] === 0);
    await run.stop();
    expect([await world.numbers(), await world.groupOffsets()]).toEqual([upTo(1000, 1000), [1000]]);
  });

  test("that fails in a step is offered again, and nothing later overtakes it", async () => {
    let isDown = true;
    const [world, clock, api] = [
      await topicWorld(),
      skippingClock(),
      await apiServer(() => (isDown ? reply(503) : {})),
    ];
    await world.produce(numbered(100));
    const errors = [];
    const enrich = { url: `${api.url}/\${record.n}`, into: "more", retry: { attempts: 1 } };
    const run = await world.follow(
      { flush: { max_bytes: "1KB" } },
      { enrich },
      { clock, onError: (problem) => errors.push(problem) },
    );
    await until(() => errors.length > 0);
    isDown = false;
    await until(() => (clock.skip(MINUTE), run.progress.records === 100));
    await run.stop();
    expect(await world.numbers()).toEqual(upTo(100));
  });
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((settle) => (resolve = settle)), resolve };
}
