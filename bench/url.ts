// A CSV file at a URL, at two sizes, from a server with ranges and from one with neither ranges nor a length.
import { once } from "node:events";
import { createReadStream, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { rangeReply } from "../scripts/services/ranges.js";
import { MIB } from "../src/lib/limits.js";
import { bytesOf, formatBytes } from "../src/lib/units.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { HARVESTER, measure, printHeader, printRow } from "./measure.js";
import { OPTIONS } from "./options.js";
import { generate, WORKLOADS } from "./workloads.js";

const SAMPLE_ROWS = 100_000;
const SERVERS = { ranges: "With ranges: read in place", plain: "With no ranges or length: copied first" };

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const input = join(root, "input.csv");
const store = join(root, "store");
const config = join(root, "config.json");

const server = createServer((request, reply) => {
  const { size } = statSync(input);
  const plain = { status: 200, headers: {}, start: 0, end: size };
  const { status, headers, start, end } = request.url!.startsWith("/ranges/")
    ? rangeReply(request.headers, size, `"${size}"`)
    : plain;
  const bytes = createReadStream(input, { start, end: end - 1, highWaterMark: MIB });
  // Harvester hangs up on a reply of which it needs only the headers.
  pipeline(bytes, reply.writeHead(status, headers), () => undefined);
});
await once(server.listen(0, "127.0.0.1"), "listening");

async function harvest(kind: string, rows: number): Promise<string[]> {
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/${kind}/input.csv`;
  writeFileSync(config, JSON.stringify({ id: "bench", source: { type: "url", url, format: "csv" } }));
  const env = { HARVESTER_STORE: store, TMPDIR: root };
  const { wall, cpu, peakMb, stdout } = await measure([...HARVESTER, "run", config, "--json"], env);
  rmSync(store, { recursive: true });
  const { written } = (JSON.parse(stdout) as Receipt).counts;
  if (written !== rows) throw new Error(`${written} of ${rows} records were written`);
  return [`${wall.toFixed(2)} s`, `${cpu.toFixed(2)} s`, `${peakMb.toFixed(0)} MB`];
}

try {
  generate(WORKLOADS.narrow, input, SAMPLE_ROWS, OPTIONS.seed);
  const bytesARow = statSync(input).size / SAMPLE_ROWS;
  printHeader(["A CSV file at a URL", "Input", "Wall", "CPU", "Peak memory"]);
  for (const share of [0.1, 1]) {
    const rows = Math.ceil((share * bytesOf(OPTIONS.urlSize)) / bytesARow);
    generate(WORKLOADS.narrow, input, rows, OPTIONS.seed);
    for (const [kind, title] of Object.entries(SERVERS))
      printRow([title, formatBytes(statSync(input).size), ...(await harvest(kind, rows))]);
  }
} finally {
  server.close();
  rmSync(root, { recursive: true, force: true });
}
