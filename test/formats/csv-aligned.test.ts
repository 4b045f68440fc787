import { expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { erase } from "../support/erasing.js";
import { newWorld } from "../support/world.js";

test("a row that spaces could not split is retried under csv.widths", async () => {
  const world = await newWorld();
  await world.upload("a.txt", "id site     kwh\n 1 Mill     1.5\n 2 Old Quay 2.5\n");
  await world.run({ source: { csv: { delimiter: "whitespace" } }, max_rejects: 10 });
  expect(await world.rejects()).toMatchObject([{ position: { line: 3 }, raw: " 2 Old Quay 2.5" }]);
  await retryRejects(world.config({ source: { csv: { widths: [3, 9, 3] } } }), { settings: world.settings });
  expect((await world.lines()).toSorted()).toEqual([
    '{"id":1,"site":"Mill","kwh":1.5}',
    '{"id":2,"site":"Old Quay","kwh":2.5}',
  ]);
});

test("an erase finds a value in a reject whose cells touch", async () => {
  const world = await newWorld();
  await world.upload("a.txt", "101ANNA15\n102ANNAxx\n103BERTxx\n104BERT25\n");
  const csv = { widths: [3, 4, 2], header: ["id", "name", "kwh"] };
  await world.run({ source: { csv, columns: { kwh: { type: "number" } } }, max_rejects: 10 });
  expect(await world.rejects()).toHaveLength(2);
  await erase(world, "name", ["ANNA"]);
  expect((await world.rejects()).map(({ raw }) => raw)).toEqual(["103BERTxx"]);
});
