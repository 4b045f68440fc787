import { randomInt } from "node:crypto";
import { HttpError } from "../../../clients/http/message.js";
import type { ReadContext } from "../../../formats/read-context.js";
import { HarvesterError } from "../../../lib/problem.js";
import { UNIT_MS } from "../../../lib/units.js";
import { DEFAULT_ITEM_CONCURRENCY } from "../../../schema/sources/for-each.js";
import type { ApiContext } from "../api-context.js";
import { type ItemStart, ItemWalk, type Traffic } from "./item-walk.js";
import { Slots } from "./slots.js";
import type { Spool } from "./spool.js";

/** How many items may be pausing between tries, or finished while the steps are still busy with earlier ones. */
const MAX_WAITING = 256;
/** After `failures` items in a row the API counts as down. It is given up once both `giveUp` limits are passed. */
const OUTAGE = { failures: 25, giveUp: { failures: 100, ms: 2 * UNIT_MS.m } };

/** Walks several items at a time, and hands them out in their order. */
export class ItemRunner {
  private readonly slots: Slots;
  private readonly concurrency: number;
  private readonly stop = new AbortController();
  private readonly onAbort = (): void => this.stop.abort(this.api.signal.reason);
  /** The indexes of the items that are yet to start, the next one last. */
  private readonly queue: number[];
  private readonly running = new Set<Promise<void>>();
  private readonly finished = new Map<number, ItemWalk>();
  /** The index of the next item to hand out. */
  private head = 0;
  private wake?: () => void;
  private fatal?: { error: unknown };
  private failuresInARow = 0;
  private downSince?: number;

  constructor(
    private readonly api: ApiContext,
    private readonly starts: ItemStart[],
    private readonly readContext: ReadContext,
    private readonly spool: Spool,
    private readonly traffic: Traffic,
  ) {
    this.concurrency = api.source.for_each!.concurrency ?? DEFAULT_ITEM_CONCURRENCY;
    this.slots = new Slots(this.concurrency);
    this.queue = starts.map((_, index) => index).reverse();
    api.signal.addEventListener("abort", this.onAbort);
  }

  get isDone(): boolean {
    return this.head === this.starts.length;
  }

  /** The next item, once it has ended. Undefined if that takes longer than `patienceMs`. */
  async next(patienceMs?: number): Promise<ItemWalk | undefined> {
    const deadline = performance.now() + (patienceMs ?? Infinity);
    for (;;) {
      this.api.signal.throwIfAborted();
      if (this.fatal) throw this.fatal.error;
      const walk = this.finished.get(this.head);
      if (walk) this.finished.delete(this.head++);
      this.startMore();
      if (walk) return walk;
      if (performance.now() >= deadline) return undefined;
      await this.untilWoken(deadline);
    }
  }

  /** Walks again the finished items that were typed without the batch's latest inferred schema. */
  onNewSchema(): void {
    const stale = [...this.finished].filter(([, walk]) => !walk.fits(this.readContext.inferred));
    for (const [index, walk] of stale) {
      this.finished.delete(index);
      this.requeue(index, walk);
    }
  }

  async close(): Promise<void> {
    this.api.signal.removeEventListener("abort", this.onAbort);
    this.stop.abort();
    await Promise.all(this.running);
  }

  private async untilWoken(deadline: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      if (deadline < Infinity) timer = setTimeout(resolve, deadline - performance.now());
    });
    clearTimeout(timer);
  }

  private requeue(index: number, walk: ItemWalk): void {
    walk.discard(this.spool);
    this.queue.splice(this.queue.findLastIndex((other) => other > index) + 1, 0, index);
  }

  private startMore(): void {
    while (this.queue.length > 0 && this.mayStart()) {
      // In an outage any item may be tried, so that a long run of broken items does not hide the sound ones after it.
      const at = this.downSince === undefined ? this.queue.length - 1 : randomInt(this.queue.length);
      const [index] = this.queue.splice(at, 1) as [number];
      const task: Promise<void> = this.walk(index)
        .catch((error: unknown) => void (this.fatal ??= { error }))
        .then(() => {
          this.running.delete(task);
          this.startMore();
          if (this.fatal || this.finished.has(this.head) || this.stop.signal.aborted) this.wake?.();
        });
      this.running.add(task);
    }
  }

  private mayStart(): boolean {
    if (this.stop.signal.aborted || this.fatal || !this.slots.isFree) return false;
    if (this.running.size >= this.concurrency + MAX_WAITING) return false;
    const isAheadOfSteps = this.finished.has(this.head) && (this.finished.size > MAX_WAITING || this.spool.isFilling);
    return !isAheadOfSteps;
  }

  private async walk(index: number): Promise<void> {
    const { slots, stop } = this;
    let ticket = await slots.take();
    const walk = new ItemWalk(this.api, this.starts[index]!, this.readContext);
    const client = this.api.connection.client.forTask({
      signal: stop.signal,
      attempts: this.downSince === undefined ? undefined : 1,
      aroundPause: async (pause, failure) => {
        // No other item takes the place of one that was told to slow down.
        const isRefusal = failure.code === "HTTP_RATE_LIMITED";
        if (isRefusal) {
          slots.slowDown(ticket);
          await pause.catch(() => undefined);
        }
        slots.release();
        if (!isRefusal) this.startMore();
        await pause.finally(async () => (ticket = await slots.take()));
      },
    });
    try {
      if (this.hasGivenUp()) walk.failure = notAsked();
      else await walk.run(client, stop.signal, this.spool, this.traffic);
      this.noteOutcome(walk);
    } finally {
      slots.release();
    }
    if (walk.fits(this.readContext.inferred)) this.finished.set(index, walk);
    else this.requeue(index, walk);
  }

  private noteOutcome({ ending, failure }: ItemWalk): void {
    if (ending) {
      this.failuresInARow = 0;
      this.downSince = undefined;
      this.slots.speedUp();
    } else if (failure instanceof HttpError && failure.isTransient && ++this.failuresInARow >= OUTAGE.failures) {
      this.downSince ??= this.api.clock.now().getTime();
    }
  }

  private hasGivenUp(): boolean {
    if (this.downSince === undefined || this.failuresInARow < OUTAGE.giveUp.failures) return false;
    return this.api.clock.now().getTime() - this.downSince >= OUTAGE.giveUp.ms;
  }
}

function notAsked(): HarvesterError {
  const message = "it was not asked for, since the API had failed for every item for two minutes";
  return new HarvesterError("API_ITEM_NOT_ASKED", message, "The next run or poll asks for it.");
}
