import { Readable } from "node:stream";
import type { Calls } from "../../handlers/api/calls.js";
import type { Ending, Feed, Stretch } from "../../handlers/feed.js";
import { type Config, isTopic, neverFailsWhole } from "../../schema/config.js";
import type { Progress } from "../../schema/events.js";
import { digest } from "../../schema/digest.js";
import { type Advance, type Change, type CommitContent, storedFilesOf } from "../../schema/log.js";
import { type Problem, StoreError, toProblem } from "../../schema/problem.js";
import { checkBalance } from "../../storage/balance.js";
import { feedFiles } from "../../storage/feed-files.js";
import { keys } from "../../storage/keys.js";
import { encodeRecord } from "../../storage/records.js";
import { learnedUnder, lessonsOf } from "../new-reading.js";
import { checkedBytes, storedRecords } from "../stored.js";
import { feedChange } from "./change.js";
import { type FeedWork, gather, type Gathering } from "./gather.js";

type Commit = Partial<CommitContent>;

const PROGRESS_MS = 250;

/** Commits each stretch that a feed yields, with the position after it. One that fails is reported, and the feed goes on. */
export async function followFeed(feed: Feed, work: FeedWork & { calls?: Calls }): Promise<void> {
  const { config, session, calls } = work;
  const { store, writer, batch, signal } = session;
  const redact = (text: string): string => calls?.secrets.redact(text) ?? text;
  async function* memory(): AsyncGenerator<object> {
    const file = writer.state.feed?.memory;
    if (file) for await (const some of storedRecords<object>(file.key, checkedBytes(store, file))) yield* some;
  }
  const position = (): unknown => writer.state.feed?.position[positionName(config)];

  let tracked: (() => Omit<Progress, "records">) | undefined;
  let gathering: Gathering | undefined;
  const report = (): void => {
    const records = writer.run.tally.counts.written + (gathering?.limit.written ?? 0);
    if (tracked) session.progress({ records, ...tracked() });
  };
  const track = (progress: typeof tracked): void => {
    tracked = progress;
    report();
  };
  const ticker = setInterval(report, PROGRESS_MS);
  try {
    for await (const stretch of feed({ ...session, config, calls, position, memory, track })) {
      let commit: Commit;
      try {
        commit = await commitOf(stretch, await gather(stretch, work, (started) => (gathering = started)), work);
      } catch (error) {
        if (error instanceof StoreError || signal.aborted) throw error;
        commit = { errors: [toProblem(error)], setback: { keepsPending: stretch.outlives?.(error) ?? false } };
      }
      const errors = (commit.errors ?? []).map((problem) => about(stretch, problem, redact));
      for (const notice of gathering?.notices ?? []) session.notify({ ...notice, message: redact(notice.message) });
      gathering = undefined;
      // Pending parts go on from the feed's position, so a stretch releases those of any other name too.
      const kept = commit.setback?.keepsPending ? stretch.name : undefined;
      const releases = [...writer.state.pending.keys()].filter((name) => name !== kept);
      await batch.commitAlone({ ...commit, errors, releases: releases.length > 0 ? releases : undefined });
      for (const problem of errors) session.onError?.(problem);
      if (commit.advance) await stretch.afterCommit?.();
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

async function commitOf(stretch: Stretch, gathering: Gathering, work: FeedWork): Promise<Commit> {
  const { config, session } = work;
  const { limit, reading } = gathering;
  const ending = stretch.ending();
  if (!neverFailsWhole(config)) limit.end({ skipped: ending.skipped, mayAllFail: ending.movesOn });
  const change = await changeOf(stretch.name, gathering, ending, work);
  checkBalance(change);
  const wasHeldBack = change.counts.written < limit.written;
  const hasLearned = digest(reading.learned) !== digest(learnedUnder(config, session.writer.state));
  return {
    changes: change.counts.read > 0 || change.files.length > 0 ? [change] : [],
    advance: await advanceOf(ending, work),
    lessons: hasLearned ? lessonsOf(config, reading.learned) : undefined,
    errors: ending.missing.map((problem) =>
      wasHeldBack
        ? { ...problem, message: `${problem.message}. The earlier files stand, and these records are skipped` }
        : problem,
    ),
  };
}

async function changeOf(
  name: string,
  gathering: Gathering,
  ending: Ending,
  { config, session }: FeedWork,
): Promise<Change> {
  const { store, writer, batch } = session;
  const { missing, isUnchanged } = ending;
  const read = gathering.reading.decoded;
  const skipped = ending.skipped + gathering.limit.skipped;
  const replaces = config.output?.mode === "replace" && !isUnchanged;
  if (replaces && missing.length > 0 && writer.state.feed?.totals.files) {
    // Beside the earlier files, these records would be there twice.
    const { written, rejected } = gathering.limit;
    return feedChange(config, batch.number, name, {}, { read, skipped: skipped + written + rejected });
  }
  const staged = await gathering.join(replaces && missing.length === 0);
  const change = feedChange(config, batch.number, name, staged, { read, skipped });
  if (!replaces || missing.length > 0) return change;
  const earlier = storedFilesOf({ name, ...(await feedFiles(store, config.id, writer.state)) });
  return { ...change, feed: "replace", replaces: earlier.map(({ key }) => key) };
}

async function advanceOf({ position, memory }: Ending, { config, session }: FeedWork): Promise<Advance> {
  const { writer, batch, stage } = session;
  const advance = { position: { [positionName(config)]: position } };
  const forgets = writer.state.feed?.memory?.key;
  if (memory === undefined || (memory === null && !forgets)) return advance;
  if (memory === null) return { ...advance, memory, forgets };
  let records = 0;
  const staged = await stage(Readable.from(memory).map((record: object) => (records++, encodeRecord(record))));
  return { ...advance, forgets, memory: { key: keys.memory(config.id, batch.number), records, ...staged } };
}

/** A pipeline may go from the platform's brokers to naming them itself. */
function positionName({ source }: Config): string {
  return isTopic(source) ? "kafka" : source.type;
}

/** Whatever a reply made of a message, no secret leaves in it. */
function about({ name }: Stretch, { code, message, hint }: Problem, redact: (text: string) => string): Problem {
  return {
    code,
    message: redact(message.includes(name) && name.includes("/") ? message : `${name}: ${message}`),
    hint: redact(hint),
    source: name,
  };
}
