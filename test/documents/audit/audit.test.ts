import { request } from "node:http";
import { userInfo } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { produce } from "../../../src/clients/kafka/producer.js";
import { listAudit } from "../../../src/documents/audit/list.js";
import { recordAct } from "../../../src/documents/audit/record.js";
import { AuditTrail } from "../../../src/documents/audit/trail.js";
import { runPipeline } from "../../../src/index.js";
import { harvester, until } from "../../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld } from "../../support/documents.js";
import { crashAtEveryWrite, httpProxy, tcpProxy } from "../../support/faults.js";
import { namesUnder, operate, placesOf, uploadsOf } from "../../support/removal.js";
import { FILE_SOURCE, rabbitBackend, serviceWorld, startServer } from "../../support/service.js";
import { sftpWorld } from "../../support/sftp.js";
import { tokenIssuer } from "../../support/tokens.js";
import { ruleOf } from "../../support/workflows.js";
import { csvOf, hoursLater, scratchFile, serverSettings, withServers } from "../../support/world.js";

const INBOX = "state/.audit/";
const SOURCE = { type: "file", format: "other" };
const PLAIN = { source: SOURCE, documents: {} };
const REDACTION = ruleOf({ type: "entities", mode: "redact" });
const ACTOR = { actor: "u-1", via: "rest" };

/** The entries, the earliest first. */
function reader(world) {
  const trail = new AuditTrail(world.env.HARVESTER_MONGO_URL);
  onTestFinished(() => trail.close());
  const page = (query) => listAudit({ limit: 1000, ...query }, { trail, store: world.store, configOf: async () => {} });
  return { trail, page, entries: async (query) => (await page(query)).items.reverse() };
}

const linesOf = (entries) =>
  entries.map(({ action, via, name, detail }) => [action, via, name, detail].filter(Boolean).join(" "));

async function everythingIn({ db }) {
  const collections = await db.collections();
  return JSON.stringify(await Promise.all(collections.map((collection) => collection.find().toArray())));
}

async function signedOnWorld(options = {}, serverEnv = {}) {
  const { env, callerWith } = await tokenIssuer();
  const world = await documentWorld({ ...options, env: { ...env, ...options.env } });
  const server = await startServer({ ...world.env, ...serverEnv });
  const manager = await callerWith({ sub: "m-1", preferred_username: "manager", scope: "harvester:write" });
  const ok = (line, body, caller = manager) => server.ok(line, body, caller);
  const job = async (line, body) => server.finished((await ok(line, body)).run_id, manager);
  const entries = async (query = "", caller) => (await ok(`GET /v1/audit?${query}`, undefined, caller)).items.reverse();
  const at = `/v1/pipelines/${world.id}`;
  return { world, ...server, ok, job, entries, callerWith, manager, at, id: world.id };
}

withServers([...DOCUMENT_SERVERS, "minio"], "over REST", () => {
  test("a file's whole life is on record with who did what, and outlasts the file and a purge", async () => {
    const { world, ok, call, job, entries, callerWith, manager, at, id } = await signedOnWorld();
    const uploader = await callerWith({ sub: "u-1", azp: "scanner", scope: "harvester:upload" });
    const viewer = await callerWith({ sub: "v-1", email: "viewer@example.com", scope: "harvester:read" });
    await ok(`PUT ${at}`, PLAIN);
    await ok(`PUT ${at}`, PLAIN);
    await ok(`PUT ${at}/uploads/zebra.txt`, "first", uploader);
    expect((await call(`PUT ${at}/uploads/zebra.txt`, "refused", uploader)).status).toBe(403);
    await ok(`PUT ${at}/uploads/zebra.txt`, "second");
    await ok(`PUT ${at}/uploads/spare.txt`, "spare");
    await ok(`DELETE ${at}/uploads/spare.txt`);
    const run = await job(`POST ${at}/runs`);
    const [{ _id: document_id }] = await world.records();
    expect(await ok(`GET ${at}/files/zebra.txt`, undefined, viewer)).toBe("second");
    const { url } = await ok(`GET /v1/download-link?path=${at}/files/zebra.txt`, undefined, viewer);
    expect(await ok(`GET ${url}`, undefined, { token: "" })).toBe("second");
    expect((await call(`GET ${at}/files/none.txt`, undefined, viewer)).status).toBe(404);
    await ok("POST /v1/preview?upload=zebra.txt", { id, source: FILE_SOURCE });
    await ok(`POST ${at}/remove?dry_run=true`, { names: ["zebra.txt"] });
    const again = { ...manager, headers: { "idempotency-key": "k" } };
    await ok(`POST ${at}/remove`, { names: ["zebra.txt"] }, again);
    const { run_id: removal } = await ok(`POST ${at}/remove`, { names: ["zebra.txt"] }, again);
    await until(async () => (await ok(`GET /v1/runs/${removal}`)).finished_at);

    const name = "zebra.txt";
    const byManager = { actor: "m-1", actor_name: "manager", via: "rest", pipeline: id };
    const byViewer = { actor: "v-1", actor_name: "viewer@example.com", document_id, name };
    const life = [
      { action: "upload", actor: "u-1", actor_name: "scanner", name },
      { action: "replace", ...byManager, name },
      { action: "harvest", via: "run", document_id, name, run_id: run.run_id },
      { action: "download", ...byViewer, via: "rest" },
      { action: "download", ...byViewer, via: "link" },
      { action: "download", ...byManager, name, detail: "preview" },
      { action: "remove", ...byManager, document_id, name, run_id: removal },
    ];
    expect(await entries(`document_id=${document_id}`)).toMatchObject(life);
    expect(await entries(`pipeline=${id}&name=${name}`)).toMatchObject(life);
    expect(linesOf(await entries("actor=manager&action=withdraw"))).toEqual(["withdraw rest spare.txt"]);
    expect(linesOf(await entries("action=configure"))).toEqual(["configure rest redaction off"]);

    const before = await entries();
    await ok(`DELETE ${at}`);
    const purge = await job(`POST ${at}/purge`, { yes: true });
    expect(await entries()).toEqual([
      ...before.map(({ name, ...entry }) => entry),
      expect.objectContaining({ action: "unconfigure", ...byManager }),
      expect.objectContaining({ action: "purge", ...byManager, run_id: purge.run_id }),
    ]);
    expect(await placesOf(world, "zebra")).toEqual([]);
    expect(await everythingIn(world)).not.toContain("zebra");
    // The id's next life has another key.
    await ok(`PUT ${at}`, PLAIN);
    await ok(`PUT ${at}/uploads/zebra.txt`, "anew");
    expect((await entries()).filter((entry) => entry.name)).toHaveLength(1);
  });

  test("redaction that is added later covers the earlier entries, and switching it off is on record", async () => {
    const { world, ok, job, entries, at, id } = await signedOnWorld();
    const name = "tax 219-09-9999.txt";
    const names = async () => [
      (await entries("action=upload"))[0].name,
      JSON.parse((await world.cli("audit", id, "--action", "upload", "--json")).stdout).name,
    ];
    await ok(`PUT ${at}`, PLAIN);
    await ok(`PUT ${at}/uploads/${encodeURIComponent(name)}`, "word");
    expect(await names()).toEqual([name, name]);
    await ok("PUT /v1/workflows/private", REDACTION);
    await ok("PUT /v1/workflows/private", REDACTION);
    await ok(`PUT ${at}`, { source: SOURCE, documents: { workflow: "private" } });
    expect(await names()).toEqual(["tax [SSN].txt", "tax [SSN].txt"]);
    await job(`POST ${at}/runs`);
    await ok("PUT /v1/workflows/private", { rules: [] });
    await ok(`PUT ${at}`, { source: SOURCE });
    await ok("DELETE /v1/workflows/private");
    await ok(`GET ${at}/files/${encodeURIComponent(name)}`);
    expect(linesOf(await entries())).toEqual([
      "configure rest redaction off",
      "upload rest tax [SSN].txt",
      "configure rest workflow private, version 1, redaction on",
      "configure rest workflow private, redaction on",
      "harvest run tax [SSN].txt source file",
      "configure rest workflow private, version 2, redaction off",
      "configure rest documents off",
      "unconfigure rest workflow private",
      "download rest tax [SSN].txt",
    ]);
    expect(await everythingIn(world)).not.toContain("219-09");
  });

  test("a tenant sees only its pipelines, and a bad filter gets 400", async () => {
    const { world, ok, call, entries, callerWith, manager } = await signedOnWorld();
    for (const pipeline of ["own", "other"]) await recordAct(world.store, ACTOR, { action: "export", pipeline });
    await ok("PUT /v1/workflows/shared", { rules: [] });
    const tenant = await callerWith({ scope: "harvester:write", pipelines: ["own"] });
    expect(await entries("", tenant)).toMatchObject([{ pipeline: "own" }]);
    expect(await entries("", await callerWith({ scope: "harvester:write", pipelines: [] }))).toEqual([]);
    expect(await entries()).toHaveLength(3);
    expect((await call("GET /v1/audit?pipeline=other", undefined, tenant)).status).toBe(403);
    for (const query of ["since=2027-02-30", "until=soon", "after=x", "action=none", "name=a.txt"])
      expect([query, (await call(`GET /v1/audit?${query}`, undefined, manager)).status]).toEqual([query, 400]);
  });

  test("nothing happens while entries cannot be written, and all goes on while only MongoDB is away", async () => {
    let isRefusing = false;
    const minio = await httpProxy(serverSettings.HARVESTER_MINIO_URL, ({ method, url }) =>
      isRefusing && method === "PUT" && url.includes(INBOX) ? "403" : undefined,
    );
    const mongo = await tcpProxy(serverSettings.HARVESTER_MONGO_URL);
    const { world, ok, call, job, entries, manager, at, url } = await signedOnWorld(
      { kind: "minio", servers: { ...serverSettings, HARVESTER_MONGO_URL: mongo.url } },
      { HARVESTER_MINIO_URL: minio.url },
    );
    await ok(`PUT ${at}`, PLAIN);
    await ok(`PUT ${at}/uploads/a.txt`, "kept");
    await job(`POST ${at}/runs`);
    const before = await entries();

    isRefusing = true;
    for (const [line, body] of [
      [`GET ${at}/files/a.txt`],
      [`PUT ${at}/uploads/a.txt`, "replaced"],
      [`PUT ${at}/uploads/b.txt`, "new"],
      [`DELETE ${at}/uploads/a.txt`],
      [`PUT ${at}`, { source: SOURCE }],
      [`DELETE ${at}`],
      ["PUT /v1/workflows/w", { rules: [] }],
    ])
      expect([line, (await call(line, body, manager)).status]).toEqual([line, 503]);
    expect(await world.contents(`upload/${world.id}/`)).toEqual({ "a.txt": "kept" });
    expect([(await ok(`GET ${at}`)).config.documents, (await ok("GET /v1/workflows")).items]).toEqual([{}, []]);
    isRefusing = false;

    const headers = { authorization: `Bearer ${manager.token}`, "content-length": 100 };
    const cutOff = request(`${url}${at}/uploads/cut.txt`, { method: "PUT", headers }).on("error", () => undefined);
    await new Promise((resolve) => cutOff.write("half", resolve));
    await ok(`GET ${at}`);
    cutOff.destroy();

    mongo.down = true;
    mongo.cut();
    expect(await ok(`GET ${at}/files/a.txt`)).toBe("kept");
    await ok(`PUT ${at}/uploads/b.txt`, "new");
    expect((await call("GET /v1/audit", undefined, manager)).status).toBe(503);
    mongo.down = false;
    expect(linesOf((await entries()).slice(before.length))).toEqual(["download rest a.txt", "upload rest b.txt"]);
  });
});

test("a pipeline of records leaves no entry, and needs no MongoDB", async () => {
  const { ok, call, run, finished, store, at, id } = await serviceWorld();
  await ok(`PUT ${at}`, { source: FILE_SOURCE });
  await ok(`PUT ${at}/uploads/a.csv`, csvOf(2));
  await ok(`POST ${at}/preview`);
  await run(id);
  await ok(`GET ${at}/files/a.csv.json`);
  await ok(`DELETE ${at}/uploads/a.csv`);
  await finished((await ok(`POST ${at}/purge`, { yes: true })).run_id);
  expect([await store.list(INBOX), (await call("GET /v1/audit")).status]).toEqual([[], 501]);
});

withServers(DOCUMENT_SERVERS, "without a server", () => {
  test("commands are recorded under the user's name, and a config only when it changes", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": "word", "b.txt": "other" });
    await world.cli("run", world.configFile());
    await world.cli("run", world.configFile());
    await world.cli("workflow", "put", "private", scratchFile("private.json", JSON.stringify(REDACTION)));
    await world.cli("run", world.configFile({ workflow: "private" }));
    await world.cli("remove", world.id, "a.txt");
    await world.cli("rebuild", world.id, "--yes");
    await world.cli("purge", world.id);

    const { username } = userInfo();
    const { stdout } = await world.cli("audit", "--actor", username, "--json");
    expect(linesOf(stdout.trim().split("\n").map(JSON.parse).reverse())).toEqual([
      "configure cli redaction off",
      "configure cli workflow private, version 1, redaction on",
      "configure cli workflow private, redaction on",
      "remove cli a.txt",
      "rebuild cli",
    ]);
    const first = await world.cli("audit", world.id, "--name", "a.txt", "--limit", "1");
    expect(first.stdout).toMatch(new RegExp(`^\\S+Z  remove +cli +${username}  ${world.id}  [\\da-f]{24}  a.txt\n$`));
    const after = /--after (\S+)/.exec(first.stderr)[1];
    expect((await world.cli("audit", world.id, "--name", "a.txt", "--after", after)).stdout).toMatch(
      /^\S+Z {2}harvest /,
    );
    expect((await world.cli("audit", "--action", "uploads")).stderr).toContain("is not an action");
    expect((await harvester(["audit"], { ...world.env, HARVESTER_MONGO_URL: "" })).stderr).toContain("MONGO_URL");
  });

  test("retention is on record for each document", async () => {
    const world = await documentWorld();
    const config = { ...world.config(), retention: { max_age: "1d" } };
    await world.add({ "old.txt": "word" });
    await runPipeline(config, { settings: world.settings });
    const [{ _id: document_id }] = await world.records();
    const { run_id } = await runPipeline(config, { settings: world.settings, clock: hoursLater(25) });
    expect(await reader(world).entries({ action: "expire" })).toMatchObject([{ document_id, name: "old.txt", run_id }]);
  });

  test("whatever write a remove dies at, a file that is gone has its entry", async () => {
    await crashAtEveryWrite(async (dying) => {
      const world = await documentWorld();
      await world.add({ "a.txt": "word" });
      await world.run();
      await operate(world, { type: "remove", names: ["a.txt"] }, { store: dying(world) });
      await world.run();
      const removals = await reader(world).entries({ action: "remove" });
      if ((await uploadsOf(world)).length === 0) expect(removals).toMatchObject([{ name: "a.txt" }]);
    }, 2);
  });

  test("a run empties a long inbox, and a filing that dies loses and repeats nothing", async () => {
    const world = await documentWorld();
    const { trail, entries } = reader(world);
    for (let i = 0; i < 120; i++) await recordAct(world.store, ACTOR, { action: "export", pipeline: world.id });
    const dying = Object.assign(Object.create(world.store), { removeMany: () => Promise.reject(new Error("dead")) });
    await expect(trail.fileWaiting(dying)).rejects.toThrow("dead");
    await world.run();
    expect(await namesUnder(world, INBOX)).toEqual([]);
    expect(await entries({ action: "export" })).toHaveLength(120);
  });

  test("one act on 10,000 documents is paged whole, and no filter reads much more than its page", async () => {
    const world = await documentWorld();
    const { page } = reader(world);
    const [pipeline, rare] = [world.id, { actor: "u-2", actor_name: "rare", via: "rest" }];
    await recordAct(world.store, rare, { action: "tag", pipeline, documents: [{ id: "one", name: "one.txt" }] });
    await recordAct(world.store, ACTOR, { action: "delete", pipeline: "small" });
    const documents = Array.from({ length: 10_000 }, (_, i) => ({ id: `d${i}`, name: `${i}.txt` }));
    for (const _ of ["first", "repeat"])
      await recordAct(world.store, ACTOR, { action: "delete", pipeline, documents, repeatKey: "bulk" });

    const names = [];
    let middle;
    for (let found = {}; names.length === 0 || found.next; middle ??= found.next) {
      found = await page({ pipelines: [pipeline], action: "delete", after: found.next });
      names.push(...found.items.map(({ name }) => name));
    }
    expect(names.sort()).toEqual(documents.map(({ name }) => name).sort());

    await world.db.command({ profile: 2 });
    for (const [query, count] of [
      [{}, 10],
      [{ after: middle }, 10],
      [{ pipelines: ["small"] }, 1],
      [{ pipelines: ["small", pipeline] }, 10],
      [{ pipelines: ["small"], action: "delete", actor: "u-1" }, 1],
      [{ actor: "rare" }, 1],
      [{ actor: "u-1", action: "tag" }, 0],
      [{ pipelines: [pipeline], action: "tag" }, 1],
      [{ pipelines: [pipeline], document_id: "one" }, 1],
      [{ pipelines: [pipeline], name: "one.txt" }, 1],
      [{ until: "2020-01-01" }, 0],
      [{ since: "9999-12-31" }, 0],
      [{ since: "2020-01-01", until: "9999-12-31" }, 10],
    ])
      expect([query, (await page({ ...query, limit: 10 })).items.length]).toEqual([query, count]);
    await world.db.command({ profile: 0 });
    const reads = await world.db
      .collection("system.profile")
      .find({ keysExamined: { $exists: true } })
      .toArray();
    expect(reads.length).toBeGreaterThan(12);
    expect(Math.max(...reads.flatMap((read) => [read.keysExamined, read.docsExamined]))).toBeLessThan(50);
  });
});

withServers([...DOCUMENT_SERVERS, "rabbitmq"], "over RabbitMQ", () => {
  test("a job's config and its operation are recorded under the queue's name", async () => {
    const world = await documentWorld();
    const backend = await rabbitBackend(world.id);
    await startServer({ ...world.env, HARVESTER_RABBITMQ_URL: backend.url });
    await world.add({ "a.txt": "word" });
    const jobs = [world.config(), world.config(), { id: world.id, operation: { type: "remove", names: ["a.txt"] } }];
    for (const [i, job] of jobs.entries()) {
      await backend.publish(job, { correlationId: `job-${i}` });
      await backend.finished(`job-${i}`);
    }
    expect(linesOf(await reader(world).entries({ actor: "harvester.jobs" }))).toEqual([
      "configure rabbitmq redaction off",
      "remove rabbitmq a.txt",
    ]);
  });
});

withServers([...DOCUMENT_SERVERS, "kafka"], "over Kafka", () => {
  test("a delete is recorded once, though its message is read twice", async () => {
    const world = await documentWorld({ env: { HARVESTER_KAFKA_BROKERS: serverSettings.HARVESTER_KAFKA_BROKERS } });
    await world.add({ "a.txt": "word" });
    await world.run();
    const [{ _id: document_id }] = await world.records();
    const message = { key: "k", value: JSON.stringify({ pipeline: world.id, file_name: "a.txt" }) };
    await produce(world.settings.kafka, "files-processed-operations", [message, message]);
    const { run_id } = await world.run();
    expect(await reader(world).entries({ action: "delete" })).toMatchObject([
      { via: "kafka", actor: "files-processed-operations", document_id, name: "a.txt", run_id },
    ]);
  });
});

withServers([...DOCUMENT_SERVERS, "sftp"], "from SFTP", () => {
  test("a file is recorded once, by the run that takes it", async () => {
    const base = await documentWorld();
    const world = await sftpWorld(base);
    const run = () => world.run({ format: "other" }, {}, { documents: {} });
    world.put("a.txt", "word");
    const { run_id } = await run();
    await run();
    const [{ _id: document_id }] = await base.records();
    expect(await reader(base).entries()).toMatchObject([
      { action: "configure", via: "library" },
      { action: "harvest", name: "a.txt", detail: "source sftp", document_id, run_id },
    ]);
  });
});
