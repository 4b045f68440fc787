import type { ConsumeMessage, Options } from "amqplib";
import { tryWithin } from "../lib/clock.js";
import { messageOf } from "../lib/problem.js";
import { ACTION_TYPES, type ActionType } from "../schema/documents/workflow.js";
import { declareQueue, type Link, publishConfirmed, REPLY_TIMEOUT_MS, replyWithin } from "./amqp.js";
import { KeptConnection } from "./kept-connection.js";
import { Outage } from "./outage.js";

export const DEAD_TASKS = "harvester.actions.dead";

export const queueOf = (type: ActionType): string => `harvester.actions.${type}`;

export async function declareActionQueues(link: Link): Promise<void> {
  for (const queue of [...ACTION_TYPES.map(queueOf), DEAD_TASKS]) await declareQueue(link, queue);
}

/** Resolves once the broker has confirmed the message. */
export async function sendTo(
  link: Link,
  queue: string,
  body: Buffer | object,
  options?: Options.Publish,
): Promise<void> {
  const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
  const sending = publishConfirmed(link.channel, "", queue, bytes, { contentType: "application/json", ...options });
  await replyWithin(link, REPLY_TIMEOUT_MS, sending);
}

/** The RabbitMQ client of document pipelines: sends tasks to workers, and messages to users' queues. */
export class ActionBroker {
  /** Called with each message that arrives on `replyQueue`. */
  onReply?: (body: Buffer) => void;
  replyQueue = "";
  private readonly declared = new Set<string>();
  private readonly kept: KeptConnection;

  private constructor(url: string) {
    this.kept = new KeptConnection(url, async (link) => {
      this.declared.clear();
      await declareActionQueues(link);
      this.replyQueue = (await link.channel.assertQueue("", { exclusive: true })).queue;
      const hear = (message: ConsumeMessage | null): void =>
        message ? this.onReply?.(message.content) : link.lose("its queue was deleted");
      await link.channel.consume(this.replyQueue, hear, { noAck: true });
    });
  }

  static async open(url: string): Promise<ActionBroker> {
    const broker = new ActionBroker(url);
    await broker.kept.start();
    return broker;
  }

  get link(): Link | undefined {
    return this.kept.link;
  }

  /** The number of workers for each action type that has any. Empty while the broker is unreachable. */
  async workers(types: ActionType[]): Promise<Map<ActionType, number>> {
    const { link } = this;
    const count = async (type: ActionType): Promise<[ActionType, number]> => [
      type,
      (await link!.channel.checkQueue(queueOf(type))).consumerCount,
    ];
    const counts = link && (await tryWithin(REPLY_TIMEOUT_MS, Promise.all(types.map(count))));
    return new Map(counts?.filter(([, workers]) => workers > 0));
  }

  async deliver(queue: string, messageId: string, body: Buffer): Promise<void> {
    const { link } = this;
    try {
      if (!link) throw new Error(this.kept.failure);
      if (!this.declared.has(queue)) await replyWithin(link, REPLY_TIMEOUT_MS, declareQueue(link, queue));
      this.declared.add(queue);
      await sendTo(link, queue, body, { messageId });
      // The broker also confirms a message whose queue is gone.
      await replyWithin(link, REPLY_TIMEOUT_MS, link.channel.checkQueue(queue));
    } catch (error) {
      throw new Outage("RabbitMQ", messageOf(error), "HARVESTER_RABBITMQ_URL");
    }
  }

  close(): Promise<void> {
    return this.kept.close();
  }
}
