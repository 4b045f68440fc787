import { HarvesterError } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { recordsIn } from "../schema/stored/counts.js";
import type { Pending } from "../schema/stored/log.js";
import type { Counts } from "../schema/stored/receipt.js";
import { describePosition, type Reject } from "../schema/stored/reject.js";

/** From this many rejects on, staging them costs more than reading a file twice may. */
const FLOOD = 100_000;

/** Counts a file's records, and fails the file when too many are rejected. */
export class RejectLimit {
  written: number;
  rejected: number;
  /** Records that `filter` left out. */
  skipped: number;
  first?: Pick<Reject, "position" | "reason">;

  /** When resuming, the counts start from those of the `earlier` pending parts. */
  constructor(
    private readonly max: Config["max_rejects"],
    earlier?: Pending,
  ) {
    this.written = recordsIn(earlier?.parts ?? []);
    this.rejected = recordsIn(earlier?.rejects ?? []);
    this.skipped = earlier?.resume.skipped ?? 0;
    this.first = earlier?.firstReject;
  }

  add(written: number, rejects: Reject[]): void {
    this.written += written;
    this.rejected += rejects.length;
    this.first ??= rejects[0] && { position: rejects[0].position, reason: rejects[0].reason };
  }

  /** Adds the counts of the file's next range. */
  addRange({ written, rejected, skipped }: Counts, first?: RejectLimit["first"]): void {
    this.written += written;
    this.rejected += rejected;
    this.skipped += skipped;
    this.first ??= first;
  }

  /** Whether there are very many rejects, and so many that the file would fail if it ended here. */
  get isFlooded(): boolean {
    return this.rejected >= FLOOD && this.rejected > this.allowedOf(this.written + this.rejected + this.skipped);
  }

  /** Checks the limit. This waits for the end of the file, since a reader that starts over withdraws its rejects. */
  end({ skipped = 0, mayAllFail = false } = {}): void {
    const { max, written, rejected } = this;
    const read = written + rejected + skipped + this.skipped;
    if (rejected > 0 && written + this.skipped === 0 && !mayAllFail)
      throw this.exceeded("which is all of them", "Correct the data or the config.");
    if (rejected <= this.allowedOf(read)) return;
    throw this.exceeded(`more than max_rejects (${typeof max === "number" ? max : `${max ?? "10%"} of ${read}`})`);
  }

  private allowedOf(read: number): number {
    const { max } = this;
    if (max === undefined) return Math.max(10, read / 10);
    return typeof max === "number" ? max : (read * Number.parseFloat(max)) / 100;
  }

  private exceeded(
    why: string,
    hint = "Correct the data or the config, or raise max_rejects to keep the rest.",
  ): HarvesterError {
    const { position, reason } = this.first!;
    const message = `${plural(this.rejected, "record")} rejected, ${why}. The first is ${describePosition(position)}: ${reason}`;
    return new HarvesterError("TOO_MANY_REJECTS", message, hint);
  }
}
