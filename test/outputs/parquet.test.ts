import { expect, test } from "vitest";
import { csvOf, newWorld, onBothStores, seededRandom } from "../support/world.js";

onBothStores("Parquet output", (kind) => {
  test.each([undefined, "gzip", "none"])(
    "with the compression %s gives the records that JSON does",
    async (compression) => {
      const csv = "id,price,at,note\n1,12.50,2026-06-13T08:30:00+02:00,\n2,0.1,2026-06-13T09:00:00Z,é\n";
      const [json, parquet] = [await newWorld(kind), await newWorld(kind)];
      for (const world of [json, parquet]) await world.upload("a.csv", csv);
      await json.run();
      const receipt = await parquet.run({ output: { format: "parquet", compression } });

      expect(receipt).toMatchObject({ counts: { written: 2, rejected: 0 } });
      expect(Object.keys(await parquet.harvest())).toEqual([expect.stringMatching(/\.parquet$/)]);
      expect(await parquet.lines()).toEqual(await json.lines());
    },
  );
});

test("part_size is about the stored bytes", async () => {
  const world = await newWorld();
  const random = seededRandom(1);
  const rows = Array.from(
    { length: 60_000 },
    (_, i) => `${i},${Math.floor(random() * 1e6)},a text that every row has\n`,
  );
  await world.uploadLarge("a.csv", `id,reading,remark\n${rows.join("")}`);
  await world.run({ source: { type: "very-large-file" }, output: { format: "parquet", part_size: "100KB" } });

  const sizes = (await world.store.list(`harvest/${world.id}/`)).map(({ size }) => size).slice(0, -1);
  expect(sizes.length).toBeGreaterThan(2);
  expect(sizes.filter((size) => size < 70_000 || size > 130_000)).toEqual([]);
  expect(await world.lines()).toHaveLength(60_000);
});

test("snappy is refused for JSON", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  await expect(world.run({ output: { compression: "snappy" } })).rejects.toThrow(/only Parquet takes/);
});
