import { expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiServer, apiWorld, reply } from "../support/api.js";
import { csvOf, newWorld } from "../support/world.js";

const idsOf = async (world) => (await world.lines()).map((line) => JSON.parse(line).id);
const upTo = (count) => Array.from({ length: count }, (_, i) => i + 1);

test("a retry with enrich keeps every reject that still fails, and stores every one that passes", async () => {
  // More rejects than are enriched at once, and after them one that the reader makes.
  const ROWS = 1200;
  const world = await newWorld();
  let isMissing = (id) => id % 2 === 0;
  const details = await apiServer(({ path }) => (isMissing(Number(path.slice(1))) ? reply(404) : { ok: true }));
  const config = {
    enrich: { url: `${details.url}/\${record.id}`, into: "detail", concurrency: 16 },
    max_rejects: "100%",
  };
  const retry = () => retryRejects(world.config(config), { settings: world.settings });
  await world.upload("a.csv", `${csvOf(ROWS)}0,too,many\n`);
  expect((await world.run(config, { tuning: { blockBytes: 2000 } })).counts).toEqual({
    read: 1201,
    written: 600,
    rejected: 601,
    skipped: 0,
  });
  const before = await world.rejects();

  expect((await retry()).counts).toEqual({ read: 601, written: 0, rejected: 601, skipped: 0 });
  expect(await world.rejects()).toEqual(before);
  expect(before.map(({ position }) => position.line)).toEqual([...upTo(600).map((n) => 2 * n + 1), 1202]);

  isMissing = (id) => id % 10 === 0;
  expect((await retry()).counts).toEqual({ read: 601, written: 480, rejected: 121, skipped: 0 });
  expect((await idsOf(world)).sort((a, b) => a - b)).toEqual(upTo(ROWS).filter((id) => id % 10 !== 0));
  expect((await world.rejects()).map(({ raw }) => Number.parseInt(raw))).toEqual([...upTo(120).map((n) => 10 * n), 0]);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
});

test("a retry sorts the rejects of a walk whose pages were JSON and then CSV", async () => {
  const pages = [
    [{ id: 1 }, { id: 2 }, { id: 50 }],
    reply(200, "id,name\n3,c\n51,d\n", { "content-type": "text/csv" }),
  ];
  const world = await apiWorld(({ query }) => pages[query.page - 1] ?? []);
  const source = { pagination: { type: "page" } };
  const atLeast = (minimum) => ({ contract: { properties: { id: { minimum } } } });
  expect((await world.run(source, atLeast(50))).counts).toMatchObject({ written: 2, rejected: 3 });

  const receipt = await retryRejects(world.config(source, atLeast(2)), { settings: world.settings });
  expect(receipt.counts).toEqual({ read: 3, written: 2, rejected: 1, skipped: 0 });
  expect(await idsOf(world)).toEqual([50, 51, 2, 3]);
  expect(await world.rejects()).toMatchObject([{ raw: '{"id":1}' }]);
});
