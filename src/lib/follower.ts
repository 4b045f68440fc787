import { setTimeout as sleep } from "node:timers/promises";
import { type Backoff, backoffMs } from "./backoff.js";

const DRAIN_BACKOFF: Backoff = { firstMs: 250, maxMs: 1000 };

/** Sends a backlog in the background, one attempt at a time. */
export abstract class Follower {
  /** The error of the last attempt, if it failed. */
  protected failure?: unknown;
  protected failuresInARow = 0;
  /** Set while attempts are under way. Never rejects. */
  protected running?: Promise<void>;
  private isDue = false;
  private retryTimer?: NodeJS.Timeout;

  /** With `retry`, a failed attempt is repeated after a back-off, until the signal. Without, it waits for a wake. */
  constructor(private readonly retry?: { backoff: Backoff; signal: AbortSignal }) {}

  /** Sends what is outstanding, and saves how far it got. */
  protected abstract catchUp(): Promise<void>;
  /** Must not reject. */
  protected onFailure?(error: unknown): Promise<void>;

  /** Call this when the backlog has grown. It does not cut a back-off short. */
  wake(): void {
    if (!this.retryTimer) this.start();
  }

  /** Resolves once the backlog is sent, or an attempt has failed and `mayRetry` allows no other. */
  protected async drain(mayRetry?: (attempts: number) => boolean): Promise<void> {
    for (let attempts = 1; ; attempts++) {
      this.start();
      await this.running;
      clearTimeout(this.retryTimer);
      if (!this.failure || !mayRetry?.(attempts)) return;
      await sleep(backoffMs(DRAIN_BACKOFF, attempts));
    }
  }

  private start(): void {
    clearTimeout(this.retryTimer);
    this.retryTimer = undefined;
    this.isDue = true;
    if (!this.retry?.signal.aborted) this.running ??= this.follow();
  }

  private async follow(): Promise<void> {
    const { retry } = this;
    try {
      // An attempt may miss what was added while it ran, so another follows it.
      while (this.isDue && !retry?.signal.aborted) {
        this.isDue = false;
        await this.catchUp();
        this.failure = undefined;
        this.failuresInARow = 0;
      }
    } catch (error) {
      if (retry?.signal.aborted) return;
      this.failure = error;
      this.failuresInARow++;
      await this.onFailure?.(error);
      if (retry) this.retryTimer = setTimeout(() => this.start(), backoffMs(retry.backoff, this.failuresInARow));
    } finally {
      this.running = undefined;
    }
  }
}
