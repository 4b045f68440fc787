import pMap from "p-map";
import { openContent } from "../../formats/content.js";
import { identifyBinary } from "../../formats/identify.js";
import type { Input } from "../../formats/read-context.js";
import { entryInput, withRandomAccess } from "../../formats/zip/entry-input.js";
import { isZip } from "../../formats/zip/signature.js";
import { inboxOf } from "../../handlers/file.js";
import { LIMITS } from "../../lib/limits.js";
import { StoreError } from "../../lib/problem.js";
import type { Config } from "../../schema/config/config.js";
import { specOf } from "../../schema/sources/registry.js";
import { textsOf } from "../../steps/erased/readings.js";
import { LONG_VALUE, type ValueSet } from "../../steps/erased/value-set.js";
import { keys } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { loadSources } from "../../storage/log/stored-files.js";
import type { ObjectInfo, ObjectStore } from "../../storage/stores/store.js";

const UPLOADS_AT_ONCE = 8;
/** Chunks overlap by more than the longest value takes in any encoding. */
const OVERLAP_BYTES = 8192;

/** The names of the source files that still hold a value. `knownSources` are those whose output held one. */
export async function uploadsHolding(
  log: CommitLog,
  values: ValueSet,
  knownSources: Set<string>,
  { config, signal }: { config?: Config; signal: AbortSignal },
): Promise<string[]> {
  const sources = await loadSources(log);
  const known = new Set([...knownSources].map((name) => sources.get(name)?.archive ?? name));
  const { store, prefix } = config ? inboxOf(config, log.store) : { store: log.store, prefix: keys.uploads(log.id) };
  const uploads = new Map((await store.list(prefix)).map((upload) => [upload.key.slice(prefix.length), upload]));
  async function isHolder([name, upload]: [string, ObjectInfo]): Promise<string[]> {
    const isHarvested = sources.get(name)?.version === upload.version;
    if (isHarvested && known.has(name)) return [name];
    // In a harvested file whose field never had a short value, the same text means something else.
    return (await holds(store, upload, values, isHarvested ? LONG_VALUE : 1)) ? [name] : [];
  }
  const found = await pMap(uploads, isHolder, { concurrency: UPLOADS_AT_ONCE, signal });
  // Files on an SFTP server, or in a bucket that only the config names, cannot be looked at.
  const isAllListed = config !== undefined && specOf(config.source).takesUploads;
  const unseen = isAllListed ? [] : [...known].filter((name) => !uploads.has(name));
  return [...found.flat(), ...unseen].sort();
}

/** An upload that cannot be unpacked, or read to its end, may hold a value. */
async function holds(store: ObjectStore, upload: ObjectInfo, values: ValueSet, minLength: number): Promise<boolean> {
  if (upload.size === 0 || values.longest < minLength) return false;
  try {
    const bytes = (start?: number, end?: number): AsyncIterable<Buffer> => store.read(upload, start, end);
    const input = { name: upload.key, size: upload.size, bytes };
    return await hasText(input, (text) => values.isIn(text, minLength));
  } catch (error) {
    if (error instanceof StoreError) throw error;
    return true;
  }
}

async function hasText(input: Input, isWanted: (text: string) => boolean, depth = 0): Promise<boolean> {
  if (await isZip(input)) {
    // The innermost archive may hold a workbook, which is one more.
    if (depth > LIMITS.zipDepth) return true;
    if (depth === 0) return hasTextInArchive(input, isWanted, depth);
    const results = withRandomAccess(input, async function* (copy) {
      yield await hasTextInArchive(copy, isWanted, depth);
    });
    for await (const isFound of results) if (isFound) return true;
    return false;
  }
  const content = await openContent(input);
  if ((await identifyBinary(content.head.bytes))?.isPacked) return true;
  let window = Buffer.alloc(0);
  for await (const chunk of content.chunks()) {
    window = Buffer.concat([window.subarray(-OVERLAP_BYTES), chunk]);
    if (textsOf(window).some(isWanted)) return true;
  }
  return false;
}

async function hasTextInArchive(input: Input, isWanted: (text: string) => boolean, depth: number): Promise<boolean> {
  const { openArchive } = await import("../../formats/zip/archive.js");
  for (const entry of await openArchive(input)) {
    // In `anna@example.org.csv`, the value is no whole token until the extension is taken off.
    const names = [entry.path, entry.path.replace(/\.\w+$/, "")];
    if (names.some(isWanted) || (await hasText(entryInput(entry.path, entry), isWanted, depth + 1))) return true;
  }
  return false;
}
