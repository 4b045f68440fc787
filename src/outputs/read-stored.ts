import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LF, linesOf } from "../formats/ascii.js";
import { countLineEnds } from "../formats/line-ends.js";
import { systemClock } from "../lib/clock.js";
import { HarvesterError } from "../lib/problem.js";
import { recordsLeftOf } from "../schema/stored/counts.js";
import type { HarvestedFile, Staged } from "../schema/stored/log.js";
import type { StoredFile } from "../schema/stored/receipt.js";
import type { StoredReject } from "../schema/stored/reject.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { liveRun } from "../storage/log/lease.js";
import { hasRun } from "../storage/log/pipeline-state.js";
import { dataFilesOf, loadSources, streamRejectsOf } from "../storage/log/stored-files.js";
import { decodeRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { hasMoved, OriginalReader } from "./original-reader.js";
import { byOriginal, type OriginalRanges, originalsOf } from "./originals.js";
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

/** Some of a stored file's records, as JSON Lines, and the commit that added them. */
export interface StoredBlock {
  file: HarvestedFile;
  commit: number;
  original: OriginalRanges;
  lines: Buffer;
}

/**
 * The records of these files, from the commits after number `after`. Where a compaction has taken a file away meanwhile,
 * the rest of its records come from the file that has them now.
 */
export async function* storedBlocks(log: CommitLog, files: HarvestedFile[], after = 0): AsyncGenerator<StoredBlock> {
  const reader = new OriginalReader(log);
  const listedAt = log.state.lastCommit;
  for (const file of files) {
    const originals = await originalsOf(log, file);
    let blocks = byOriginal(originals, decodeOutput(checkedBytes(log.store, file), file));
    for (let done = 0, since = listedAt; ; since = log.state.lastCommit) {
      try {
        for await (const { original, lines } of blocks) {
          done += countLineEnds(lines);
          if (original.commit > after) yield { file, commit: original.commit, original, lines };
        }
        break;
      } catch (error) {
        if (originals.length === 0 || !(await hasMoved(log, error, since))) throw error;
        blocks = movedBlocks(reader, file, originals, done, error);
      }
    }
  }
}

/** The originals' records after the first `done`. Throws `fault` unless other files than `gone` hold them all. */
async function* movedBlocks(
  reader: OriginalReader,
  gone: HarvestedFile,
  originals: OriginalRanges[],
  done: number,
  fault: unknown,
): AsyncGenerator<{ original: OriginalRanges; lines: Buffer }> {
  if ((await reader.find(originals[0]!))?.file.key === gone.key) throw fault;
  let skipped = done;
  for (const original of originals) {
    const records = recordsLeftOf(original);
    if (skipped >= records) {
      skipped -= records;
      continue;
    }
    const found = await reader.find(original);
    if (!found || recordsLeftOf(found.original) !== records) throw fault;
    for await (const lines of await reader.open(found)) {
      let start = 0;
      for (; skipped > 0 && start < lines.length; skipped--) start = lines.indexOf(LF, start) + 1;
      yield { original, lines: lines.subarray(start) };
    }
  }
}

/** The current records as JSON Lines, from the commits after number `after`. */
export async function* currentRecords(store: ObjectStore, id: string, after = 0): AsyncGenerator<Buffer> {
  const log = await publishedLog(store, id);
  for await (const { lines } of storedBlocks(log, await recordFilesOf(log, after), after)) yield lines;
}

/** Like `dataFilesOf`, but throws if the pipeline stores files as they are. */
export async function recordFilesOf(log: CommitLog, after = 0): Promise<HarvestedFile[]> {
  const files = await dataFilesOf(log, after);
  if (files.some(({ content }) => content === "bytes")) throw noRecords(log.id);
  return files;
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
