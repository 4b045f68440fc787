// A million rows from PostgreSQL, beside dlt: npm run bench:database
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { pythonWith } from "../scripts/services/install.js";
import { Services } from "../scripts/services/services.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { HARVESTER, measure, printHeader, printMachine, printRow, quickest, type Usage } from "./measure.js";

const ROWS = 1_000_000;
const TABLE = `CREATE TABLE readings AS SELECT n::bigint id, n / 4 rev, lpad((n % 5000)::text, 5, '0') meter,
    (ARRAY['North Depot', 'Harbour', 'Mühlenweg'])[n % 3 + 1] site, timestamptz '2026-01-01Z' + n * interval '1.000001 s' read_at,
    (n % 9973 / 100.0)::numeric(8, 2) kwh, 220 + n % 20 voltage, n % 11 = 0 estimated FROM generate_series(1, ${ROWS}) n;
  ALTER TABLE readings ADD PRIMARY KEY (id); CREATE INDEX ON readings (rev); ANALYZE readings`;

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(root);
const store = join(root, "store");
const configFile = join(root, "config.json");

async function harvest(url: string, rest: object): Promise<Usage> {
  writeFileSync(
    configFile,
    JSON.stringify({ id: "bench", source: { type: "database", url, table: "readings", cursor: "rev" }, ...rest }),
  );
  const usage = await measure([...HARVESTER, "run", configFile, "--json"], { HARVESTER_STORE: store });
  const { counts } = JSON.parse(usage.stdout) as Receipt;
  assert.equal(counts.written + counts.skipped, ROWS);
  return usage;
}

try {
  printMachine();
  await services.up("postgres");
  const url = services.settings().TEST_POSTGRES_URL!;
  const client = new pg.Client(url);
  await client.connect();
  await client.query(TABLE).finally(() => client.end());
  const python = pythonWith(["dlt==1.31.0", "sqlalchemy==2.1.10", "psycopg2-binary==2.9.13"]);
  const dlt = await quickest(store, async () => {
    const usage = await measure([python, "bench/dlt_database.py", url, store], {
      RUNTIME__DLTHUB_TELEMETRY: "false",
      DATA_WRITER__DISABLE_COMPRESSION: "true",
      HOME: root,
    });
    assert.equal(Number(usage.stdout), ROWS);
    return usage;
  });
  const row = (name: string, { wall, peakMb }: Usage): void =>
    printRow([name, `${wall.toFixed(1)} s`, `${peakMb.toFixed(0)} MB`, `${(dlt.wall / wall).toFixed(1)}×`]);
  printHeader(["A million rows", "Wall", "Peak memory", "Speed against dlt"]);
  row("dlt", dlt);
  row("Harvester", await quickest(store, () => harvest(url, {})));
  const steps = { filter: "$not(estimated)", transform: "{'meter': meter, 'at': read_at, 'wh': kwh * 1000}" };
  row("with `filter` and `transform`", await quickest(store, () => harvest(url, steps)));
} finally {
  await services.down("postgres");
  rmSync(root, { recursive: true, force: true });
}
