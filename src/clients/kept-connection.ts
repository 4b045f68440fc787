import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type ChannelModel, type ConfirmChannel, connect } from "amqplib";
import { messageOf } from "../schema/problem.js";
import { within } from "./rabbitmq.js";

const RECONNECT_MS = 1000;
const CONNECT_TIMEOUT_MS = 5000;
/** So that a stalled worker's delivery soon goes to another. */
const HEARTBEAT_SECONDS = 10;

export interface Link {
  connection: ChannelModel;
  channel: ConfirmChannel;
  /** Aborts when the connection is lost. */
  lost: AbortSignal;
  /** Ends it, so that a new one is made. */
  lose: (reason: unknown) => void;
}

/** A connection to RabbitMQ that is made anew, and set up again, whenever it is lost. */
export class KeptConnection {
  /** Undefined while there is none. */
  link?: Link;
  failure?: string;
  private readonly closing = new AbortController();
  private running?: Promise<void>;

  constructor(
    private readonly url: string,
    private readonly setUp: (link: Link) => Promise<void>,
    private readonly onChange?: (failure?: string) => void,
  ) {}

  /** Resolves after the first try, whatever came of it. */
  start(): Promise<void> {
    return new Promise((tried) => void (this.running = this.keepConnected(tried)));
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.running;
  }

  private async keepConnected(tried: () => void): Promise<void> {
    const { signal } = this.closing;
    for (; !signal.aborted; await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined)) {
      const failure = await this.session(() => {
        this.onChange?.((this.failure = undefined));
        tried();
      }).catch(messageOf);
      if (failure !== this.failure && !signal.aborted) this.onChange?.(failure);
      this.failure = failure;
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
      const channel = (await connection.createConfirmChannel()).on("error", lose).on("close", lose);
      const link = { connection, channel, lose, lost: lost.signal };
      await within(3 * CONNECT_TIMEOUT_MS, this.setUp(link));
      this.link = link;
      onReady();
      await ended;
      this.link = undefined;
      await within(1000, connection.close()).catch(() => undefined);
      return String(lost.signal.reason);
    } finally {
      lose(undefined);
      socket.abort();
    }
  }
}

/** A queue that the platform has declared, perhaps with arguments of its own, is used as it is. */
export async function declareQueue({ connection }: Link, queue: string): Promise<void> {
  const probe = (await connection.createChannel()).on("error", () => undefined);
  await probe.assertQueue(queue, { durable: true }).then(
    () => probe.close(),
    () => undefined,
  );
}
