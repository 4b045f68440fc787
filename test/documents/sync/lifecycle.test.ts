import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { connect } from "amqplib";
import { MongoBulkWriteError } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { kcat } from "../../../scripts/services/kafka.js";
import { produce } from "../../../src/clients/kafka/producer.js";
import { mongoFailure } from "../../../src/clients/mongo.js";
import { Catalog } from "../../../src/documents/catalog/catalog.js";
import { editLabels } from "../../../src/documents/sync/labelling.js";
import { deletionOf, leaveRequest } from "../../../src/documents/sync/requests.js";
import { runPipeline } from "../../../src/index.js";
import { verify } from "../../../src/inspect/verify.js";
import { openExisting } from "../../../src/outputs/read-stored.js";
import { eventsOf } from "../../../src/schema/stored/events.js";
import { loadSources } from "../../../src/storage/log/stored-files.js";
import { openStore } from "../../../src/storage/stores/open-store.js";
import { harvester, start, until } from "../../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, zipOf } from "../../support/documents.js";
import { crashAtEveryWrite, tcpProxy } from "../../support/faults.js";
import {
  codes,
  hoursLater,
  ownServers,
  scratchFile,
  scratchFolder,
  serverSettings,
  withServers,
} from "../../support/world.js";

const ZIP = zipOf({ "1.txt": "first word", "2.txt": "second word" });
const traces = async (world) => [
  await world.records(),
  await world.found(""),
  await world.harvest(),
  await world.contents("upload/"),
];

const requestDelete = async ({ store, id }, name) =>
  leaveRequest(store, id, {
    type: "delete",
    ...deletionOf((await loadSources(await openExisting(store, id))).get(name)),
  });

withServers([...DOCUMENT_SERVERS, "minio"], "deletes", () => {
  test.each(["folder", "minio"])(
    "on a %s store remove everything, and spare a new upload of the same bytes",
    async (kind) => {
      const world = await documentWorld({ kind });
      const run = () => world.cli("run", world.configFile(), scratchFile("a.zip", ZIP));
      await run();
      const before = await world.byName();
      expect((await world.cli("documents", "delete", before["a.zip/1.txt"]._id)).stderr).toContain(
        "DOCUMENT_IS_MEMBER",
      );
      expect((await world.cli("documents", "show", world.id, "a.zip/1.txt")).stdout).toMatch(/SAVED[^]*first word/);
      expect((await world.cli("documents", "delete", before["a.zip"]._id)).stdout).toContain("3 deleted");
      expect((await world.run()).state).toBe("completed");
      expect(await traces(world)).toEqual([[], [], {}, {}]);

      await run();
      await leaveRequest(world.store, world.id, { type: "delete", name: "a.zip", commit: 2, upload: {} });
      await world.run();
      expect(await world.found("word")).toEqual(["a.zip/1.txt", "a.zip/2.txt"]);
      expect((await world.byName())["a.zip"]._id).not.toBe(before["a.zip"]._id);
      expect((await verify(world.store, world.id)).problems).toEqual([]);
    },
  );

  test.each(["folder", "minio"])(
    "on a %s store take the same bytes uploaded before them, and not after",
    async (kind) => {
      const world = await documentWorld({ kind });
      await world.add({ "before.txt": "word", "after.txt": "word" });
      await world.run();
      await world.add({ "before.txt": "word" });
      for (const name of ["before.txt", "after.txt"]) await requestDelete(world, name);
      await world.add({ "after.txt": "word" });
      await world.run();
      expect(await world.found("word")).toEqual(["after.txt"]);
    },
  );

  test("are not followed once the config has no documents, and a notice says so", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": "word" });
    await world.run();
    const { documents, ...config } = world.config();
    expect(codes((await runPipeline(config, { settings: world.settings })).notices)).toContain("DOCUMENTS_LEFT");
  });

  test.each(["one file", "many"])("of %s hold, whichever write a crash comes at", async (kind) => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await documentWorld();
      const files = (kind === "many" ? ["a.txt", "b.txt"] : ["a.txt"]).map((name) => scratchFile(name, "word"));
      await world.run({}, { files, labels: { tags: ["plum"] } });
      const sources = await loadSources(await openExisting(world.store, world.id));
      if (kind === "many")
        await leaveRequest(world.store, world.id, {
          type: "delete-many",
          files: [...sources.values()].map(deletionOf),
        });
      else await requestDelete(world, "a.txt");
      await world.run({}, { store: dyingStore(world) });
      await world.run({}, { clock: hoursLater(1) });
      expect(await traces(world)).toEqual([[], [], {}, {}]);
      expect(JSON.stringify(await world.contents("state/"))).not.toContain("plum");
    });
  });

  test("of a zip whose indexing is still queued leave nothing, and nothing comes back", async () => {
    const search = Object.assign(await tcpProxy(serverSettings.HARVESTER_ELASTICSEARCH_URL), { down: true });
    const world = await documentWorld({ env: { HARVESTER_ELASTICSEARCH_URL: search.url } });
    await world.add({ "a.zip": ZIP });
    const running = world.run();
    await until(async () => (await world.records()).filter(({ due }) => due === "index").length === 3);
    const deleting = world.cli("documents", "delete", world.id, "a.zip");
    await until(async () => (await world.store.list(`state/${world.id}/requests/`)).length > 0);
    search.down = false;
    expect([(await running).state, (await deleting).status]).toEqual(["completed", 0]);
    expect(await traces(world)).toEqual([[], [], {}, {}]);
    await world.run();
    expect(await traces(world)).toEqual([[], [], {}, {}]);
  });

  test("a changed file replaces its earlier version, and an outage past the wait fails no file", async () => {
    const world = await documentWorld();
    await world.add({ "a.zip": ZIP });
    await world.run();
    await world.add({ "a.zip": zipOf({ "3.txt": "third word" }) });
    const away = Object.assign(await tcpProxy(serverSettings.HARVESTER_TIKA_URL), { down: true });
    const receipt = await world.runWith({ HARVESTER_TIKA_URL: away.url, HARVESTER_OUTAGE_WAIT: "300ms" });
    expect([receipt.state, codes(receipt.errors), receipt.documents.failed]).toEqual([
      "failed",
      ["SERVER_UNAVAILABLE"],
      0,
    ]);
    await world.run();
    expect([await world.found("word"), Object.keys(await world.byName())]).toEqual([
      ["a.zip/3.txt"],
      ["a.zip", "a.zip/3.txt"],
    ]);
  });
});

withServers(DOCUMENT_SERVERS, "a store that did not write the pipeline's documents", () => {
  test.each(["new", "an older copy"])("is refused, if it is %s, until it adopts them", async (kind) => {
    const world = await documentWorld();
    const other = { ...world.env, HARVESTER_STORE: scratchFolder() };
    await world.add({ "a.txt": "word" });
    await world.run();
    if (kind !== "new") cpSync(world.env.HARVESTER_STORE, other.HARVESTER_STORE, { recursive: true });
    await world.add({ "b.txt": "word" });
    await world.run();
    const before = await world.records();

    const refused = await harvester(["run", world.configFile(), scratchFile("c.txt", "word")], other);
    expect([refused.status, refused.stdout + refused.stderr]).toEqual([1, expect.stringContaining("documents adopt")]);
    expect((await harvester(["documents", "retry", world.id, "b.txt"], other)).status).toBe(1);
    expect([await world.records(), (await world.run()).state]).toEqual([before, "completed"]);

    expect((await harvester(["documents", "adopt", world.id], other)).status).toBe(0);
    expect(await world.found("word")).toEqual(kind === "new" ? ["c.txt"] : ["a.txt", "c.txt"]);
    expect(codes((await world.run()).errors)).toEqual(["DOCUMENTS_OF_ANOTHER_STORE"]);
  });
});

withServers([...DOCUMENT_SERVERS, "kafka", "rabbitmq"], "states", () => {
  test("are kept, sent as feedback and published, and Kafka can ask for a delete", async () => {
    const { HARVESTER_KAFKA_BROKERS, HARVESTER_RABBITMQ_URL } = serverSettings;
    const world = await documentWorld({ env: { HARVESTER_KAFKA_BROKERS, HARVESTER_RABBITMQ_URL } });
    const connection = await connect(HARVESTER_RABBITMQ_URL);
    onTestFinished(() => connection.close());
    const channel = await connection.createChannel();
    await channel.assertExchange("harvester.feedback", "topic", { durable: true });
    const { queue } = await channel.assertQueue("", { exclusive: true });
    await channel.bindQueue(queue, "harvester.feedback", `document.state.${world.id}`);
    const heard = [];
    await channel.consume(queue, ({ content }) => heard.push(JSON.parse(content).data), { noAck: true });
    const askForDelete = (file_name) =>
      produce(world.settings.kafka, "files-processed-operations", [
        { key: "k", value: JSON.stringify({ pipeline: world.id, file_name }) },
        { key: "k", value: "junk" },
      ]);

    await world.add({ "a.TXT": "word", "b.pdf": "%PDF-1.4\nnothing" });
    await world.run();
    await askForDelete("a.TXT");
    await askForDelete("c.txt");
    await world.add({ "c.txt": "another word" });
    expect(codes((await world.run()).notices)).toEqual(["OPERATION_IGNORED"]);
    await world.store.remove(`state/${world.id}/followers/operations.json`);
    await world.run();
    expect(await world.found("word")).toEqual(["c.txt"]);

    const { stdout } = await promisify(execFile)(kcat(), [
      "-C",
      "-e",
      "-q",
      "-b",
      HARVESTER_KAFKA_BROKERS,
      "-t",
      "processed-files-state",
    ]);
    const published = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .filter(({ pipeline }) => pipeline === world.id);
    await until(() => heard.length >= 7);
    for (const changes of [await world.states(), heard, published]) {
      const of = (name) => changes.filter(({ file_name }) => file_name === name);
      expect(["a.TXT", "b.pdf"].map((name) => of(name).map(({ file_state }) => file_state))).toEqual([
        ["PROCESSED", "SAVED", "DELETED"],
        ["PROCESSED", "FAILED"],
      ]);
      expect(of("a.TXT")[1]).toMatchObject({
        file_mime_extension: "txt",
        file_mime_type: "text/plain",
        file_storage_path: `harvest/${world.id}/a.TXT`,
        file_last_modified_time: expect.stringMatching(/Z$/),
      });
    }
  });
});

withServers([...DOCUMENT_SERVERS, "hdfs"], "originals on HDFS", () => {
  test("are stored, replaced, verified and deleted there", async () => {
    const services = await ownServers("hdfs");
    const url = services.settings().TEST_HDFS_URL;
    const world = await documentWorld({ env: { HARVESTER_ORIGINALS_URL: url } });
    const name = "a b/10:30 ü%#?.txt";
    const large = `${"word ".repeat(3_500_000)}end`;
    const fromHdfs = async ({ file_hdfs_path }) =>
      fetch(`${new URL(url).origin}/webhdfs/v1${file_hdfs_path.split("/").map(encodeURIComponent).join("/")}?op=OPEN`);
    for (const content of [large, "new word"]) {
      await world.add({ [name]: content });
      expect((await world.run()).state).toBe("completed");
      expect((await (await fromHdfs((await world.states()).at(-1))).text()) === content).toBe(true);
    }
    const store = await openStore(world.settings.store);
    onTestFinished(() => store.close());
    expect([await verify(store, world.id), await world.harvest(), await world.found("word")]).toMatchObject([
      { files: 1, problems: [] },
      {},
      [name],
    ]);
    expect((await world.cli("doctor")).stdout).toMatch(/ok +hdfs/);
    await world.cli("documents", "delete", world.id, name);
    expect([(await fromHdfs((await world.states()).at(-1))).status, await store.list(`staging/${world.id}/`)]).toEqual([
      404,
      [],
    ]);
    const removals = (await world.log()).flatMap((entry, i) => eventsOf(world.id, i + 1, entry));
    expect(removals.filter(({ type }) => type === "file.removed")).toMatchObject([
      { data: { key: `originals/${world.id}/${name}`, reason: "removed" } },
    ]);

    await world.add({ "folder/b.txt": "word" });
    await world.run();
    const folder = `/harvester/${world.id}`;
    expect((await fromHdfs({ file_hdfs_path: `${folder}/folder/b.txt` })).status).toBe(200);
    await world.cli("purge", world.id, "--yes");
    const status = await fetch(`${new URL(url).origin}/webhdfs/v1${folder}?op=GETFILESTATUS`);
    expect(status.status).toBe(404);
  });
});

test("a write to a socket that MongoDB has closed is an outage, in a bulk write too", () => {
  const closed = Object.assign(new Error("This socket has been ended by the other party"), { code: "EPIPE" });
  expect([closed, new MongoBulkWriteError(closed, {})].map((error) => mongoFailure(error).code)).toEqual(
    Array(2).fill("SERVER_UNAVAILABLE"),
  );
});

withServers(["mongo"], "a connection to MongoDB that is lost", () => {
  test("is an outage in every kind of call, bulk writes too", async () => {
    const proxy = await tcpProxy(serverSettings.HARVESTER_MONGO_URL);
    const catalog = new Catalog(`${proxy.url}-outage?directConnection=true`);
    onTestFinished(() => catalog.close());
    await catalog.prepare();
    proxy.down = true;
    proxy.cut();
    const record = { _id: "a", revision: 1 };
    const results = await Promise.allSettled([
      catalog.register([record]),
      catalog.markIndexed([record]),
      catalog.addChanges([record]),
      catalog.save(record),
      catalog.roots("p"),
      catalog.markDeleted({ root: "a" }),
    ]);
    expect(results.map(({ reason }) => reason.code)).toEqual(Array(6).fill("SERVER_UNAVAILABLE"));
  });
});

withServers(DOCUMENT_SERVERS, "a run of 500 documents", () => {
  test("ends with each once in MongoDB and in the index, through kills and a restart of each server", async () => {
    const services = await ownServers(...DOCUMENT_SERVERS);
    const world = await documentWorld({ servers: services.settings(), env: { HARVESTER_TIKA_CONCURRENCY: "2" } });
    const file = world.configFile();
    const read = () => world.db.collection("processed_files").countDocuments({ document: { $exists: true } });
    const names = [];
    const tagged = (all) => all.filter((name) => /^\d*0\.zip$/.test(name));
    for (const [round, server] of [undefined, "tika", "mongo", "search", undefined].entries()) {
      for (let i = 100 * round; i < 100 * (round + 1); i += 4) {
        await world.add({
          [`${i}.txt`]: `common text ${i}`,
          [`${i}.zip`]: zipOf({ "a.txt": `common a ${i}`, "b.txt": `common b ${i}` }),
        });
        names.push(`${i}.txt`, `${i}.zip`, `${i}.zip/a.txt`, `${i}.zip/b.txt`);
      }
      // Files that are yet to be stored, being read or searchable all get this round's tag.
      for (const name of tagged(names)) await editLabels(world.store, world.id, name, { tags: [`round-${round}`] });
      const run = start(["run", file, "--json"], world.env);
      await until(async () => (await read()) > 100 * round + 5);
      if (!server) {
        run.child.kill("SIGKILL");
        await run.done;
        continue;
      }
      // The run stands still meanwhile, so that it cannot finish first.
      run.child.kill("SIGSTOP");
      await services.down(server);
      run.child.kill("SIGCONT");
      await sleep(1000);
      await services.up(server);
      const { state, errors, documents } = JSON.parse((await run.done).stdout);
      expect([server, state, errors, documents.failed]).toEqual([server, "completed", [], 0]);
    }
    expect((await world.run()).state).toBe("completed");
    const records = await world.records();
    expect(records.map(({ file_name, file_state }) => `${file_name} ${file_state}`).sort()).toEqual(
      names.map((name) => `${name} SAVED`).sort(),
    );
    expect((await world.search("", { limit: 1000 })).hits.map(({ id }) => id).sort()).toEqual(
      records.map(({ _id }) => _id).sort(),
    );
    expect((await world.search("common")).total).toBe(375);
    const withMembers = (zips) => zips.flatMap((zip) => [zip, `${zip}/a.txt`, `${zip}/b.txt`]).sort();
    for (const round of [0, 1, 2, 3, 4]) {
      const expected = withMembers(tagged(names.slice(0, 100 * (round + 1))));
      expect(await world.found("", { tag: [`round-${round}`] })).toEqual(expected);
    }
    const saved = (await world.states()).filter(({ file_state }) => file_state === "SAVED");
    expect(saved).toHaveLength(records.length);
  });
});
