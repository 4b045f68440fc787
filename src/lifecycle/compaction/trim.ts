import { FileRewriter } from "../../run/file-rewriter.js";
import type { Session } from "../../run/session.js";
import type { Original } from "../../schema/stored/erasures.js";
import type { Change, HarvestedFile } from "../../schema/stored/log.js";

/** The changes, for the next commit, that take some of their originals out of compacted files. */
export async function trim(
  session: Session,
  files: HarvestedFile[],
  reason: "expired" | "removed",
  keeps: (original: Original) => boolean,
): Promise<Change[]> {
  if (files.length === 0) return [];
  const rewriter = new FileRewriter(session, { reason, tag: `c${session.batch.number}`, keeps });
  const changes: Change[] = [];
  for (const file of files) changes.push(await rewriter.rewriteEach([file]));
  return changes;
}
