import { setTimeout as sleep } from "node:timers/promises";
import type { ConfirmChannel, ConsumeMessage } from "amqplib";
import { publishConfirmed } from "./amqp.js";

export const JOBS = "harvester.jobs";
export const DEAD_JOBS = "harvester.jobs.dead";

/** The header that marks a requeued copy of a job as a redelivery, since the broker sees the copy as a new message. */
const RESENT = "x-harvester-resent";
/** A quorum queue's count of the times that it has taken a message back. */
const DELIVERY_COUNT = "x-delivery-count";

export interface Delivery {
  body: Buffer;
  messageId?: string;
  correlationId?: string;
  priority?: number;
  isRedelivered: boolean;
  /** Resolves once the broker has the acknowledgement. With a refusal, the message goes to the dead-letter queue first. */
  ackOrDeadLetter(refusal?: string): Promise<void>;
  /** Waits, and keeps the job from other workers meanwhile. Rejects if the job is not to be held any longer. */
  hold(ms: number): Promise<void>;
}

/** One message from the queue of jobs. */
export class JobDelivery implements Delivery {
  readonly body: Buffer;
  readonly messageId?: string;
  readonly correlationId?: string;
  readonly priority?: number;
  readonly isRedelivered: boolean;
  private readonly contentType?: string;
  private isAcknowledged = false;

  /** `released` aborts when the connection is lost, or the process takes no more jobs. */
  constructor(
    private readonly message: ConsumeMessage,
    private readonly channel: ConfirmChannel,
    private readonly released: AbortSignal,
  ) {
    const properties = message.properties as Partial<Delivery & { contentType: string }>;
    this.body = message.content;
    this.messageId = properties.messageId;
    this.correlationId = properties.correlationId;
    this.priority = properties.priority;
    this.contentType = properties.contentType;
    this.isRedelivered = message.fields.redelivered || message.properties.headers?.[RESENT] === true;
  }

  async ackOrDeadLetter(refusal?: string): Promise<void> {
    if (refusal !== undefined) await this.copyTo(DEAD_JOBS, { "x-harvester-error": refusal.slice(0, 1000) });
    await this.acknowledge();
  }

  /**
   * A shutdown or the consumer time-out ends a hold, and a quorum queue counts each towards its delivery limit. So a
   * job with a delivery count above zero is not held again: it is replaced by a copy, whose count starts at zero.
   */
  async hold(ms: number): Promise<void> {
    const isCounted = Number(this.message.properties.headers?.[DELIVERY_COUNT]) > 0;
    // A full queue refuses the copy. In that case, keep holding the original.
    if (isCounted && (await this.resend().catch(() => false))) throw new Error("the job was sent to its queue again");
    await sleep(ms, undefined, { signal: this.released });
  }

  /** Replaces the job with a copy at the back of the queue. False if the job has left the queue already. */
  async resend(): Promise<boolean> {
    if (this.isAcknowledged) return false;
    await this.copyTo(JOBS, { [RESENT]: true });
    await this.acknowledge();
    return true;
  }

  private async copyTo(queue: string, headers: object): Promise<void> {
    const { channel, body, messageId, correlationId, priority, contentType } = this;
    // Fail if the queue is gone, since the broker would silently drop the message.
    await channel.checkQueue(queue);
    await publishConfirmed(channel, "", queue, body, { messageId, correlationId, priority, contentType, headers });
  }

  private async acknowledge(): Promise<void> {
    this.channel.ack(this.message);
    this.isAcknowledged = true;
    // An ack gets no reply, so a round trip on the same channel confirms that the broker has processed it.
    await this.channel.checkQueue(JOBS);
  }
}
