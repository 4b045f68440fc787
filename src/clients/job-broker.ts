import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { type ConfirmChannel, connect, type ConsumeMessage } from "amqplib";
import { FEEDBACK_EXCHANGE } from "../schema/events.js";
import { messageOf } from "../schema/problem.js";
import { declareFeedback, within } from "./rabbitmq.js";

const JOBS = "harvester.jobs";
const DEAD_JOBS = "harvester.jobs.dead";
const WAKE = "harvester.wake";
const RECONNECT_MS = 1000;
const CONNECT_TIMEOUT_MS = 5000;
/** So that a stalled worker's delivery soon goes to another. */
const HEARTBEAT_SECONDS = 10;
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

/** The service's own connection to RabbitMQ, made anew whenever it is lost. */
export class JobBroker {
  private channel?: ConfirmChannel;
  private readonly closing = new AbortController();
  private takesJobs = true;
  private working: Promise<unknown> = Promise.resolve();
  private running?: Promise<void>;

  constructor(
    private readonly url: string,
    private readonly listeners: Listeners,
  ) {}

  get isConnected(): boolean {
    return this.channel !== undefined;
  }

  /** Resolves after the first try, whatever came of it. */
  start(): Promise<void> {
    return new Promise((tried) => void (this.running = this.keepConnected(tried)));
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

  async close(): Promise<void> {
    this.closing.abort();
    await this.running;
  }

  private async keepConnected(tried: () => void): Promise<void> {
    const { signal } = this.closing;
    for (
      let told: string | undefined;
      !signal.aborted;
      await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined)
    ) {
      const failure = await this.session(() => {
        told = undefined;
        this.listeners.onChange();
        tried();
      }).catch(messageOf);
      if (failure !== told && !signal.aborted) this.listeners.onChange((told = failure));
      tried();
    }
  }

  /** Ends with why the connection was lost. */
  private async session(onReady: () => void): Promise<string> {
    const url = new URL(this.url);
    if (!url.searchParams.has("heartbeat")) url.searchParams.set("heartbeat", String(HEARTBEAT_SECONDS));
    const [socket, lost] = [new AbortController(), new AbortController()];
    const lose = (reason: unknown): void => lost.abort(messageOf(reason ?? "the connection was closed"));
    const ended = once(lost.signal, "abort");
    this.closing.signal.addEventListener("abort", lose, { signal: socket.signal });
    try {
      const options = { timeout: CONNECT_TIMEOUT_MS, noDelay: true, signal: socket.signal };
      const connection = (await connect(url.href, options)).on("error", lose).on("close", lose);
      // A queue that the platform has declared, perhaps with arguments of its own, is used as it is.
      for (const queue of [JOBS, DEAD_JOBS]) {
        const probe = (await connection.createChannel()).on("error", () => undefined);
        await probe.assertQueue(queue, { durable: true }).then(
          () => probe.close(),
          () => undefined,
        );
      }
      const channel = (await connection.createConfirmChannel()).on("error", lose).on("close", lose);
      await this.listen(channel, lose);
      this.channel = channel;
      onReady();
      await ended;
      this.channel = undefined;
      await within(1000, connection.close()).catch(() => undefined);
      return String(lost.signal.reason);
    } finally {
      socket.abort();
    }
  }

  private async listen(channel: ConfirmChannel, lose: (reason: unknown) => void): Promise<void> {
    const { listeners } = this;
    const consume = (queue: string, options: object, take: (message: ConsumeMessage) => void): Promise<unknown> =>
      channel.consume(queue, (message) => (message ? take(message) : lose(`${queue} was deleted`)), options);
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
        await promisify(channel.sendToQueue.bind(channel))(DEAD_JOBS, message.content, {
          messageId,
          correlationId,
          contentType,
          headers,
          persistent: true,
        });
      }
      channel.ack(message);
      // An acknowledgement gets no reply, but the next call on its channel does.
      await channel.checkQueue(JOBS);
    },
  };
}
