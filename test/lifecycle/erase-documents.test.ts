import { expect, test } from "vitest";
import { runPipeline } from "../../src/index.js";
import { DOCUMENT_SERVERS, documentWorld } from "../support/documents.js";
import { ANNA, dryRunErase, erase, keysHolding } from "../support/erasing.js";
import { operate } from "../support/removal.js";
import { codes, withServers } from "../support/world.js";

const FILES = { "a.csv": `id,mail\n1,${ANNA}\n2,bo@example.org\n`, "b.csv": "id,mail\n3,cy@example.org\n" };

/** Searches every object of the store, every record of MongoDB and every entry of the index. */
async function placesHolding(world, text) {
  const holds = (found) => JSON.stringify(found).includes(text);
  const places = await keysHolding(world, text);
  const collections = await world.db.collections();
  if (holds(await Promise.all(collections.map((collection) => collection.find().toArray())))) places.push("MongoDB");
  await world.index.refresh();
  if (holds((await world.index.search({ query: { match_all: {} }, size: 100 })).hits.hits)) places.push("index");
  return places;
}

async function searchableWorld() {
  const world = await documentWorld();
  await world.add(FILES);
  await world.run();
  return world;
}

async function expectGoneAfterRemove(world) {
  expect((await operate(world, { type: "remove", names: ["a.csv"] })).state).toBe("completed");
  expect(await placesHolding(world, ANNA)).toEqual([]);
}

withServers(DOCUMENT_SERVERS, "an erase", () => {
  test("of documents is refused, and the remove that it advises leaves the value nowhere", async () => {
    const world = await searchableWorld();
    expect(await erase(world, "mail", [ANNA])).toMatchObject({
      state: "failed",
      errors: [{ code: "ERASE_UNSUPPORTED" }],
    });
    expect(await placesHolding(world, ANNA)).toEqual(expect.arrayContaining(["MongoDB", "index"]));
    await expectGoneAfterRemove(world);
    expect(await placesHolding(world, "cy@example.org")).toEqual(expect.arrayContaining(["MongoDB", "index"]));
  });

  test("of records tells of the documents that an earlier config made", async () => {
    const world = await searchableWorld();
    await runPipeline({ id: world.id, source: { type: "file", format: "csv" } }, { settings: world.settings });
    expect((await dryRunErase(world, "mail", [ANNA])).effects.join()).toContain("MongoDB");
    const { erased, notices } = await erase(world, "mail", [ANNA]);
    expect(erased).toMatchObject({ records: 1, uploads: ["a.csv"] });
    expect(codes(notices)).toContain("ERASED_IN_DOCUMENTS");
    expect(await placesHolding(world, ANNA)).toEqual([`upload/${world.id}/a.csv`, "MongoDB", "index"]);
    await expectGoneAfterRemove(world);
  });

  test("of records leaves the value only in the uploads that it names, beside a pipeline of documents", async () => {
    const world = await documentWorld();
    await world.add({ "b.csv": FILES["b.csv"] });
    await world.run();
    const id = `${world.id}-records`;
    await world.store.put(`upload/${id}/a.csv`, [Buffer.from(FILES["a.csv"])]);
    await runPipeline({ id, source: { type: "file", format: "csv" } }, { settings: world.settings });
    const { erased, notices } = await erase({ ...world, id }, "mail", [ANNA]);
    expect(codes(notices)).toEqual(["ERASED", "ERASED_IN_UPLOADS"]);
    expect(await placesHolding(world, ANNA)).toEqual(erased.uploads.map((name) => `upload/${id}/${name}`));
  });
});
