import { type ChannelModel, type ConfirmChannel, connect, type Message } from "amqplib";
import type { Feedback } from "./checker.js";

export const EVENTS = "events";
const FEEDBACK = "harvester.feedback";

/** The platform's side of RabbitMQ, in a virtual host of its own. */
export class Backend {
  readonly feedback: Feedback[] = [];
  /** What a pipeline has published to the exchange `events`. */
  readonly events: { id: string; body: string }[] = [];
  private link?: { connection: ChannelModel; channel: ConfirmChannel };

  private constructor(
    readonly url: string,
    private readonly manage: (method: string) => Promise<Response>,
  ) {}

  static async open(servers: Record<string, string>, name: string, queueType: string): Promise<Backend> {
    const { origin, pathname, username, password } = new URL(servers.TEST_RABBITMQ_API_URL!);
    const headers = { authorization: `Basic ${btoa(`${username}:${password}`)}`, connection: "close" };
    const manage = (method: string): Promise<Response> =>
      fetch(`${origin}${pathname}/vhosts/${name}`, { method, headers });
    await manage("PUT");
    const backend = new Backend(`${servers.HARVESTER_RABBITMQ_URL}/${name}`, manage);
    const channel = await backend.channel();
    const options = { durable: true, arguments: { "x-queue-type": queueType } };
    for (const queue of [FEEDBACK, EVENTS, "harvester.jobs"]) await channel.assertQueue(queue, options);
    await channel.assertExchange(EVENTS, "fanout", { durable: true });
    await channel.bindQueue(EVENTS, EVENTS, "");
    return backend;
  }

  async submit(job: object): Promise<void> {
    const channel = await this.channel();
    channel.sendToQueue("harvester.jobs", Buffer.from(JSON.stringify(job)), { persistent: true });
    await channel.waitForConfirms();
  }

  /** Takes all that waits in the queues. */
  async collect(): Promise<void> {
    const channel = await this.channel();
    const takers: Record<string, (message: Message) => void> = {
      [FEEDBACK]: ({ content }) => this.feedback.push(JSON.parse(String(content)) as Feedback),
      [EVENTS]: ({ content, properties }) =>
        this.events.push({ id: properties.messageId as string, body: String(content) }),
    };
    for (const [queue, take] of Object.entries(takers)) {
      for (let message; (message = await channel.get(queue)); channel.ack(message)) take(message);
    }
  }

  async close(): Promise<void> {
    await this.link?.connection.close().catch(() => undefined);
    await this.manage("DELETE");
  }

  private async channel(): Promise<ConfirmChannel> {
    if (this.link) return this.link.channel;
    const connection = (await connect(this.url, { noDelay: true }))
      .on("error", () => undefined)
      .on("close", () => (this.link = undefined));
    this.link = { connection, channel: (await connection.createConfirmChannel()).on("error", () => undefined) };
    return this.link.channel;
  }
}
