import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { readSettings } from "../../src/index.js";
import { harvester } from "../support/cli.js";
import { httpProxy } from "../support/faults.js";
import { temporaryKeys } from "../support/s3.js";
import { FILE_SOURCE, startServer } from "../support/service.js";
import { csvOf, newWorld, scratchFolder, withServers } from "../support/world.js";

/** Keeps the provider chain from the metadata service, and from this user's own files. */
const isolated = () => ({ AWS_EC2_METADATA_DISABLED: "true", HOME: scratchFolder() });

/** Keys from MinIO's STS, as a container's credentials endpoint gives them. */
async function roleKeys(minutes) {
  const keys = await temporaryKeys();
  return {
    AccessKeyId: keys.HARVESTER_MINIO_ACCESS_KEY,
    SecretAccessKey: keys.HARVESTER_MINIO_SECRET_KEY,
    Token: keys.HARVESTER_MINIO_SESSION_TOKEN,
    Expiration: new Date(Date.now() + minutes * 60_000).toISOString(),
  };
}

/** A store, and a mock of a container's credentials endpoint that gives `role.keys`. */
async function roleWorld(minutes = 60) {
  const world = await newWorld("minio");
  const role = { keys: await roleKeys(minutes), calls: 0 };
  const endpoint = createServer((_, reply) => {
    role.calls++;
    reply.end(JSON.stringify(role.keys));
  });
  await once(endpoint.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void endpoint.close());
  const env = {
    ...isolated(),
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://127.0.0.1:${endpoint.address().port}/`,
    HARVESTER_STORE: world.env.HARVESTER_STORE,
    HARVESTER_MINIO_URL: world.env.HARVESTER_MINIO_URL,
    HARVESTER_MINIO_CREDENTIALS: "aws",
  };
  return { ...world, role, env, envWithKeys: world.env };
}

withServers(["minio"], "a role's credentials", () => {
  test("are fetched once for a run on two buckets", async () => {
    const world = await roleWorld();
    await world.uploadLarge("a.csv", csvOf(3));
    const config = world.configFile({ source: { type: "very-large-file" } });
    expect(await harvester(["run", config], world.env)).toMatchObject({ status: 0 });
    expect(await world.lines()).toHaveLength(3);
    expect(world.role.calls).toBe(1);
  });

  test("are not tried unless the setting asks, whether keys are right, wrong or missing", async () => {
    const { env, envWithKeys, role } = await roleWorld();
    const doctor = async (more) =>
      (await harvester(["doctor"], { ...env, HARVESTER_MINIO_CREDENTIALS: "", ...more })).status;
    expect(await doctor(envWithKeys)).toBe(0);
    expect(await doctor({ ...envWithKeys, HARVESTER_MINIO_SECRET_KEY: "wrong" })).toBe(1);
    expect(await doctor()).toBe(2);
    expect(role.calls).toBe(0);
  });

  test("are renewed before they expire, and sign addresses that say when they do", async () => {
    const { id, env, role } = await roleWorld(0.9);
    const revoked = new Set();
    const store = await httpProxy(env.HARVESTER_MINIO_URL, ({ headers }) =>
      revoked.has(headers["x-amz-security-token"]) ? "403" : undefined,
    );
    const { ok, run } = await startServer({
      ...env,
      HARVESTER_MINIO_URL: store.url,
      HARVESTER_ENCRYPTION_KEY: "a key that outlives the role's",
    });
    const at = `/v1/pipelines/${id}`;
    await ok(`PUT ${at}`, { id, source: { ...FILE_SOURCE, type: "very-large-file" } });

    const first = role.keys;
    role.keys = await roleKeys(60);
    const body = csvOf(2);
    const plan = await ok(`POST ${at}/multipart-uploads`, { name: "a.csv", bytes: body.length });
    expect(plan.expires_at).toBe(role.keys.Expiration);
    expect(await fetch(plan.parts[0].url, { method: "PUT", body })).toMatchObject({ status: 200 });
    revoked.add(first.Token);
    await ok(`POST ${at}/multipart-uploads/${plan.upload_id}/complete`);
    expect(await run(id)).toMatchObject({ state: "completed", counts: { written: 2 } });
  });

  test("are never what a service encrypts under", async () => {
    const { status, stderr } = await harvester(["worker"], (await roleWorld()).env);
    expect(status).toBe(2);
    expect(stderr).toContain("HARVESTER_ENCRYPTION_KEY is not set");
  });

  test("that are missing or refused are named, with no secret shown", async () => {
    const { env, role } = await roleWorld();
    const missing = await harvester(["doctor"], { ...env, AWS_CONTAINER_CREDENTIALS_FULL_URI: undefined });
    expect(missing).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/gave no credentials[^]*Give this machine/),
    });

    role.keys.Token = "not-the-token";
    const refused = await harvester(["doctor"], env);
    expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining("Check that the role") });
    expect(refused.stdout).not.toContain(role.keys.SecretAccessKey);
  });
});

test.each([
  { HARVESTER_MINIO_CREDENTIALS: "role" },
  { HARVESTER_MINIO_CREDENTIALS: "aws", HARVESTER_MINIO_ACCESS_KEY: "a" },
])("the settings %o are refused", (env) => {
  expect(() => readSettings({ HARVESTER_MINIO_URL: "http://127.0.0.1:9000", ...env })).toThrow(
    "CREDENTIALS is not valid",
  );
});
