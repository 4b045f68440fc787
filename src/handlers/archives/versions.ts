import type { Input } from "../../formats/read-context.js";
import { type ArchiveEntry, openArchive } from "../../formats/zip/archive.js";
import { withInnerEntries } from "../../formats/zip/nested.js";
import { isZip } from "../../formats/zip/signature.js";
import type { SourceRecord } from "../../schema/stored/log.js";

// A member's version is `<size>-<CRC>-<the archive's version>`. Its first two parts are its stamp.

/**
 * A CRC is too weak to prove a member unchanged, so each version of the archive gives its members a new one. But a
 * member that was removed or has expired keeps its version, and so does not return with the archive's next.
 */
export function memberVersion(entry: ArchiveEntry, archiveVersion: string, earlier: SourceRecord | undefined): string {
  if (earlier?.deleted && stampIn(earlier) === stampOf(entry)) return earlier.version;
  return `${stampOf(entry)}-${archiveVersion}`;
}

/** Whether `input` is a ZIP that has the content of each of these stored members. */
export async function hasMembers(input: Input, members: SourceRecord[], signal: AbortSignal): Promise<boolean> {
  const missing = new Set(members.map(stampIn));
  if (missing.size === 0) return true;
  if (!(await isZip(input))) return false;
  for await (const entry of withInnerEntries(await openArchive(input), signal)) missing.delete(stampOf(entry));
  return missing.size === 0;
}

function stampOf({ size, crc32 }: ArchiveEntry): string {
  return `${size}-${crc32}`;
}

function stampIn({ version }: SourceRecord): string {
  return version.split("-", 2).join("-");
}
