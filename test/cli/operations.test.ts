import { expect, test } from "vitest";
import { runOperation, runPipeline } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { apiServer } from "../support/api.js";
import { harvester, until } from "../support/cli.js";
import { gatedStore } from "../support/faults.js";
import { serviceWorld } from "../support/service.js";
import { codes, csvOf, newWorld } from "../support/world.js";

test("an operation changes nothing without --yes, and an id stands for the last config", async () => {
  const world = await newWorld();
  const cli = (...args) => harvester(args, world.env);
  expect(await cli("purge", world.id, "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("PIPELINE_UNKNOWN"),
  });
  await world.upload("a.csv", csvOf(2));
  await cli("run", world.configFile({ fields: ["name"] }));
  await world.upload("b.csv", csvOf(1, "b"));
  expect((await cli("run", world.id)).status).toBe(0);
  const lines = ['{"name":"r1"}', '{"name":"r2"}', '{"name":"b1"}'];
  expect(await world.lines()).toEqual(lines);

  const entries = (await world.log()).length;
  const unconfirmed = [["purge"], ["rebuild"], ["erase", "--field", "name", "--value", "r1", "--value", "b1"]];
  const replies = await Promise.all(unconfirmed.map((args) => cli(args[0], world.id, ...args.slice(1), "--json")));
  expect(replies.map(({ status, stdout }) => [status, JSON.parse(stdout).records])).toEqual([
    [2, 3],
    [2, 3],
    [2, 2],
  ]);
  expect((await cli("remove", world.id, "a.csv", "--dry-run")).status).toBe(0);
  expect([await world.lines(), (await world.log()).length]).toEqual([lines, entries]);
});

test("an erase that is cancelled half way says that the next run finishes it", async () => {
  const world = await newWorld();
  for (const name of ["a.csv", "b.csv"]) await world.upload(name, csvOf(2));
  await world.run();
  const cancel = new AbortController();
  const store = gatedStore(world.settings, (step) => step.includes("/erasures/") && cancel.abort());
  const options = { settings: world.settings, store, signal: cancel.signal };
  const receipt = await runOperation(world.id, { type: "erase", field: "name", values: ["r1"] }, options);
  expect([receipt.state, codes(receipt.notices)]).toEqual(["cancelled", ["OPERATION_UNFINISHED"]]);
  expect((await statusOf(world.store, world.id)).health.state).toBe("failing");
  expect(codes((await world.run()).notices)).not.toContain("OPERATION_UNFINISHED");
  expect(await world.lines()).toHaveLength(2);
});

/** A polling run that has stored the API's three records. */
async function polling(more) {
  const api = await apiServer(() => [{ id: 1 }, { id: 2 }, { id: 3 }]);
  const world = await newWorld();
  const source = { type: "api", url: api.url, mode: "polling", interval: "100ms", incremental: { cursor_path: "id" } };
  const config = { id: world.id, source, ...more };
  const running = runPipeline(config, { settings: world.settings });
  await until(() => api.requests.length > 2);
  return { ...world, config, running };
}

test("a polling run does not go on under its old config after a rebuild under another", async () => {
  const { id, config, settings, running, lines } = await polling({ filter: "id != 1", on_change: "rebuild" });
  await runOperation(id, { type: "rebuild" }, { settings, config: { ...config, filter: "id != 2" } });
  expect(codes((await running).errors)).toEqual(["CONFIG_SUPERSEDED"]);
  expect(await lines()).toEqual(['{"id":1}', '{"id":3}']);
});

test("a polling run that a purge ends keeps its counts", async () => {
  const { id, settings, running } = await polling();
  await runOperation(id, { type: "purge" }, { settings });
  expect(await running).toMatchObject({
    state: "cancelled",
    counts: { written: 3 },
    notices: [{ code: "PIPELINE_PURGED" }],
  });
});

test("a service's config is run by its id, under the tenants' rules", async () => {
  const api = await apiServer(() => [{ n: 1 }]);
  const world = await serviceWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
  await world.ok(`PUT ${world.at}`, { source: { type: "api", url: api.url } });
  expect((await harvester(["run", world.id], { ...world.env, HARVESTER_ALLOW_HOSTS: "" })).status).not.toBe(0);
  expect(api.requests).toEqual([]);
  expect((await harvester(["run", world.id], world.env)).status).toBe(0);
  expect(await world.lines()).toEqual(['{"n":1}']);
});
