import type { Clock } from "../lib/clock.js";
import type { Problem } from "../lib/problem.js";
import { announceStaleness, staleProblem } from "../publish/staleness.js";
import type { FeedbackEvent } from "../schema/stored/events.js";
import { staleTimeOf } from "../schema/stored/health.js";
import { signsOf } from "../storage/log/summary.js";
import type { Writer } from "../storage/log/writer.js";

const LOOK_EVERY_MS = 1000;

/** Announces staleness from within a run, since there may be no service to notice it. It makes no request until then. */
export class FreshnessWatch {
  private readonly timer?: NodeJS.Timeout;
  private looking?: Promise<void>;
  private toldOf?: number;

  /** A run that ends by itself is judged only at its end, as it may be about to bring records. */
  constructor(
    private readonly writer: Writer,
    private readonly clock: Clock,
    isEndless: boolean,
    private readonly onStale: (event: FeedbackEvent, problem: Problem) => void,
  ) {
    if (isEndless) this.timer = setInterval(() => void this.look(), LOOK_EVERY_MS).unref();
  }

  async end(): Promise<void> {
    clearInterval(this.timer);
    await this.looking;
    if (this.writer.canAppend) await this.look();
  }

  /** After a failure, the next look or the next run tries again. */
  private look(): Promise<void> {
    return (this.looking ??= this.announce()
      .catch(() => undefined)
      .finally(() => (this.looking = undefined)));
  }

  private async announce(): Promise<void> {
    const { log, run } = this.writer;
    const signs = signsOf(log.state, []);
    const staleTime = staleTimeOf(signs);
    const now = this.clock.now();
    if (now.getTime() < staleTime || staleTime === this.toldOf) return;
    const { run_id, correlation_id } = run.claim;
    const event = await announceStaleness(log.store, { pipeline: log.id, run_id, correlation_id }, signs, now);
    this.toldOf = staleTime;
    if (event) this.onStale(event, staleProblem(signs));
  }
}
