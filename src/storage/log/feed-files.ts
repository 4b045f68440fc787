import { pMapIterable } from "p-map";
import type { Change, HarvestedFile, OutputSet } from "../../schema/stored/log.js";
import type { StoredFile } from "../../schema/stored/receipt.js";
import { keys } from "../keys.js";
import type { ObjectStore } from "../stores/store.js";
import { requireEntry } from "./commit-log.js";
import type { PipelineState } from "./pipeline-state.js";

const READS_AT_ONCE = 16;

interface FeedFiles {
  files: HarvestedFile[];
  rejects: StoredFile[];
}

/** Reads the log for the files that a stream's commits after number `after` added, and that are still current. */
export async function feedFiles(store: ObjectStore, id: string, state: PipelineState, after = 0): Promise<FeedFiles> {
  const files: HarvestedFile[] = [];
  const rejects = new Map<string, StoredFile>();
  for await (const { source, replaces } of feedChanges(store, id, state, after)) {
    for (const key of replaces) rejects.delete(key);
    files.push(...source.files);
    for (const file of source.rejects) rejects.set(file.key, file);
  }
  return { files, rejects: [...rejects.values()] };
}

/** The changes of a stream's commits after number `after`, going back no further than its last "replace" commit. */
export async function* feedChanges(
  store: ObjectStore,
  id: string,
  state: PipelineState,
  after: number,
): AsyncGenerator<Change> {
  const first = Math.max(state.feed?.since ?? Infinity, after + 1);
  const last = state.lastCommit;
  function* numbers(): Generator<number> {
    for (let number = first; number <= last; number++) yield number;
  }
  const read = (number: number): ReturnType<typeof requireEntry> => requireEntry(store, id, number);
  for await (const entry of pMapIterable(numbers(), read, { concurrency: READS_AT_ONCE }))
    if (entry.type === "commit") yield* entry.changes.filter(({ feed }) => feed);
}

/**
 * The batches that have unresolved rejects. A reject file is named by its commit number, so only those log entries are
 * read.
 */
export async function* feedRejects(
  store: ObjectStore,
  id: string,
  state: PipelineState,
  from = "",
): AsyncGenerator<OutputSet> {
  const last = state.lastCommit;
  if (state.feed?.totals.rejects) {
    for (const { key } of await store.list(keys.rejected(id))) {
      const number = Number.parseInt(key.slice(keys.rejected(id).length), 10);
      if (key < from || key !== keys.feedRejects(id, number) || number < state.feed.since || number > last) continue;
      const entry = await requireEntry(store, id, number);
      if (entry.type === "commit") {
        for (const { feed, source } of entry.changes) if (feed) yield source;
      }
    }
  }
}
