import { within } from "../../schema/clock.js";
import { MIB } from "../../schema/limits.js";
import { messageOf } from "../../schema/problem.js";
import { publishConfirmed } from "../amqp.js";
import { KeptConnection } from "../kept-connection.js";
import { type OutgoingEvent, type Sink, sizeOf, TargetRefused } from "./sink.js";

/** The broker's default from version 4 on. Headers must fit one frame, and amqplib's buffer. */
const LIMITS = { body: 16 * MIB, key: 255, headers: 60_000 };
const CONFIRM_TIMEOUT_MS = 30_000;

export class RabbitSink implements Sink {
  private kept?: KeptConnection;

  constructor(
    private readonly exchange: string,
    private readonly url: string,
    private readonly onUnrouted: () => void,
  ) {}

  async send(events: OutgoingEvent[]): Promise<Map<string, string>> {
    const refused = new Map(events.flatMap((event) => (faultOf(event) ? [[event.id, faultOf(event)!]] : [])));
    try {
      if (!this.kept) {
        this.kept = new KeptConnection(
          this.url,
          async ({ channel }) => void (await channel.on("return", this.onUnrouted).checkExchange(this.exchange)),
        );
        await this.kept.start();
      }
      const { channel } = this.kept.link ?? {};
      if (!channel) throw new Error(this.kept.failure);
      const sendings = events.flatMap(({ id, key, headers, body }) =>
        refused.has(id)
          ? []
          : publishConfirmed(channel, this.exchange, key, Buffer.from(body), {
              messageId: id,
              headers,
              contentType: "application/json",
              mandatory: true,
            }),
      );
      await within(CONFIRM_TIMEOUT_MS, Promise.all(sendings));
      return refused;
    } catch (error) {
      await this.close();
      if (!/NOT.FOUND|ACCESS.REFUSED/.test(messageOf(error))) throw error;
      throw new TargetRefused(
        `RabbitMQ refuses: ${messageOf(error)}`,
        "Declare the exchange, and let the user of HARVESTER_RABBITMQ_URL write to it.",
      );
    }
  }

  async close(): Promise<void> {
    const { kept } = this;
    this.kept = undefined;
    await kept?.close();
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
