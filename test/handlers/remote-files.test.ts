import { describe, expect, test } from "vitest";
import { reply } from "../support/api.js";
import { bucketWorld, LARGE_ROWS, largeCsv, urlWorld } from "../support/remote.js";
import { codes, csvOf } from "../support/world.js";
import { zipOf } from "../support/zip.js";

const IN_PARTS = { output: { part_size: "2MB" } };
const SMALL_BLOCKS = { tuning: { blockBytes: 200_000 } };
const MEMBERS = 20;
const MEMBER = Buffer.from(`id,text\n1,${"a".repeat(1e6)}\n`);
const STORED = { method: 0 };

/** Over 16 MiB, and so read in place. */
const manyMembers = () => zipOf(Array.from({ length: MEMBERS }, (_, i) => [`${i + 10}.csv`, MEMBER, STORED]));
const isInSecondHalf = ({ status, start, end }) => status === 206 && start > 10e6 && start < 19e6 && end - start > 1;

describe("a ZIP that is read in place", () => {
  test.each([
    ["an outage", "READ_INTERRUPTED", reply(503)],
    ["a refusal", "HTTP_STATUS", reply(404)],
    ["a new version", "FILE_CHANGED", reply(200, "new", { etag: '"another"' })],
  ])("is given up at the member that meets %s, and the next run takes the rest", async (_, code, answer) => {
    const world = await urlWorld({ name: "a.zip" });
    world.put(manyMembers());
    world.site.before = (_, planned) => (isInSecondHalf(planned) ? answer : undefined);
    const first = await world.run();
    expect(first).toMatchObject({ state: "partial", errors: [{ code }, { code, source: "a.zip" }] });
    expect(await world.health()).toMatchObject({ state: "degraded" });
    world.site.before = undefined;
    expect(await world.run()).toMatchObject({ state: "completed", counts: { read: MEMBERS - first.counts.read } });
    expect((await world.outputs()).length).toBe(MEMBERS);
    expect(await world.health()).toMatchObject({ state: "ok" });
  });

  test("keeps a member's parts through a run that cannot even open the archive", async () => {
    const world = await urlWorld({ name: "a.zip" });
    world.put(zipOf([["a.csv", largeCsv(), STORED]]));
    const staged = async () => (await world.store.list(`staging/${world.id}/`)).map(({ key }) => key);
    // The member is read to its end once for its checksum, and breaks off when it is converted.
    let longReads = 0;
    world.site.before = (_, planned) => {
      if (planned.start > 2e6 && planned.end - planned.start > 1e6) return reply(503);
      if (planned.status === 206 && planned.end - planned.start > 2e6 && ++longReads > 2) planned.cutAt = 14e6;
    };
    expect(codes((await world.run({}, IN_PARTS, SMALL_BLOCKS)).errors)).toContain("READ_INTERRUPTED");
    const parts = await staged();
    expect(parts.length).toBeGreaterThan(1);
    world.site.before = (_, { status, start, end }) => (status === 206 && end - start > 1 ? reply(503) : undefined);
    expect(codes((await world.run({}, IN_PARTS, SMALL_BLOCKS)).errors)).toEqual(["READ_INTERRUPTED"]);
    expect(await staged()).toEqual(parts);
    world.site.before = undefined;
    expect(await world.run({}, IN_PARTS, SMALL_BLOCKS)).toMatchObject({ counts: { written: LARGE_ROWS } });
  });
});

test.each([
  ["a bucket", bucketWorld, (world, bytes) => world.put("a.zip", bytes)],
  ["a URL", () => urlWorld({ name: "a.zip" }), (world, bytes) => world.put(bytes)],
  ["a URL that does not end in .zip", () => urlWorld({ name: "download" }), (world, bytes) => world.put(bytes)],
])("a wider pattern takes more members of an unchanged ZIP from %s", async (_, open, put) => {
  const world = await open();
  await put(world, zipOf({ "a.csv": csvOf(2), "b.csv": csvOf(3), "notes.txt": "no table" }));
  const first = await world.run({ pattern: "a.csv" });
  expect(first).toMatchObject({ state: "completed", counts: { written: 2 }, notices: [{ code: "FILES_LEFT_OUT" }] });
  expect(await world.run({ pattern: "*.csv" })).toMatchObject({ state: "completed", counts: { written: 3 } });
});

test.each([
  ["a.csv", csvOf(2), { pattern: "*.json" }],
  ["a.zip", zipOf({ "a.csv": csvOf(2) }), { exclude: "*.zip" }],
])("%s at a URL can be left out whole", async (name, content, selection) => {
  const world = await urlWorld({ name });
  world.put(content);
  expect(codes((await world.run(selection)).notices)).toContain("FILES_LEFT_OUT");
  expect(await world.outputs()).toEqual([]);
});

test("a bucket's folder that is left out does not decide a partition's type", async () => {
  const world = await bucketWorld();
  await world.put("month=1/a.csv", "id\n7\n");
  await world.put("month=old/a.csv", "id\n8\n");
  expect(await world.run({ exclude: "month=old/**" })).toMatchObject({ notices: [{ code: "FILES_LEFT_OUT" }] });
  expect(await world.lines()).toEqual(['{"id":7,"month":1}']);
});
