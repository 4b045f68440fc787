import { type Backoff, backoffMs } from "../../lib/backoff.js";
import { codeOf, isTransientProblem, type Problem, toProblem } from "../../lib/problem.js";
import { UNIT_MS } from "../../lib/units.js";
import { finishedEvent } from "../../schema/stored/events.js";
import { PAUSED_LOOK_MS, pausedAt } from "../../storage/log/paused.js";
import type { Platform } from "../platform.js";
import { Blame, type Death, RunnerDied } from "../runners/death.js";
import type { StopReason, TaskNews } from "../runners/messages.js";
import type { RunningTask } from "../runners/runner.js";
import type { AttemptInput, AttemptResult } from "./attempt.js";
import type { Job, JobLease, OpenJob, Order } from "./job.js";
import { fileUnclaimed } from "./unclaimed-job.js";
import { killsWorkers } from "./worker-deaths.js";

const MAX_STORE_FAILURES = 5;
const BUSY_PAUSE_MS = 500;
const BACKOFF: Backoff = { firstMs: 500, maxMs: 30_000 };
/** An attempt that ran this long has worked, so earlier failures no longer count. */
const HEALTHY_ATTEMPT_MS = 5 * UNIT_MS.m;
/** The longest covers a topic that is flushed daily. */
const QUARANTINE_MS = { least: 10 * UNIT_MS.m, most: 25 * UNIT_MS.h };

/** One attempt, as the worker sees it. */
interface Attempt {
  startedAt: number;
  task?: RunningTask;
  stop?: StopReason;
  isWaiting?: boolean;
  hasStored?: boolean;
}

/** A job whose lease this worker holds. It is attempted in runners, as often as needed to reach exactly one final state. */
export class HeldJob {
  notBefore = 0;
  private current?: Attempt;
  private isCancelled = false;
  private failures = 0;
  private failedRuns = 0;
  /** The non-transient error that ended an attempt before the receipt could be written. The next attempt reports it. */
  private fatal?: Problem;
  private readonly blame = new Blame();
  private quarantineMs = 0;
  /** Set if runners die even of claiming the pipeline, so that the receipt must be written without a claim. */
  private cannotClaim = false;

  /** `onWait` is called when the job begins to wait. */
  constructor(
    readonly job: OpenJob,
    public take: JobLease,
    private readonly platform: Platform,
    private readonly onWait: () => void,
  ) {}

  /** Whether it sleeps, as for a Retry-After or a rate limit. */
  get isWaiting(): boolean {
    return this.current?.isWaiting ?? false;
  }

  cancel(): void {
    if (!this.isCancelled) this.notBefore = 0;
    this.isCancelled = true;
    this.stop("cancel");
  }

  /** Stops the attempt, and leaves the job open. */
  suspend(): void {
    this.stop("suspend");
  }

  async updateLease(change: Partial<JobLease>): Promise<void> {
    const take = { ...this.take, ...change };
    await this.platform.queue.update(this.job, take);
    this.take = take;
  }

  /** Clears an endless job of suspicion once it has run well for long enough. Other jobs end by themselves. */
  async reviewSuspicion(): Promise<void> {
    const { current, blame, job, take } = this;
    if (job.kind !== "endless" || !current?.task) return;
    const ageMs = Date.now() - current.startedAt;
    if (take.deaths?.length && ageMs > HEALTHY_ATTEMPT_MS) await this.updateLease({ deaths: [], isOnTrial: false });
    if (blame.quarantine !== undefined && ageMs > this.quarantineMs && current.task.runner.hasStayedSmall) {
      blame.quarantine = undefined;
      this.suspend();
    }
  }

  /** Makes one attempt, and returns true if the job is now closed. Never rejects. */
  async attempt(): Promise<boolean> {
    const { queue } = this.platform;
    const attempt: Attempt = { startedAt: Date.now(), stop: this.isCancelled ? "cancel" : undefined };
    this.current = attempt;
    try {
      const result = await this.carryOut(attempt);
      if (result.state === "paused" && !this.take.isPaused) await this.updateLease({ isPaused: true });
      if (result.state !== "finished") {
        this.postpone(attempt, result);
        return false;
      }
      // Later jobs of the pipeline must not wait for a broker that is down.
      if (result.owesFeedback) await queue.submit({ pipeline: this.job.pipeline, kind: "feedback" }, {});
      await queue.close(this.job, this.take);
      return true;
    } catch (error) {
      if (error instanceof RunnerDied) this.noteDeath(attempt, error.death);
      else this.postpone(attempt, { state: "failed", problems: [toProblem(error)] });
      return false;
    } finally {
      this.current = undefined;
    }
  }

  private stop(reason: StopReason): void {
    const { current } = this;
    if (!current || current.stop === "cancel" || current.stop === reason) return;
    current.stop = reason;
    current.task?.stop(reason);
  }

  private async carryOut(attempt: Attempt): Promise<AttemptResult> {
    const { queue, runners, store } = this.platform;
    if (this.take.isPaused && !this.isCancelled) {
      if (await pausedAt(store, this.job.pipeline)) return { state: "paused", problems: [] };
      await this.updateLease({ isPaused: false });
    }
    const { take, fatal } = this;
    const order = await queue.orderToRun(this.job, take).catch((error: unknown): Order => {
      if (codeOf(error) !== "STORE_DAMAGED") throw error;
      return { problems: [toProblem(error)] };
    });
    if (!order) return { state: "finished", owesFeedback: false };
    const job = order.job ?? (await queue.job(this.job.run_id)) ?? this.job;
    if (this.cannotClaim && job.kind !== "feedback") return this.failUnclaimed(job);
    const input: AttemptInput = {
      job,
      order,
      fatal,
      takenAt: take.at,
      isWithdrawn: take.isWithdrawn,
      killsWorkers: killsWorkers(take.deaths ?? []),
      isLastTry: this.failedRuns + 1 >= MAX_STORE_FAILURES,
    };
    attempt.task = runners.start(
      { name: "job", input, owner: job.run_id, stop: attempt.stop, onNews: (news) => this.hear(attempt, news) },
      {
        group: job.kind === "endless" ? "endless" : "short",
        pipeline: job.pipeline,
        quarantine: this.blame.quarantine,
      },
    );
    return (await attempt.task.output) as AttemptResult;
  }

  private async failUnclaimed(job: Job): Promise<AttemptResult> {
    const { store, events, settings } = this.platform;
    const receipt = await fileUnclaimed(store, job, this.take.at, "failed", { errors: [this.fatal!] });
    events.tell(finishedEvent(receipt));
    return { state: "finished", owesFeedback: settings.rabbitmqUrl !== undefined };
  }

  private hear(attempt: Attempt, news: TaskNews): void {
    if (news.type === "event") {
      attempt.hasStored ||= news.isFileReady;
      this.platform.events.hear(news.json);
    } else if (news.type === "waiting") {
      attempt.isWaiting = news.isWaiting;
      if (news.isWaiting) this.onWait();
    }
  }

  private postpone(attempt: Attempt, { state, problems }: Exclude<AttemptResult, { state: "finished" }>): void {
    const { pipeline, run_id } = this.job;
    if (Date.now() - attempt.startedAt > HEALTHY_ATTEMPT_MS) {
      this.failures = 0;
      this.failedRuns = 0;
    }
    if (state === "postponed") {
      this.fatal ??= problems.find((problem) => problem.code !== "RUN_DISPLACED" && !isTransientProblem(problem));
      if (problems.some(({ code }) => code === "STORE_FAILED")) this.failedRuns++;
    }
    if (attempt.stop || state === "busy" || state === "paused") {
      this.notBefore = Date.now() + (state === "paused" ? PAUSED_LOOK_MS : BUSY_PAUSE_MS);
      return;
    }
    this.backOff();
    this.platform.log.warn({ pipeline, run_id, errors: problems }, "job.postponed");
  }

  private noteDeath(attempt: Attempt, death: Death): void {
    const { pipeline, run_id } = this.job;
    const ageMs = Date.now() - attempt.startedAt;
    // A job that has stored records for a long time gets a fresh start, even if it was alone.
    const hasWorked = attempt.hasStored === true && ageMs > HEALTHY_ATTEMPT_MS;
    if (hasWorked) this.blame.forgive();
    const verdict = this.blame.add({ ...death, wasAlone: death.wasAlone && !hasWorked });
    // The quarantine must outlast the time that the guilty job takes to kill a runner.
    this.quarantineMs = Math.min(QUARANTINE_MS.most, Math.max(QUARANTINE_MS.least, 2 * ageMs));
    this.platform.log.warn({ pipeline, run_id, cause: death.cause, code: verdict?.code }, "job.interrupted");
    if (!verdict) return;
    if (this.fatal) {
      this.cannotClaim = true;
      this.backOff();
    }
    this.fatal ??= verdict;
  }

  private backOff(): void {
    this.failures++;
    this.notBefore = Date.now() + backoffMs(BACKOFF, this.failures);
  }
}
