import type { ConfirmChannel } from "amqplib";
import { publishConfirmed, replyWithin } from "../../clients/amqp.js";
import { KeptConnection, withShortHeartbeat } from "../../clients/kept-connection.js";
import { MIB } from "../../lib/limits.js";
import { messageOf } from "../../lib/problem.js";
import { type OutgoingEvent, type Sink, sizeOf, TargetRefused } from "./sink.js";

/** The broker's default from version 4 on. Headers must fit one frame, and amqplib's buffer. */
const LIMITS = { body: 16 * MIB, key: 255, headers: 60_000 };
const CONFIRM_TIMEOUT_MS = 30_000;

export class RabbitSink implements Sink {
  private readonly connection: KeptConnection;

  constructor(
    private readonly exchange: string,
    url: string,
    onUnrouted: () => void,
  ) {
    this.connection = new KeptConnection(withShortHeartbeat(url), async ({ channel }) => {
      channel.on("return", onUnrouted);
      await channel.checkExchange(exchange);
    });
  }

  async send(events: OutgoingEvent[]): Promise<Map<string, string>> {
    const refused = new Map<string, string>();
    for (const event of events) {
      const fault = faultOf(event);
      if (fault) refused.set(event.id, fault);
    }
    const fitting = events.filter(({ id }) => !refused.has(id));
    try {
      await this.connection.use((link) => {
        const confirmations = fitting.map((event) => this.publish(link.channel, event));
        return replyWithin(link, CONFIRM_TIMEOUT_MS, Promise.all(confirmations));
      });
      return refused;
    } catch (error) {
      if (!/NOT.FOUND|ACCESS.REFUSED/.test(messageOf(error))) throw error;
      throw new TargetRefused(
        `RabbitMQ refuses: ${messageOf(error)}`,
        "Declare the exchange, and let the user of HARVESTER_RABBITMQ_URL write to it.",
      );
    }
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  private publish(channel: ConfirmChannel, { id, key, headers, body }: OutgoingEvent): Promise<void> {
    const options = { messageId: id, headers, contentType: "application/json", mandatory: true };
    return publishConfirmed(channel, this.exchange, key, Buffer.from(body), options);
  }
}

function faultOf(event: OutgoingEvent): string | undefined {
  const sizes = {
    body: Buffer.byteLength(event.body),
    key: Buffer.byteLength(event.key),
    headers: sizeOf({ ...event, body: "", key: "" }),
  };
  const part = (["body", "key", "headers"] as const).find((name) => sizes[name] > LIMITS[name]);
  return (
    part &&
    `its ${part === "key" ? "routing key" : part} would have ${sizes[part]} bytes, and RabbitMQ takes ${LIMITS[part]}`
  );
}
