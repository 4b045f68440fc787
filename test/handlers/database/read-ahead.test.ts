import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Postgres } from "../../../src/clients/postgres.js";
import { until } from "../../support/cli.js";
import { tableWorld } from "../../support/events.js";
import { gatedStore, tcpProxy } from "../../support/faults.js";
import { codes, withServers } from "../../support/world.js";

async function inTransaction(url, timeoutMs = 60_000) {
  const database = await Postgres.connect(
    { url: new URL(url), timeoutMs, redact: String },
    new AbortController().signal,
  );
  onTestFinished(database.close);
  await database.begin();
  return database;
}

async function countRows(pages) {
  let count = 0;
  for await (const page of pages) count += page.count;
  return count;
}

/** Waits until the reader's backend meets a condition on pg_stat_activity. */
const untilBackend = (world, condition) =>
  until(async () => {
    const backends = await world.sql(
      `SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'harvester' AND ${condition}`,
    );
    return backends.length > 0;
  });

/** A view whose row 5 takes an hour, or until its reader has gone. */
async function stuckWorld() {
  const world = await tableWorld(`CREATE TABLE b AS SELECT n id, n rev FROM generate_series(1, 6) n;
    CREATE INDEX ON b (rev, id);
    CREATE FUNCTION stall(id int) RETURNS text STABLE LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_sleep((id = 5)::int * 3600); RETURN id; END';
    CREATE VIEW t AS SELECT *, stall(id) FROM b`);
  await world.sql(`ALTER DATABASE "${world.id}" SET client_connection_check_interval = 100`);
  return world;
}

withServers(["postgres"], "a portal", () => {
  test("stops fetching for a slow reader, whose time is no statement's", async () => {
    const world = await tableWorld();
    const database = await inTransaction(world.url, 2000);
    const pages = database.pages({ text: "SELECT repeat('x', 1000), generate_series(1, 30000)", values: [] });
    await untilBackend(world, "state = 'idle in transaction' AND state_change < now() - interval '2.2 s'");
    expect(pages.waitingBytes).toBeLessThan(12e6);
    expect(await countRows(pages)).toBe(30_000);
  });

  test("holds the server back when rows turn out far larger than those before, and can be left there", async () => {
    const world = await tableWorld();
    const database = await inTransaction(world.url);
    const text = "SELECT repeat('x', CASE WHEN n > 250 THEN 1000000 ELSE 1 END) FROM generate_series(1, $1::int) n";
    const pages = database.pages({ text, values: [350] });
    await until(() => pages.waitingBytes > 30e6);
    await sleep(300);
    await untilBackend(world, "wait_event = 'ClientWrite'");
    expect(pages.waitingBytes).toBeLessThan(40e6);
    for await (const _page of pages) break;
    expect(await database.rows("SELECT 'next'")).toEqual([["next"]]);
    expect(await countRows(database.pages({ text, values: [300] }))).toBe(300);
  });

  test("passes over notices between rows", async () => {
    const world = await tableWorld(
      "CREATE FUNCTION noisy(n int) RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'row %', n; RETURN n; END$$",
    );
    const database = await inTransaction(world.url);
    expect(await countRows(database.pages({ text: "SELECT noisy(generate_series(1, 250))", values: [] }))).toBe(250);
  });
});

withServers(["postgres"], "a batch that is read ahead", () => {
  const source = { batch_size: 2, lookback_rows: 0 };
  const key = ["id"];

  test("times out alone, and the batch before it stands", async () => {
    const world = await stuckWorld();
    const { errors } = await world.run({ ...source, timeout: "1s" }, { key });
    expect(errors).toMatchObject([{ code: "DATABASE_REFUSED", hint: expect.stringContaining("source.timeout") }]);
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("is started before the commit of the batch before it, and can be cancelled", async () => {
    const world = await stuckWorld();
    const stop = new AbortController();
    const store = gatedStore(world.settings, async (step) => {
      if (!step.startsWith("before promote")) return;
      await untilBackend(world, "wait_event = 'PgSleep'");
      stop.abort();
    });
    expect(await world.run(source, { key }, { store, signal: stop.signal })).toMatchObject({ state: "cancelled" });
  });

  test("fails when the connection is lost, and the next run reads it", async () => {
    const world = await stuckWorld();
    const proxy = await tcpProxy(world.url);
    const running = world.run({ ...source, url: proxy.url }, { key });
    await untilBackend(world, "wait_event = 'PgSleep'");
    proxy.cut();
    expect(codes((await running).errors)).toEqual(["DATABASE_UNREACHABLE"]);
    await world.sql("CREATE OR REPLACE FUNCTION stall(id int) RETURNS text LANGUAGE sql RETURN ''");
    await world.run({ ...source, url: proxy.url }, { key });
    expect(await world.ids()).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test("has the columns of a change that waited for the batch before it", async () => {
    const world = await tableWorld(`CREATE TABLE b AS SELECT n id, n rev FROM generate_series(1, 4) n;
      CREATE FUNCTION gate() RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN 0; END';
      CREATE VIEW t AS SELECT *, gate() FROM b`);
    await world.sql("SELECT pg_advisory_lock(1)");
    const running = world.run(source, { key });
    await untilBackend(world, "wait_event = 'advisory'");
    const changing = (await world.connect())("CREATE OR REPLACE VIEW t AS SELECT *, gate(), true added FROM b");
    await until(
      async () => (await world.sql("SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")).length,
    );
    await world.sql("SELECT pg_advisory_unlock(1)");
    await Promise.all([running, changing]);
    expect((await world.lines()).map((line) => JSON.parse(line).added)).toEqual([undefined, undefined, true, true]);
  });
});
