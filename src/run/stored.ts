import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { linesOf } from "../formats/ascii.js";
import { type HarvestedFile, stagedFilesOf } from "../schema/log.js";
import { HarvesterError } from "../schema/problem.js";
import type { StoredFile } from "../schema/receipt.js";
import type { StoredReject } from "../schema/reject.js";
import { CommitLog } from "../storage/commit-log.js";
import { liveRun, systemClock } from "../storage/lease.js";
import type { PipelineState } from "../storage/pipeline-state.js";
import { decodeRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/store.js";
import { decodeOutput, wholeLines } from "./output.js";

// Reads what a pipeline has stored, with no claim.

export async function openExisting(store: ObjectStore, id: string): Promise<CommitLog> {
  const log = await CommitLog.open(store, id);
  if (log.state.head > 0) return log;
  const hint = "`harvester status` lists the pipelines. Check HARVESTER_STORE if it is not among them.";
  throw new HarvesterError("PIPELINE_UNKNOWN", `No pipeline ${id} has run in ${store.location}`, hint);
}

/** The state at a moment when its last commit is published. */
export async function publishedState(store: ObjectStore, id: string): Promise<PipelineState> {
  const log = await openExisting(store, id);
  const staged = log.state.unsettled.flatMap(stagedFilesOf);
  for (const file of staged) {
    while (await store.isStaged(file)) {
      const now = await CommitLog.open(store, id);
      if (!(await liveRun(now, systemClock)) && (await store.isStaged(file))) {
        const message = `The last run of ${id} died before it had published commit ${log.state.lastCommit}`;
        throw new HarvesterError("COMMIT_UNPUBLISHED", message, "Run the pipeline again, which completes it.");
      }
      await sleep(200);
    }
  }
  return log.state;
}

/** The files under `harvest/`, in commit order. */
export function currentFiles({ sources }: PipelineState): HarvestedFile[] {
  return [...sources.values()]
    .flatMap(({ files }) => files)
    .sort((a, b) => a.commit - b.commit || (a.key < b.key ? -1 : 1));
}

/** Streams a file, and fails if it is not what the log says. */
export async function* checkedBytes(store: ObjectStore, { key, bytes, sha256 }: StoredFile): AsyncGenerator<Buffer> {
  const differs = (how: string): HarvesterError =>
    new HarvesterError(
      "FILE_DIFFERS",
      `${key} ${how}`,
      "If a run was replacing it, try again. Otherwise restore it from a backup.",
    );
  const object = await store.stat(key);
  if (!object) throw differs("is missing");
  if (object.size !== bytes) throw differs(`has ${object.size} bytes, and the log says ${bytes}`);
  const hash = createHash("sha256");
  for await (const chunk of store.read(object)) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest("hex") !== sha256) throw differs("does not have the SHA-256 that the log gives");
}

/** The current records as JSON Lines, from the commits after number `after`. */
export async function* currentRecords(store: ObjectStore, id: string, after = 0): AsyncGenerator<Buffer> {
  const files = currentFiles(await publishedState(store, id)).filter(({ commit }) => commit > after);
  if (files.some(({ content }) => content === "bytes")) {
    throw new HarvesterError(
      "NO_RECORDS",
      `Pipeline ${id} stores files as they are, not records`,
      `Read them from harvest/${id}/.`,
    );
  }
  for (const file of files) yield* decodeOutput(checkedBytes(store, file), file);
}

export async function* rejectsIn(store: ObjectStore, files: StoredFile[]): AsyncGenerator<StoredReject[]> {
  for (const file of files) {
    for await (const lines of wholeLines(checkedBytes(store, file))) {
      yield linesOf(lines).map((line) => ({
        format: 1,
        ...decodeRecord<Omit<StoredReject, "format">>(file.key, line),
      }));
    }
  }
}

export async function* currentRejects(store: ObjectStore, id: string): AsyncGenerator<StoredReject[]> {
  for (const { rejects } of (await publishedState(store, id)).sources.values()) yield* rejectsIn(store, rejects);
}
