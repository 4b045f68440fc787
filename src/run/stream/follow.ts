import type { HttpSession } from "../../clients/session/http-session.js";
import type { BatchResult, SourceBatch, StreamSource } from "../../handlers/stream-source.js";
import { digest } from "../../lib/digest.js";
import { type Problem, StoreError, toProblem } from "../../lib/problem.js";
import { checkedBytes, storedRecords } from "../../outputs/read-stored.js";
import { isEndless, neverFailsWhole } from "../../schema/config/config.js";
import type { Progress } from "../../schema/stored/events.js";
import { type Change, type CommitContent, type IdlePolls, stagedFilesOf } from "../../schema/stored/log.js";
import { AppendPolicy } from "../append-policy.js";
import { inferredUnder, storedInferenceOf } from "../new-read-context.js";
import type { StagedOutput } from "../part-writer.js";
import { type Engine, stageSource } from "../stage-source.js";
import { BatchSource } from "./batch-source.js";

type Commit = Partial<CommitContent>;

const PROGRESS_MS = 250;

/**
 * Commits each batch that a stream yields, with the position after it. A failed batch is reported, and the stream
 * continues.
 */
export async function followStream(feed: StreamSource, engine: Engine & { httpSession?: HttpSession }): Promise<void> {
  const { config, session, httpSession } = engine;
  const { store, writer, batch, signal } = session;
  const redact = (text: string): string => httpSession?.secrets.redact(text) ?? text;
  async function* sourceState(): AsyncGenerator<object> {
    const file = writer.state.feed?.memory;
    if (file)
      for await (const some of storedRecords<object>(file.key, checkedBytes(store, file)))
        yield* writer.log.cover.unseal(some);
  }
  const policy = new AppendPolicy(engine);
  const position = (): unknown => policy.position;

  let tracked: (() => Omit<Progress, "records">) | undefined;
  let source: BatchSource | undefined;
  const report = (): void => {
    const records = writer.run.tally.counts.written + (source?.written ?? 0);
    if (tracked) session.progress({ records, ...tracked() });
  };
  const track = (progress: typeof tracked): void => {
    tracked = progress;
    report();
  };
  async function onConnected(): Promise<void> {
    if (writer.run.claim.reads && writer.state.health.failure)
      await batch.commitAlone({ source_report: { poll: null } });
  }
  function onOutage(code: string | undefined): void {
    writer.summary.failure = code;
    writer.summary.touch();
  }
  const ticker = setInterval(report, PROGRESS_MS);
  try {
    for await (const sourceBatch of feed({
      ...session,
      config,
      httpSession,
      position,
      sourceState,
      track,
      onConnected,
      onOutage,
    })) {
      source = new BatchSource(sourceBatch, engine);
      let commit: Commit;
      try {
        commit = await commitOf(sourceBatch, source, policy, engine);
      } catch (error) {
        if (error instanceof StoreError || signal.aborted) throw error;
        commit = { errors: [toProblem(error)], setback: { keepsPending: sourceBatch.outlives?.(error) ?? false } };
      }
      const errors = (commit.errors ?? []).map((problem) => about(sourceBatch, problem, redact));
      for (const notice of source.notices) session.notify({ ...notice, message: redact(notice.message) });
      source = undefined;
      // Pending parts continue from the stream's position, so a batch's commit also releases those of other names.
      const kept = commit.setback?.keepsPending ? sourceBatch.name : undefined;
      const releases = [...writer.state.pending.keys()].filter((name) => name !== kept);
      const content = { ...commit, errors, releases: releases.length > 0 ? releases : undefined };
      // A run's first poll is always committed: it may be the one that fixes where the stream starts.
      const mayIdle = isEndless(config) && writer.run.advanced && !batch.hasWaiting;
      const idlePoll = mayIdle ? asIdlePoll(content) : undefined;
      await (idlePoll ? writer.recordIdlePoll(idlePoll) : batch.commitAlone(content));
      for (const problem of errors) session.onError?.(problem);
      if (commit.advance) await sourceBatch.afterCommit?.();
      await writer.discardLeftovers();
    }
    const { counts, totals } = writer.run.tally;
    if (counts.written + counts.rejected + totals.errors + totals.files === 0) {
      const message =
        config.filter && counts.skipped > 0 ? "No new record passes filter." : "There are no new records.";
      session.notify({ code: "NOTHING_NEW", message });
    }
  } finally {
    clearInterval(ticker);
  }
}

/** Undefined unless the commit would only move the position and count skipped records. */
function asIdlePoll({ changes = [], advance, lessons, releases, errors }: Commit): Omit<IdlePolls, "at"> | undefined {
  if (!advance || advance.memory !== undefined || lessons || releases || errors?.length) return undefined;
  if (changes.some((change) => change.feed !== "append" || stagedFilesOf(change).length > 0)) return undefined;
  return { position: advance.position, skipped: changes[0]?.counts.skipped ?? 0 };
}

/** Stages a batch, and gives the commit that stores it and moves the position past it. */
async function commitOf(
  sourceBatch: SourceBatch,
  source: BatchSource,
  policy: AppendPolicy,
  engine: Engine,
): Promise<Commit> {
  const { config, session } = engine;
  const { writer, readContext } = await stageSource(source, engine);
  const result = sourceBatch.result();
  if (!neverFailsWhole(config)) writer.limit.end({ skipped: result.skipped, mayAllFail: result.movesOn });
  const staged = writer.result(readContext.decoded);
  staged.counts.skipped += result.skipped;
  const change = await changeOf(sourceBatch.name, staged, result, policy, engine);
  const wasHeldBack = change.counts.written < staged.counts.written;
  const hasNewSchema = digest(readContext.inferred) !== digest(inferredUnder(config, session.writer.state));
  return {
    changes: change.counts.read > 0 || change.files.length > 0 ? [change] : [],
    advance: await policy.advance(result),
    lessons: hasNewSchema ? storedInferenceOf(config, readContext.inferred) : undefined,
    errors: result.missing.map((problem) =>
      wasHeldBack
        ? { ...problem, message: `${problem.message}. The earlier files stand, and these records are skipped` }
        : problem,
    ),
  };
}

function changeOf(
  name: string,
  staged: StagedOutput,
  { missing, isUnchanged }: BatchResult,
  policy: AppendPolicy,
  { config, session }: Engine,
): Promise<Change> {
  if (config.output?.mode !== "replace" || isUnchanged) return policy.append(name, staged);
  // A poll that would put one empty file in the place of another has brought nothing.
  const { files = 0, records = 0, rejects = 0 } = session.writer.state.feed?.totals ?? {};
  const staysEmpty = files > 0 && records + rejects === 0 && staged.counts.written + staged.counts.rejected === 0;
  if (staysEmpty && isEndless(config) && session.writer.run.advanced) return policy.append(name, staged);
  if (missing.length === 0) return policy.replaceAll(name, staged);
  if (files === 0) return policy.append(name, staged);
  // An incomplete batch must not replace the earlier files, and appending it would duplicate records. Skip it.
  const { read, written, rejected, skipped } = staged.counts;
  const counts = { read, written: 0, rejected: 0, skipped: skipped + written + rejected };
  return policy.append(name, { parts: [], rejects: [], counts });
}

/** Attributes a problem to a batch, and redacts it, since its text may quote a reply that holds a secret. */
function about({ name }: SourceBatch, { code, message, hint }: Problem, redact: (text: string) => string): Problem {
  return {
    code,
    message: redact(message.includes(name) && name.includes("/") ? message : `${name}: ${message}`),
    hint: redact(hint),
    source: name,
  };
}
