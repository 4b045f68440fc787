import type { ConfirmChannel, Message, Options } from "amqplib";
import { stringifyExact } from "../lib/exact-json.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import { FEEDBACK_EXCHANGE, type FeedbackEvent, PROGRESS_EXCHANGE } from "../schema/stored/events.js";
import {
  checkNotBlocked,
  ConnectionBlocked,
  declareExchange,
  declareQueue,
  type Link,
  publishConfirmed,
  REPLY_TIMEOUT_MS,
  replyWithin,
} from "./amqp.js";
import { KeptConnection } from "./kept-connection.js";
import { ProgressLimit } from "./progress-limit.js";

type ProgressEvent = Extract<FeedbackEvent, { type: "run.progress" }>;

const PROGRESS_LIFETIME_MS = 60_000;

/** Publishes feedback. After any failure it drops its connection, and the next call makes a new one. */
export class FeedbackBroker {
  /** The broker's address without its credentials. */
  readonly location: string;
  /** Whether a connection ever succeeded. */
  reached = false;
  private readonly connection: KeptConnection;
  private readonly returned = new Set<unknown>();
  private readonly progressLimit = new ProgressLimit();
  private exchanges: string[] = [];

  constructor(url: string) {
    const { protocol, host, pathname } = new URL(url);
    this.location = `${protocol}//${host}${pathname}`;
    this.connection = new KeptConnection(url, (link) => this.setUp(link));
  }

  /** Resolves once the broker has confirmed that it queued every event, but for progress that the queue is spared. */
  publish(events: FeedbackEvent[]): Promise<void> {
    return this.using((link) => {
      const confirmations = events.map((event) =>
        event.type === "run.progress" ? this.sendProgress(link.channel, event) : this.send(link.channel, event),
      );
      return replyWithin(link, REPLY_TIMEOUT_MS, Promise.all(confirmations));
    });
  }

  /** Checks that events could be published, and queues nothing. */
  check(): Promise<void> {
    return this.using(checkNotBlocked);
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  private async using(action: (link: Link) => Promise<unknown>): Promise<void> {
    try {
      await this.connection.use(action);
    } catch (cause) {
      throw new HarvesterError(
        "BROKER_FAILED",
        `RabbitMQ at ${this.location} failed: ${messageOf(cause)}`,
        hintFor(cause),
      );
    }
  }

  private async setUp(link: Link): Promise<void> {
    this.exchanges = await declareFeedback(link);
    link.channel.on("return", (message: Message) => this.returned.add(message.properties.messageId));
    this.reached = true;
  }

  private async send(channel: ConfirmChannel, event: FeedbackEvent): Promise<void> {
    // The broker also confirms what it could not route, after returning it.
    await publishEvent(channel, FEEDBACK_EXCHANGE, event, { mandatory: true });
    if (this.returned.delete(event.id)) throw new Error("no queue is bound to the exchange");
  }

  private async sendProgress(channel: ConfirmChannel, event: ProgressEvent): Promise<void> {
    const { messageCount } = await channel.checkQueue(FEEDBACK_EXCHANGE);
    const isQueued = this.progressLimit.admits(event.data, messageCount);
    const exchanges = this.exchanges.filter((exchange) => isQueued || exchange !== FEEDBACK_EXCHANGE);
    const options = { expiration: PROGRESS_LIFETIME_MS };
    await Promise.all(exchanges.map((exchange) => publishEvent(channel, exchange, event, options)));
  }
}

function publishEvent(
  channel: ConfirmChannel,
  exchange: string,
  event: FeedbackEvent,
  options: Options.Publish,
): Promise<void> {
  return publishConfirmed(channel, exchange, `${event.type}.${event.subject}`, Buffer.from(stringifyExact(event)), {
    messageId: event.id,
    type: event.type,
    correlationId: event.data.correlation_id,
    contentType: "application/cloudevents+json",
    ...options,
  });
}

function hintFor(cause: unknown): string {
  if (cause instanceof ConnectionBlocked) return "Free memory or disk space on RabbitMQ, so that its alarm ends.";
  const reason = messageOf(cause);
  if (/ACCESS.REFUSED|ConnectionClose/.test(reason))
    return "Check the user, password and virtual host in HARVESTER_RABBITMQ_URL.";
  if (/inequivalent arg|no (exchange|queue) '/.test(reason))
    return `${FEEDBACK_EXCHANGE} must be a topic exchange and a queue. Declare them so, or let the user declare them.`;
  if (reason.includes("message nacked"))
    return `A queue that is bound to ${FEEDBACK_EXCHANGE} refuses messages. Check whether it has reached its length limit.`;
  return "Check that RabbitMQ is up and that HARVESTER_RABBITMQ_URL names its AMQP port.";
}

/** Returns the exchanges that carry events. A user whose rights do not cover the progress exchange does without it. */
export async function declareFeedback(link: Link): Promise<string[]> {
  await declareExchange(link, FEEDBACK_EXCHANGE, "topic");
  await declareQueue(link, FEEDBACK_EXCHANGE);
  await link.channel.bindQueue(FEEDBACK_EXCHANGE, FEEDBACK_EXCHANGE, "#");
  const hasProgress = await declareExchange(link, PROGRESS_EXCHANGE, "topic");
  return hasProgress ? [FEEDBACK_EXCHANGE, PROGRESS_EXCHANGE] : [FEEDBACK_EXCHANGE];
}
