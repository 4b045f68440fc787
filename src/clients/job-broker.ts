import type { ConfirmChannel, ConsumeMessage } from "amqplib";
import { within } from "../schema/clock.js";
import { FEEDBACK_EXCHANGE } from "../schema/events.js";
import { declareQueue, type Link, publishConfirmed } from "./amqp.js";
import { KeptConnection } from "./kept-connection.js";
import { declareFeedback } from "./rabbitmq.js";

const JOBS = "harvester.jobs";
const DEAD_JOBS = "harvester.jobs.dead";
const WAKE = "harvester.wake";
const MAX_WAITING_EVENTS = 10_000;

export interface Delivery {
  body: Buffer;
  messageId?: string;
  correlationId?: string;
  priority?: number;
  isRedelivered: boolean;
  /** Resolves once the broker has the acknowledgement. With a refusal, the message goes to the dead-letter queue first. */
  settle(refusal?: string): Promise<void>;
}

export interface Listeners {
  /** One at a time. If it rejects, the broker delivers the job again. */
  onJob(delivery: Delivery): Promise<void>;
  /** Some process has changed the queue in the store. */
  onWake(): void;
  onEvent?(body: Buffer): void;
  onChange(failure?: string): void;
}

/** Jobs, wake-ups and live events, over one connection. */
export class JobBroker {
  private readonly kept: KeptConnection;
  private takesJobs = true;
  private working: Promise<unknown> = Promise.resolve();

  constructor(
    url: string,
    private readonly listeners: Listeners,
  ) {
    this.kept = new KeptConnection(
      url,
      (link) => this.listen(link),
      (failure) => listeners.onChange(failure),
    );
  }

  get isConnected(): boolean {
    return this.channel !== undefined;
  }

  start(): Promise<void> {
    return this.kept.start();
  }

  /** A lost wake-up only delays a job until the next look at the store. */
  wake(): void {
    try {
      this.channel?.publish(WAKE, "", Buffer.alloc(0));
    } catch {
      // The channel is closing.
    }
  }

  /** Jobs that no worker has recorded yet. */
  async depth(): Promise<number | undefined> {
    const reply = this.channel && (await within(1000, this.channel.checkQueue(JOBS)).catch(() => undefined));
    return reply?.messageCount;
  }

  async stopTakingJobs(): Promise<void> {
    this.takesJobs = false;
    if (this.channel)
      await within(
        1000,
        this.channel.cancel(JOBS).then(() => this.working),
      ).catch(() => undefined);
  }

  close(): Promise<void> {
    return this.kept.close();
  }

  private get channel(): ConfirmChannel | undefined {
    return this.kept.link?.channel;
  }

  private async listen(link: Link): Promise<void> {
    const { channel, lose } = link;
    const { listeners } = this;
    const consume = (queue: string, options: object, take: (message: ConsumeMessage) => void): Promise<unknown> =>
      channel.consume(queue, (message) => (message ? take(message) : lose(`${queue} was deleted`)), options);
    for (const name of [JOBS, DEAD_JOBS]) await declareQueue(link, name);
    await declareFeedback(channel);
    await channel.assertExchange(WAKE, "fanout", { durable: true });
    const { queue } = await channel.assertQueue("", { exclusive: true, maxLength: MAX_WAITING_EVENTS });
    await channel.bindQueue(queue, WAKE, "");
    if (listeners.onEvent) await channel.bindQueue(queue, FEEDBACK_EXCHANGE, "#");
    await consume(queue, { noAck: true }, ({ fields, content }) =>
      fields.exchange === WAKE ? listeners.onWake() : listeners.onEvent!(content),
    );
    if (!this.takesJobs) return;
    await channel.prefetch(1);
    await consume(JOBS, { consumerTag: JOBS }, (message) => {
      this.working = this.working.then(() => listeners.onJob(deliveryOf(message, channel))).catch(lose);
    });
  }
}

function deliveryOf(message: ConsumeMessage, channel: ConfirmChannel): Delivery {
  const { messageId, correlationId, priority, contentType } = message.properties as Partial<
    Delivery & { contentType: string }
  >;
  return {
    ...{ body: message.content, messageId, correlationId, priority, isRedelivered: message.fields.redelivered },
    async settle(refusal) {
      if (refusal !== undefined) {
        const headers = { "x-harvester-error": refusal.slice(0, 1000) };
        // This fails if the queue is gone, where a message would be dropped unseen.
        await channel.checkQueue(DEAD_JOBS);
        await publishConfirmed(channel, "", DEAD_JOBS, message.content, {
          messageId,
          correlationId,
          contentType,
          headers,
        });
      }
      channel.ack(message);
      // An acknowledgement gets no reply, but the next call on its channel does.
      await channel.checkQueue(JOBS);
    },
  };
}
