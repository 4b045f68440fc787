import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { jsonLines } from "../support/erasing.js";
import { by, DAY, idsByFolder, NONE, SITE } from "../support/partitions.js";
import { expectSound, removalEvents } from "../support/removal.js";
import { codes, fakeClock, newWorld, onBothStores, seededRandom } from "../support/world.js";

const foldersOnDisk = (world) => readdirSync(join(world.store.location, "harvest", world.id));

onBothStores("partitions", (kind) => {
  test.each([1, 2])("every record lands once, in its folder, in order (seed %i)", async (seed) => {
    const random = seededRandom(seed);
    const pick = (list) => list[Math.floor(random() * list.length)];
    const timeZone = ["America/St_Johns", "Europe/Athens"][seed - 1];
    const dayOf = new Intl.DateTimeFormat("sv", { timeZone });
    const sites = [
      ["North", "North"],
      ["north", "north"],
      ["..", ".."],
      ["a/b=c%", "a%2Fb%3Dc%25"],
      ["é +\n", "é +%0A"],
      [7, "7"],
      ["7", "7"],
      ["", NONE],
      [null, NONE],
      [undefined, NONE],
    ];
    const spellings = [
      (ms) => new Date(ms).toISOString(),
      (ms) => new Date(ms + 330 * 60_000).toISOString().replace("Z", "+05:30"),
      (ms) => new Date(ms - 480 * 60_000).toISOString().replace("T", " ").replace(/\..*/, "-08"),
      (ms) => ms,
      (ms) => Math.floor(ms / 1000),
      (ms) => `${ms}000000`,
    ];
    const expected = {};
    const records = Array.from({ length: 1500 }, (_, id) => {
      const ms = Date.parse(pick(["2026-03-08", "2026-10-24T12:00Z"])) + Math.floor(random() * 36 * 3_600_000);
      const [site, folder] = pick(sites);
      (expected[`day=${dayOf.format(ms)}/site=${folder}`] ??= []).push(id);
      return { id, ts: pick(spellings)(ms), site };
    });
    const world = await newWorld(kind);
    const levels = [{ ...DAY, timezone: timeZone }, SITE];
    const inParts = by(levels, { output: { part_size: "8KB", format: "json" } }, { type: "very-large-file" });
    await (seed === 1 ? world.upload : world.uploadLarge)("a.jsonl", jsonLines(...records));
    const receipt = await world.run(seed === 1 ? by(levels) : inParts);
    expect(receipt).toMatchObject({ errors: [], counts: { written: 1500, rejected: 0 } });
    expect(await idsByFolder(world)).toEqual(expected);
    expect((await world.lines()).sort()).toEqual(records.map((record) => JSON.stringify(record)).sort());
    await expectSound(world);
  });
});

test("a replaced upload leaves no file and no folder behind, even if it is now empty", async () => {
  const world = await newWorld();
  await world.upload("_in/x=1/a.json", jsonLines({ id: 1, site: "A" }, { id: 2, site: "B" }));
  await world.run(by([SITE]));
  await world.upload("_in/x=1/a.json", jsonLines({ id: 3, site: "B" }, { id: 4, site: "x".repeat(5000) }));
  await world.run(by([SITE]));
  expect(Object.keys(await world.harvest())).toEqual([
    "site=B/%5Fin%2Fx%3D1%2Fa.json.part-000001.jsonl",
    expect.stringMatching(/^site=__LONG_\w{24}__\//),
  ]);
  expect(foldersOnDisk(world)).toHaveLength(2);
  await world.upload("_in/x=1/a.json", "[]");
  const { removed, onEvent } = removalEvents();
  const emptied = await world.run(by([SITE]), { onEvent });
  expect(emptied.errors).toEqual([]);
  expect(codes(emptied.notices)).not.toContain("NOTHING_NEW");
  expect(removed.map(([, reason]) => reason)).toEqual(["replaced", "replaced"]);
  expect(foldersOnDisk(world)).toEqual([]);
  await expectSound(world);
});

test("dates and times with no zone count as written, and what is no time is rejected until a retry can place it", async () => {
  const world = await newWorld();
  const times = ["2026-06-13", "2026-06-13 23:30:00", "2026-06-13T23:30:00Z", null, "2026-02-30", 20260613, { a: 1 }];
  await world.upload("a.json", jsonLines(...times.map((ts, id) => ({ id, ts, site: "A" }))));
  await world.run(by([{ name: "hour", path: "ts", by: "hour", timezone: "Europe/Athens" }]));
  expect(await idsByFolder(world)).toEqual({
    "hour=2026-06-13-00": [0],
    "hour=2026-06-13-23": [1],
    "hour=2026-06-14-02": [2],
    [`hour=${NONE}`]: [3],
  });
  expect(await world.rejects()).toMatchObject([
    { reason: expect.stringContaining('"ts" is "2026-02-30", which is no ISO time'), retryable: true },
    { raw: '{"id":5,"ts":20260613,"site":"A"}' },
    { reason: 'it has no partition "hour": "ts" is an object or a list' },
  ]);
  const retried = await retryRejects(world.config(by([SITE])), { settings: world.settings });
  expect(retried.counts).toMatchObject({ written: 3, rejected: 0 });
  expect((await idsByFolder(world))["site=A"]).toEqual([4, 5, 6]);
});

test("the time of harvest is the commit's, and an edit moves files whose bytes stay the same", async () => {
  const world = await newWorld();
  const clock = fakeClock("2026-06-30T22:00:00Z");
  await world.upload("a.json", jsonLines({ id: 1, site: "A" }));
  await world.run(by([{ name: "month", by: "month", timezone: "Europe/Athens" }]), { clock });
  expect(await idsByFolder(world)).toEqual({ "month=2026-07": [1] });
  await world.run(by([SITE, { name: "year", by: "year" }]), { clock });
  expect(await idsByFolder(world)).toEqual({ "site=A/year=2026": [1] });
  const receipt = await world.run(by([{ name: "site", path: "sight" }]), { clock });
  expect(codes(receipt.notices)).toContain("PARTITION_FIELD_MISSING");
  await world.run({ source: { format: "json" }, output: { format: "jsonl" } }, { clock });
  expect(foldersOnDisk(world)).toEqual(["a.json.jsonl"]);
});

test("a file with too many partitions is refused", async () => {
  const world = await newWorld();
  await world.upload("a.json", jsonLines(...Array.from({ length: 5001 }, (_, id) => ({ id, site: id }))));
  expect(codes((await world.run(by([SITE]))).errors)).toEqual(["TOO_MANY_PARTITIONS"]);
  expect(await world.harvest()).toEqual({});
});
