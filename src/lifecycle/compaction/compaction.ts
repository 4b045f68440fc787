import pMap, { pMapIterable } from "p-map";
import type { Upkeep } from "../../clients/session/context.js";
import { HarvesterError, StoreError } from "../../lib/problem.js";
import { millisecondsOf, UNIT_MS } from "../../lib/units.js";
import { plural } from "../../lib/words.js";
import { FileRewriter } from "../../run/file-rewriter.js";
import type { Session } from "../../run/session.js";
import { type Config, isEndless } from "../../schema/config/config.js";
import { type Change, type HarvestedFile, lastCommitOf } from "../../schema/stored/log.js";
import type { Compacted } from "../../schema/stored/removal.js";
import { VOLUME_COMMITS } from "../../storage/log/pipeline-state.js";
import { streamFilesOf } from "../../storage/log/stored-files.js";
import { type Candidate, folderOf, fullnessOf, isMoved, isSmall, planJoins } from "./plan.js";

/** One step takes up the files of this many commits, or this many files and the rest of their commit. */
const STEP = { commits: 1000, files: 20_000 };
const FILES_A_COMMIT = 1000;
const REQUESTS_AT_ONCE = 16;
/** Passes are `compact_after` apart, within these limits. */
const GAP = { leastMs: UNIT_MS.s, mostMs: UNIT_MS.h };
/** After this long an endless run commits what it has joined, and reads its source for at least as long as it took. */
const TURN_MS = 2000;
/** Under retention, a file's originals lie at most this share of `max_age` apart, so that expiry rewrites it few times. */
const SPAN_SHARE = 0.1;

interface Step {
  joins: HarvestedFile[][];
  /** The fact to commit with the last of them. */
  done: Compacted;
}

/** Joins a stream's small files once they are older than `output.compact_after`. */
export class Compaction implements Upkeep {
  private readonly afterMs: number;
  private readonly maxSpanMs: number;
  private readonly turnMs: number;
  private restsUntil = 0;
  /** What the last turn left of its step. */
  private unfinished?: Step;
  /** `dueAt` is asked for far more often than the log grows. */
  private known?: { head: number; dueAt: number };
  /** The times of the commits that the current step has looked up. */
  private readonly times = new Map<number, Promise<number>>();
  /** The first file of each join that failed in this run. */
  private readonly unreadable = new Set<string>();

  constructor(
    config: Config,
    private readonly session: Session,
  ) {
    this.afterMs = millisecondsOf(config.output!.compact_after!);
    this.maxSpanMs = config.retention ? SPAN_SHARE * millisecondsOf(config.retention.max_age) : Infinity;
    this.turnMs = isEndless(config) ? TURN_MS : Infinity;
  }

  get dueAt(): number {
    const { head } = this.session.writer.state;
    if (this.known?.head !== head) this.known = { head, dueAt: this.nextPassAt() };
    return Math.max(this.known.dueAt, this.restsUntil);
  }

  async runIfDue(): Promise<void> {
    const { clock, batch, signal } = this.session;
    if (clock.now().getTime() < this.dueAt) return;
    const began = performance.now();
    const isOverdue = (): boolean => performance.now() - began > this.turnMs;
    await batch.commit();
    const now = clock.now();
    do {
      const { joins, done } = (await this.resumedStep()) ?? (await this.nextStep(now));
      do {
        signal.throwIfAborted();
        const changes = await this.joinSome(joins, isOverdue);
        await batch.commitAlone({ changes, facts: joins.length === 0 ? { compacted: done } : undefined });
      } while (joins.length > 0 && !isOverdue());
      this.unfinished = joins.length > 0 ? { joins, done } : undefined;
    } while (now.getTime() >= this.dueAt && !isOverdue());
    if (isOverdue()) this.restsUntil = clock.now().getTime() + (performance.now() - began);
  }

  /** It goes by the state alone, and so costs no request. */
  private nextPassAt(): number {
    const { facts, feed, streamFiles, volume } = this.session.writer.state;
    const { through = 0, oldest_at, passed_at } = facts.compacted ?? {};
    const hasWaiting =
      streamFiles.unloadedPages.some(([, , last]) => last > through) ||
      [...streamFiles.values()].some((file) => lastCommitOf(file) > through);
    if (!hasWaiting || feed!.totals.files < 2) return Infinity;
    // The latest commits' times are at hand, if they reach back far enough.
    const isAtHand = volume.length < VOLUME_COMMITS || volume[0]!.commit <= through;
    const first = isAtHand ? volume.find(({ commit, bytes }) => commit > through && bytes > 0) : undefined;
    const timeOf = (at: string | undefined): number => (at ? Date.parse(at) : 0);
    const gapMs = Math.min(GAP.mostMs, Math.max(GAP.leastMs, this.afterMs));
    return Math.max(timeOf(first?.at ?? oldest_at) + this.afterMs, timeOf(passed_at) + gapMs);
  }

  /** Undefined if one of its files has expired or been rewritten since the last turn. */
  private async resumedStep(): Promise<Step | undefined> {
    if (!this.unfinished) return undefined;
    const stored = new Map((await streamFilesOf(this.session.writer.log)).map((file) => [file.key, file]));
    const { joins, done } = this.unfinished;
    const isUnchanged = ({ key, sha256 }: HarvestedFile): boolean => stored.get(key)?.sha256 === sha256;
    return joins.flat().every(isUnchanged) ? { joins, done } : undefined;
  }

  /** Plans the joins in each partition in which a file has come of age. */
  private async nextStep(now: Date): Promise<Step> {
    const { log } = this.session.writer;
    const before = log.state.facts.compacted?.through ?? 0;
    const files = await streamFilesOf(log);
    const waiting = [...new Set(files.map(lastCommitOf).filter((commit) => commit > before))].sort((a, b) => a - b);
    const limit = files.filter(({ commit }) => commit > before)[STEP.files]?.commit ?? Infinity;
    let through = before;
    let next: number | undefined;
    const timed = pMapIterable(waiting, (commit) => this.timeOf(commit), { concurrency: REQUESTS_AT_ONCE });
    let taken = 0;
    for await (const at of timed) {
      const commit = waiting[taken++]!;
      if (at > now.getTime() - this.afterMs || taken > STEP.commits || commit > limit) {
        next = at;
        break;
      }
      through = commit;
    }

    const old = files.filter((file) => lastCommitOf(file) <= through && !isMoved(file));
    const partitions = new Map<string, HarvestedFile[]>();
    for (const file of old) if (lastCommitOf(file) > before) partitions.set(folderOf(file), []);
    for (const file of old) partitions.get(folderOf(file))?.push(file);
    const joins: HarvestedFile[][] = [];
    for (const some of partitions.values()) {
      const candidates = await pMap(some, (file) => this.candidateOf(file), { concurrency: REQUESTS_AT_ONCE });
      for (const join of planJoins(candidates, this.maxSpanMs)) joins.push(join);
    }
    // A pass that is cut short is due again at once.
    const hasMore = next !== undefined && next <= now.getTime() - this.afterMs;
    const passed_at = (hasMore ? new Date(0) : now).toISOString();
    this.times.clear();
    return { joins, done: { through, oldest_at: new Date(next ?? now).toISOString(), passed_at } };
  }

  private async candidateOf(file: HarvestedFile): Promise<Candidate> {
    const joined = file.original?.joined;
    if (joined) return { file, firstAt: Date.parse(joined.first_at), lastAt: Date.parse(joined.last_at) };
    const at = this.maxSpanMs < Infinity && isSmall(file) ? await this.timeOf(file.commit) : 0;
    return { file, firstAt: at, lastAt: at };
  }

  private timeOf(commit: number): Promise<number> {
    const time = this.times.get(commit) ?? this.session.writer.log.entry(commit).then(({ at }) => Date.parse(at));
    this.times.set(commit, time);
    return time;
  }

  /** Takes as many of `joins` as one commit holds, and stages them. */
  private async joinSome(joins: HarvestedFile[][], isOverdue: () => boolean): Promise<Change[]> {
    const { session } = this;
    const rewriter = new FileRewriter(session, { reason: "compacted", tag: `c${session.batch.number}` });
    const changes: Change[] = [];
    let files = 0;
    let fullness = 0;
    while (joins.length > 0 && files < FILES_A_COMMIT && fullness < 1) {
      const join = joins.shift()!;
      if (this.unreadable.has(join[0]!.key)) continue;
      files += join.length;
      fullness += join.reduce((sum, file) => sum + fullnessOf(file), 0);
      try {
        changes.push(await rewriter.changeOf([await rewriter.join(join)]));
      } catch (error) {
        this.passOver(join, error);
      }
      if (isOverdue()) break;
    }
    return changes;
  }

  /** A damaged file must not keep the pipeline from reading its source. */
  private passOver(join: HarvestedFile[], error: unknown): void {
    if (!(error instanceof HarvesterError) || error instanceof StoreError || this.session.signal.aborted) throw error;
    this.unreadable.add(join[0]!.key);
    const message = `${plural(join.length, "file")} stay as they are: ${error.message}. ${error.hint}`;
    this.session.notify({ code: "COMPACTION_SKIPPED", message });
  }
}
