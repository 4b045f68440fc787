import { type Clock, sleepUntil } from "../../lib/clock.js";
import type { HttpReply } from "./message.js";

/** A rate limiter, shared by all callers of one server. */
export class Pacer {
  /** The server has asked for no request before this time. */
  closedUntil = 0;
  private nextSlot = 0;

  constructor(
    private readonly clock: Clock,
    private readonly gapMs: number,
  ) {}

  /** Waits for the next request slot. `prepare` runs after the wait, so that a token that it fetches is still fresh. */
  async turn(signal: AbortSignal, prepare: () => Promise<unknown>): Promise<void> {
    const due = (): number => Math.max(this.closedUntil, this.nextSlot);
    do {
      await sleepUntil(this.clock, due(), signal);
      await prepare();
    } while (due() > this.clock.now().getTime());
    if (this.gapMs > 0) this.nextSlot = this.clock.now().getTime() + this.gapMs;
  }
}

/** Above this, a reset header is a Unix time and not a number of seconds. */
const EPOCH_SECONDS = 1e9;

function rateHeader({ headers }: HttpReply<unknown>, part: string): string | undefined {
  return headers[`x-ratelimit-${part}`] ?? headers[`x-rate-limit-${part}`] ?? headers[`ratelimit-${part}`];
}

/**
 * Some APIs answer 403 for a spent quota. They send rate-limit headers with a real 403 too, so the remaining count
 * decides.
 */
export function isRateLimited(reply: HttpReply<unknown>): boolean {
  const { status, headers } = reply;
  return (
    status === 429 ||
    (status === 403 && (headers["retry-after"] !== undefined || rateHeader(reply, "remaining") === "0"))
  );
}

/** How long the server asks the client to wait, by Retry-After or a rate-limit reset header. */
export function askedWaitMs(reply: HttpReply<unknown>, now: number): number | undefined {
  // Measure from the earlier of the local and the server's clock, so that clock skew never makes a request early.
  const until = (time: number): number => time - Math.min(now, Date.parse(reply.headers.date ?? "") + 999 || now);
  const retryAfter = reply.headers["retry-after"]?.trim();
  const reset = isRateLimited(reply) ? Number.parseFloat(rateHeader(reply, "reset") ?? "") : NaN;
  let ms = reset > 1000 * EPOCH_SECONDS ? until(reset) : reset > EPOCH_SECONDS ? until(1000 * reset) : 1000 * reset;
  if (retryAfter) ms = /^[\d.]+$/.test(retryAfter) ? 1000 * Number(retryAfter) : until(Date.parse(retryAfter));
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined;
}
