import { HarvesterError } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { recordsIn } from "../schema/stored/counts.js";
import type { Pending } from "../schema/stored/log.js";
import { describePosition, type Reject } from "../schema/stored/reject.js";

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

  /** Checks the limit. This waits for the end of the file, since a reader that starts over withdraws its rejects. */
  end({ skipped = 0, mayAllFail = false } = {}): void {
    const { max, written, rejected } = this;
    const read = written + rejected + skipped + this.skipped;
    if (rejected > 0 && written + this.skipped === 0 && !mayAllFail)
      throw this.exceeded("which is all of them", "Correct the data or the config.");
    if (typeof max === "number" && rejected > max) throw this.exceeded(`more than max_rejects (${max})`);
    if (typeof max === "number") return;
    const allowed = max === undefined ? Math.max(10, read / 10) : (read * Number.parseFloat(max)) / 100;
    if (rejected > allowed) throw this.exceeded(`more than max_rejects (${max ?? "10%"} of ${read})`);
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
