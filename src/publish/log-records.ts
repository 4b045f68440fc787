import { linesOf } from "../formats/ascii.js";
import { digest } from "../lib/digest.js";
import { isOfMissingFile, OriginalReader } from "../outputs/original-reader.js";
import { originalsOf } from "../outputs/originals.js";
import { decodeOutput, wholeLines } from "../outputs/output.js";
import { checkedBytes } from "../outputs/read-stored.js";
import type { CommitContent, HarvestedFile, LogEntry } from "../schema/stored/log.js";
import type { Erasures } from "../steps/erased/erasures.js";
import { keys, NUMBERED } from "../storage/keys.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { streamFilesOf } from "../storage/log/stored-files.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { withoutErased } from "./erased-lines.js";
import { numberedLines } from "./numbered-lines.js";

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

export const RECORDS_AT_ONCE = 500;

/** Rewritten files are left out, since their records were added before. */
export function filesAddedBy(entry: LogEntry): AddedFile[] {
  return (entry.type === "commit" ? entry.changes : []).flatMap(({ feed, source, files, originals }) => {
    if (originals) return [];
    const added = new Set(files.map(({ key }) => key));
    return source.files
      .filter(({ key }) => added.has(key))
      .map((file) => ({ ...file, upload: feed ? undefined : source.name }));
  });
}

/**
 * A file's records after the first `skipped`, less those that were erased. Undefined if it has been replaced, and was not
 * kept.
 */
export async function recordsOf(
  log: CommitLog,
  file: AddedFile,
  { reader, skipped = 0, erasures }: { reader: OriginalReader; skipped?: number; erasures?: Erasures },
): Promise<AsyncIterable<StoredRecord[]> | undefined> {
  const blocks = await linesOfAdded(log, file, reader);
  if (!blocks) return undefined;
  const prefix = digest([log.id, file.commit, file.key, file.sha256]);
  return (async function* () {
    let number = 0;
    for await (const block of blocks) {
      // An erase may be unfinished, or a displaced run may have kept a copy from before it.
      const lines = linesOf(erasures ? withoutErased(block, erasures) : block);
      for (let first = Math.max(0, skipped - number); first < lines.length; first += RECORDS_AT_ONCE) {
        const before = number + first;
        const records = lines
          .slice(first, first + RECORDS_AT_ONCE)
          .map((json, i) => ({ id: `${prefix}-${before + i + 1}`, json, file: file.key, number: before + i + 1 }))
          .filter(({ json }) => json !== "");
        if (records.length > 0) yield records;
      }
      number += lines.length;
    }
  })();
}

/** Numbered lines from the file's kept copy, or else from the file that holds its records now. */
async function linesOfAdded(
  log: CommitLog,
  file: AddedFile,
  reader: OriginalReader,
): Promise<AsyncIterable<Buffer> | undefined> {
  const { store, id, state } = log;
  const { lastCommit } = state;
  // Open the file before looking for its kept copy: the copy is made before the commit that replaces the file, so this
  // order cannot mistake the replacement for the original.
  const found = await reader.find(file, file.upload);
  const current = found && reader.open(found);
  await current?.catch(() => undefined);
  const keptKey = keys.kept(id, file.commit, file.sha256);
  const mayBeNumbered = !found || state.facts.erasures || found.file.original;
  const numbered = mayBeNumbered && (await store.stat(keptKey + NUMBERED));
  if (numbered) return wholeLines(store.read(numbered));
  const kept = await store.stat(keptKey);
  if (kept?.size === file.bytes) return decodeOutput(store.read(kept), file);
  try {
    return current && numberedLines(found.original.ranges, await current);
  } catch (error) {
    if (isOfMissingFile(error) && state.lastCommit > lastCommit) return linesOfAdded(log, file, reader);
    throw error;
  }
}

/** Copies the originals that a commit is about to replace, if they were added at the entry `from` or later. */
export async function keepReplaced(log: CommitLog, { changes }: CommitContent, from: number): Promise<void> {
  const { store, id, state } = log;
  const reader = new OriginalReader(log);
  for (const { feed, source, replaces, reason } of changes) {
    if (reason === "expired") continue;
    if (replaces.length === 0 || feed === "append") continue;
    const files = feed ? await streamFilesOf(log, from - 1) : (state.sources.get(source.name)?.files ?? []);
    const replaced = new Set(replaces);
    for (const file of files.filter(({ key }) => replaced.has(key))) {
      for (const original of await originalsOf(log, file)) {
        if (original.commit < from) continue;
        const key = keys.kept(id, original.commit, original.sha256);
        if (file.original)
          await store.put(key + NUMBERED, numberedLines(original.ranges, await reader.open({ file, original })));
        else if (file.records > 0) await store.put(key, checkedBytes(store, file));
      }
    }
  }
}

/** Removes the copies from before the entry `from`. */
export async function dropKept(store: ObjectStore, id: string, from: number): Promise<void> {
  for (const name of await store.names(keys.keptFiles(id), "", Infinity))
    if (Number.parseInt(name, 10) < from) await store.remove(keys.keptFiles(id) + name);
}

/** Removes the copies of these uploads' earlier output. */
export async function dropKeptOf(log: CommitLog, uploads: Set<string>): Promise<void> {
  const { store, id } = log;
  const names = await store.names(keys.keptFiles(id), "", Infinity);
  for (const commit of new Set(names.map((name) => Number.parseInt(name, 10)))) {
    const files = filesAddedBy(await log.entry(commit));
    const isTakenBack = ({ upload }: AddedFile): boolean => upload !== undefined && uploads.has(upload);
    // Two uploads of one commit with equal output share a copy.
    const needed = new Set(files.filter((file) => !isTakenBack(file)).map(({ sha256 }) => sha256));
    const doomed = files.filter(({ sha256 }) => !needed.has(sha256));
    const copies = doomed.map(({ sha256 }) => keys.kept(id, commit, sha256));
    await store.removeMany(copies.flatMap((key) => [key, key + NUMBERED]));
  }
}
