import { expect, test } from "vitest";
import { readSettings, runPipeline, validateConfig } from "../../../src/index.js";
import { readServiceSettings } from "../../../src/schema/settings/service-settings.js";
import { harvester, until } from "../../support/cli.js";
import { tableWorld } from "../../support/events.js";
import { gatedStore, tcpProxy } from "../../support/faults.js";
import { serviceWorld } from "../../support/service.js";
import { codes, hoursLater, seededRandom, serverSettings, withServers } from "../../support/world.js";

const insert = (sql, ...revs) => sql("INSERT INTO t (id, rev) SELECT n, n FROM unnest($1::int[]) n", [revs]);

withServers(["postgres"], "a table", () => {
  test("keeps every value exact, and JSON as JSON, whatever the role's own settings", async () => {
    const world =
      await tableWorld(`CREATE TABLE t (id bigint PRIMARY KEY, rev timestamptz, amount numeric(30, 4), ratio float8, local timestamp,
      doc json, tags jsonb, list int[], t text, nothing int, odd numeric)`);
    await world.sql(`ALTER DATABASE "${world.id}" SET TimeZone = 'Asia/Tokyo'; ALTER DATABASE "${world.id}" SET DateStyle = 'SQL, DMY';
      ALTER DATABASE "${world.id}" SET extra_float_digits = -3;
      INSERT INTO t VALUES (9007199254740993, '2026-06-13 08:00:00.000001Z', -98765432109876543210.0001, 0.1::float8 + 0.2, '2026-06-13 08:00',
        E'{ "n": 1.10,\\n "s": "a  b" }', '[9007199254740993, {"a": null}]', '{1,2}', E'é "😀"\\n', NULL, 'NaN');
      INSERT INTO t (id, rev) VALUES (1, '2026-06-13 08:00:00.000002Z')`);
    for (let run = 0; run < 2; run++) await world.run({ batch_size: 1, lookback_rows: 0 });
    expect(await world.lines()).toEqual([
      String.raw`{"id":9007199254740993,"rev":"2026-06-13T08:00:00.000001+00:00","amount":-98765432109876543210.0001,"ratio":0.30000000000000004,"local":"2026-06-13T08:00:00","doc":{"n":1.10,"s":"a  b"},"tags":[9007199254740993,{"a":null}],"list":[1,2],"t":"é \"😀\"\n","nothing":null,"odd":"NaN"}`,
      expect.stringContaining('"rev":"2026-06-13T08:00:00.000002+00:00"'),
    ]);
  });

  test.each(["COMMIT", "ROLLBACK", "PREPARE"])(
    "gives revision 41 once if it ends in %s after 42 was read, and does not stall",
    async (end) => {
      const world = await tableWorld();
      const slow = await world.connect();
      await insert(world.sql, 40);
      await slow("BEGIN");
      await insert(slow, 41);
      await insert(world.sql, 42);
      // With no rows looked back on, only the open transaction keeps the gap in view.
      const poll = async () => (await world.run({ lookback_rows: 0 })).counts.written;
      expect([await poll(), await poll()]).toEqual([2, 0]);
      await slow(end === "PREPARE" ? "PREPARE TRANSACTION 'p'" : end);
      if (end === "PREPARE") await poll().then(() => slow("COMMIT PREPARED 'p'"));
      await insert(world.sql, 43);
      await poll();
      expect([await poll(), await world.ids()]).toEqual([0, end === "ROLLBACK" ? [40, 42, 43] : [40, 42, 41, 43]]);
      expect([
        (await world.log()).findLast(({ advance }) => advance).advance.position.database.floor,
        await world.contents(`state/${world.id}/memory/`),
      ]).toEqual([["43"], {}]);
    },
  );

  test("gives a row whose time is that of a transaction which had yet to write, to a user who may only read a view", async () => {
    const world = await tableWorld(
      "CREATE TABLE base (id int, rev timestamptz DEFAULT now()); CREATE VIEW t AS SELECT * FROM base",
    );
    await world.sql(`CREATE ROLE "${world.id}" LOGIN PASSWORD 'p@ss/word'; GRANT SELECT ON t TO "${world.id}"`);
    const url = world.url.replace(/\/\/.*@/, () => `//${world.id}:\${secret:PASSWORD}@`);
    const settings = readSettings({ ...world.env, HARVESTER_SECRET_PASSWORD: "p@ss/word" });
    const poll = () => world.run({ url, lookback_rows: 0 }, { key: ["id"] }, { settings });
    const slow = await world.connect();
    await slow("BEGIN");
    await world.sql("INSERT INTO base VALUES (2)");
    await poll();
    await poll();
    await slow("INSERT INTO base VALUES (1); COMMIT");
    await poll();
    expect([await world.ids(), JSON.stringify(await world.contents(""))]).toEqual([
      [2, 1],
      expect.not.stringContaining("ss/word"),
    ]);
  });

  test("gives a row that comes late with no transaction to show it, or shares the top's cursor, within lookback_rows", async () => {
    const world = await tableWorld();
    await insert(world.sql, 1, 3, 5, 7, 9);
    await world.run({ lookback_rows: 3 });
    await world.sql("INSERT INTO t VALUES (4, 4), (8, 8), (0, 9), (2, 2)");
    await world.run({ lookback_rows: 3 });
    expect(await world.ids()).toEqual([1, 3, 5, 7, 9, 4, 8, 0]);
  });

  test.each([0, 1000])(
    "gives all five rows of one revision in batches of two, whatever write it dies at (looking back on %i)",
    async (lookback_rows) => {
      const world = await tableWorld();
      await world.sql("INSERT INTO t SELECT n, 7 FROM generate_series(5, 1, -1) n");
      for (let fatal = 1, hasDied = true; hasDied; fatal += 3) {
        const config = world.config({ batch_size: 2, lookback_rows }, { id: `p${fatal}` });
        let writes = 0;
        const dying = new AbortController();
        hasDied = await new Promise((resolve) => {
          const store = gatedStore(world.settings, () =>
            ++writes >= fatal ? new Promise(() => resolve(true)) : undefined,
          );
          runPipeline(config, { settings: world.settings, store, signal: dying.signal }).then(() => resolve(false));
        });
        dying.abort();
        await runPipeline(config, { settings: world.settings, clock: hoursLater(1) });
        const files = Object.values(await world.contents(`harvest/p${fatal}/`)).map((text) =>
          JSON.parse(text).map(({ id }) => id),
        );
        expect([fatal, files]).toEqual([fatal, [[1, 2], [3, 4], [5]]]);
      }
    },
  );

  test("gives each row once through any order of writes, commits, rollbacks and polls", async () => {
    const random = seededRandom(Number(process.env.SEED ?? 1));
    const pick = (count) => Math.floor(random() * count);
    const world = await tableWorld("CREATE TABLE t (id serial, rev int, PRIMARY KEY (rev, id)); CREATE SEQUENCE revs");
    const writers = [await world.connect(), await world.connect(), await world.connect()];
    for (const writer of writers) await writer("BEGIN");
    for (let step = 0; step < 200; step++) {
      const [writer, choice] = [writers[pick(3)], pick(10)];
      if (choice < 3) await writer("SELECT nextval('revs')");
      if (choice < 3 && pick(2)) await world.run({ batch_size: 1 + pick(4), lookback_rows: pick(3) });
      if (choice < 3)
        await writer("INSERT INTO t (rev) SELECT currval('revs') FROM generate_series(1, $1::int)", [1 + pick(3)]);
      else if (choice < 8) await writer(`${pick(5) ? "COMMIT" : "ROLLBACK"}; BEGIN`);
      else await world.run({ batch_size: 1 + pick(4), lookback_rows: pick(3) });
    }
    for (const writer of writers) await writer("COMMIT");
    await world.run();
    expect((await world.ids()).sort((a, b) => a - b)).toEqual(
      (await world.sql("SELECT id FROM t ORDER BY id")).map(({ id }) => id),
    );
  });

  test("holds back, and loses nothing, when more rows than it can remember lie above an open transaction", async () => {
    const world = await tableWorld();
    const slow = await world.connect();
    await slow("BEGIN; INSERT INTO t VALUES (0, 0)");
    await world.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 200010) n");
    const [{ pid }] = await slow("SELECT pg_backend_pid() pid");
    expect(await world.run()).toMatchObject({
      state: "partial",
      counts: { written: 200_000 },
      errors: [{ code: "TRANSACTION_OPEN", hint: expect.stringContaining(String(pid)) }],
    });
    await slow("COMMIT");
    expect([await world.run(), new Set(await world.ids()).size]).toMatchObject([
      { state: "completed", counts: { written: 11 } },
      200_011,
    ]);
  });

  test("takes names and values as text, with where and join, and cannot write", async () => {
    const world =
      await tableWorld(`CREATE SCHEMA "My.Schema"; CREATE TABLE "My.Schema"."a""; DROP TABLE b; --" ("Id" int PRIMARY KEY, "r v" int, note text);
      CREATE TABLE b (k int, label text); INSERT INTO b VALUES (1, 'one');
      INSERT INTO "My.Schema"."a""; DROP TABLE b; --" VALUES (1, 1, 'x'' OR 1=1'), (2, 2, 'y'), (3, 3, NULL), (4, 4, 'x'' OR 1=1');
      CREATE SEQUENCE s; CREATE VIEW t AS SELECT nextval('s') id, 1 rev`);
    const source = {
      table: '"My.Schema".a"; DROP TABLE b; --',
      cursor: "r v",
      join: [{ table: "b", on: { Id: "k" }, columns: ["label"] }],
    };
    const preview = async (where) =>
      (await harvester(["preview", world.configFile({ ...source, where })], world.env)).stdout;
    expect(await preview({ note: "x' OR 1=1" })).toBe(
      `{"Id":1,"r v":1,"note":"x' OR 1=1","label":"one"}\n{"Id":4,"r v":4,"note":"x' OR 1=1","label":null}\n`,
    );
    for (const [where, ids] of [
      [{ note: null }, "3"],
      [{ note: { not: null }, Id: [1, 2, 3] }, "1,2"],
      [{ Id: { greater_than: 1, at_most: 3 }, note: { not: "y" } }, "3"],
    ])
      expect([where, String((await preview(where)).match(/(?<="Id":)\d/g))]).toEqual([where, ids]);
    expect([(await world.run({}, { key: ["id"] })).errors[0].message, await world.contents("harvest/")]).toEqual([
      expect.stringContaining("read-only"),
      {},
    ]);
  });

  test("says so when rows would be missed or doubled", async () => {
    const world = await tableWorld(
      "CREATE TABLE t (id int, rev int); INSERT INTO t VALUES (1, 1), (2, 2), (2, 2), (3, NULL)",
    );
    const errorsOf = async (source, key = ["id"]) =>
      codes((await world.run({ lookback_rows: 0, ...source }, { key: key ?? undefined })).errors);
    expect([
      await errorsOf({}, null),
      await errorsOf({ table: "T" }),
      await errorsOf({ batch_size: 2 }),
      await world.ids(),
    ]).toEqual([["KEY_MISSING"], ["DATABASE_REFUSED"], ["KEY_NOT_UNIQUE"], []]);
    await world.sql("DELETE FROM t WHERE ctid = '(0,2)'");
    expect([
      await errorsOf(),
      await errorsOf({ where: { rev: { not: null } } }),
      await errorsOf({ cursor: "id" }),
      await world.ids(),
    ]).toEqual([["CURSOR_NULL"], [], ["CONFIG_CHANGED"], [1, 2]]);
    await world.sql("TRUNCATE t; INSERT INTO t VALUES (9, 1)");
    expect(await errorsOf({ where: { rev: { not: null } } })).toEqual(["CURSOR_FELL"]);
  });

  test("says so when a small table starts anew, and tells that from a deleted row", async () => {
    const world = await tableWorld("CREATE TABLE t (id serial PRIMARY KEY, rev serial)");
    const after = async (statement) => {
      await world.sql(statement);
      const { errors, notices } = await world.run();
      return codes([...errors, ...notices]).filter((code) => code.startsWith("CURSOR"));
    };
    expect([
      await after("INSERT INTO t SELECT FROM generate_series(1, 5)"),
      await after("DELETE FROM t WHERE id = 5"),
      await after("TRUNCATE t; INSERT INTO t DEFAULT VALUES"),
      await after("TRUNCATE t RESTART IDENTITY"),
      await after("INSERT INTO t DEFAULT VALUES"),
      await after("INSERT INTO t DEFAULT VALUES"),
      await world.ids(),
    ]).toEqual([[], ["CURSOR_LOWER"], [], [], ["CURSOR_FELL"], ["CURSOR_FELL"], [1, 2, 3, 4, 5, 6]]);
  });

  test.each(["", "PARTITION BY HASH (id); CREATE TABLE p PARTITION OF t FOR VALUES WITH (modulus 1, remainder 0)"])(
    "says so when a table %s is filled anew past its old top, and not when it is only rewritten",
    async (partitions) => {
      const world = await tableWorld(`CREATE TABLE t (id int PRIMARY KEY, rev int, v text) ${partitions}`);
      const refill = (count, v) => `TRUNCATE t; INSERT INTO t SELECT n, n, '${v}' FROM generate_series(1, ${count}) n`;
      const errors = [];
      for (const statement of [refill(3, "a"), "VACUUM FULL t", refill(4, "a"), refill(2, "b"), refill(6, "b")]) {
        await world.sql(statement);
        errors.push(...codes((await world.run()).errors).map((code) => [statement, code]));
      }
      expect(errors).toEqual([
        [refill(2, "b"), "CURSOR_FELL"],
        [refill(6, "b"), "TABLE_REWRITTEN"],
      ]);
    },
  );

  test.each([
    ["timestamp", "'2026-06-01'", "timestamptz"],
    ["int", "7", "numeric(20, 2)"],
  ])("gives no row again when its cursor goes from %s (%s) to %s", async (from, value, to) => {
    const world = await tableWorld(
      `CREATE TABLE t (id int PRIMARY KEY, rev ${from}); INSERT INTO t VALUES (1, ${value})`,
    );
    await world.run();
    await world.sql(`SET timezone = 'UTC'; ALTER TABLE t ALTER rev TYPE ${to}`);
    await world.run();
    await world.sql(`INSERT INTO t VALUES (2, ${value})`);
    expect([(await world.run()).state, await world.ids()]).toEqual(["completed", [1, 2]]);
  });

  test.each([
    ["CREATE TABLE t AS TABLE b", "UPDATE t SET rev = 3 WHERE id = 2; CREATE INDEX i ON t (id); CLUSTER t USING i"],
    ["CREATE MATERIALIZED VIEW t AS SELECT *, random() FROM b", "REFRESH MATERIALIZED VIEW t"],
    [
      `CREATE TABLE t (LIKE b) PARTITION BY LIST (rev); CREATE TABLE p PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE q PARTITION OF t DEFAULT; INSERT INTO t TABLE b`,
      "UPDATE t SET v = 1; DROP TABLE p",
    ],
  ])("takes no upkeep for a reset: %s", async (table, upkeep) => {
    const world = await tableWorld(
      `CREATE TABLE b (id int, rev int, v int); INSERT INTO b VALUES (1, 1), (2, 2); ${table}`,
    );
    await world.run({}, { key: ["id"] });
    await world.sql(upkeep);
    expect((await world.run({}, { key: ["id"] })).errors).toEqual([]);
  });

  test("cannot go on from keys that their column's new type refuses", async () => {
    const world = await tableWorld("CREATE TABLE t (id text PRIMARY KEY, rev int); INSERT INTO t VALUES ('b', 1)");
    await world.run();
    await world.sql("ALTER TABLE t ALTER id TYPE uuid USING md5(id)::uuid");
    expect(codes((await world.run()).errors)).toEqual(["POSITION_UNUSABLE"]);
  });

  test("does not give a row again that leaves a view and comes back", async () => {
    const world =
      await tableWorld(`CREATE TABLE b (id int, rev int, is_open bool); INSERT INTO b VALUES (1, 1, true), (2, 2, true);
      CREATE VIEW t AS SELECT * FROM b WHERE is_open`);
    for (const isOpen of [true, false, true]) {
      await world.sql(`UPDATE b SET is_open = ${isOpen} WHERE id = 1`);
      await world.run({}, { key: ["id"] });
    }
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("does not give a row again that leaves where and comes back", async () => {
    const world = await tableWorld(
      "CREATE TABLE t (id int PRIMARY KEY, rev int, s text); INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y'), (3, 3, 'x')",
    );
    for (const where of [undefined, { s: "x" }, undefined, { s: "y" }, { s: "x" }])
      expect((await world.run({ where }, { on_change: "continue" })).errors).toEqual([]);
    expect(await world.ids()).toEqual([1, 2, 3]);
  });

  test("is polled through an outage, and a changed row comes again", async () => {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int)");
    const proxy = await tcpProxy(world.url);
    const [stop, failures] = [new AbortController(), []];
    await insert(world.sql, 1);
    const running = world.run(
      { url: proxy.url, mode: "polling", interval: "50ms" },
      {},
      { signal: stop.signal, onError: ({ code }) => failures.push(code) },
    );
    const files = async () => Object.keys(await world.harvest()).length;
    await until(async () => (await files()) === 1);
    proxy.down = true;
    proxy.cut();
    await until(() => failures.length > 1);
    await world.sql("UPDATE t SET rev = 2");
    proxy.down = false;
    await until(async () => (await files()) === 2);
    stop.abort();
    expect([(await running).state, failures.at(-1), await world.lines()]).toEqual([
      "cancelled",
      "DATABASE_UNREACHABLE",
      ['{"id":1,"rev":1}', '{"id":1,"rev":2}'],
    ]);
  });

  test("is reached over TLS, with its CA checked when asked, and a wrong password is never shown", async () => {
    const world = await tableWorld(
      "CREATE VIEW t AS SELECT 1 id, 1 rev, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    );
    const preview = async (source) => {
      const { stdout, stderr } = await harvester(["preview", world.configFile(source, { key: ["id"] })], world.env);
      return stdout ? JSON.parse(stdout).ssl : stderr;
    };
    const inMode = (mode) => preview({ url: `${world.url}?sslmode=${mode}` });
    expect([
      await preview(),
      await inMode("disable"),
      await inMode("verify-full"),
      await preview({ tls: { ca: serverSettings.TEST_POSTGRES_CA } }),
    ]).toEqual([true, false, expect.stringContaining("source.tls.ca"), true]);
    expect(await preview({ url: world.url.replace(/:[^:]*@/, ":wrong-s3cret@") })).toMatch(
      /^(?![^]*s3cret)[^]*password authentication failed/,
    );
  });

  test("of a tenant is held to the address rules, gets none of the operator's credentials, and shows no password", async () => {
    const world = await tableWorld();
    await insert(world.sql, 1);
    const url = Object.assign(new URL(world.url), { hostname: "localhost" });
    const asTenant = (HARVESTER_ALLOW_HOSTS) =>
      runPipeline(world.config({ url: url.href }), {
        settings: readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS }),
      });
    expect([codes((await asTenant("")).errors), (await asTenant(url.host)).counts.written]).toEqual([
      ["ADDRESS_REFUSED"],
      1,
    ]);
    const service = await serviceWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1", PGPASSWORD: url.password });
    const { errors } = await service.ok("POST /v1/preview", world.config({ url: world.url.replace(/:[^:]*@/, "@") }));
    const { config } = await service.ok(`PUT /v1/pipelines/${world.id}`, world.config());
    expect([errors.length, config.source.url]).toEqual([1, world.url.replace(/\/\/.*@/, "//[hidden]@")]);
    await service.ok(`PUT /v1/pipelines/${world.id}`, config);
    expect((await service.run(world.id)).counts.written).toBe(1);
  });
});

test.each([
  "mysql://u@h/d",
  "postgres://h/d",
  "postgres://u@h",
  "postgres://u@h/d?sslrootcert=ca.pem",
  "postgres://u@h/d?host=other",
  "postgres://u:1/x@h/d",
])("%s is refused", (url) => {
  expect(
    validateConfig({ id: "a", source: { type: "database", url, table: "t", cursor: "c" } }).problems,
  ).toMatchObject([{ path: "source.url" }]);
});
