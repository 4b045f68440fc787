import type { ChannelModel, ConfirmChannel, Message } from "amqplib";
import { FEEDBACK_EXCHANGE, type FeedbackEvent } from "../schema/events.js";
import { stringifyExact } from "../schema/exact-json.js";
import { HarvesterError, messageOf } from "../schema/problem.js";

const CONNECT_TIMEOUT_MS = 5000;
/** A broker that is short of disk or memory takes messages and never confirms them. */
const REPLY_TIMEOUT_MS = 15_000;
const PROGRESS_LIFETIME_MS = 60_000;

interface Link {
  channel: ConfirmChannel;
  returned: Set<unknown>;
}

/** Publishes feedback. After any failure it drops its connection, and the next call makes a new one. */
export class FeedbackBroker {
  /** The broker's address without its credentials. */
  readonly location: string;
  /** Whether a connection ever succeeded. */
  reached = false;
  private link?: Promise<Link>;
  private socket?: AbortController;
  private connection?: ChannelModel;

  constructor(private readonly url: string) {
    const { protocol, host, pathname } = new URL(url);
    this.location = `${protocol}//${host}${pathname}`;
  }

  /** Resolves once the broker has confirmed that it queued every event. */
  async publish(events: FeedbackEvent[]): Promise<void> {
    const link = (this.link ??= this.connect());
    try {
      await within(
        REPLY_TIMEOUT_MS,
        link.then((open) => Promise.all(events.map((event) => send(open, event)))),
      );
    } catch (cause) {
      if (this.link === link) this.drop();
      const reason = messageOf(cause);
      const hint = /ACCESS.REFUSED|ConnectionClose/.test(reason)
        ? "Check the user, password and virtual host in HARVESTER_RABBITMQ_URL."
        : "Check that RabbitMQ is up and that HARVESTER_RABBITMQ_URL names its AMQP port.";
      throw new HarvesterError("BROKER_FAILED", `RabbitMQ at ${this.location} failed: ${reason}`, hint);
    }
  }

  async close(): Promise<void> {
    if (this.connection) await within(1000, this.connection.close()).catch(() => undefined);
    this.drop();
  }

  private drop(): void {
    this.socket?.abort();
    this.link = this.socket = this.connection = undefined;
  }

  private async connect(): Promise<Link> {
    const socket = (this.socket = new AbortController());
    const { connect } = await import("amqplib");
    const options = { timeout: CONNECT_TIMEOUT_MS, noDelay: true, signal: socket.signal };
    const connection = (this.connection = await connect(this.url, options));
    // A service's connection may end while it is idle.
    connection.on("close", () => this.connection === connection && this.drop());
    // Every failure also rejects a pending call; an event with no listener would end the process.
    connection.on("error", () => undefined);
    const channel = await connection.createConfirmChannel();
    channel.on("error", () => undefined);
    await declareFeedback(channel);
    const returned = new Set<unknown>();
    channel.on("return", (message: Message) => returned.add(message.properties.messageId));
    this.reached = true;
    return { channel, returned };
  }
}

export async function declareFeedback(channel: ConfirmChannel): Promise<void> {
  await channel.assertExchange(FEEDBACK_EXCHANGE, "topic", { durable: true });
  await channel.assertQueue(FEEDBACK_EXCHANGE, { durable: true });
  await channel.bindQueue(FEEDBACK_EXCHANGE, FEEDBACK_EXCHANGE, "#");
}

function send({ channel, returned }: Link, event: FeedbackEvent): Promise<void> {
  const options = {
    messageId: event.id,
    type: event.type,
    correlationId: event.data.correlation_id,
    contentType: "application/cloudevents+json",
    persistent: true,
    // The broker also confirms what it could not route, after returning it.
    mandatory: true,
    expiration: event.type === "run.progress" ? PROGRESS_LIFETIME_MS : undefined,
  };
  return new Promise((resolve, reject) => {
    const body = Buffer.from(stringifyExact(event));
    channel.publish(FEEDBACK_EXCHANGE, `${event.type}.${event.subject}`, body, options, (error: Error | null) => {
      if (returned.delete(event.id)) reject(new Error("no queue is bound to the exchange"));
      else if (error) reject(error);
      else resolve();
    });
  });
}

export function within<T>(ms: number, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no reply in ${ms / 1000} s`)), ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
