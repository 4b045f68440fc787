import type { ConfirmChannel, Message } from "amqplib";
import { stringifyExact } from "../lib/exact-json.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import { FEEDBACK_EXCHANGE, type FeedbackEvent } from "../schema/stored/events.js";
import { ConnectionBlocked, declareQueue, type Link, publishConfirmed, REPLY_TIMEOUT_MS, replyWithin } from "./amqp.js";
import { KeptConnection } from "./kept-connection.js";

const PROGRESS_LIFETIME_MS = 60_000;

/** Publishes feedback. After any failure it drops its connection, and the next call makes a new one. */
export class FeedbackBroker {
  /** The broker's address without its credentials. */
  readonly location: string;
  /** Whether a connection ever succeeded. */
  reached = false;
  private readonly connection: KeptConnection;
  private readonly returned = new Set<unknown>();

  constructor(url: string) {
    const { protocol, host, pathname } = new URL(url);
    this.location = `${protocol}//${host}${pathname}`;
    this.connection = new KeptConnection(url, (link) => this.setUp(link));
  }

  /** Resolves once the broker has confirmed that it queued every event. */
  async publish(events: FeedbackEvent[]): Promise<void> {
    try {
      await this.connection.use((link) => {
        const confirmations = events.map((event) => this.send(link.channel, event));
        return replyWithin(link, REPLY_TIMEOUT_MS, Promise.all(confirmations));
      });
    } catch (cause) {
      throw new HarvesterError(
        "BROKER_FAILED",
        `RabbitMQ at ${this.location} failed: ${messageOf(cause)}`,
        hintFor(cause),
      );
    }
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  private async setUp(link: Link): Promise<void> {
    await declareFeedback(link);
    link.channel.on("return", (message: Message) => this.returned.add(message.properties.messageId));
    this.reached = true;
  }

  private async send(channel: ConfirmChannel, event: FeedbackEvent): Promise<void> {
    await publishConfirmed(
      channel,
      FEEDBACK_EXCHANGE,
      `${event.type}.${event.subject}`,
      Buffer.from(stringifyExact(event)),
      {
        messageId: event.id,
        type: event.type,
        correlationId: event.data.correlation_id,
        contentType: "application/cloudevents+json",
        // The broker also confirms what it could not route, after returning it.
        mandatory: true,
        expiration: event.type === "run.progress" ? PROGRESS_LIFETIME_MS : undefined,
      },
    );
    if (this.returned.delete(event.id)) throw new Error("no queue is bound to the exchange");
  }
}

function hintFor(cause: unknown): string {
  if (cause instanceof ConnectionBlocked) return "Free memory or disk space on RabbitMQ, so that its alarm ends.";
  const reason = messageOf(cause);
  if (/ACCESS.REFUSED|ConnectionClose/.test(reason))
    return "Check the user, password and virtual host in HARVESTER_RABBITMQ_URL.";
  if (reason.includes("message nacked"))
    return `A queue that is bound to ${FEEDBACK_EXCHANGE} refuses messages. Check whether it has reached its length limit.`;
  return "Check that RabbitMQ is up and that HARVESTER_RABBITMQ_URL names its AMQP port.";
}

export async function declareFeedback(link: Link): Promise<void> {
  const { channel } = link;
  await channel.assertExchange(FEEDBACK_EXCHANGE, "topic", { durable: true });
  await declareQueue(link, FEEDBACK_EXCHANGE);
  await channel.bindQueue(FEEDBACK_EXCHANGE, FEEDBACK_EXCHANGE, "#");
}
