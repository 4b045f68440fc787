// Memory over many polls of an API: npm run bench -- polls
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readings, startApi } from "./api-server.js";
import { HARVESTER, printHeader, printRow, residentMb } from "./measure.js";

const MARKS = [1000, 2000, 4000, 6000, 8000, 10_000];

let polls = 0;
// Each poll has ten new records, and ten that the last one had.
const { server, url } = await startApi(() => JSON.stringify(readings(10 * polls++, 20)));
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const configFile = join(root, "config.json");
const incremental = { cursor_path: "updated_at", param: "since", lookback: "10s" };
const source = { type: "api", url: `${url}/latest`, mode: "polling", interval: "10ms", incremental };
writeFileSync(configFile, JSON.stringify({ id: "polls", source, key: ["id"] }));

const child = spawn(HARVESTER[0]!, [HARVESTER[1]!, "run", configFile], {
  env: { HARVESTER_STORE: join(root, "store") },
  stdio: "ignore",
});
const closed = once(child, "close");
try {
  const sizes: string[] = [];
  for (const mark of MARKS) {
    while (polls < mark) await once(server, "request", { signal: AbortSignal.timeout(60_000) });
    sizes.push(`${residentMb(child.pid!).toFixed(0)} MB`);
  }
  printHeader(["After this many polls", ...MARKS.map((mark) => mark.toLocaleString("en"))]);
  printRow(["Resident memory", ...sizes]);
} finally {
  child.kill();
  await closed;
  server.close();
  rmSync(root, { recursive: true, force: true });
}
