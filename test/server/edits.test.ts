import { expect, test } from "vitest";
import { apiServer } from "../support/api.js";
import { until } from "../support/cli.js";
import { FILE_SOURCE, rabbitBackend, serviceWorld, startServer } from "../support/service.js";
import { codes, csvOf, withServers } from "../support/world.js";

const matching = (reply) => ({ headers: { "if-match": reply.headers.get("etag") } });

test("of editors who have read the same version, one is stored, also across servers", async () => {
  const world = await serviceWorld("folder");
  const servers = [world, await startServer(world.env)];
  const workflow = (name) => ({ rules: [{ name, actions: [{ type: "extract" }] }] });
  const edited = [
    [world.at, (name) => ({ source: FILE_SOURCE, fields: [name] })],
    ["/v1/workflows/tidy", workflow],
  ];
  for (const [path, valueOf] of edited) {
    const put = (name, options, server = world) => server.call(`PUT ${path}`, valueOf(name), options);
    expect((await put("none", { headers: { "if-match": "*" } })).status).toBe(412);
    expect((await put("first", { headers: { "if-none-match": "*" } })).status).toBeLessThan(300);
    expect((await put("again", { headers: { "if-none-match": "*" } })).status).toBe(412);

    const read = await world.call(`GET ${path}`);
    // Storing the same again is no edit.
    await put("first");
    const names = ["a", "b", "c", "d", "e", "f"];
    const replies = await Promise.all(names.map((name, i) => put(name, matching(read), servers[i % 2])));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 412, 412, 412, 412, 412]);
    expect(replies.find(({ status }) => status === 412).json.code).toBe("EDIT_CONFLICT");
    const winner = replies.findIndex(({ status }) => status === 200);
    expect((await world.call(`GET ${path}`)).text).toContain(`"${names[winner]}"`);
    expect((await put("next", matching(replies[winner]))).status).toBe(200);
  }
  expect(await world.store.list("state/.service/edits/")).toEqual([]);
});

test("a lock that a dead server has left holds up no edit for good", async () => {
  const world = await serviceWorld("folder");
  const first = await world.call(`PUT ${world.at}`, { source: FILE_SOURCE });
  const lock = JSON.stringify({ format: 2, at: "2026-01-01T00:00:00Z" });
  await world.store.put(`state/.service/edits/${world.id}.1.json`, [Buffer.from(lock)]);
  expect((await world.call(`PUT ${world.at}`, { source: FILE_SOURCE, fields: ["a"] }, matching(first))).status).toBe(
    200,
  );
});

test("a corrected config restarts a polling pipeline that had failed, and not one that was cancelled", async () => {
  const api = await apiServer((_, n) => [{ n }]);
  const world = await serviceWorld("folder", {
    HARVESTER_ALLOW_HOSTS: "127.0.0.1",
    HARVESTER_SECRET_MISSPELLED_HOSTS: "127.0.0.1",
  });
  const source = { type: "api", url: api.url, mode: "polling", interval: "1h" };
  const open = async () => (await world.ok(`GET ${world.at}/runs`)).items.filter(({ finished_at }) => !finished_at);
  const wrong = { source: { ...source, auth: { type: "bearer", token: "${secret:MISSPELLED}" } } };
  await world.ok(`PUT ${world.at}`, wrong);
  expect(await world.run(world.id, { correlation_id: "mine" })).toMatchObject({ state: "failed" });

  await world.ok(`PUT ${world.at}`, wrong);
  expect(await open()).toEqual([]);
  await world.ok(`PUT ${world.at}`, { source });
  await until(async () => (await world.ok(`GET ${world.at}`)).records === 1);
  const [run] = await open();
  expect(run).toMatchObject({ state: "running", correlation_id: "mine" });

  await world.ok(`POST /v1/runs/${run.run_id}/cancel`);
  await world.finished(run.run_id);
  await world.ok(`PUT ${world.at}`, { source: { ...source, timeout: "6s" } });
  expect(await open()).toEqual([]);
});

withServers(["rabbitmq"], "a job", () => {
  test("may name only an id, and leaves the stored schedule", async () => {
    const backend = await rabbitBackend(`edits-${Date.now()}`);
    const world = await serviceWorld("folder", { HARVESTER_RABBITMQ_URL: backend.url });
    const job = (correlation_id, more) =>
      backend.publish({ id: world.id, correlation_id, ...more }).then(() => backend.finished(correlation_id));
    expect(codes((await job("early")).errors)).toEqual(["PIPELINE_UNKNOWN"]);

    const schedule = { cron: "0 0 29 2 *" };
    await world.ok(`PUT ${world.at}`, { source: FILE_SOURCE, schedule });
    expect(await job("empty")).toMatchObject({ state: "completed", notices: [{ code: "NOTHING_NEW" }] });
    await world.upload("a.csv", csvOf(2));
    expect((await job("by id")).counts.written).toBe(2);

    await job("one-off", { source: FILE_SOURCE, fields: ["id"] });
    expect(await world.ok(`GET ${world.at}`)).toMatchObject({ config: { fields: ["id"], schedule } });
    await world.ok(`PUT ${world.at}`, { source: FILE_SOURCE });
    expect((await world.ok(`GET ${world.at}`)).next_run_at).toBeUndefined();
  });
});
