// Drains a topic into day partitions, as Parquet on MinIO, beside Kafka Connect: npm run bench -- day-partitions
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parquetMetadata } from "hyparquet";
import { Services } from "../scripts/services/services.js";
import { readSettings } from "../src/schema/settings/settings.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { openStore } from "../src/storage/stores/open-store.js";
import type { ObjectStore } from "../src/storage/stores/store.js";
import { runSink } from "./kafka-connect.js";
import { HARVESTER, measure, printHeader, printRow } from "./measure.js";
import { OPTIONS } from "./options.js";
import { fillTopic, TOPIC } from "./topic.js";

const TARGET = 2;
/** The ratio is to the quickest of these. */
const SINK_TUNINGS = [
  { tasks: 2, commitMs: 1000 },
  { tasks: 2, commitMs: 4000 },
];
const CONFIG = {
  id: "days",
  source: { type: "kafka", topic: TOPIC, until: "caught-up", metadata: false },
  output: { format: "parquet", partition_by: [{ name: "day", path: "at", by: "day" }] },
};

const { messages } = OPTIONS;
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(join(root, "servers"));

/** Counts the rows in the files' own footers, and gives those of each day. */
async function rowsByDay(store: ObjectStore, prefix: string): Promise<{ days: Record<string, number>; files: number }> {
  const files = (await store.list(prefix)).filter(({ key }) => key.endsWith(".parquet"));
  const days: Record<string, number> = {};
  for (const { key } of files) {
    const { num_rows } = parquetMetadata(new Uint8Array((await store.get(key))!).buffer);
    const day = dirname(key).split("=").at(-1)!;
    days[day] = (days[day] ?? 0) + Number(num_rows);
  }
  assert.equal(
    Object.values(days).reduce((sum, rows) => sum + rows),
    messages,
  );
  return { days, files: files.length };
}

try {
  await Promise.all([services.up("kafka"), services.up("minio")]);
  const servers = services.settings();
  const store = await openStore(readSettings(servers).store);
  await fillTopic(servers.HARVESTER_KAFKA_BROKERS!, messages);

  writeFileSync(join(root, "config.json"), JSON.stringify(CONFIG));
  const { stdout, peakMb } = await measure([...HARVESTER, "run", join(root, "config.json"), "--json"], servers);
  const { started_at, finished_at } = JSON.parse(stdout) as Receipt;
  const wall = (Date.parse(finished_at) - Date.parse(started_at)) / 1000;
  const ours = await rowsByDay(store, `harvest/${CONFIG.id}/`);

  const row = (name: string, seconds: number, memoryMb: number, files: number): void =>
    printRow([
      name,
      `${seconds.toFixed(1)} s`,
      Math.round(messages / seconds).toLocaleString("en-US"),
      `${memoryMb.toFixed(0)} MB`,
      files,
    ]);
  printHeader([
    `${messages.toLocaleString("en-US")} messages into days`,
    "Wall",
    "Messages a second",
    "Memory",
    "Files",
  ]);
  row("Harvester", wall, peakMb, ours.files);
  let quickest = Infinity;
  for (const tuning of SINK_TUNINGS) {
    const name = `days_${tuning.tasks}_${tuning.commitMs}`;
    const folder = mkdtempSync(join(root, name));
    const sink = await runSink({
      ...tuning,
      name,
      messages,
      folder,
      servers,
      bucket: new URL(servers.HARVESTER_STORE!).host,
    });
    const theirs = await rowsByDay(store, `iceberg/bench/${name}/data/`);
    assert.deepEqual(theirs.days, ours.days);
    row(
      `Kafka Connect, ${tuning.tasks} tasks, a commit every ${tuning.commitMs / 1000} s`,
      sink.wall,
      sink.memoryMb,
      theirs.files,
    );
    quickest = Math.min(quickest, sink.wall);
  }
  console.log(`\nHarvester is ${(quickest / wall).toFixed(2)}× as fast as the quickest of them (target ${TARGET}×).`);
  store.close();
} finally {
  await Promise.all([services.down("kafka"), services.down("minio")]);
  rmSync(root, { recursive: true, force: true });
}
