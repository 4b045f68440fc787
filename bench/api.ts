// A walk through an API's pages, beside dlt: npm run bench -- api
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { readings, startApi } from "./api-server.js";
import { type CountedRun as Run, runDlt } from "./dlt.js";
import { HARVESTER, measure, printHeader, printRow, quickestOf } from "./measure.js";
import { OPTIONS } from "./options.js";

interface Walk {
  title: string;
  source?: object;
  keys?: object;
  /** The ratio to reach at the largest size. */
  target?: number;
}

const PAGE_SIZE = 1000;
/** dlt needs more than half a minute for so many. */
const MAX_RECORDS = 1_000_000;
const BY_CURSOR = { type: "cursor", cursor_path: "next" };

/** dlt_api.py knows them by the same names. */
const WALKS: Record<string, Walk> = {
  plain: { title: "API" },
  steps: {
    title: "API with `filter` and `transform`",
    keys: { filter: "voltage > 224", transform: '{"id": id, "site": $uppercase(site), "wh": kwh * 1000}' },
  },
  incremental: {
    title: "API with `total_path`, `key` and `incremental`",
    source: { pagination: { ...BY_CURSOR, total_path: "total" }, incremental: { cursor_path: "updated_at" } },
    keys: { key: ["id"] },
    target: 5,
  },
};

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const store = join(root, "store");
const configFile = join(root, "config.json");
let pages: Buffer[] = [];
const { server, url } = await startApi((query) => pages[Number(query.get("cursor"))]!);

/** Pages are made beforehand, so that the server costs next to nothing. */
function pagesOf(total: number): Buffer[] {
  return Array.from({ length: Math.ceil(total / PAGE_SIZE) }, (_, page) => {
    const first = page * PAGE_SIZE;
    const next = first + PAGE_SIZE < total ? String(page + 1) : null;
    return Buffer.from(JSON.stringify({ data: readings(first, Math.min(PAGE_SIZE, total - first)), next, total }));
  });
}

async function harvest({ source, keys }: Walk): Promise<Run> {
  const api = { type: "api", url: `${url}/pages`, records_path: "data", pagination: BY_CURSOR, ...source };
  writeFileSync(configFile, JSON.stringify({ id: "bench", source: api, ...keys }));
  rmSync(store, { recursive: true, force: true });
  const usage = await measure([...HARVESTER, "run", configFile, "--json"], { HARVESTER_STORE: store });
  return { ...usage, records: (JSON.parse(usage.stdout) as Receipt).files[0]!.records };
}

/** The tools take turns, so that a slow spell of the machine hits them both. */
async function compare(name: string, walk: Walk, size: number): Promise<void> {
  const ourRuns: Run[] = [];
  const theirRuns: Run[] = [];
  for (let round = 0; round < OPTIONS.repeats; round++) {
    ourRuns.push(await harvest(walk));
    if (OPTIONS.peers?.includes("dlt") ?? true) theirRuns.push(await runDlt(["bench/dlt_api.py", name, url], store));
  }
  const ours = quickestOf(ourRuns)!;
  const theirs = quickestOf(theirRuns);
  const cells = [walk.title, `${ours.wall.toFixed(2)} s`, `${ours.cpu.toFixed(2)} s`, `${ours.peakMb.toFixed(0)} MB`];
  if (!theirs) return printRow([...cells, "", ""]);

  assert.equal(theirs.records, ours.records, "dlt wrote another number of records");
  const figure = OPTIONS.cpu ? "cpu" : "wall";
  const ratio = theirs[figure] / ours[figure];
  const target = size === MAX_RECORDS ? walk.target : undefined;
  const verdict = target === undefined ? "" : ` (${ratio < target ? "misses" : "target"} ${target}×)`;
  printRow([...cells, `${theirs[figure].toFixed(2)} s`, `${ratio.toFixed(2)}×${verdict}`]);
}

try {
  for (const size of new Set(OPTIONS.sizes.map((size) => Math.min(size, MAX_RECORDS)))) {
    pages = pagesOf(size);
    const title = `${size.toLocaleString("en")} records, ${PAGE_SIZE.toLocaleString("en")} a page`;
    printHeader([title, "Wall", "CPU", "Peak memory", "dlt's time", "dlt"]);
    for (const [name, walk] of Object.entries(WALKS)) await compare(name, walk, size);
  }
} finally {
  server.close();
  rmSync(root, { recursive: true, force: true });
}
