import type { Progress } from "../../schema/stored/events.js";
import type { Session } from "../session.js";
import type { BatchSource } from "./batch-source.js";

const PROGRESS_MS = 250;

/** Reports a stream's progress until it is stopped. */
export class StreamTicker {
  /** The batch that is being read. */
  source?: BatchSource;
  private tracked?: () => Omit<Progress, "records">;
  private readonly timer = setInterval(() => this.report(), PROGRESS_MS);

  /** `written` counts the records of the earlier batches. */
  constructor(
    private readonly session: Session,
    private readonly written: () => number,
  ) {}

  readonly track = (progress: () => Omit<Progress, "records">): void => {
    this.tracked = progress;
    this.report();
  };

  stop(): void {
    clearInterval(this.timer);
  }

  private report(): void {
    const records = this.written() + (this.source?.written ?? 0);
    if (this.tracked) this.session.progress({ records, ...this.tracked() });
  }
}
