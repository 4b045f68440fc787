import { sampleOf } from "../../inspect/sample.js";
import { codeOf, toProblem } from "../../lib/problem.js";
import { postReceipt } from "../../publish/feedback.js";
import { feedbackEvent, finishedEvent } from "../../schema/stored/events.js";
import {
  addToTally,
  emptyTally,
  type Notice,
  type Receipt,
  type RunState,
  type TallyPart,
} from "../../schema/stored/receipt.js";
import { fileReceipt } from "../../storage/log/receipts.js";
import type { Platform } from "../platform.js";
import type { Job, Order } from "./job.js";

/**
 * Job work that needs no claim on the pipeline. The receipt is not in the commit log, and is sent through the outbox.
 */
export class UnclaimedJob {
  constructor(
    private readonly job: Job,
    private readonly startedAt: string,
    private readonly platform: Platform,
    private readonly isCancelled: () => boolean,
  ) {}

  async sample({ config, limit }: Order, signal: AbortSignal): Promise<Receipt> {
    const { settings, store, broker, events } = this.platform;
    const { pipeline, run_id, correlation_id } = this.job;
    const sample = await sampleOf(config!, { settings, store, signal, limit: limit! });
    if (this.isCancelled()) return this.finish("cancelled");
    signal.throwIfAborted();
    const event = feedbackEvent("sample.ready", "sample", new Date().toISOString(), {
      pipeline,
      run_id,
      correlation_id,
      ...sample,
    });
    events.tell(event);
    await broker?.publish([event]);
    const notices = [{ code: "SAMPLE", message: "This was a sample, and nothing was stored." }];
    return this.finish(sample.errors.length > 0 ? "failed" : "completed", {
      errors: sample.errors,
      notices,
    });
  }

  /** A replay that another worker takes over starts from the beginning, which only sends some events twice. */
  async replay(order: Order, signal: AbortSignal): Promise<Receipt> {
    const { describeReplayed, replay, stateOfReplay } = await import("../../publish/replay.js");
    const notices: Notice[] = [];
    try {
      const results = await replay(order.config!, order.replay!, {
        ...this.platform,
        signal,
        notify: (notice) => notices.push(notice),
      });
      notices.push(
        ...results.map((result) => ({ code: "REPLAYED", message: describeReplayed(result), source: result.target })),
      );
      return await this.finish(stateOfReplay(results), {
        notices,
        errors: results.flatMap(({ errors }) => errors),
      });
    } catch (error) {
      if (this.isCancelled()) return this.finish("cancelled");
      if (signal.aborted || codeOf(error) === "STORE_FAILED") throw error;
      return this.finish("failed", { errors: [toProblem(error)] });
    }
  }

  async finish(state: RunState, told: TallyPart = {}): Promise<Receipt> {
    const { store, events } = this.platform;
    const { pipeline, run_id, correlation_id } = this.job;
    const tally = emptyTally();
    addToTally(tally, told);
    const times = { started_at: this.startedAt, finished_at: new Date().toISOString() };
    const receipt = await fileReceipt(store, { pipeline, run_id, correlation_id, state, ...times, ...tally });
    await postReceipt(store, receipt);
    events.tell(finishedEvent(receipt));
    return receipt;
  }
}
