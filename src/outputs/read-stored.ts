import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { linesOf } from "../formats/ascii.js";
import { systemClock } from "../lib/clock.js";
import { HarvesterError } from "../lib/problem.js";
import type { Staged } from "../schema/stored/log.js";
import type { StoredFile } from "../schema/stored/receipt.js";
import type { StoredReject } from "../schema/stored/reject.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { liveRun } from "../storage/log/lease.js";
import { hasRun } from "../storage/log/pipeline-state.js";
import { dataFilesOf, loadSources, streamRejectsOf } from "../storage/log/stored-files.js";
import { decodeRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { decodeOutput, wholeLines } from "./output.js";

// Reads what a pipeline has stored, without claiming the pipeline.

export async function openExisting(store: ObjectStore, id: string): Promise<CommitLog> {
  const log = await CommitLog.open(store, id);
  if (hasRun(log.state)) return log;
  const hint = "`harvester status` lists the pipelines. Check HARVESTER_STORE if it is not among them.";
  throw new HarvesterError("PIPELINE_UNKNOWN", `No pipeline ${id} has run in ${store.location}`, hint);
}

/** The log at a moment when its last commit is published. */
export async function publishedLog(store: ObjectStore, id: string): Promise<CommitLog> {
  return whenPublished(await openExisting(store, id));
}

export async function whenPublished(log: CommitLog): Promise<CommitLog> {
  const { store, id } = log;
  for (const file of log.state.unapplied?.staged ?? []) {
    while (await store.isStaged(file)) {
      const now = await CommitLog.open(store, id);
      if (!(await liveRun(now, systemClock)) && (await store.isStaged(file))) {
        const message = `The last run of ${id} died before it had published commit ${log.state.lastCommit}`;
        throw new HarvesterError("COMMIT_UNPUBLISHED", message, "Run the pipeline again, which completes it.");
      }
      await sleep(200);
    }
  }
  return log;
}

/** Streams a file, and fails if it is not what the log says. */
export async function* checkedBytes(store: ObjectStore, { key, bytes, sha256 }: StoredFile): AsyncGenerator<Buffer> {
  const differs = (how: string): HarvesterError =>
    new HarvesterError(
      "FILE_DIFFERS",
      `${key} ${how}`,
      "If a run was replacing it, try again. Otherwise restore it from a backup, or give it up with `harvester remove ID KEY`.",
    );
  const object = await store.stat(key);
  if (!object) throw differs("is missing");
  if (object.size !== bytes) throw differs(`has ${object.size} bytes, and the log says ${bytes}`);
  yield* withSha256(store.read(object), sha256, () => differs("does not have the SHA-256 that the log gives"));
}

/** Streams a staged file, and fails if it is not what was staged. */
export function stagedBytes(store: ObjectStore, part: Staged): AsyncIterable<Buffer> {
  const hint = "Let nothing else touch staging/. The next run starts from the first page.";
  const damaged = (): Error => new HarvesterError("STAGING_DAMAGED", `${part.staged} was changed or removed`, hint);
  return withSha256(store.readStaged(part), part.sha256, damaged);
}

/** Passes the chunks on, and throws `fault` after the last unless they have this hash. */
async function* withSha256(chunks: AsyncIterable<Buffer>, sha256: string, fault: () => Error): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  for await (const chunk of chunks) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest("hex") !== sha256) throw fault();
}

/** The current records as JSON Lines, from the commits after number `after`. */
export async function* currentRecords(store: ObjectStore, id: string, after = 0): AsyncGenerator<Buffer> {
  const files = await dataFilesOf(await publishedLog(store, id), after);
  if (files.some(({ content }) => content === "bytes")) throw noRecords(id);
  for (const file of files) yield* decodeOutput(checkedBytes(store, file), file);
}

/** The records of a file of JSON Lines that Harvester wrote for itself. */
export async function* storedRecords<T>(key: string, bytes: AsyncIterable<Buffer>): AsyncGenerator<T[]> {
  for await (const lines of wholeLines(bytes)) yield linesOf(lines).map((line) => decodeRecord<T>(key, line));
}

export async function* rejectsIn(store: ObjectStore, files: StoredFile[]): AsyncGenerator<StoredReject[]> {
  for (const file of files) {
    for await (const rejects of storedRecords<Omit<StoredReject, "format">>(file.key, checkedBytes(store, file)))
      yield rejects.map((reject) => ({ format: 1, ...reject }));
  }
}

/** The files of open rejects, in key order. */
export async function rejectFiles(log: CommitLog): Promise<StoredFile[]> {
  const ofSources = log.state.sources.totals.rejects > 0 ? [...(await loadSources(log)).values()] : [];
  const sets = [...ofSources, ...(await streamRejectsOf(log))];
  return sets.flatMap(({ rejects }) => rejects).sort((a, b) => (a.key < b.key ? -1 : 1));
}

export async function* currentRejects(store: ObjectStore, id: string): AsyncGenerator<StoredReject[]> {
  for (const file of await rejectFiles(await publishedLog(store, id))) yield* rejectsIn(store, [file]);
}

export function noRecords(id: string): HarvesterError {
  const message = `Pipeline ${id} stores files as they are, not records`;
  return new HarvesterError("NO_RECORDS", message, `Read them from harvest/${id}/.`);
}
