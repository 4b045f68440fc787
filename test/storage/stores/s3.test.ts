import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { readSettings } from "../../../src/index.js";
import { verify } from "../../../src/inspect/verify.js";
import { readServiceSettings } from "../../../src/schema/settings/service-settings.js";
import { bucketFor } from "../../../src/schema/sources/uploads.js";
import { tenantFaults } from "../../../src/schema/tenancy/trust.js";
import { openStore } from "../../../src/storage/stores/open-store.js";
import { harvester } from "../../support/cli.js";
import { httpProxy } from "../../support/faults.js";
import { temporaryKeys } from "../../support/s3.js";
import { FILE_SOURCE, startServer } from "../../support/service.js";
import { codes, csvOf, newWorld, withServers } from "../../support/world.js";

const LARGE = { source: { type: "very-large-file" } };

/** Settings for the world's store behind a proxy, and the requests that have passed it. */
async function watched(world, choose = () => undefined) {
  const requests = [];
  const proxy = await httpProxy(world.env.HARVESTER_MINIO_URL, (request) => {
    requests.push(`${request.method} ${request.url}`);
    return choose(request);
  });
  return { requests, settings: readSettings({ ...world.env, HARVESTER_MINIO_URL: proxy.url }) };
}

withServers(["minio"], "a bucket's region", () => {
  test("is asked for once in a run", async () => {
    const world = await newWorld("minio");
    await world.uploadLarge("a.csv", csvOf(3));
    const { requests, settings } = await watched(world);
    expect(await world.run(LARGE, { settings })).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(requests.filter((request) => request.endsWith("?location"))).toEqual([
      `GET /${world.id}?location`,
      `GET /harvester-${world.id}?location`,
    ]);
  });

  test("is asked for again if the bucket was missing", async () => {
    const world = await newWorld("minio");
    const store = await openStore({ ...world.settings.store, bucket: `${world.id}-later` });
    onTestFinished(() => store.close());
    expect(await store.get("a")).toBeUndefined();
    await store.prepare();
    await store.put("a", [Buffer.from("one")]);
    expect(String(await store.get("a"))).toBe("one");
  });
});

withServers(["minio"], "a store under a prefix", () => {
  test("keeps every key there, apart from its neighbour's, and prints where its files are", async () => {
    const world = await newWorld("minio-prefix");
    const neighbour = await newWorld("minio", { HARVESTER_STORE: `s3://${world.id}/team/prod2/` });
    await neighbour.store.put(`upload/${world.id}/other.csv`, [Buffer.from(csvOf(9))]);
    await world.upload("a.csv", csvOf(2));
    await world.run();
    await world.upload("a.csv", csvOf(3));
    const { status, stdout, stderr } = await harvester(["run", world.configFile()], world.env);

    expect(status).toBe(0);
    expect(stdout + stderr).toContain(`s3://${world.id}/team/prod/harvest/${world.id}/a.csv.json`);
    expect(await verify(world.store, world.id)).toMatchObject({ records: 3, problems: [] });
    const keys = (await world.store.bucket(world.id).list("")).map(({ key }) => key);
    expect(keys).toContain(`team/prod/harvest/${world.id}/a.csv.json`);
    expect(keys.filter((key) => !key.startsWith("team/prod/"))).toEqual([`team/prod2/upload/${world.id}/other.csv`]);
  });

  test("lists names after a name, and presigns, lists and aborts an upload in parts", async () => {
    const { store } = await newWorld("minio-prefix");
    const { client } = store;
    for (const name of ["1", "2", "3"]) await store.put(`n/${name}`, []);
    expect(await store.names("n/", "1", 1)).toEqual(["2"]);

    const upload = await client.startUpload("big", "text/plain");
    const { urls } = await client.presignParts("big", upload, [1], 60);
    await fetch(urls[0], { method: "PUT", body: "12345" });
    expect(await client.uploadedParts("big", upload)).toMatchObject([{ part: 1, size: 5 }]);
    await store.abortPromotions("big");
    expect(await client.uploadedParts("big", upload)).toBeUndefined();
  });

  test("refuses a file whose key only the prefix makes too long, before its commit", async () => {
    const world = await newWorld("minio-prefix");
    const room = 1024 - `team/prod/upload/${world.id}/`.length;
    await world.upload(`${"d".repeat(199)}/`.repeat(4).padEnd(room, "x"), csvOf(1));
    await world.upload("a.csv", csvOf(2));
    expect(await world.run()).toMatchObject({ counts: { written: 2 }, errors: [{ code: "NAME_INVALID" }] });
  });

  test("does not let a pipeline take its bucket for uploads", async () => {
    const world = await newWorld("minio-prefix");
    const { errors } = await world.run({ source: { ...LARGE.source, bucket: world.id } });
    expect(codes(errors)).toEqual(["BUCKET_IN_USE"]);
  });
});

test.each(["a//b", "/a", "../a", "a/./b", "a b", "a*", "a?x=1", "a".repeat(200)])(
  "the prefix %s is refused",
  (path) => {
    expect(() => readSettings({ HARVESTER_STORE: `s3://data/${path}` })).toThrow("HARVESTER_STORE is not valid");
  },
);

withServers(["minio"], "racing create-only writes", () => {
  const isRace = (request) => request.includes("/staging/.probe/");

  /** Acts as a server that checks for the key before it writes, with no lock: the writes of a race all find it free. */
  function withoutLock({ method, url }) {
    return method === "PUT" && isRace(url) ? "200" : undefined;
  }

  test("are sent to a new store only, and leave nothing", async () => {
    const world = await newWorld("minio");
    await world.upload("a.csv", csvOf(1));
    const { requests, settings } = await watched(world);
    expect((await world.run({}, { settings })).state).toBe("completed");
    expect(requests.splice(0).some(isRace)).toBe(true);
    expect((await world.run({}, { settings })).state).toBe("completed");
    expect(requests.filter(isRace)).toEqual([]);
    expect(await world.store.list("staging/")).toEqual([]);
  });

  test("that all win get a new store refused by every run, and a used one by doctor and a worker", async () => {
    const world = await newWorld("minio");
    await world.upload("a.csv", csvOf(1));
    const { settings } = await watched(world, withoutLock);
    for (let run = 0; run < 2; run++)
      expect(codes((await world.run({}, { settings })).errors)).toEqual(["STORE_UNSAFE"]);
    expect(await world.log()).toEqual([]);

    expect((await world.run()).state).toBe("completed");
    const env = { ...world.env, HARVESTER_MINIO_URL: settings.store.server.url.href };
    for (const command of ["doctor", "worker"]) {
      const { status, stdout, stderr } = await harvester([command], env);
      expect(status).toBe(1);
      expect(stdout + stderr).toContain("let 8 racing create-only writes");
    }
  });
});

withServers(["minio"], "the prefix of pipelines' buckets", () => {
  test("names the bucket that a run reads, and the only one that a tenant may give", async () => {
    const world = await newWorld("minio", { HARVESTER_BUCKET_PREFIX: "acme-" });
    const inbox = world.store.bucket(`acme-${world.id}`);
    await inbox.prepare();
    await inbox.put("a.csv", [Buffer.from(csvOf(3))]);
    expect(await world.run(LARGE)).toMatchObject({ state: "completed", counts: { written: 3 } });

    const settings = readServiceSettings(world.env);
    const faultsOf = (bucket) => [
      ...tenantFaults(world.config({ source: { ...LARGE.source, bucket } }), settings, settings.trust),
    ];
    expect(faultsOf(`acme-${world.id}`)).toEqual([]);
    expect(faultsOf(`harvester-${world.id}`)).toMatchObject([{ message: `can only be "acme-${world.id}"` }]);
    expect(() => readSettings({ ...world.env, HARVESTER_BUCKET_PREFIX: "Acme" })).toThrow("PREFIX is not valid");
  });

  test("leaves a long id a valid name", () => {
    expect(bucketFor("x".repeat(100))).toMatch(/^harvester0-x{39}-[0-9a-f]{12}$/);
    expect(bucketFor("x".repeat(100), "p".repeat(30))).toMatch(/^p{30}0-x{18}-[0-9a-f]{12}$/);
  });
});

withServers(["minio"], "temporary keys", () => {
  test("work with their session token, and a wrong one is named", async () => {
    const world = await newWorld("minio", await temporaryKeys());
    await world.upload("a.csv", csvOf(3));
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 3 } });

    for (const token of ["", "wrong"]) {
      const settings = readSettings({ ...world.env, HARVESTER_MINIO_SESSION_TOKEN: token });
      expect((await world.run({}, { settings })).errors).toMatchObject([
        { code: "STORE_FAILED", hint: expect.stringContaining("HARVESTER_MINIO_SESSION_TOKEN") },
      ]);
    }
  });

  test("are never what a service encrypts under", async () => {
    const world = await newWorld("minio", await temporaryKeys());
    const { status, stderr } = await harvester(["worker"], world.env);
    expect(status).toBe(2);
    expect(stderr).toContain("HARVESTER_ENCRYPTION_KEY is not set");
    expect(await world.store.list("state/.service/")).toEqual([]);
  });
});

withServers(["minio"], "the policy in the docs", () => {
  test("is enough for doctor, runs and uploads in parts, and opens nothing outside the prefix", async () => {
    const world = await newWorld("minio");
    const [, policy] = /```json([^`]+)```/.exec(readFileSync("docs/s3.md", "utf8"));
    const env = {
      ...world.env,
      ...(await temporaryKeys(JSON.stringify(JSON.parse(policy)).replaceAll(":::lake", `:::${world.id}`))),
      HARVESTER_STORE: `s3://${world.id}/ingest/prod`,
      HARVESTER_BUCKET_PREFIX: "acme-ingest",
      HARVESTER_ENCRYPTION_KEY: "a key that outlives the token",
    };
    expect(await harvester(["doctor"], env)).toMatchObject({ status: 0 });

    const { ok, run } = await startServer(env);
    const id = world.id.toUpperCase();
    const at = `/v1/pipelines/${id}`;
    await ok(`PUT ${at}`, { id, source: { ...FILE_SOURCE, ...LARGE.source } });
    for (const rows of [2, 3]) {
      const body = csvOf(rows);
      const { upload_id, parts } = await ok(`POST ${at}/multipart-uploads`, { name: "a.csv", bytes: body.length });
      await fetch(parts[0].url, { method: "PUT", body });
      await ok(`POST ${at}/multipart-uploads/${upload_id}/complete`);
      expect(await run(id)).toMatchObject({ state: "completed", counts: { written: rows } });
    }
    const abandoned = await ok(`POST ${at}/multipart-uploads`, { name: "b.csv", bytes: 5 });
    await ok(`DELETE ${at}/multipart-uploads/${abandoned.upload_id}`);
    await ok(`DELETE ${at}/uploads/a.csv`);

    const store = await openStore(readSettings(env).store);
    onTestFinished(() => store.close());
    await store.client.startUpload("unfinished", "text/plain");
    await store.abortPromotions("unfinished");
    expect(await store.client.openUploads("unfinished")).toEqual([]);
    await expect(store.bucket(world.id).put("outside", [])).rejects.toThrow("Access Denied");
  });
});
