// Gives a server inputs that are hard on memory, each beside a polling pipeline, and watches /healthz meanwhile.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pythonWith } from "../scripts/services/install.js";
import { formatBytes } from "../src/lib/units.js";
import { currentRecords } from "../src/outputs/read-stored.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { FolderStore } from "../src/storage/stores/folder-store.js";
import { printHeader, printMachine, printRow, residentMb, startServer } from "./measure.js";

const CAP = "1GB";
const WATCH_EVERY_MS = 20;
const headers = { authorization: "Bearer bench" };

interface Case {
  title: string;
  config: object;
  bytes: Buffer;
}

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
let polls = 0;
let largeReply: Buffer = Buffer.alloc(0);
const api = createServer(({ url }, reply) => {
  reply.writeHead(200, { "content-type": "application/json" });
  reply.end(url === "/large" ? largeReply : `[{"n":${++polls}}]`);
});
await once(api.listen(0, "127.0.0.1"), "listening");
const apiUrl = `http://127.0.0.1:${(api.address() as AddressInfo).port}`;

function* cases(): Generator<Case> {
  execFileSync(pythonWith(["pyarrow==27.0.0"]), ["bench/hard_inputs.py", root]);
  const parquet = (title: string, name: string): Case => ({
    title,
    config: { source: { type: "file", format: "parquet" } },
    bytes: readFileSync(join(root, `${name}.parquet`)),
  });
  yield parquet("Parquet with 200 million list items", "lists");
  yield parquet("Parquet with vectors", "vectors");
  yield parquet("Parquet that expands to 1 TB", "expands");

  const records = Array.from(
    { length: 1_500_000 },
    (_, n) => `{"id":${n},"site":{"city":"Graz"},"kwh":${n}.25,"ok":1}`,
  );
  largeReply = Buffer.from(`{"items":[${records.join()}]}`);
  const source = { type: "api", url: `${apiUrl}/large`, records_path: "items" };
  yield { title: "An API reply, with `fields`", config: { source, fields: ["id", "site.city"] }, bytes: largeReply };

  const json = { type: "file", format: "json" };
  const broken = Buffer.concat([Buffer.from('{"id":1}\n'.repeat(100)), Buffer.alloc(40e6, "{id:1}}\n")]);
  yield { title: "Broken lines", config: { source: json }, bytes: broken };
  const record = Buffer.from(`{"id":1,"skip":2,"v":[${"1,".repeat(16.5e6)}1]}\n`);
  yield { title: "One record, with `fields`", config: { source: json, fields: ["id", "v"] }, bytes: record };
  const transform = "{'n': $count($map(v, function($n) { {'n': $n} }))}";
  yield { title: "That record, with a `transform` of every item", config: { source: json, transform }, bytes: record };
}

function childrenOf(pid: number): number[] {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
}

/** The memory of a process and of those that it has started. One that has just ended counts as none. */
function treeMb(pid: number): number {
  try {
    return childrenOf(pid).reduce((sum, child) => sum + treeMb(child), residentMb(pid));
  } catch {
    return 0;
  }
}

async function play({ title, config, bytes }: Case): Promise<void> {
  const folder = mkdtempSync(join(root, "store-"));
  const settings = { HARVESTER_STORE: folder, HARVESTER_JOB_MEMORY: CAP, HARVESTER_ALLOW_HOSTS: "127.0.0.1" };
  const { server, url } = await startServer({ ...settings, HARVESTER_RATE_LIMIT: "1000000" });
  async function call<T>(method: string, path: string, body?: string | Buffer): Promise<T> {
    const reply = await fetch(`${url}/v1/${path}`, { method, headers, body: body as BodyInit });
    if (!reply.ok) throw new Error(await reply.text());
    return (await reply.json()) as T;
  }
  try {
    polls = 0;
    const polling = { source: { type: "api", url: apiUrl, mode: "polling", interval: "200ms" } };
    await call("PUT", "pipelines/neighbour", JSON.stringify(polling));
    await call("POST", "pipelines/neighbour/runs");
    while (polls === 0) await sleep(WATCH_EVERY_MS);
    await call("PUT", "pipelines/hard", JSON.stringify(config));
    if (bytes !== largeReply) await call("PUT", "pipelines/hard/uploads/input", bytes);

    const start = performance.now();
    const { run_id } = await call<Receipt>("POST", "pipelines/hard/runs");
    let peakMb = 0;
    let slowestMs = 0;
    let receipt: Receipt;
    do {
      await sleep(WATCH_EVERY_MS);
      const asked = performance.now();
      await (await fetch(`${url}/healthz`)).text();
      slowestMs = Math.max(slowestMs, performance.now() - asked);
      peakMb = Math.max(peakMb, ...childrenOf(server.pid!).map(treeMb));
      receipt = await call<Receipt>("GET", `runs/${run_id}`);
    } while (!receipt.finished_at);
    const seconds = (performance.now() - start) / 1000;

    const polled = polls;
    while (polls < polled + 2) await sleep(WATCH_EVERY_MS);
    const stored = String(await buffer(currentRecords(new FolderStore(folder), "neighbour"))).split("\n");
    const isUnharmed = stored.length > polled && stored.slice(0, -1).every((line, i) => line === `{"n":${i + 1}}`);
    printRow([
      `${title}, ${formatBytes(bytes.length)}`,
      receipt.errors[0]?.code ?? receipt.state,
      `${seconds.toFixed(1)} s`,
      `${peakMb.toFixed(0)} MB`,
      `${slowestMs.toFixed(0)} ms`,
      isUnharmed ? `all ${polled} polls stored` : "HARMED",
    ]);
  } finally {
    if (server.kill()) await once(server, "close");
    rmSync(folder, { recursive: true, force: true });
  }
}

try {
  printMachine();
  printHeader(["Input", "Receipt", "Time", "Its runner at the peak", "Slowest /healthz", "The neighbour"]);
  for (const each of cases()) await play(each);
} finally {
  api.close();
  rmSync(root, { recursive: true, force: true });
}
