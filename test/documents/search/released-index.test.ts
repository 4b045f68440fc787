import { readFileSync } from "node:fs";
import { unzipSync } from "fflate";
import { BSON } from "mongodb";
import { expect, test } from "vitest";
import { runPipeline } from "../../../src/index.js";
import { DOCUMENT_SERVERS, documentWorld } from "../../support/documents.js";
import { withServers } from "../../support/world.js";

// format-1-documents.zip has the store, MongoDB's collections and the index as version 0.1.0 left them. Never make it anew.

const CONFIG = { id: "archive", source: { type: "file", format: "other" }, documents: {} };

async function releasedWorld() {
  const world = await documentWorld({ env: { HARVESTER_ENCRYPTION_KEY: "fixture-key" } });
  const files = unzipSync(readFileSync("test/storage/samples/format-1-documents.zip"));
  const textOf = (name) => Buffer.from(files[name]).toString();
  for (const [name, bytes] of Object.entries(files))
    if (name.startsWith("store/")) await world.store.put(name.slice("store/".length), [Buffer.from(bytes)]);
  for (const [name, records] of Object.entries(BSON.EJSON.parse(textOf("mongo.json"))))
    await world.db.collection(name).insertMany(records);
  const { entries, ...definition } = JSON.parse(textOf("index.json").replaceAll("released-index", world.id));
  async function put(path, body) {
    const url = `${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}-first${path}`;
    const headers = { "content-type": "application/json" };
    expect((await fetch(url, { method: "PUT", headers, body: JSON.stringify(body) })).ok).toBe(true);
  }
  await put("", definition);
  for (const { _id, _version, _source } of entries)
    await put(`/_doc/${_id}?version=${_version}&version_type=external&refresh=true`, _source);
  return world;
}

withServers(DOCUMENT_SERVERS, "an index of version 0.1.0", () => {
  test.each([
    ["run", (world) => runPipeline(CONFIG, { settings: world.settings })],
    ["reindex", (world) => world.cli("reindex")],
    [
      "run beside a reindex",
      (world) => Promise.all([world.cli("reindex"), runPipeline(CONFIG, { settings: world.settings })]),
    ],
  ])("answers every search until a %s has rebuilt it", async (_, rebuild) => {
    const world = await releasedWorld();
    const before = await world.records();
    expect(await world.search("turbine OR Verträge", { sort: "name" })).toMatchObject({ total: 4 });
    expect(await world.search("when are the valves due?")).toMatchObject({
      match: "some",
      hits: expect.arrayContaining([expect.objectContaining({ snippets: [expect.stringContaining("<mark>valves")] })]),
    });
    expect(await world.found("invoice")).toEqual([]);

    const totals = new Set();
    let isDone = false;
    const rebuilt = rebuild(world).finally(() => (isDone = true));
    while (!isDone) totals.add((await world.search("turbine")).total);
    await rebuilt;
    expect([...totals]).toEqual([3]);
    expect(await world.found("invoice OR Zähler OR to:depot")).toEqual(["invoices.txt", "mail.eml", "vertrag.txt"]);
    expect(await world.records()).toEqual(before);
    const indices = await fetch(`${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}-*/_alias`);
    expect(Object.keys(await indices.json())).toHaveLength(1);
  });

  test("still answers after a rebuild is cut off, and the next run finishes that", async () => {
    const world = await releasedWorld();
    await expect(world.index.ensure(() => Promise.reject(new Error("crash")))).rejects.toThrow("crash");
    expect((await world.search("turbine")).total).toBe(3);
    await world.store.put("upload/archive/new.txt", [Buffer.from("One more invoice has come in for the depot.")]);
    expect(await runPipeline(CONFIG, { settings: world.settings })).toMatchObject({ documents: { searchable: 1 } });
    expect(await world.found("invoice")).toEqual(["invoices.txt", "new.txt"]);
  });
});
