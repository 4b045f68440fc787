import { randomUUID } from "node:crypto";
import { FeedbackBroker } from "../clients/rabbitmq.js";
import type { Context } from "../clients/session/context.js";
import { DEFAULT_TUNING, type Tuning } from "../formats/read-context.js";
import { type Clock, systemClock } from "../lib/clock.js";
import { type Problem, toProblem } from "../lib/problem.js";
import { type Stager, stagerOf } from "../outputs/staging.js";
import { FeedbackFollower, postReceipt } from "../publish/feedback.js";
import type { DocumentCounts } from "../schema/documents/documents.js";
import type { OperationType } from "../schema/lifecycle/operations.js";
import { readSettings, type Settings } from "../schema/settings/settings.js";
import { eventsOf, type FeedbackEvent, type Progress } from "../schema/stored/events.js";
import { emptyTally, type Notice, type Receipt } from "../schema/stored/receipt.js";
import type { OpenRun } from "../storage/log/pipeline-state.js";
import { fileReceipt } from "../storage/log/receipts.js";
import { AlreadyServed, Writer } from "../storage/log/writer.js";
import { openStore } from "../storage/stores/open-store.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { Batch } from "./batch.js";
import type { NameRedactor } from "./name-redactor.js";
import { ProgressReporter } from "./progress.js";
import { buildReceipt, type LoggedRun, type RunEnd, type RunNames, withNotice } from "./receipt.js";
import { RecentMessages } from "./recent-messages.js";

export interface SessionOptions {
  /** Default: a folder store at `./harvester-data`, and no broker. */
  settings?: Settings;
  /** Ends the run as `cancelled`. Files that are complete by then are kept. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Called immediately for each failed or incomplete API call. The receipt lists these problems too. */
  onError?: (problem: Problem) => void;
  /** Called for each notice once it is committed. The receipt lists the notices too. */
  onNotice?: (notice: Notice) => void;
  clock?: Clock;
  /** Used in place of the store that the settings name, and left open. */
  store?: ObjectStore;
  tuning?: Partial<Tuning>;
  /** The scheduled time that the run is for. */
  due?: string;
  /** For a run of one upload: a log entry at which that upload did not exist yet. Older files are then not looked up. */
  newSince?: number;
  /** Set for the run of an operation, such as a purge. */
  operation?: OperationType;
  /** Makes it the run of a job, which keeps its id when another process takes it over. */
  job?: JobRun;
  /** Used in place of the broker that the settings name, and left open. */
  broker?: FeedbackBroker;
  /** Called immediately for each event, whether or not a broker accepts the event. */
  onEvent?: (event: FeedbackEvent) => void;
}

interface JobRun {
  run_id: string;
  correlation_id?: string;
  /** Whether a run that stopped, because of these errors or a signal, should be resumed later. */
  isPostponed(errors: Problem[], run: OpenRun): boolean;
}

/** Thrown when a job's run has released its pipeline without finishing. The run stays open in the log. */
export class Postponed extends Error {
  constructor(readonly errors: Problem[]) {
    super("the run is postponed");
  }
}

/** What a run's work is given once it holds the pipeline. */
export interface Session extends Context, Pick<SessionOptions, "broker" | "onEvent" | "onError"> {
  tuning: Tuning;
  writer: Writer;
  batch: Batch;
  stage: Stager;
  progress: (progress: Progress) => void;
  /** The counts are for the receipt. `names` is set when the pipeline redacts. */
  documents: { counts?: DocumentCounts; names?: NameRedactor };
}

const INTERRUPTED: Problem = {
  code: "RUN_INTERRUPTED",
  message: "The run died or stalled before it finished. The files and counts here are what it had committed",
  hint: "Nothing is lost: the run that wrote this receipt does the remaining work.",
};

/**
 * A run's life cycle: claim, recover, work, receipt, feedback. Resolves with a receipt, except that a job's run may
 * throw instead, for example `Postponed`.
 */
export function runSession(
  id: string,
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<Receipt> {
  return withRun(id, options, async (run) => {
    let writer: Writer;
    try {
      const { due, job, onEvent } = options;
      writer = await Writer.claim(run.store, id, {
        ...run.names,
        due,
        isJob: job !== undefined,
        leaseMs: run.settings.leaseMs,
        clock: run.clock,
        onPublished: onEvent && ((number, entry) => eventsOf(id, number, entry).forEach(onEvent)),
      });
    } catch (error) {
      if (error instanceof AlreadyServed || options.job) throw error;
      return run.failUnclaimed([toProblem(error)]);
    }
    try {
      return await run.carryOut(writer, work);
    } finally {
      await writer.close();
    }
  });
}

/** Reports a run that cannot start. */
export function reportFailure(id: string, options: SessionOptions, problems: Problem[]): Promise<Receipt> {
  return withRun(id, options, (run) => run.failUnclaimed(problems));
}

async function withRun(id: string, options: SessionOptions, action: (run: Run) => Promise<Receipt>): Promise<Receipt> {
  const settings = options.settings ?? readSettings({});
  const store = options.store ?? (await openStore(settings.store));
  const broker = options.broker ?? (settings.rabbitmqUrl ? new FeedbackBroker(settings.rabbitmqUrl) : undefined);
  try {
    const follower = broker && new FeedbackFollower(store, id, broker);
    return await action(new Run(id, settings, store, { ...options, broker }, follower));
  } finally {
    if (!options.broker) await broker?.close();
    if (!options.store) store.close();
  }
}

class Run {
  readonly names: RunNames;
  readonly clock: Clock;
  private readonly signal: AbortSignal;
  private readonly errors: Problem[] = [];
  private readonly documents: Session["documents"] = {};

  constructor(
    private readonly id: string,
    readonly settings: Settings,
    readonly store: ObjectStore,
    private readonly options: SessionOptions,
    private readonly follower?: FeedbackFollower,
  ) {
    this.names = {
      run_id: options.job?.run_id ?? randomUUID(),
      correlation_id: options.job?.correlation_id,
      operation: options.operation,
    };
    this.clock = options.clock ?? systemClock;
    this.signal = options.signal ?? new AbortController().signal;
  }

  async carryOut(writer: Writer, work: (session: Session) => Promise<void>): Promise<Receipt> {
    const { store, signal, follower } = this;
    const { job, broker, onEvent, onError, onNotice, onProgress } = this.options;
    const batch = new Batch(writer, this.clock, ({ notices }) => {
      follower?.advance(writer.published);
      for (const notice of notices) onNotice?.(notice);
    });
    const reporter = new ProgressReporter(this.id, writer, this.clock, onProgress, (event) => {
      onEvent?.(event);
      follower?.progress(event);
    });
    follower?.attach(writer);
    let cancelled = false;
    await this.attempt(async () => {
      await writer.recover(this.options.newSince);
      // Lists see a job in the queue. Any other run must show itself.
      if (job) writer.summary.touch();
      else void writer.summary.tryToWrite();
      for (const dead of writer.state.openRuns.filter((run) => run !== writer.run && !run.claim.job)) {
        await writer.finish(this.receiptOf(dead, { errors: [INTERRUPTED], state: "failed" }));
      }
      follower?.advance(writer.published);
      const stage = stagerOf(store, () => writer.newStagingKey());
      // Notices are deduplicated, since each poll would repeat them.
      const told = new RecentMessages();
      const notify = (given: Notice): void => {
        const notice = this.documents.names?.remark(given) ?? given;
        if (told.add(notice.message)) batch.waitingNotices.push(notice);
      };
      const { settings, clock } = this;
      const tuning = { ...DEFAULT_TUNING, threads: settings.threads, ...this.options.tuning };
      await work({
        settings,
        tuning,
        store,
        writer,
        batch,
        stage,
        signal,
        notify,
        clock,
        broker,
        onEvent,
        onError,
        documents: this.documents,
        onWait: (waiting) => reporter.wait(waiting),
        progress: (now) => reporter.report(now),
      }).catch((error: unknown) => {
        if (!signal.aborted || !writer.canAppend) throw error;
        cancelled = true;
      });
    });
    // Files that were complete before a failure or a cancellation are still committed.
    if (writer.canAppend) await this.attempt(() => batch.commit());
    await writer.discardLeftovers().catch(() => undefined);

    if (job && (!writer.canAppend || job.isPostponed(this.errors, writer.run))) return this.postpone(writer);

    const notices = [...batch.waitingNotices, ...reporter.notices()];
    const delayed = writer.canAppend ? await follower?.flush(writer.published, 0, signal) : undefined;
    if (delayed) notices.push(delayed);
    const { errors, documents } = this;
    const receiptNow = (): Receipt => {
      const state = errors.length > 0 ? "failed" : cancelled ? "cancelled" : undefined;
      return this.receiptOf(writer.run, { errors, notices, state, documents: documents.counts });
    };
    let receipt = receiptNow();
    if (writer.canAppend) await this.attempt(() => writer.finish(receipt));
    if (job && (writer.state.lastReceipt !== receipt || !writer.isReceiptFiled)) return this.postpone(writer);
    await writer.release();

    if (writer.canAppend)
      return withNotice(receipt, await follower?.flush(writer.published, this.settings.feedbackWaitMs, signal));
    // This run can no longer append to the log, so the next run writes its receipt from the log. If this run was
    // displaced, that next run exists already, and no receipt is sent from here.
    receipt = receiptNow();
    const displaced = errors.some(({ code }) => code === "RUN_DISPLACED");
    return displaced ? receipt : withNotice(receipt, await follower?.sendUnrecorded(receipt));
  }

  /** With no claim there is no log entry, so the receipt goes through the outbox. */
  async failUnclaimed(errors: Problem[]): Promise<Receipt> {
    const { store, follower } = this;
    const started_at = this.clock.now().toISOString();
    const receipt = this.receiptOf({ claim: this.names, started_at, tally: emptyTally() }, { errors, state: "failed" });
    try {
      await store.prepare();
      await postReceipt(store, await fileReceipt(store, receipt));
    } catch {
      return withNotice(receipt, await follower?.sendUnrecorded(receipt));
    }
    return withNotice(receipt, await follower?.flush(0, 0, this.signal));
  }

  private async postpone(writer: Writer): Promise<never> {
    await writer.release();
    await this.follower?.flush(writer.published, 0, this.signal);
    throw new Postponed(this.errors);
  }

  private async attempt(step: () => Promise<void>): Promise<void> {
    await step().catch((error: unknown) => {
      const problem = toProblem(error);
      this.errors.push(this.documents.names?.remark(problem) ?? problem);
    });
  }

  private receiptOf(run: LoggedRun, end: Omit<RunEnd, "pipeline" | "finished_at">): Receipt {
    return buildReceipt(run, { ...end, pipeline: this.id, finished_at: this.clock.now().toISOString() });
  }
}
