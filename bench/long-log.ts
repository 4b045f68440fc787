// Makes a pipeline old in a short time, by appending altered copies of one of its real runs.
import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import type { ClaimEntry, CommitEntry, FinishEntry, LogEntry } from "../src/schema/stored/log.js";
import { keys } from "../src/storage/keys.js";
import { writeCheckpoint } from "../src/storage/log/checkpoint.js";
import { CommitLog, requireEntry } from "../src/storage/log/commit-log.js";
import { applyEntry } from "../src/storage/log/pipeline-state.js";
import { fileReceipt } from "../src/storage/log/receipts.js";
import { loadSources } from "../src/storage/log/stored-files.js";
import { SummaryWriter } from "../src/storage/log/summary.js";
import { encodeRecord } from "../src/storage/records.js";
import type { ObjectStore } from "../src/storage/stores/store.js";

const CHECKPOINT_EVERY = 999;
const WRITES_AT_ONCE = 16;

/**
 * The log must start with a run of one commit: a push, or one poll. Adds `runs` runs of `commitsARun` commits each. Only
 * the log and what follows from it are written: no data file, and no feedback.
 */
export async function addRuns(store: ObjectStore, id: string, runs: number, commitsARun: number): Promise<void> {
  const models = await Promise.all([1, 2, 3].map((number) => requireEntry(store, id, number)));
  const [claim, commit, finish] = models as [ClaimEntry, CommitEntry, FinishEntry];
  const log = await CommitLog.open(store, id);
  const { state } = log;
  await loadSources(log);
  const limit = pLimit(WRITES_AT_ONCE);
  let writes: Promise<unknown>[] = [];
  async function checkpoint(): Promise<void> {
    await Promise.all(writes);
    writes = [];
    await writeCheckpoint(store, id, state);
  }
  async function append(entry: LogEntry): Promise<void> {
    applyEntry(state, entry);
    const key = keys.entry(id, state.head);
    writes.push(limit(() => store.create(key, encodeRecord({ format: 2, ...entry }))));
    if (state.head % CHECKPOINT_EVERY === 0) await checkpoint();
  }

  for (let run = 0; run < runs; run++) {
    const run_id = randomUUID();
    await append({ ...claim, run_id });
    for (let made = 0; made < commitsARun; made++) {
      const number = state.head + 1;
      const text = JSON.stringify({ ...commit, run_id })
        .replaceAll(`pushed-${commit.run_id}`, `pushed-${randomUUID()}`)
        .replaceAll(keys.feedFile(id, 2, ""), keys.feedFile(id, number, ""))
        .replaceAll('"commit":2,', `"commit":${number},`);
      await append(JSON.parse(text) as CommitEntry);
    }
    const finished_at = new Date(Date.parse(finish.at) + run + 1).toISOString();
    const receipt = { ...finish.receipt, run_id, finished_at };
    await append({ ...finish, run_id, receipt });
    writes.push(limit(() => fileReceipt(store, receipt)));
  }
  await checkpoint();
  const summary = new SummaryWriter(log);
  summary.delivered = state.head;
  await summary.write();
}
