import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../lib/problem.js";
import { closeLink, type Link, openLink } from "./amqp.js";

const RECONNECT_MS = 1000;
/** Short, so that the broker soon redelivers a stalled worker's message to another worker. */
const HEARTBEAT_SECONDS = 10;

/**
 * A connection to RabbitMQ that is opened and set up again after it is lost. A publisher calls `use()`, which
 * reconnects on demand. A consumer calls `start()`, which reconnects in the background.
 */
export class KeptConnection {
  /** Undefined while there is no connection. */
  link?: Link;
  /** Why `start()` has no connection. */
  failure?: string;
  private opening?: Promise<Link>;
  private running?: Promise<void>;
  private readonly closing = new AbortController();

  constructor(
    private readonly url: string,
    private readonly setUp: (link: Link) => Promise<unknown>,
    /** Called when `start()` connects, and when it fails for a new reason. */
    private readonly onChange?: (failure?: string) => void,
  ) {}

  /** A failed action drops the connection, so that the next action gets a new one. */
  async use(action: (link: Link) => Promise<unknown>): Promise<void> {
    const link = await this.connect(this.url);
    try {
      await action(link);
    } catch (error) {
      link.lose(error);
      throw error;
    }
  }

  /** Resolves after the first try, even if that failed. */
  start(): Promise<void> {
    return new Promise((onTried) => {
      this.running = this.keepConnected(onTried);
    });
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.running;
    this.link = undefined;
    await this.opening?.then(closeLink, () => undefined);
  }

  private connect(url: string): Promise<Link> {
    this.opening ??= this.open(url);
    return this.opening;
  }

  private async open(url: string): Promise<Link> {
    const forget = (): void => {
      this.link = undefined;
      this.opening = undefined;
    };
    try {
      const link = await openLink(url, this.setUp, this.closing.signal);
      if (link.lost.aborted) throw new Error(String(link.lost.reason));
      link.lost.addEventListener("abort", forget);
      this.link = link;
      return link;
    } catch (error) {
      forget();
      throw error;
    }
  }

  private async keepConnected(onTried: () => void): Promise<void> {
    const { signal } = this.closing;
    while (!signal.aborted) {
      try {
        const { lost } = await this.connect(withShortHeartbeat(this.url));
        this.failure = undefined;
        this.onChange?.();
        onTried();
        const ended = AbortSignal.any([lost, signal]);
        if (!ended.aborted) await once(ended, "abort");
        this.noteFailure(String(lost.reason ?? "the connection was closed"));
      } catch (error) {
        this.noteFailure(messageOf(error));
        onTried();
      }
      await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined);
    }
  }

  private noteFailure(failure: string): void {
    if (failure !== this.failure && !this.closing.signal.aborted) this.onChange?.(failure);
    this.failure = failure;
  }
}

/** Adds the short heartbeat to an AMQP URL, unless the URL sets its own. */
export function withShortHeartbeat(address: string): string {
  const url = new URL(address);
  if (!url.searchParams.has("heartbeat")) url.searchParams.set("heartbeat", String(HEARTBEAT_SECONDS));
  return url.href;
}
