import { digest } from "../lib/digest.js";
import { codeOf, type Problem, toProblem } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import { countRecords, type FileForm, formOf, PLAIN_LINES } from "../outputs/output.js";
import { checkedBytes, publishedLog } from "../outputs/read-stored.js";
import { recordsIn } from "../schema/stored/counts.js";
import { type LogEntry, storedFilesOf } from "../schema/stored/log.js";
import type { StoredFile } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { toCheckpoint } from "../storage/log/checkpoint.js";
import { CommitLog, entriesBetween } from "../storage/log/commit-log.js";
import { applyEntry, emptyState, indexesOf, type PipelineState } from "../storage/log/pipeline-state.js";
import { loadSources, streamFilesOf, streamRejectsOf } from "../storage/log/stored-files.js";
import type { ObjectStore } from "../storage/stores/store.js";

interface Verification {
  commits: number;
  files: number;
  records: number;
  problems: Problem[];
}

/** Error codes of a modified gzip file, whose decompression fails before its hash can be checked. */
const BROKEN_GZIP = ["FILE_DAMAGED", "FILE_TRUNCATED"];
const CONVERT_AGAIN = 'If it came from an upload, convert that again: see "Converting again" in docs/running.md.';

/** Replays the whole log, and checks the checkpoint and every stored file against it. */
export async function verify(store: ObjectStore, id: string): Promise<Verification> {
  const log = await publishedLog(store, id);
  await log.migrate();
  await Promise.all([loadSources(log), streamFilesOf(log), streamRejectsOf(log)]);
  const { state } = log;
  const replayed = emptyState();
  const lostParts = new LostParts();
  let commits = 0;
  for await (const entry of entriesBetween(store, id, 1, state.head)) {
    if (entry.type === "commit") commits++;
    applyEntry(replayed, entry);
    lostParts.see(entry);
  }
  const problems = lostParts.problems(replayed);
  if (stateDigest(replayed) !== stateDigest(state)) {
    const message = `${keys.checkpoint(id)} does not match the log`;
    problems.push({ code: "CHECKPOINT_DIFFERS", message, hint: "Delete it. The next run writes a new one." });
  }

  const stream = { name: "", files: [...replayed.streamFiles.values()], rejects: [...replayed.streamRejects.values()] };
  const sources = [...replayed.sources.values(), stream];
  const files = sources.flatMap((source) => source.files);
  const others = sources.flatMap((source) => source.rejects);
  if (replayed.feed?.memory) others.push(replayed.feed.memory);
  for (const file of files) problems.push(...(await checkFile(store, file, file)));
  for (const file of others) problems.push(...(await checkFile(store, file, formOf(PLAIN_LINES))));
  problems.push(...(await unknownFiles(store, id, sources.flatMap(storedFilesOf))));

  if (problems.length > 0 && (await CommitLog.open(store, id)).state.lastCommit !== state.lastCommit) {
    const message = "A run committed during the check, which may explain the differences";
    problems.push({ code: "PIPELINE_BUSY", message, hint: "Verify again when it has finished." });
  }
  return { commits, files: files.length, records: recordsIn(files), problems };
}

/**
 * A digest of the state without the lists of open runs, since those depend on the Harvester version that
 * wrote the checkpoint. How the indexes are cut into pages, and receipts into bundles, is left out too.
 */
function stateDigest(state: PipelineState): string {
  const openRuns = state.openRuns.map((run) => ({
    ...run,
    tally: { ...run.tally, files: [], notices: [], errors: [] },
  }));
  const items = indexesOf(state).map((index) => [...index.values()].map(digest).sort());
  const { sourceIndex, streamFiles, streamRejects, receipts, ...rest } = toCheckpoint({ ...state, openRuns });
  return digest([rest, items, sourceIndex.count, sourceIndex.totals]);
}

/** Checks a file's size, its SHA-256 and its number of records. */
async function checkFile(store: ObjectStore, file: StoredFile, form: FileForm): Promise<Problem[]> {
  let records: number;
  try {
    records = await countRecords(checkedBytes(store, file), form);
  } catch (error) {
    if (codeOf(error) === "FILE_DIFFERS") return [toProblem(error)];
    if (!BROKEN_GZIP.includes(codeOf(error) ?? "")) throw error;
    return [{ ...toProblem(error, file.key), code: "FILE_DIFFERS", hint: "Restore it from a backup." }];
  }
  if (records === file.records) return [];
  const message = `${file.key} holds ${plural(records, "record")}, and the log says ${file.records}`;
  return [{ code: "COUNT_DIFFERS", message, hint: CONVERT_AGAIN }];
}

async function unknownFiles(store: ObjectStore, id: string, known: StoredFile[]): Promise<Problem[]> {
  const knownKeys = new Set(known.map(({ key }) => key));
  const prefixes = [keys.harvest(id), keys.rejected(id), keys.originals(id)];
  const listed = (await Promise.all(prefixes.map((prefix) => store.list(prefix)))).flat();
  return listed
    .filter(({ key }) => !knownKeys.has(key))
    .map(({ key }) => ({
      code: "FILE_UNKNOWN",
      message: `${key} is not in the log`,
      hint: "Move it out, or readers will take it for data.",
    }));
}

/**
 * Finds output that was committed without its first parts. Its record counts match its bytes, so only the log reveals
 * the loss.
 */
class LostParts {
  /** The staging keys of parts that were staged as the continuation of others. */
  private readonly laterParts = new Set<string>();
  /** The keys of output files that come first in their source's output, yet hold a continuation part. */
  private readonly headless = new Set<string>();

  see(entry: LogEntry): void {
    if (entry.type === "pending" && entry.continues && !entry.memos && !entry.tasks)
      for (const { staged } of entry.parts) this.laterParts.add(staged);
    if (entry.type !== "commit") return;
    for (const { files } of entry.changes) {
      if (files[0] && this.laterParts.has(files[0].staged)) this.headless.add(files[0].key);
      for (const { staged } of files) this.laterParts.delete(staged);
    }
  }

  problems({ sources }: PipelineState): Problem[] {
    return [...sources.values()]
      .filter(({ files }) => files[0] && this.headless.has(files[0].key))
      .map(({ name }) => ({
        code: "FILE_INCOMPLETE",
        message: `The output of ${name} lacks its beginning`,
        hint: CONVERT_AGAIN,
        source: name,
      }));
  }
}
