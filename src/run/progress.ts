import type { Clock } from "../lib/clock.js";
import { plural } from "../lib/words.js";
import { type FeedbackEvent, feedbackEvent, type Progress, type Waiting } from "../schema/stored/events.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { Writer } from "../storage/log/writer.js";

const EVENT_EVERY_MS = 2000;

/** Tells the caller, the broker and `harvester status` how a run is going, and what it waits for. */
export class ProgressReporter {
  private readonly waits = { count: 0, last: "" };
  private waiting?: Waiting;
  private last: Progress;
  private events = 0;
  private sentAt: number;

  constructor(
    private readonly pipeline: string,
    private readonly writer: Writer,
    private readonly clock: Clock,
    private readonly onProgress: ((progress: Progress) => void) | undefined,
    private readonly send: (event: FeedbackEvent) => void,
  ) {
    this.last = { source: pipeline, records: 0, bytes_done: 0 };
    this.sentAt = clock.now().getTime();
  }

  report(done: Progress): void {
    const now = this.clock.now();
    const progress = this.isWaiting ? { ...done, waiting: this.waiting } : done;
    this.last = done;
    this.onProgress?.(progress);
    if (now.getTime() - this.sentAt < EVENT_EVERY_MS) return;
    this.sentAt = now.getTime();
    const { number, claim } = this.writer.run;
    const data = { pipeline: this.pipeline, run_id: claim.run_id, correlation_id: claim.correlation_id, ...progress };
    this.send(feedbackEvent("run.progress", `progress.${number}.${++this.events}`, now.toISOString(), data));
  }

  wait(waiting: Waiting): void {
    if (waiting.kind !== "export") Object.assign(this.waits, { count: this.waits.count + 1, last: waiting.reason });
    // Many concurrent calls may report the same wait. Only the first is announced.
    const isNews = !this.isWaiting;
    if (isNews || waiting.until > this.waiting!.until) this.waiting = waiting;
    if (!isNews) return;
    this.writer.showWaiting(waiting);
    this.sentAt = -Infinity;
    this.report(this.last);
  }

  notices(): Notice[] {
    const { count, last } = this.waits;
    const message = `${plural(count, "request")} had to be sent again. The last cause: ${last}.`;
    return count > 0 ? [{ code: "REQUESTS_RETRIED", message }] : [];
  }

  private get isWaiting(): boolean {
    return this.waiting !== undefined && Date.parse(this.waiting.until) > this.clock.now().getTime();
  }
}
