import { type Backoff, backoffMs } from "../../lib/backoff.js";
import { codeOf, HarvesterError, isTransientProblem, type Problem, toProblem } from "../../lib/problem.js";
import { attendToDocuments, runValidated } from "../../pipeline/run-pipeline.js";
import { FeedbackFollower } from "../../publish/feedback.js";
import { retryRejects } from "../../run/retry.js";
import { Postponed, runSession, type SessionOptions } from "../../run/session.js";
import { feedbackEvent } from "../../schema/stored/events.js";
import type { Receipt } from "../../schema/stored/receipt.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { type OpenRun, runWithId } from "../../storage/log/pipeline-state.js";
import { fileReceipt, isFiled } from "../../storage/log/receipts.js";
import { AlreadyServed } from "../../storage/log/writer.js";
import type { Platform } from "../platform.js";
import { validateAgain } from "../tenant-config.js";
import { claimsPipeline, type Job, type JobLease, type OpenJob, type Order } from "./job.js";
import { UnclaimedJob } from "./unclaimed-job.js";

const MAX_CRASHES = 5;
const MAX_STORE_FAILURES = 5;
const BUSY_PAUSE_MS = 500;
const BACKOFF: Backoff = { firstMs: 500, maxMs: 30_000 };
/** An attempt that ran this long has worked, so earlier failures no longer count. */
const HEALTHY_ATTEMPT_MS = 300_000;
const ABANDONED: Problem = {
  code: "JOB_ABANDONED",
  message: `${MAX_CRASHES} workers in a row died while they ran this job`,
  hint: "Look at their logs and their memory limit, and submit the job again.",
};

/** A job whose lease this worker holds. It is attempted as often as needed to reach exactly one final state. */
export class HeldJob {
  notBefore = 0;
  private stop?: AbortController;
  private isCancelled = false;
  private failures = 0;
  private failedRuns = 0;
  /** The non-transient error that ended an attempt before the receipt could be written. The next attempt reports it. */
  private fatal?: Problem;

  constructor(
    readonly job: OpenJob,
    readonly take: JobLease,
    private readonly platform: Platform,
  ) {}

  cancel(): void {
    if (!this.isCancelled) this.notBefore = 0;
    this.isCancelled = true;
    this.stop?.abort();
  }

  /** Stops the attempt, and leaves the job open. */
  suspend(): void {
    this.stop?.abort();
  }

  /** Makes one attempt, and returns true if the job is now closed. Never rejects. */
  async attempt(): Promise<boolean> {
    const { queue, log } = this.platform;
    const { pipeline, run_id } = this.job;
    const startedAt = Date.now();
    const stop = (this.stop = new AbortController());
    if (this.isCancelled) stop.abort();
    try {
      await this.carryOut(stop.signal);
      await queue.close(this.job, this.take);
      return true;
    } catch (error) {
      const problems = error instanceof Postponed ? error.errors : [toProblem(error)];
      const isWaiting = stop.signal.aborted || codeOf(error) === "PIPELINE_BUSY";
      if (Date.now() - startedAt > HEALTHY_ATTEMPT_MS) {
        this.failures = 0;
        this.failedRuns = 0;
      }
      if (isWaiting) {
        this.notBefore = Date.now() + BUSY_PAUSE_MS;
      } else {
        this.failures++;
        this.notBefore = Date.now() + backoffMs(BACKOFF, this.failures);
        log.warn({ pipeline, run_id, errors: problems }, "job.postponed");
      }
      return false;
    } finally {
      this.stop = undefined;
    }
  }

  private async carryOut(signal: AbortSignal): Promise<void> {
    const { store, queue, log } = this.platform;
    const order = await queue.orderOf(this.job).catch((error: unknown): Order => {
      if (codeOf(error) !== "STORE_DAMAGED") throw error;
      return { problems: [toProblem(error)] };
    });
    if (!order) return;
    const job: Job = (await queue.job(this.job.run_id)) ?? this.job;
    if (job.kind === "feedback") return this.deliver();
    const receipt = await this.finish(job, order, signal);
    if (receipt) {
      // The commit log has the receipt, but if writing the receipt file failed, only the pipeline's next run would
      // repair that.
      if (!(await isFiled(store, receipt))) await fileReceipt(store, receipt);
      const { pipeline, run_id, correlation_id, state, counts, errors } = receipt;
      log.info({ pipeline, run_id, correlation_id, state, counts, errors: errors.slice(0, 5) }, "run.finished");
    }
    // Later jobs of the pipeline must not wait for a broker that is down.
    await this.deliver().catch(() => queue.submit({ pipeline: job.pipeline, kind: "feedback" }, {}));
  }

  /** Runs the job and returns its receipt. Undefined if the job had already finished before the pipeline's last run. */
  private async finish(
    job: Job,
    { config, only, limit, replay, problems }: Order,
    signal: AbortSignal,
  ): Promise<Receipt | undefined> {
    const { take, platform } = this;
    const unclaimed = new UnclaimedJob(job, take.at, platform, () => this.isCancelled);
    if (job.kind === "refusal") return unclaimed.finish("failed", { errors: problems });
    if (take.isWithdrawn) return unclaimed.finish("cancelled");
    const validation = validateAgain(config, platform.settings);
    const refusal =
      problems?.[0] ?? this.fatal ?? (validation.ok ? undefined : validation.problems[0]) ?? (await this.abandonment());
    if (refusal && !claimsPipeline(job.kind)) return unclaimed.finish("failed", { errors: [refusal] });
    if (job.kind === "sample") return unclaimed.sample({ config, limit }, signal);
    if (job.kind === "replay") return unclaimed.replay({ config, replay }, signal);

    const { settings, store, broker, events } = platform;
    const options: SessionOptions = {
      settings: { ...settings, feedbackWaitMs: 0 },
      store,
      broker,
      signal,
      onEvent: (event) => events.tell(event),
      job: {
        run_id: job.run_id,
        correlation_id: job.correlation_id,
        isPostponed: (errors, run) => this.isPostponed(errors, run, signal),
      },
    };
    try {
      if (signal.aborted || refusal) {
        return await runSession(job.pipeline, options, () =>
          Promise.reject(
            refusal ? new HarvesterError(refusal.code, refusal.message, refusal.hint) : (signal.reason as Error),
          ),
        );
      }
      if (job.kind === "retry") return await retryRejects(config!, options);
      if (job.kind === "documents") return await attendToDocuments(config!, options);
      return await runValidated(validation, { ...options, only });
    } catch (error) {
      if (error instanceof AlreadyServed) {
        const { lastReceipt } = (await CommitLog.open(store, job.pipeline)).state;
        return lastReceipt?.run_id === job.run_id ? lastReceipt : undefined;
      }
      if (error instanceof Postponed) await this.notePostponed(job, error.errors);
      // A pipeline whose commit log is unreadable cannot be claimed, so the job fails without a claim.
      else if (!["PIPELINE_BUSY", "STORE_FAILED"].includes(codeOf(error) ?? ""))
        return unclaimed.finish("failed", { errors: [toProblem(error)] });
      throw error;
    }
  }

  /**
   * Returns JOB_ABANDONED if the job keeps crashing workers. Endless jobs are exempt: they are always running, so every
   * worker crash would count against them, whatever its cause.
   */
  private async abandonment(): Promise<Problem | undefined> {
    const { job, take, platform } = this;
    if (job.kind === "endless" || take.crashes < MAX_CRASHES) return undefined;
    const run = runWithId((await CommitLog.open(platform.store, job.pipeline)).state, job.run_id);
    return (run?.fruitlessClaims ?? MAX_CRASHES) >= MAX_CRASHES ? ABANDONED : undefined;
  }

  private isPostponed(errors: Problem[], run: OpenRun, signal: AbortSignal): boolean {
    if (errors.length === 0) return signal.aborted && !this.isCancelled;
    if (this.isCancelled || !errors.every(isTransientProblem)) return false;
    // An outage does not end an endless job that has worked before.
    if (this.job.kind === "endless" && (run.advanced ?? run.tally.totals.files > 0)) return true;
    return errors.every(({ code }) => code === "STORE_FAILED") && ++this.failedRuns < MAX_STORE_FAILURES;
  }

  private async notePostponed({ pipeline, run_id, correlation_id }: Job, errors: Problem[]): Promise<void> {
    const { broker, events } = this.platform;
    const told = errors.filter(({ code }) => code !== "RUN_DISPLACED");
    this.fatal ??= told.find((problem) => !isTransientProblem(problem));
    if (!told[0]) return;
    const now = new Date();
    const data = { pipeline, run_id, correlation_id, ...told[0], hint: `The job is tried again. ${told[0].hint}` };
    const event = feedbackEvent("run.error", `postponed.${now.getTime()}`, now.toISOString(), data);
    events.tell(event);
    await broker?.publish([event]).catch(() => undefined);
  }

  /** Rejects if any of the pipeline's events remain unsent. */
  private async deliver(): Promise<void> {
    const { store, broker } = this.platform;
    if (!broker) return;
    const state = await CommitLog.open(store, this.job.pipeline).then(
      (log) => log.state,
      // The outbox does not need the log.
      (error: unknown) => (codeOf(error) === "STORE_FAILED" ? Promise.reject(error as Error) : undefined),
    );
    const published = state?.unapplied ? state.lastCommit - 1 : (state?.head ?? 0);
    const delay = await new FeedbackFollower(store, this.job.pipeline, broker).flush(published, 0);
    if (delay) throw new HarvesterError(delay.code, delay.message, "");
  }
}
