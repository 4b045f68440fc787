import { type Change, type RemovalReason, type SourceRecord, storedFilesOf } from "../schema/stored/log.js";
import { noCounts } from "../schema/stored/receipt.js";

// The changes that take stored files away, and add none.

/**
 * Takes these keys from a source file's output. The record keeps its version, so that no run converts that version again.
 * If its upload is deleted it keeps none, since the same bytes uploaded anew may have the same version.
 * With no `reason`, the keys are announced as replaced.
 */
export function takeFromSource(
  earlier: SourceRecord,
  reason: RemovalReason | undefined,
  { isUploadGone, keys = storedFilesOf(earlier).map(({ key }) => key) }: { isUploadGone: boolean; keys?: string[] },
): Change {
  const taken = new Set(keys);
  const files = earlier.files.filter(({ key }) => !taken.has(key));
  const rejects = earlier.rejects.filter(({ key }) => !taken.has(key));
  const source: SourceRecord = {
    ...earlier,
    version: isUploadGone ? "" : earlier.version,
    files,
    rejects,
    table: rejects.length > 0 ? earlier.table : undefined,
    assumptions: undefined,
    deleted: true,
  };
  return { source, files: [], rejects: [], replaces: keys, reason, counts: noCounts() };
}

export function takeFromStream(keys: string[], reason: RemovalReason): Change {
  const source = { name: "", files: [], rejects: [] };
  return { feed: "append", source, files: [], rejects: [], replaces: keys, reason, counts: noCounts() };
}
