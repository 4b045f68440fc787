import { linesOf } from "../formats/ascii.js";
import { digest } from "../lib/digest.js";
import { HarvesterError } from "../lib/problem.js";
import { decodeOutput } from "../outputs/output.js";
import { checkedBytes } from "../outputs/read-stored.js";
import type { CommitContent, HarvestedFile, LogEntry } from "../schema/stored/log.js";
import { keys } from "../storage/keys.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { isCurrent, streamFilesOf } from "../storage/log/stored-files.js";
import type { ObjectStore } from "../storage/stores/store.js";

export interface StoredRecord {
  /** The id of the record's event. It is derived from the log, so it is the same on every redelivery. */
  id: string;
  json: string;
  file: string;
  /** Counted from 1. */
  number: number;
}

/** A data file as a commit added it. */
export interface AddedFile extends HarvestedFile {
  /** The name of the source file. Undefined for a stream's output. */
  upload?: string;
}

const RECORDS_AT_ONCE = 500;

export function filesAddedBy(entry: LogEntry): AddedFile[] {
  return (entry.type === "commit" ? entry.changes : []).flatMap(({ feed, source, files }) => {
    const added = new Set(files.map(({ key }) => key));
    return source.files
      .filter(({ key }) => added.has(key))
      .map((file) => ({ ...file, upload: feed ? undefined : source.name }));
  });
}

/** A file's records after the first `skipped`. Undefined if it has been replaced, and was not kept. */
export async function recordsOf(
  log: CommitLog,
  file: AddedFile,
  skipped = 0,
): Promise<AsyncIterable<StoredRecord[]> | undefined> {
  const { store, id } = log;
  // Stat the file before looking for its kept copy: the copy is made before the commit that replaces the file, so this
  // order cannot mistake the replacement for the original.
  const current = await store.stat(file.key);
  const stands = await isCurrent(log, file, file.upload);
  const object = (await store.stat(keys.kept(id, file.commit, file.sha256))) ?? (stands ? current : undefined);
  if (!object && !stands) return undefined;
  if (object?.size !== file.bytes)
    throw new HarvesterError(
      "FILE_DIFFERS",
      `${file.key} is missing, or is not what the log says`,
      "Restore it from a backup.",
    );
  const prefix = digest([id, file.commit, file.key, file.sha256]);
  return (async function* () {
    let number = 0;
    for await (const block of decodeOutput(store.read(object), file)) {
      const lines = linesOf(block);
      for (let first = Math.max(0, skipped - number); first < lines.length; first += RECORDS_AT_ONCE) {
        const before = number + first;
        yield lines
          .slice(first, first + RECORDS_AT_ONCE)
          .map((json, i) => ({ id: `${prefix}-${before + i + 1}`, json, file: file.key, number: before + i + 1 }));
      }
      number += lines.length;
    }
  })();
}

/** Copies the files that a commit is about to replace, if they were added at the entry `from` or later. */
export async function keepReplaced(log: CommitLog, { changes }: CommitContent, from: number): Promise<void> {
  const { store, id, state } = log;
  for (const { feed, source, replaces } of changes) {
    if (replaces.length === 0 || feed === "append") continue;
    const files = feed ? await streamFilesOf(log, from - 1) : (state.sources.get(source.name)?.files ?? []);
    const replaced = new Set(replaces);
    for (const file of files) {
      if (file.commit >= from && file.records > 0 && replaced.has(file.key))
        await store.put(keys.kept(id, file.commit, file.sha256), checkedBytes(store, file));
    }
  }
}

/** Removes the copies from before the entry `from`. */
export async function dropKept(store: ObjectStore, id: string, from: number): Promise<void> {
  for (const name of await store.names(keys.keptFiles(id), "", Infinity))
    if (Number.parseInt(name, 10) < from) await store.remove(keys.keptFiles(id) + name);
}
