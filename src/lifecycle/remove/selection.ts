import type { Inbox } from "../../handlers/file.js";
import { ignoring, UsageError } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";
import { OriginalReader, type Whereabouts } from "../../outputs/original-reader.js";
import { takeFromSource, takeFromStream } from "../../run/taking-out.js";
import { recordsLeftOf } from "../../schema/stored/counts.js";
import { type Change, type HarvestedFile, type SourceRecord, storedFilesOf } from "../../schema/stored/log.js";
import type { StoredFile } from "../../schema/stored/receipt.js";
import type { Removing } from "../../schema/stored/removal.js";
import { commitOfStreamKey, keys } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { checkKey } from "../../storage/log/key-allocator.js";
import { loadSources, streamFilesOf, streamRejectsOf } from "../../storage/log/stored-files.js";

/** What the names of a `remove` stand for. */
export interface Selection {
  changes: Change[];
  /** The source files that are taken back whole. */
  uploads: Removing["uploads"];
  /** Those of them that are half converted. */
  releases: string[];
  files: StoredFile[];
  rejects: StoredFile[];
  /** The compacted files that lose only some of their originals. Those are among `files`, and not in `changes`. */
  trimmed: HarvestedFile[];
}

interface Listed {
  file: StoredFile;
  /** Absent for a stream's file. */
  source?: SourceRecord;
}

/** A name is first tried as an upload's, and then as a stored file's. Throws if any name is neither. */
export async function select(names: string[], log: CommitLog, inbox: Inbox): Promise<Selection> {
  const { id, state } = log;
  const sources = await loadSources(log);
  const stored = await storedByKey(log);
  const uploads: Selection["uploads"] = [];
  const chosen = new Map<string, Listed>();
  const unknown: string[] = [];
  const reader = new OriginalReader(log);
  const joined = new Map<string, Whereabouts>();
  // A stream's pending parts have `memos`, and are no upload.
  const isHalfDone = (name: string): boolean => state.pending.has(name) && !state.pending.get(name)!.memos;
  for (const name of new Set(names)) {
    const version = await versionOf(inbox, name);
    const source = sources.get(name);
    const files = [name, keys.harvest(id) + name, keys.originals(id) + name].flatMap((key) => stored.get(key) ?? []);
    const isLive = source !== undefined && (!source.deleted || storedFilesOf(source).length > 0);
    if (version !== undefined || isLive || isHalfDone(name)) {
      uploads.push({ name, version });
      if (source?.is_archive) for (const member of membersOf(name, log)) uploads.push({ name: member });
    } else if (files[0]) chosen.set(files[0].file.key, files[0]);
    else {
      // An inner archive has no record of its own.
      const inside = membersUnder(name, log);
      for (const member of inside) uploads.push({ name: member });
      const key = name.startsWith(keys.harvest(id)) ? name : keys.harvest(id) + name;
      const found = state.feed && (await reader.find({ key, commit: commitOfStreamKey(key) }));
      if (found) joined.set(key, found);
      else if (!source && inside.length === 0) unknown.push(name);
    }
  }
  if (unknown.length > 0) {
    throw new UsageError(
      "FILE_UNKNOWN",
      `Pipeline ${id} has no upload or data file ${quoteAll(unknown)}`,
      `Nothing was removed. Give an upload's name, or a data file's name or key under ${keys.harvest(id)}.`,
    );
  }
  const whole = [...new Set(uploads.map(({ name }) => name))];
  const wholeSources = whole.flatMap((name) => sources.get(name) ?? []);
  for (const source of wholeSources) for (const file of storedFilesOf(source)) chosen.set(file.key, { file, source });
  const trimmed = new Map<string, { file: HarvestedFile; originals: StoredFile[] }>();
  for (const { file, original } of joined.values()) {
    if (chosen.has(file.key)) continue;
    const { originals = [] } = trimmed.get(file.key) ?? {};
    originals.push({ key: original.key, sha256: original.sha256, records: recordsLeftOf(original), bytes: 0 });
    trimmed.set(file.key, { file, originals });
    if (originals.length < (file.original?.joined?.count ?? 1)) continue;
    trimmed.delete(file.key);
    chosen.set(file.key, { file });
  }
  const files = [...chosen.values()]
    .map(({ file }) => file)
    .concat([...trimmed.values()].flatMap(({ originals }) => originals));
  const isRejects = ({ key }: StoredFile): boolean => key.startsWith(keys.rejected(id));
  return {
    changes: changesOf([...chosen.values()], new Set(wholeSources)),
    uploads,
    releases: whole.filter(isHalfDone),
    files: files.filter((file) => !isRejects(file)),
    rejects: files.filter(isRejects),
    trimmed: [...trimmed.values()].map(({ file }) => file),
  };
}

/** An archive's members, the half-converted ones included. */
function membersOf(archive: string, { state }: CommitLog): string[] {
  const stored = [...state.sources.values()].filter((source) => source.archive === archive).map(({ name }) => name);
  return [...stored, ...[...state.pending.keys()].filter((name) => name.startsWith(`${archive}/`))];
}

/** The stored members of an inner archive, or of a folder in an archive. */
function membersUnder(path: string, { state }: CommitLog): string[] {
  const isInside = ({ name, archive, deleted }: SourceRecord): boolean =>
    archive !== undefined && !deleted && path.startsWith(`${archive}/`) && name.startsWith(`${path}/`);
  return [...state.sources.values()].filter(isInside).map(({ name }) => name);
}

function changesOf(chosen: Listed[], whole: Set<SourceRecord>): Change[] {
  const wholeNames = new Set([...whole].map(({ name }) => name));
  const keysOf = new Map<SourceRecord | undefined, string[]>([...whole].map((source) => [source, []]));
  for (const { file, source } of chosen) {
    if (!keysOf.has(source)) keysOf.set(source, []);
    keysOf.get(source)!.push(file.key);
  }
  return [...keysOf].map(([source, taken]) => {
    if (!source) return takeFromStream(taken, "removed");
    // Only a file that was fetched from a server has a time of its own. It may still be there.
    const isUploadGone =
      wholeNames.has(source.archive ?? source.name) && source.modified_at === undefined && source.kept_at === undefined;
    return takeFromSource(source, "removed", { isUploadGone, keys: taken });
  });
}

async function storedByKey(log: CommitLog): Promise<Map<string, Listed>> {
  const ofStream = [...(await streamFilesOf(log)), ...(await streamRejectsOf(log)).flatMap(storedFilesOf)];
  const stored = new Map<string, Listed>(ofStream.map((file) => [file.key, { file }]));
  for (const source of log.state.sources.values())
    for (const file of storedFilesOf(source)) stored.set(file.key, { file, source });
  return stored;
}

async function versionOf({ store, prefix }: Inbox, name: string): Promise<string | undefined> {
  async function look(): Promise<string | undefined> {
    checkKey(prefix + name);
    return (await store.stat(prefix + name))?.version;
  }
  return look().catch(ignoring("NAME_INVALID"));
}
