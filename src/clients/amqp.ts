import { once } from "node:events";
import { promisify } from "node:util";
import type { ChannelModel, ConfirmChannel, Options } from "amqplib";
import { tryWithin, within } from "../lib/clock.js";
import { messageOf } from "../lib/problem.js";

const CONNECT_TIMEOUT_MS = 5000;
const CLOSE_TIMEOUT_MS = 1000;
const NO_QUEUE = "harvester.nowhere";
/** A broker that is short of disk or memory takes messages and never confirms them. */
export const REPLY_TIMEOUT_MS = 15_000;

/** One connection to RabbitMQ, with one channel. */
export interface Link {
  connection: ChannelModel;
  channel: ConfirmChannel;
  /** Aborts, with the reason as text, when the connection is lost. */
  lost: AbortSignal;
  /** Drops the connection at once. */
  lose: (reason?: unknown) => void;
  /** The broker's reason, such as "low on memory", while it has stopped reading from the connection. */
  blockedBy?: string;
}

/** The broker has a memory or disk alarm, and takes no messages until that ends. */
export class ConnectionBlocked extends Error {
  override readonly name = "ConnectionBlocked";

  constructor(reason: string) {
    super(`the broker has blocked the connection (${reason})`);
  }
}

/** `setUp` declares what the link needs. `signal` gives up on it before it is ready. */
export async function openLink(
  url: string,
  setUp: (link: Link) => Promise<unknown>,
  signal?: AbortSignal,
): Promise<Link> {
  const { connect } = await import("amqplib");
  const lost = new AbortController();
  const lose = (reason?: unknown): void => lost.abort(messageOf(reason ?? "the connection was closed"));
  async function open(): Promise<Link> {
    const options = { timeout: CONNECT_TIMEOUT_MS, noDelay: true, signal: lost.signal };
    const connection = (await connect(url, options)).on("error", lose).on("close", lose);
    const channel = (await connection.createConfirmChannel()).on("error", lose).on("close", lose);
    const link: Link = { connection, channel, lose, lost: lost.signal };
    connection.on("blocked", (reason: string) => (link.blockedBy = reason));
    connection.on("unblocked", () => (link.blockedBy = undefined));
    await setUp(link);
    return link;
  }
  signal?.addEventListener("abort", lose);
  try {
    return await within(REPLY_TIMEOUT_MS, open());
  } catch (error) {
    lose(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", lose);
  }
}

export async function closeLink({ connection, lose, lost }: Link): Promise<void> {
  if (!lost.aborted) await tryWithin(CLOSE_TIMEOUT_MS, connection.close());
  lose();
}

/** Waits for the broker's reply. A block may be brief, so it is named as the cause only once the time is up. */
export async function replyWithin<T>(link: Link, ms: number, reply: Promise<T>): Promise<T> {
  try {
    return await within(ms, reply);
  } catch (error) {
    throw link.blockedBy === undefined ? error : new ConnectionBlocked(link.blockedBy);
  }
}

/** Resolves once the broker has the message, or has returned it. The exchange "" routes to the queue of that name. */
export async function publishConfirmed(
  channel: ConfirmChannel,
  exchange: string,
  key: string,
  body: Buffer,
  options: Options.Publish,
): Promise<void> {
  await promisify(channel.publish.bind(channel))(exchange, key, body, { persistent: true, ...options });
}

/** A queue that the platform has declared, perhaps with arguments of its own, is used as it is. */
export async function declareQueue(link: Link, queue: string): Promise<void> {
  await refusalOf(link, (channel) => channel.assertQueue(queue, { durable: true }));
}

/**
 * An exchange of this type that the platform has declared, perhaps with arguments of its own, is used as it is. Returns
 * false if the user may not declare it.
 */
export async function declareExchange(link: Link, exchange: string, type: "topic" | "fanout"): Promise<boolean> {
  const refusal = await refusalOf(link, (channel) => channel.assertExchange(exchange, type, { durable: true }));
  if (refusal?.message.includes("inequivalent arg 'type'")) throw refusal;
  return !refusal?.message.includes("ACCESS_REFUSED");
}

/** Throws `ConnectionBlocked` if the broker has an alarm. It tells only those who publish, so this sends a byte to no queue. */
export async function checkNotBlocked(link: Link): Promise<void> {
  const publishing = refusalOf(link, (channel) => publishConfirmed(channel, "", NO_QUEUE, Buffer.from("?"), {}));
  await replyWithin(link, REPLY_TIMEOUT_MS, Promise.race([publishing, once(link.connection, "blocked")]));
  if (link.blockedBy !== undefined) throw new ConnectionBlocked(link.blockedBy);
  if (link.lost.aborted) throw new Error(String(link.lost.reason));
}

/** Tries an action on a channel of its own, since a refusal closes the channel. */
async function refusalOf(
  { connection }: Link,
  action: (channel: ConfirmChannel) => Promise<unknown>,
): Promise<Error | undefined> {
  const channel = (await connection.createConfirmChannel()).on("error", () => undefined);
  try {
    await action(channel);
  } catch (error) {
    return error as Error;
  }
  await channel.close();
  return undefined;
}
