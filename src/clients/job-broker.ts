import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ConfirmChannel, ConsumeMessage } from "amqplib";
import { tryWithin } from "../lib/clock.js";
import { declareExchange, declareQueue, type Link } from "./amqp.js";
import { DEAD_JOBS, type Delivery, JobDelivery, JOBS } from "./job-delivery.js";
import { KeptConnection } from "./kept-connection.js";
import { declareFeedback } from "./rabbitmq.js";

const WAKE = "harvester.wake";
const MAX_WAITING_EVENTS = 10_000;
const RESEND_AFTER_MS = 1000;

export interface Listeners {
  /** Called for one job at a time. If it rejects, the job goes to the back of the queue. */
  onJob(delivery: Delivery): Promise<void>;
  /** Another process has changed the queue in the store. */
  onWake(): void;
  onEvent?(body: Buffer): void;
  onChange(failure?: string): void;
  /** Called with the broker's reason when it blocks the connection, and with none when the block ends. */
  onBlockChange(reason?: string): void;
}

/** Jobs, wake-ups and live events, over one connection. */
export class JobBroker {
  private readonly kept: KeptConnection;
  private readonly stopping = new AbortController();
  /** Marks the wake-ups that this process sends, so that it can ignore them. */
  private readonly appId = randomUUID();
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

  get isBlocked(): boolean {
    return this.kept.link?.blockedBy !== undefined;
  }

  start(): Promise<void> {
    return this.kept.start();
  }

  /** A lost wake-up only delays a job until the store is next polled. */
  wake(): void {
    try {
      this.channel?.publish(WAKE, "", Buffer.alloc(0), { appId: this.appId });
    } catch {
      // The channel is closing.
    }
  }

  /** Jobs that no worker has recorded yet. */
  async depth(): Promise<number | undefined> {
    const reply = this.channel && (await tryWithin(1000, this.channel.checkQueue(JOBS)));
    return reply?.messageCount;
  }

  async stopTakingJobs(): Promise<void> {
    this.stopping.abort();
    if (!this.channel) return;
    const finished = this.channel.cancel(JOBS).then(() => this.working);
    await tryWithin(1000, finished);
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
    link.connection.on("blocked", (reason: string) => listeners.onBlockChange(reason));
    link.connection.on("unblocked", () => listeners.onBlockChange());
    for (const name of [JOBS, DEAD_JOBS]) await declareQueue(link, name);
    const exchanges = await declareFeedback(link);
    await declareExchange(link, WAKE, "fanout");
    const { queue } = await channel.assertQueue("", { exclusive: true, maxLength: MAX_WAITING_EVENTS });
    await channel.bindQueue(queue, WAKE, "");
    if (listeners.onEvent) {
      for (const exchange of exchanges) await channel.bindQueue(queue, exchange, "#");
    }
    await consume(queue, { noAck: true }, ({ fields, properties, content }) => {
      if (fields.exchange !== WAKE) listeners.onEvent!(content);
      else if (properties.appId !== this.appId) listeners.onWake();
    });
    if (this.stopping.signal.aborted) return;
    await channel.prefetch(1);
    const released = AbortSignal.any([link.lost, this.stopping.signal]);
    await consume(JOBS, { consumerTag: JOBS }, (message) => {
      const delivery = new JobDelivery(message, channel, released);
      this.working = this.working.then(() => this.take(delivery, released)).catch(lose);
    });
  }

  /**
   * A failed job is requeued without dropping the connection, since a quorum queue counts a drop towards the job's
   * delivery limit.
   */
  private async take(delivery: JobDelivery, released: AbortSignal): Promise<void> {
    try {
      await this.listeners.onJob(delivery);
    } catch {
      await sleep(RESEND_AFTER_MS, undefined, { signal: released }).catch(() => undefined);
      // Once released, do not resend: the broker requeues the job in its old place when the connection ends.
      if (!released.aborted) await delivery.resend();
    }
  }
}
