import pMap from "p-map";
import { MIB } from "../../lib/limits.js";
import { bytesIn, recordsIn } from "../../schema/stored/counts.js";
import type { Change, HarvestedFile, StagedPart } from "../../schema/stored/log.js";
import type { ParquetFact } from "../../schema/stored/parquet-types.js";
import type { Notice } from "../../schema/stored/receipt.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { loadSources, streamFilesOf } from "../../storage/log/stored-files.js";
import { FileRewriter, type Rewritten } from "../file-rewriter.js";
import type { Session } from "../session.js";

export interface ParquetFile {
  file: HarvestedFile;
  /** The name of its source file. Absent for a stream's. */
  upload?: string;
}

interface Widening {
  fact: ParquetFact;
  /** Stages a stored file under the types of `fact`. */
  stage: (file: HarvestedFile) => Promise<StagedPart>;
  notices: Notice[];
}

const A_COMMIT = { files: 200, bytes: 256 * MIB };
/** Small files are rewritten side by side, since their time is all in the round trips. */
const SMALL_FILES = { bytes: MIB, atOnce: 4 };

export async function parquetFilesOf(log: CommitLog): Promise<ParquetFile[]> {
  const sources = [...(await loadSources(log)).values()];
  const all: ParquetFile[] = [
    ...sources.flatMap(({ name, files }) => files.map((file) => ({ file, upload: name }))),
    ...(await streamFilesOf(log)).map((file) => ({ file })),
  ];
  return all.filter(({ file }) => file.content === "parquet");
}

/**
 * Rewrites files under the types of `fact`, each over its own key, so that no listing lacks a record or has one twice.
 * The first commit marks the fact `unfinished`, and has the notices. The last clears the mark.
 */
export async function rewriteStored(
  files: ParquetFile[],
  session: Session,
  { fact, stage, notices }: Widening,
): Promise<void> {
  const { batch, writer, signal } = session;
  const rewriter = new FileRewriter(session, { reason: "compacted", tag: "" });
  const bytes_total = bytesIn(files.map(({ file }) => file));
  const progress = { source: `${writer.log.id}: widening columns`, records: 0, bytes_done: 0, bytes_total };
  async function rewrite({ file, upload }: ParquetFile): Promise<[string | undefined, Rewritten]> {
    signal.throwIfAborted();
    const rewritten = await rewriter.overwrite(file, await stage(file));
    progress.records += recordsIn([file]);
    progress.bytes_done += file.bytes;
    session.progress({ ...progress });
    return [upload, rewritten];
  }

  session.progress({ ...progress });
  const groups = groupsOf(files);
  for (const [i, group] of groups.entries()) {
    const concurrency = group.every(({ file }) => file.bytes <= SMALL_FILES.bytes) ? SMALL_FILES.atOnce : 1;
    const byUpload = new Map<string | undefined, Rewritten[]>();
    for (const [upload, rewritten] of await pMap(group, rewrite, { concurrency }))
      byUpload.set(upload, [...(byUpload.get(upload) ?? []), rewritten]);
    const changes: Change[] = [];
    for (const [upload, rewritten] of byUpload)
      changes.push(
        await rewriter.changeOf(rewritten, upload === undefined ? undefined : writer.state.sources.get(upload)),
      );
    const isLast = i === groups.length - 1;
    const parquet = isLast ? fact : { ...fact, unfinished: true as const };
    await batch.commitAlone({
      changes,
      facts: i === 0 || isLast ? { parquet } : undefined,
      notices: i === 0 ? notices : [],
    });
  }
}

/**
 * The files of each commit. Readers take their columns from the first file by name, and DuckDB fails on a later one
 * that lacks any. So that file comes last, in a commit of its own.
 */
function groupsOf(files: ParquetFile[]): ParquetFile[][] {
  const [first, ...others] = files.toSorted((a, b) => Buffer.compare(Buffer.from(a.file.key), Buffer.from(b.file.key)));
  const groups: ParquetFile[][] = [];
  let bytes = Infinity;
  for (const each of others.reverse()) {
    if (bytes + each.file.bytes > A_COMMIT.bytes || groups.at(-1)!.length === A_COMMIT.files) {
      groups.push([]);
      bytes = 0;
    }
    groups.at(-1)!.push(each);
    bytes += each.file.bytes;
  }
  return first ? [...groups, [first]] : [];
}
