import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../schema/problem.js";
import { closeLink, type Link, openLink } from "./amqp.js";

const RECONNECT_MS = 1000;
/** So that a stalled worker's delivery soon goes to another. */
const HEARTBEAT_SECONDS = 10;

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
    const link = await openLink(url.href, this.setUp, this.closing.signal);
    const ended = AbortSignal.any([link.lost, this.closing.signal]);
    this.link = link;
    onReady();
    if (!ended.aborted) await once(ended, "abort");
    this.link = undefined;
    await closeLink(link);
    return String(link.lost.reason);
  }
}
