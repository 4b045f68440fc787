// A long walk beside dlt, and memory over many polls: npm run bench:api -- [walk | polls]
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pythonWith } from "../scripts/services/install.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import {
  HARVESTER,
  measure,
  printHeader,
  printMachine,
  printRow,
  quickest,
  residentMb,
  type Usage,
} from "./measure.js";

const PAGES = 1000;
const PAGE_SIZE = 1000;
const POLLS = 10_000;
const chosen = (name: string): boolean => process.argv.length === 2 || process.argv.includes(name);
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const store = join(root, "store");
const configFile = join(root, "config.json");

function reading(id: number): object {
  const meter = String(id % 5000).padStart(5, "0");
  const site = ["North Depot", "Harbour", "Mühlenweg"][id % 3];
  const updated_at = new Date(Date.UTC(2026, 0, 1) + 1000 * id).toISOString();
  return {
    id,
    meter,
    site,
    updated_at,
    kwh: (id % 9973) / 100,
    voltage: 220 + (id % 20),
    estimated: id % 11 === 0,
    note: null,
  };
}

const readings = (first: number, count: number): object[] =>
  Array.from({ length: count }, (_, i) => reading(first + i));
// Made beforehand, so that the server costs next to nothing.
const pages = Array.from({ length: chosen("walk") ? PAGES : 0 }, (_, page) => {
  const next = page + 1 < PAGES ? String(page + 1) : null;
  return Buffer.from(JSON.stringify({ data: readings(page * PAGE_SIZE, PAGE_SIZE), next, total: PAGES * PAGE_SIZE }));
});
let polls = 0;
const server = createServer((request, reply) => {
  const { pathname, searchParams } = new URL(request.url!, "http://bench");
  reply.setHeader("content-type", "application/json");
  // Each poll has ten new records, and ten that the last one had.
  reply.end(
    pathname === "/pages" ? pages[Number(searchParams.get("cursor"))] : JSON.stringify(readings(10 * polls++, 20)),
  );
  server.emit("served");
});
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

async function harvesterWalk(source: object, rest: object): Promise<Usage> {
  const pagination = { type: "cursor", cursor_path: "next" };
  const config = {
    id: "bench",
    source: { type: "api", url: `${url}/pages`, records_path: "data", pagination, ...source },
    ...rest,
  };
  writeFileSync(configFile, JSON.stringify(config));
  const usage = await measure([...HARVESTER, "run", configFile, "--json"], { HARVESTER_STORE: store });
  assert.equal((JSON.parse(usage.stdout) as Receipt).files[0]!.records, PAGES * PAGE_SIZE);
  return usage;
}

async function walk(): Promise<void> {
  const python = pythonWith(["dlt==1.31.0"]);
  const env = { RUNTIME__DLTHUB_TELEMETRY: "false", DATA_WRITER__DISABLE_COMPRESSION: "true", HOME: root };
  const dlt = await quickest(store, async () => {
    const usage = await measure([python, "bench/dlt_api.py", url, store], env);
    assert.equal(Number(usage.stdout), PAGES * PAGE_SIZE);
    return usage;
  });
  const row = (name: string, { wall, cpu, peakMb }: Usage): void =>
    printRow([
      name,
      `${wall.toFixed(1)} s`,
      `${cpu.toFixed(1)} s`,
      `${peakMb.toFixed(0)} MB`,
      `${(dlt.wall / wall).toFixed(1)}×`,
    ]);
  printHeader(["1,000 pages of 1,000 records", "Wall", "CPU", "Peak memory", "Speed against dlt"]);
  row("dlt", dlt);
  const pagination = { type: "cursor", cursor_path: "next", total_path: "total" };
  const variants: [string, object, object][] = [
    ["Harvester", {}, {}],
    ["with `total_path`", { pagination }, {}],
    [
      "with `total_path`, `key` and `incremental`",
      { pagination, incremental: { cursor_path: "updated_at" } },
      { key: ["id"] },
    ],
  ];
  for (const [name, source, rest] of variants) row(name, await quickest(store, () => harvesterWalk(source, rest)));
}

async function manyPolls(): Promise<void> {
  const incremental = { cursor_path: "updated_at", param: "since", lookback: "10s" };
  const source = { type: "api", url: `${url}/latest`, mode: "polling", interval: "10ms", incremental };
  writeFileSync(configFile, JSON.stringify({ id: "polls", source, key: ["id"] }));
  const child = spawn(HARVESTER[0]!, [HARVESTER[1]!, "run", configFile], {
    env: { HARVESTER_STORE: store },
    stdio: "ignore",
  });
  const marks = [1000, 2000, 4000, 6000, 8000, POLLS];
  const sizes: string[] = [];
  for (const mark of marks) {
    while (polls < mark) await once(server, "served", { signal: AbortSignal.timeout(60_000) });
    sizes.push(`${residentMb(child.pid!).toFixed(0)} MB`);
  }
  child.kill();
  await once(child, "close");
  console.log();
  printHeader(["After this many polls", ...marks.map((mark) => mark.toLocaleString("en-US"))]);
  printRow(["Resident memory", ...sizes]);
}

try {
  printMachine();
  if (chosen("walk")) await walk();
  if (chosen("polls")) await manyPolls();
} finally {
  server.close();
  rmSync(root, { recursive: true, force: true });
}
