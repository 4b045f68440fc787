// Shows that a run's cost follows its own work, and not the pipeline's past.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Services } from "../scripts/services/services.js";
import { readSettings } from "../src/schema/settings/settings.js";
import type { CommitEntry, LogEntry } from "../src/schema/stored/log.js";
import { CommitLog, requireEntry } from "../src/storage/log/commit-log.js";
import { FolderStore } from "../src/storage/stores/folder-store.js";
import { openStore } from "../src/storage/stores/open-store.js";
import { HARVESTER, measure, median, printHeader, printMachine, printRow } from "./measure.js";

const FILES_A_RUN = 2000;
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const config = join(root, "config.json");
const services = new Services(join(root, "servers"));
const run = async (env: NodeJS.ProcessEnv): Promise<number> => (await measure([...HARVESTER, "run", config], env)).wall;
const smallFile = (n: number): Buffer => Buffer.from(`meter,kwh\n${`${n},1.25\n`.repeat(20)}`);

/** Writes without syncing, which is no part of what is measured. */
class QuickStore extends FolderStore {
  override create(key: string, body: Buffer): Promise<boolean> {
    mkdirSync(dirname(join(this.location, key)), { recursive: true });
    writeFileSync(join(this.location, key), body, { flag: "wx" });
    return Promise.resolve(true);
  }
}

async function manySmallFiles(name: string, env: NodeJS.ProcessEnv): Promise<void> {
  const store = await openStore(readSettings(env).store);
  await store.prepare();
  const seconds: string[] = [];
  for (let round = 0; round < 5; round++) {
    for (let n = 0; n < FILES_A_RUN; n++) await store.put(`upload/bench/${round}/${n}.csv`, [smallFile(n)]);
    seconds.push(`${(await run(env)).toFixed(1)} s`);
  }
  store.close();
  printRow([name, ...seconds]);
}

/** One real run over ten uploads, whose commit is then appended again and again. */
async function longLog(commits: number): Promise<void> {
  const env = { HARVESTER_STORE: join(root, `log-${commits}`) };
  const store = new QuickStore(env.HARVESTER_STORE);
  for (let n = 0; n < 10; n++) await store.put(`upload/bench/${n}.csv`, [smallFile(n)]);
  await run(env);
  const [claim, commit, finish] = (await Promise.all([1, 2, 3].map((n) => requireEntry(store, "bench", n)))) as [
    LogEntry,
    CommitEntry,
    LogEntry,
  ];
  const log = await CommitLog.open(store, "bench");
  await log.append(claim);
  for (let n = 1; n < commits; n++) {
    await log.append({ ...commit, changes: [commit.changes[n % 10]!] });
    await log.checkpointIfDue();
  }
  await log.append(finish);
  const walls: number[] = [];
  for (let repeat = 0; repeat < 5; repeat++) walls.push(await run(env));
  printRow([commits.toLocaleString("en-US"), `${median(walls).toFixed(2)} s`]);
}

try {
  writeFileSync(config, JSON.stringify({ id: "bench", source: { type: "file", format: "csv" } }));
  printMachine();
  printHeader(["2,000 new files, on top of", "0", "2,000", "4,000", "6,000", "8,000"]);
  await manySmallFiles("Folder", { HARVESTER_STORE: join(root, "files") });
  if (process.arch === "x64") {
    await services.up("minio");
    await manySmallFiles("MinIO", services.settings());
    await services.down("minio");
  }
  console.log();
  printHeader(["Commits in the log", "A run with nothing to do"]);
  for (const commits of [10, 1000, 100_000]) await longLog(commits);
} finally {
  await services.down("minio");
  rmSync(root, { recursive: true, force: true });
}
