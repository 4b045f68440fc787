import { LIMITS } from "../../lib/limits.js";
import type { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { recordTooLarge } from "../read-context.js";
import type { Cursor } from "./flat-cursor.js";
import { InvalidValue } from "./values.js";

const MAX_OUTPUT = 2 * LIMITS.recordBytes;

/** Keeps the account of the rows that one job writes to `out`. */
export class RowSink {
  readonly rejects: Reject[] = [];
  /** What is wrong with the row that is being written. */
  private fault?: string;
  private rejectedBytes = 0;

  /** `row` is the next row, and `end` the one at which the job ends. Both count from the row group's start. */
  constructor(
    readonly out: OutputBuffer,
    private readonly rowsBefore: number,
    public row: number,
    readonly end: number,
  ) {}

  /** A job ends early if its output, rejects included, grows too large. */
  wantsMore(): boolean {
    return this.row < this.end && this.out.length + this.rejectedBytes < MAX_OUTPUT;
  }

  hasFault(): boolean {
    return this.fault !== undefined;
  }

  /** The cursor's next value. An invalid one is given as null, and rejects its row. */
  valueOf(cursor: Cursor, columnName: string): string {
    try {
      return cursor.next();
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      this.fault ??= `column ${quote(columnName)}: ${error.message}`;
      return "null";
    }
  }

  /** Ends the row that was written to `out` from `start` on. */
  endRow(start: number): void {
    const { out, fault } = this;
    if (out.length - start > LIMITS.recordBytes) throw this.tooLarge();
    this.row++;
    if (fault === undefined) return;
    const raw = out.bytes.toString("utf8", start, out.length - 1);
    this.rejects.push({ position: { record: this.rowsBefore + this.row }, reason: fault, raw, retryable: false });
    this.rejectedBytes += raw.length;
    out.length = start;
    this.fault = undefined;
  }

  /** The error for the next row, or for one this many rows after it. */
  tooLarge(rowsAhead = 0): HarvesterError {
    const record = this.rowsBefore + this.row + rowsAhead + 1;
    return recordTooLarge(`in row ${record}`, "Leave its largest columns out with fields.");
  }
}
