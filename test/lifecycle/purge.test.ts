import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { runPipeline } from "../../src/index.js";
import { pipelineIds, statusOf } from "../../src/inspect/status.js";
import { CommitLog } from "../../src/storage/log/commit-log.js";
import { receiptOf } from "../../src/storage/log/receipts.js";
import { tokenVault } from "../../src/storage/token-vault.js";
import { apiServer, apiWorld } from "../support/api.js";
import { until } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld } from "../support/documents.js";
import { rabbitExchange } from "../support/events.js";
import { crashAtEveryWrite } from "../support/faults.js";
import {
  expectSound,
  namesUnder,
  operate,
  pauseAtEveryWrite,
  placesOf,
  removalEvents,
  uploadsOf,
} from "../support/removal.js";
import { serviceWorld } from "../support/service.js";
import { codes, csvOf, hoursLater, newWorld, onBothStores, scratchFile, withServers } from "../support/world.js";

const purge = (world, options) => operate(world, { type: "purge" }, options);
const SECRET = "zebra";
const CSV = `id,${SECRET}\n1,${SECRET}\n2,${SECRET},extra\n`;
const NEW = ['{"id":1,"name":"new1"}'];

async function harvested(kind, env) {
  const world = await newWorld(kind, env);
  await world.upload(`${SECRET}s/${SECRET}.csv`, CSV);
  await world.upload("a.csv", CSV);
  await world.run({ filter: `${SECRET} != 'x'` });
  return world;
}

async function expectGone(world, step) {
  expect(await placesOf(world, SECRET), step).toEqual([]);
  expect(await pipelineIds(world.store), step).toEqual([]);
}

onBothStores("purge", (kind) => {
  test("leaves no text and no name, and the id starts clean with new keys", async () => {
    const world = await harvested(kind);
    const entries = (await world.log()).length;
    const { removed, onEvent } = removalEvents();
    const receipt = await purge(world, { onEvent });
    expect(receipt).toMatchObject({ state: "completed", notices: [{ code: "PURGED" }] });
    const folder = `harvest/${world.id}/`;
    expect(removed).toEqual(
      ["a.csv.json", `${SECRET}s/${SECRET}.csv.json`, ""].map((name) => [folder + name, "purged"]),
    );
    await expectGone(world);
    await expect(statusOf(world.store, world.id)).rejects.toMatchObject({ code: "PIPELINE_UNKNOWN" });
    expect(await namesUnder(world, `state/${world.id}/receipts/`)).toEqual([`${receipt.run_id}.json`]);
    expect((await world.log()).length).toBeGreaterThan(entries);

    await world.upload("a.csv", csvOf(1, "new"));
    await world.run();
    const { state } = await CommitLog.open(world.store, world.id);
    expect(Object.keys(await world.harvest())).toEqual([`a.csv.g${state.facts.purged.entry + 1}.json`]);
    expect(state.lifetime).toMatchObject({ read: 1, written: 1, rejected: 0 });
    expect(await pipelineIds(world.store)).toEqual([world.id]);
    await expectSound(world);
  });
});

async function polled() {
  const world = await apiWorld(() => [{ id: 1, at: `${SECRET}-1` }]);
  const source = { query: { tag: SECRET } };
  await world.run(source, { key: ["at"] });
  return world;
}

test("a stream forgets its position and scope, so another source starts from its beginning", async () => {
  const world = await polled();
  await purge(world);
  await expectGone(world);
  expect((await CommitLog.open(world.store, world.id)).state.feed).toBeUndefined();
  expect(await world.run({ url: `${world.url}/other` })).toMatchObject({ state: "completed", counts: { written: 1 } });
  await expectSound(world);
});

test("a refresh token goes with the last pipeline that uses it", async () => {
  const world = await harvested();
  const vaults = [world.id, "other"].map((id) => tokenVault(world.store, "first", id));
  for (const vault of vaults) await vault.load();
  await vaults[0].save("second");
  await purge(world);
  expect(await vaults[1].load()).toBe("second");
  await purge({ ...world, id: "other" });
  expect(await world.store.list("state/.tokens/")).toEqual([]);
});

test("a reader that was open before, and a checkpoint that comes back, give way to the log", async () => {
  const world = await harvested();
  for (let run = 0; run < 3; run++) await world.run({ filter: `${SECRET} != 'x'` });
  const key = `state/${world.id}/checkpoint.json`;
  const stale = await world.store.get(key);
  const cached = await CommitLog.open(world.store, world.id);
  await purge(world);
  await cached.catchUp();
  expect(cached.state.sources.size).toBe(0);
  await world.store.put(key, [stale]);
  expect(await placesOf(world, SECRET)).toEqual([key]);
  await CommitLog.open(world.store, world.id);
  await expectGone(world);
});

test.each([
  ["files", harvested, 2],
  ["a stream", polled, 3],
])("after a crash at any write, the next run finishes the purge of %s", async (_, prepare, stride) => {
  let turn = 0;
  await crashAtEveryWrite(async (dying) => {
    const world = await prepare();
    await purge(world, { store: dying(world) });
    const hasBegun = (await world.log()).some(({ facts }) => facts?.purging);
    const clock = hoursLater(1);
    if (!hasBegun || turn++ % 2 === 0) {
      expect((await purge(world, { clock })).state).toBe("completed");
      return expectGone(world);
    }
    const files = [scratchFile("a.csv", csvOf(1, "new"))];
    await runPipeline(
      { id: world.id, source: { type: "file", format: "csv" } },
      { settings: world.settings, clock, files },
    );
    expect([await placesOf(world, SECRET), await world.lines()]).toEqual([[], NEW]);
    await expectSound(world);
  }, stride);
});

test("a run that was paused at any write brings nothing back", async () => {
  await pauseAtEveryWrite(async () => {
    const world = await harvested();
    await world.run({ filter: `${SECRET} != 'x'` });
    const files = [scratchFile(`late-${SECRET}.csv`, CSV)];
    return {
      world,
      start: (store) => world.run({ filter: `${SECRET} != 'x'` }, { store, files }),
      meanwhile: () => purge(world, { clock: hoursLater(1) }),
      check: (step) => expectGone(world, step),
    };
  });
});

test("a purge that was paused takes nothing of the id's new output", async () => {
  await pauseAtEveryWrite(async () => {
    const world = await harvested();
    return {
      world,
      start: (store) => purge(world, { store }),
      async meanwhile() {
        await purge(world, { clock: hoursLater(1) });
        await world.upload("b.csv", csvOf(1, "new"));
        await world.run({}, { clock: hoursLater(1) });
      },
      async check(step) {
        expect([await world.lines(), await uploadsOf(world)], step).toEqual([NEW, ["b.csv"]]);
        expect(await placesOf(world, SECRET), step).toEqual([]);
        await expectSound(world);
      },
    };
  }, 3);
});

withServers(["rabbitmq"], "purge, with feedback and a target", () => {
  test("announces each file and the folder, and the target starts clean", async () => {
    const world = await newWorld();
    const exchange = await rabbitExchange(world.id);
    world.settings.rabbitmqUrl = exchange.url;
    const config = { publish: [exchange.target] };
    await world.upload("a.csv", CSV);
    await world.run(config);
    await purge(world);
    const keys = () => exchange.messages.filter(({ type }) => type === "file.removed").map(({ data }) => data.key);
    await until(() => keys().length === 2);
    expect(keys()).toEqual([`harvest/${world.id}/a.csv.json`, `harvest/${world.id}/`]);
    await world.upload("a.csv", csvOf(1, "new"));
    await world.run(config);
    expect((await statusOf(world.store, world.id)).targets).toMatchObject([{ sent: 1, backlog: 0 }]);
    expect((await exchange.received()).at(-1).body).toBe(NEW[0]);
  });
});

withServers(["minio"], "purge, in the service", () => {
  test("ends jobs, frees their keys, and clears a deleted pipeline's bucket", async () => {
    const world = await serviceWorld("minio");
    const { ok, call, at, finished } = world;
    const purged = async (path) => finished((await ok(`POST ${path}/purge`, { yes: true })).run_id);
    await ok(`PUT ${at}`, { source: { type: "external-api" }, schedule: { cron: "0 0 1 1 *" } });
    const push = () => ok(`POST ${at}/records`, { [SECRET]: 1 }, { headers: { "idempotency-key": "k" } });
    const { run_id } = await push();
    await finished(run_id);
    expect((await purged(at)).state).toBe("completed");
    expect((await call(`GET ${at}`)).status).toBe(404);
    expect((await call(`GET /v1/runs/${run_id}`)).json).toMatchObject({ status: 410, code: "RECEIPT_GONE" });
    await ok(`PUT ${at}`, { source: { type: "external-api" } });
    expect([(await ok(`GET ${at}`)).state, await uploadsOf(world)]).toEqual(["new", []]);
    expect((await finished((await push()).run_id)).counts.written).toBe(1);

    const api = await apiServer(() => [{ [SECRET]: randomUUID() }]);
    const endless = `${world.id}-e`;
    const source = { type: "api", url: api.url, mode: "polling" };
    const polling = runPipeline({ id: endless, source }, { settings: world.settings });
    await until(() => api.requests.length > 0);
    await purged(`/v1/pipelines/${endless}`);
    expect((await polling).state).toBe("cancelled");

    await ok(`POST ${at}/pause`).then((job) => finished(job.run_id));
    const waiting = await ok(`POST ${at}/records`, { [SECRET]: 2 });
    await purge(world);
    expect((await receiptOf(world.store, world.id, waiting.run_id)).state).toBe("cancelled");

    const large = `/v1/pipelines/${world.id}-l`;
    await ok(`PUT ${large}`, { source: { type: "very-large-file", format: "csv" } });
    await ok(`PUT ${large}/uploads/${SECRET}.csv`, CSV);
    await world.run(`${world.id}-l`);
    await ok(`POST ${large}/multipart-uploads`, { name: "half.csv", bytes: 10 });
    const bucket = world.store.bucket(`harvester-${world.id}-l`);
    expect(await bucket.client.openUploads("half.csv")).toHaveLength(1);
    await ok(`DELETE ${large}`);
    await purged(large);
    expect([await bucket.list(""), await bucket.client.openUploads("half.csv")]).toEqual([[], []]);

    await until(async () => (await world.store.list("state/.service/queue/")).length === 0);
    await expectGone(world);
    expect((await ok("GET /v1/pipelines")).items).toEqual([]);
    expect(await ok("GET /metrics")).not.toContain(world.id);
    expect(await namesUnder(world, "state/.service/schedules/")).toEqual([]);
  });
});

withServers(DOCUMENT_SERVERS, "documents", () => {
  test("follow a remove, an expiry and a purge, with no config", async () => {
    const world = await documentWorld();
    const retention = { max_age: "1d" };
    const run = (hours) =>
      runPipeline({ ...world.config(), retention }, { settings: world.settings, clock: hoursLater(hours) });
    await world.add({ "old.txt": `${SECRET} old` });
    await run(0);
    await world.add({ "a.txt": `${SECRET} one`, [`${SECRET}.txt`]: `${SECRET} two` });
    await run(12);
    expect((await operate(world, { type: "remove", names: ["a.txt"] })).documents).toMatchObject({ deleted: 1 });
    expect(await world.found(SECRET)).toEqual(["old.txt", `${SECRET}.txt`]);
    await run(25);
    expect(await world.found(SECRET)).toEqual([`${SECRET}.txt`]);

    const { documents, ...withoutServers } = world.settings;
    const refused = await purge(world, { settings: { ...withoutServers, documents: {} } });
    expect([codes(refused.errors), await uploadsOf(world)]).toEqual([
      ["SETTING_MISSING"],
      ["old.txt", `${SECRET}.txt`],
    ]);
    expect((await purge(world)).state).toBe("completed");
    await expectGone(world);
    for (const collection of await world.db.collections()) expect(await collection.find().toArray()).toEqual([]);
    expect((await world.index.search({ query: { match_all: {} } })).hits.hits).toEqual([]);
  });
});
