import type { FeedbackBroker } from "../clients/rabbitmq.js";
import { Follower } from "../lib/follower.js";
import { messageOf, StoreError, toProblem } from "../lib/problem.js";
import { eventsOf, type FeedbackEvent, finishedEvent } from "../schema/stored/events.js";
import type { Notice, Receipt } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { requireEntry } from "../storage/log/commit-log.js";
import { storedSummary } from "../storage/log/summary.js";
import type { Writer } from "../storage/log/writer.js";
import { getRecord, putRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";

const EVENTS_A_BATCH = 200;

/** The position of a follower that holds no claim. A run keeps its position in the pipeline's summary. */
interface FollowerPosition {
  /** The last log entry whose events the broker confirmed. */
  delivered: number;
}

async function deliveredUpTo(store: ObjectStore, id: string): Promise<number> {
  const own = getRecord<FollowerPosition>(store, keys.follower(id, "feedback"));
  const positions = await Promise.all([own, storedSummary(store, id)]);
  return Math.max(...positions.map((position) => position?.delivered ?? 0));
}

/** How many log entries up to number `head`, and receipts in the outbox, RabbitMQ has not been told of. */
export async function feedbackBacklog(store: ObjectStore, id: string, head: number): Promise<number> {
  return Math.max(0, head - (await deliveredUpTo(store, id))) + (await store.list(keys.outbox(id))).length;
}

/** Puts a receipt in the outbox. For a run that has no entry in the log. */
export function postReceipt(store: ObjectStore, receipt: Receipt): Promise<void> {
  const { pipeline, finished_at, run_id } = receipt;
  return putRecord(store, `${keys.outbox(pipeline)}${finished_at.replace(/\D/g, "")}-${run_id}.json`, receipt);
}

/** Puts an event in the outbox that no log entry stands for. */
export function postEvent(store: ObjectStore, event: FeedbackEvent): Promise<void> {
  return putRecord(store, `${keys.outbox(event.subject)}${event.id}.json`, { format: 2, event });
}

/**
 * Sends the log's events and the outbox to RabbitMQ, at least once. Runs in the background and never blocks the run.
 */
export class FeedbackFollower extends Follower {
  private target = 0;
  private delivered?: number;
  private outboxSent = false;
  private progressing?: Promise<void>;
  private writer?: Writer;

  constructor(
    private readonly store: ObjectStore,
    private readonly id: string,
    private readonly broker: FeedbackBroker,
  ) {
    super();
  }

  /** Follows the run that has claimed the pipeline. */
  attach(writer: Writer): void {
    this.writer = writer;
    // If the run before left events unsent, another process may have sent them since.
    if (writer.carried.delivered !== writer.run.number - 1) return;
    this.delivered = writer.carried.delivered;
    this.outboxSent = writer.carried.runs > 0;
  }

  /** Starts to send everything up to this entry, which must be published. */
  advance(target: number): void {
    this.target = Math.max(this.target, target);
    this.wake();
  }

  /** Starts to send what has been put into the outbox since it was last emptied. */
  revisitOutbox(): void {
    this.outboxSent = false;
    this.wake();
  }

  /** Sends a progress event, or drops it if anything else is waiting, so that it never overtakes `run.started`. */
  progress(event: FeedbackEvent): void {
    if (this.running || this.progressing || this.target === 0) return;
    if (this.failure) return this.wake();
    this.progressing = this.broker
      .publish([event])
      .catch(() => undefined)
      .then(() => (this.progressing = undefined));
  }

  /**
   * Sends the outstanding events, retrying for up to `waitMs` if the broker was reached earlier. Returns a notice if
   * events remain.
   */
  async flush(target: number, waitMs: number, signal?: AbortSignal): Promise<Notice | undefined> {
    await this.progressing;
    const deadline = Date.now() + waitMs;
    this.target = Math.max(this.target, target);
    await this.drain((attempts) => {
      if (!this.broker.reached || this.failure instanceof StoreError) return false;
      // A connection may have died unnoticed, so one that worked gets a second try even with no wait.
      return attempts === 1 || (Date.now() < deadline && !signal?.aborted);
    });
    if (!this.failure) return undefined;
    const { message, hint } = toProblem(this.failure);
    const promise = "The events are kept, and the pipeline's next run sends them under the same ids.";
    return { code: "FEEDBACK_DELAYED", message: `${message}. ${promise} ${hint}` };
  }

  /** For a receipt that the store could not take. */
  async sendUnrecorded(receipt: Receipt): Promise<Notice | undefined> {
    try {
      await this.broker.publish([finishedEvent(receipt, "unrecorded")]);
      return undefined;
    } catch (error) {
      return { code: "FEEDBACK_FAILED", message: `${messageOf(error)}. This failure could not be reported.` };
    }
  }

  private async sendOutbox(): Promise<void> {
    const { store, id, broker } = this;
    for (const { key } of await store.list(keys.outbox(id))) {
      const posted = await getRecord<Receipt | { event: FeedbackEvent }>(store, key);
      if (posted) await broker.publish(["event" in posted ? posted.event : finishedEvent(posted)]);
      await store.remove(key);
    }
    this.outboxSent = true;
  }

  protected async catchUp(): Promise<void> {
    if (!this.outboxSent) await this.sendOutbox();
    const { store, id, broker, writer } = this;
    this.delivered ??= await deliveredUpTo(store, id);
    while (this.delivered < this.target) {
      const events: FeedbackEvent[] = [];
      let number: number = this.delivered;
      while (number < this.target && events.length < EVENTS_A_BATCH) {
        number++;
        events.push(...eventsOf(id, number, await (writer?.log.entry(number) ?? requireEntry(store, id, number))));
      }
      await broker.publish(events);
      await this.save(number);
      this.delivered = number;
    }
  }

  private async save(delivered: number): Promise<void> {
    const { store, id, writer } = this;
    if (!writer) return putRecord(store, keys.follower(id, "feedback"), { delivered } satisfies FollowerPosition);
    writer.summary.delivered = delivered;
    writer.summary.touch();
  }
}
