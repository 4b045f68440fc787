import { expect, test } from "vitest";
import { runOperation, runPipeline } from "../../src/index.js";
import { currentRecords } from "../../src/outputs/read-stored.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiServer } from "../support/api.js";
import { start, until } from "../support/cli.js";
import { newDatabase } from "../support/events.js";
import { rabbitBackend } from "../support/service.js";
import { codes, csvOf, hoursLater, newWorld, withServers } from "../support/world.js";

test("a receipt names what a file replaces, and an upload that is there under another name", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(2));
  expect((await world.run()).files[0].replaces).toBeUndefined();
  await world.upload("a copy.csv", csvOf(2));
  expect((await world.run()).notices).toEqual([
    { code: "DUPLICATE_UPLOAD", source: "a copy.csv", message: expect.stringContaining("already as a.csv") },
  ]);
  const converted = await world.run({ output: { format: "jsonl" } });
  expect(converted.files[1]).toMatchObject({
    key: `harvest/${world.id}/a.csv.jsonl`,
    replaces: [`harvest/${world.id}/a.csv.json`],
  });
  expect(codes(converted.notices)).not.toContain("DUPLICATE_UPLOAD");
});

withServers(["minio", "rabbitmq", "postgres"], "the example loader", () => {
  test.each(["keeps up", "lags"])("has a table equal to cat when it %s", async (pace) => {
    const backend = await rabbitBackend(`loader-${pace.length}-${Date.now()}`);
    // The loader is to be the queue's only reader.
    await backend.channel.close();
    const world = await newWorld("minio-prefix", { HARVESTER_RABBITMQ_URL: backend.url });
    const { settings, store } = world;
    const database = await newDatabase(world.id);
    let loader;
    let output = "";
    function startLoader() {
      loader = start([], { ...world.env, DATABASE_URL: database.url }, { main: "config/examples/service/loader.mjs" });
      loader.child.stdout.on("data", (chunk) => (output += chunk));
    }
    async function compare({ run_id }) {
      await until(() => loader.child.exitCode !== null || output.includes(run_id), "the loader");
      if (loader.child.exitCode !== null) throw new Error((await loader.done).stderr);
      for (const id of ["files", "feed", "polls"]) {
        let stored = "";
        if ((await store.list(`harvest/${id}/`)).length > 0)
          for await (const lines of currentRecords(store, id)) stored += lines;
        const rows = await database.sql("SELECT record::text FROM harvested_records WHERE pipeline = $1", [id]);
        expect(rows.map(({ record }) => record).sort()).toEqual(stored.split("\n").slice(0, -1).sort());
      }
    }
    let last;
    async function step(running) {
      last = await running;
      expect(last.errors).toEqual([]);
      if (pace === "keeps up") await compare(last);
    }
    if (pace === "keeps up") startLoader();

    const source = { type: "very-large-file", format: "csv", bucket: `${world.id}-in` };
    const files = { id: "files", source, output: { part_size: "1KB", compression: "gzip" } };
    const inbox = store.bucket(source.bucket);
    await inbox.prepare();
    const upload = (name, text) => inbox.put(name, [Buffer.from(text)]);
    await upload("a.csv", csvOf(120, "a"));
    await upload("b.csv", csvOf(5, "b"));
    await step(runPipeline({ ...files, contract: { properties: { id: { not: { const: 3 } } } } }, { settings }));
    await step(retryRejects(files, { settings }));
    await upload("a.csv", csvOf(70, "new"));
    await step(runPipeline(files, { settings }));
    await step(runOperation("files", { type: "erase", field: "name", values: ["new7", "b2"] }, { settings }));
    await step(runOperation("files", { type: "remove", names: ["b.csv"] }, { settings }));

    const rows = [1, 2, 3, 4].map((id) => `{"id":${id},"big":9007199254740993.10}`);
    const api = await apiServer(({ query }, _, reply) => {
      reply.writeHead(200, { "content-type": "application/json" }).end(`[${rows.slice(query.since - 1)}]`);
    });
    const feed = {
      id: "feed",
      source: { type: "api", url: api.url, incremental: { cursor_path: "id", param: "since", initial: 3 } },
    };
    await step(runPipeline(feed, { settings }));
    await step(runOperation("feed", { type: "backfill", from: "1" }, { settings, config: feed }));
    await step(runOperation("feed", { type: "rebuild" }, { settings, config: feed }));
    await step(runOperation("feed", { type: "erase", field: "id", values: ["2"] }, { settings }));
    rows.push('{"id":5}');
    await step(runPipeline({ ...feed, retention: { max_age: "1d" } }, { settings, clock: hoursLater(48) }));
    expect((await store.list("harvest/feed/")).length).toBe(1);

    // Files are compacted twice over, and then lose records to an erase and to expiry.
    const poller = await apiServer((_, n) => [{ id: n }, { id: -n }]);
    const polls = { id: "polls", source: { type: "api", url: poller.url }, output: { compact_after: "1h" } };
    const pollAt = (hours, rest) => step(runPipeline({ ...polls, ...rest }, { settings, clock: hoursLater(hours) }));
    for (const hours of [0, 0, 2, 2, 4]) await pollAt(hours);
    expect(await store.list("harvest/polls/")).toHaveLength(2);
    if (pace === "keeps up") {
      const fetched = await database.sql("SELECT FROM harvested_records WHERE key ~ '\\.c\\d+\\.json$'");
      expect(fetched).toEqual([]);
    }
    const later = { settings, clock: hoursLater(4) };
    await step(runOperation("polls", { type: "erase", field: "id", values: ["3"] }, later));
    await pollAt(25, { retention: { max_age: "1d" } });
    for (const hours of [25, 27]) await pollAt(hours);

    // A key that is used again, and then a purge whose pipeline starts anew.
    const small = { id: "files", source: { type: "file", format: "csv" } };
    await step(runOperation("files", { type: "purge" }, { settings }));
    for (const count of [3, 2]) {
      await store.put("upload/files/c.csv", [Buffer.from(csvOf(count, "c"))]);
      await step(runPipeline(small, { settings }));
    }
    if (pace === "lags") startLoader();
    await compare(last);
    expect(await database.sql("SELECT count(*)::int FROM harvested_records")).toEqual([{ count: 3 + 11 }]);

    // Every event comes again, after the later ones.
    for (const id of ["files", "feed", "polls"]) await store.remove(`state/.summaries/${id}.json`);
    await runPipeline(small, { settings });
    await runPipeline(polls, { settings, clock: hoursLater(27) });
    await compare(await runPipeline(feed, { settings, clock: hoursLater(48) }));
  });
});
