import { randomUUID } from "node:crypto";
import { FeedbackBroker } from "../clients/rabbitmq.js";
import { DEFAULT_TUNING, type Tuning } from "../formats/reading.js";
import type { Surroundings } from "../handlers/handler.js";
import { type Clock, systemClock } from "../schema/clock.js";
import type { DocumentCounts } from "../schema/documents.js";
import type { Progress } from "../schema/events.js";
import { type Problem, toProblem } from "../schema/problem.js";
import {
  addToTally,
  emptyTally,
  LIST_LIMIT,
  type Notice,
  type Receipt,
  type RunState,
  type Tally,
} from "../schema/receipt.js";
import { readSettings, type Settings } from "../schema/settings.js";
import { keys } from "../storage/keys.js";
import { openStore } from "../storage/open-store.js";
import type { OpenRun } from "../storage/pipeline-state.js";
import { putRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/store.js";
import { AlreadyServed, Writer } from "../storage/writer.js";
import { Batch } from "./batch.js";
import { FeedbackFollower } from "./feedback.js";
import { ProgressReporter } from "./progress.js";
import { type Stager, stagerOf } from "./staging.js";

export interface SessionOptions {
  /** Default: a folder store at `./harvester-data`, and no broker. */
  settings?: Settings;
  /** Ends the run as `cancelled`. Files that are complete by then are kept. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Told at once of each failed or incomplete call of an API. The receipt lists them too. */
  onError?: (problem: Problem) => void;
  clock?: Clock;
  /** Used in place of the store that the settings name, and left open. */
  store?: ObjectStore;
  tuning?: Partial<Tuning>;
  /** The scheduled time that the run is for. */
  due?: string;
}

/** What a run's work is given once it holds the pipeline. */
export interface Session extends Surroundings {
  tuning: Tuning;
  writer: Writer;
  batch: Batch;
  stage: Stager;
  progress: (progress: Progress) => void;
  /** For the receipt. */
  documents: { counts?: DocumentCounts };
  onError?: (problem: Problem) => void;
}

const INTERRUPTED: Problem = {
  code: "RUN_INTERRUPTED",
  message: "The run died or stalled before it finished. The files and counts here are what it had committed",
  hint: "Nothing is lost: the run that wrote this receipt does the remaining work.",
};

/** The life of any run: claim, recover, work, receipt, feedback. It always ends in a receipt. */
export function runSession(
  id: string,
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<Receipt> {
  return withRun(id, options, async (run) => {
    let writer: Writer;
    try {
      writer = await Writer.claim(run.store, id, {
        runId: run.runId,
        leaseMs: run.settings.leaseMs,
        clock: run.clock,
        due: options.due,
      });
    } catch (error) {
      if (error instanceof AlreadyServed) throw error;
      return run.failUnclaimed([toProblem(error)]);
    }
    return run.carryOut(writer, work);
  });
}

/** Reports a run that cannot start. */
export function reportFailure(id: string, options: SessionOptions, problems: Problem[]): Promise<Receipt> {
  return withRun(id, options, (run) => run.failUnclaimed(problems));
}

async function withRun(id: string, options: SessionOptions, action: (run: Run) => Promise<Receipt>): Promise<Receipt> {
  const settings = options.settings ?? readSettings({});
  const store = options.store ?? (await openStore(settings.store));
  const broker = settings.rabbitmqUrl === undefined ? undefined : new FeedbackBroker(settings.rabbitmqUrl);
  try {
    return await action(new Run(id, settings, store, options, broker && new FeedbackFollower(store, id, broker)));
  } finally {
    await broker?.close();
    if (!options.store) store.close();
  }
}

class Run {
  readonly runId = randomUUID();
  readonly clock: Clock;
  private readonly signal: AbortSignal;
  private readonly errors: Problem[] = [];
  private readonly notices: Notice[] = [];
  private readonly documents: Session["documents"] = {};

  constructor(
    private readonly id: string,
    readonly settings: Settings,
    readonly store: ObjectStore,
    private readonly options: SessionOptions,
    private readonly follower?: FeedbackFollower,
  ) {
    this.clock = options.clock ?? systemClock;
    this.signal = options.signal ?? new AbortController().signal;
  }

  async carryOut(writer: Writer, work: (session: Session) => Promise<void>): Promise<Receipt> {
    const { store, signal, follower } = this;
    const batch = new Batch(writer, this.clock, () => follower?.advance(writer.published));
    const reporter = new ProgressReporter(this.id, writer, this.clock, this.options.onProgress, follower);
    let cancelled = false;
    await this.attempt(async () => {
      await writer.recover();
      for (const dead of writer.state.openRuns.filter((run) => run !== writer.run)) {
        await writer.finish(this.receiptOf(dead, [INTERRUPTED], [], "failed"));
      }
      follower?.advance(writer.published);
      const stage = stagerOf(store, () => writer.newStagingKey());
      const notify = (notice: Notice): void => void (this.notices.length < LIST_LIMIT && this.notices.push(notice));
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
        documents: this.documents,
        onError: this.options.onError,
        onWait: (waiting) => reporter.wait(waiting),
        progress: (now) => reporter.report(now),
      }).catch((error: unknown) => {
        if (!signal.aborted || !writer.canAppend) throw error;
        cancelled = true;
      });
    });
    // Files that were complete before a failure or a cancel still land.
    if (writer.canAppend) await this.attempt(() => batch.commit());
    await writer.discardStaged().catch(() => undefined);

    this.notices.push(...reporter.notices());
    const delayed = writer.canAppend ? await follower?.flush(writer.published, 0, signal) : undefined;
    const notices = delayed ? [...this.notices, delayed] : this.notices;
    const receiptNow = (): Receipt =>
      this.receiptOf(
        writer.run,
        this.errors,
        notices,
        this.errors.length > 0 ? "failed" : cancelled ? "cancelled" : undefined,
      );
    let receipt = receiptNow();
    if (writer.canAppend) await this.attempt(() => writer.finish(receipt));
    await writer.release();

    if (writer.canAppend)
      return withNotice(receipt, await follower?.flush(writer.published, this.settings.feedbackWaitMs, signal));
    // The next run writes this one's receipt from the log. A run that was displaced has a successor already.
    receipt = receiptNow();
    const displaced = this.errors.some(({ code }) => code === "RUN_DISPLACED");
    return displaced ? receipt : withNotice(receipt, await follower?.sendUnrecorded(receipt));
  }

  /** With no claim there is no log entry, so the receipt goes through the outbox. */
  async failUnclaimed(errors: Problem[]): Promise<Receipt> {
    const { store, id, runId, follower } = this;
    const at = this.clock.now().toISOString();
    const receipt = this.receiptOf({ claim: { run_id: runId, at }, tally: emptyTally() }, errors, [], "failed");
    try {
      await store.prepare();
      await putRecord(store, keys.receipt(id, runId), receipt);
      await putRecord(store, `${keys.outbox(id)}${at.replace(/\D/g, "")}-${runId}.json`, receipt);
    } catch {
      return withNotice(receipt, await follower?.sendUnrecorded(receipt));
    }
    return withNotice(receipt, await follower?.flush(0, 0, this.signal));
  }

  private async attempt(step: () => Promise<void>): Promise<void> {
    await step().catch((error: unknown) => this.errors.push(toProblem(error)));
  }

  private receiptOf(
    run: { claim: Pick<OpenRun["claim"], "run_id" | "at">; tally: Tally; advanced?: true },
    errors: Problem[],
    notices: Notice[],
    state?: RunState,
  ): Receipt {
    const tally = structuredClone(run.tally);
    // What ended the run must be in the list even when the files' own errors have filled it.
    tally.errors.length = Math.min(tally.errors.length, Math.max(0, LIST_LIMIT - errors.length));
    tally.notices.length = Math.min(tally.notices.length, Math.max(0, LIST_LIMIT - notices.length));
    addToTally(tally, { errors, notices });
    return {
      pipeline: this.id,
      run_id: run.claim.run_id,
      state: state ?? stateOf(tally, run.advanced ?? Boolean(this.documents.counts?.searchable)),
      started_at: run.claim.at,
      finished_at: this.clock.now().toISOString(),
      ...tally,
      documents: run.claim.run_id === this.runId ? this.documents.counts : undefined,
    };
  }
}

function stateOf({ counts, totals }: Tally, advanced = false): RunState {
  if (totals.errors > 0) return totals.files > 0 || advanced ? "partial" : "failed";
  return counts.rejected > 0 ? "partial" : "completed";
}

function withNotice(receipt: Receipt, notice: Notice | undefined): Receipt {
  if (!notice || receipt.notices.some(({ code }) => code === notice.code)) return receipt;
  return {
    ...receipt,
    notices: [...receipt.notices, notice],
    totals: { ...receipt.totals, notices: receipt.totals.notices + 1 },
  };
}
