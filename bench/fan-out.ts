// The pages of many parents on a slow API, beside dlt's parallel resources: npm run bench -- fan-out
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { readings, startApi } from "./api-server.js";
import { type CountedRun, runDlt } from "./dlt.js";
import { HARVESTER, measure, printHeader, printRow, quickestOf } from "./measure.js";
import { OPTIONS } from "./options.js";

const PARENTS = 1000;
const PAGES = 3;
const PAGE_SIZE = 100;
const LATENCY_MS = 20;
const TARGET = 3;
/** Each tool runs with its own default, and with this many calls at once. */
const SAME_CONCURRENCY = 32;

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const store = join(root, "store");
let parents = PARENTS;
const pages = Array.from({ length: PAGES }, (_, page) => {
  const next = page + 1 < PAGES ? String(page + 1) : null;
  return Buffer.from(JSON.stringify({ data: readings(page * PAGE_SIZE, PAGE_SIZE), next }));
});
const { server, url } = await startApi(async (query) => {
  await sleep(LATENCY_MS);
  if (query.has("parent")) return pages[Number(query.get("cursor"))]!;
  return JSON.stringify({ data: Array.from({ length: parents }, (_, id) => ({ id })) });
});

async function harvest(concurrency?: number): Promise<CountedRun> {
  const source = {
    type: "api",
    url: `${url}/readings`,
    query: { parent: "${item.id}" },
    records_path: "data",
    pagination: { type: "cursor", cursor_path: "next" },
    for_each: { url: `${url}/parents`, records_path: "data", key: "id", concurrency },
  };
  const config = join(root, "config.json");
  writeFileSync(config, JSON.stringify({ id: "bench", source }));
  rmSync(store, { recursive: true, force: true });
  const usage = await measure([...HARVESTER, "run", config, "--json"], { HARVESTER_STORE: store });
  return { ...usage, records: (JSON.parse(usage.stdout) as Receipt).counts.written };
}

function withDlt(workers?: number): Promise<CountedRun> {
  const env = workers ? { EXTRACT__WORKERS: String(workers), EXTRACT__MAX_PARALLEL_ITEMS: String(2 * workers) } : {};
  return runDlt(["bench/dlt_fan_out.py", url], store, env);
}

async function compare(title: string, concurrency?: number): Promise<void> {
  const ourRuns: CountedRun[] = [];
  const theirRuns: CountedRun[] = [];
  const hasPeer = parents === PARENTS && (OPTIONS.peers?.includes("dlt") ?? true);
  for (let round = 0; round < OPTIONS.repeats; round++) {
    ourRuns.push(await harvest(concurrency));
    if (hasPeer) theirRuns.push(await withDlt(concurrency));
  }
  for (const { records } of [...ourRuns, ...theirRuns]) assert.equal(records, parents * PAGES * PAGE_SIZE);
  const ours = quickestOf(ourRuns)!;
  const theirs = quickestOf(theirRuns);
  const cells = [title, `${ours.wall.toFixed(2)} s`, `${ours.cpu.toFixed(2)} s`, `${ours.peakMb.toFixed(0)} MB`];
  if (!theirs) return printRow([...cells, "", ""]);
  const ratio = theirs.wall / ours.wall;
  const verdict = `${ratio.toFixed(2)}× (${ratio < TARGET ? "misses" : "target"} ${TARGET}×)`;
  printRow([...cells, `${theirs.wall.toFixed(2)} s`, verdict]);
}

try {
  const title = `${PAGES} pages of ${PAGE_SIZE} records for each parent, at ${LATENCY_MS} ms`;
  printHeader([title, "Wall", "CPU", "Peak memory", "dlt's time", "dlt"]);
  await compare("1,000 parents, each tool's default");
  await compare(`1,000 parents, ${SAME_CONCURRENCY} at once`, SAME_CONCURRENCY);
  parents = 10 * PARENTS;
  await compare(`10,000 parents, ${SAME_CONCURRENCY} at once`, SAME_CONCURRENCY);
} finally {
  server.close();
  rmSync(root, { recursive: true, force: true });
}
