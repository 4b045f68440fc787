import { LIMITS } from "../../lib/limits.js";
import type { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { recordTooLarge } from "../read-context.js";
import { type Cursor, RecordTooLarge } from "./cursor.js";
import { InvalidValue } from "./values.js";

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
    private readonly maxBytes: number,
  ) {}

  /** A job ends early if its output, rejects included, grows too large. */
  wantsMore(): boolean {
    return this.row < this.end && this.out.length + this.rejectedBytes < this.maxBytes;
  }

  hasFault(): boolean {
    return this.fault !== undefined;
  }

  /**
   * Adds the cursor's next value to the row that starts at `rowStart` in `out`, `rowsAhead` rows after the next. An
   * invalid value is written as null, and rejects its row.
   */
  writeValue(cursor: Cursor, columnName: string, out: OutputBuffer, rowStart: number, rowsAhead = 0): void {
    const start = out.length;
    try {
      cursor.write(out);
    } catch (error) {
      if (error instanceof RecordTooLarge) throw this.tooLarge(rowsAhead);
      if (!(error instanceof InvalidValue)) throw error;
      this.fault ??= `column ${quote(columnName)}: ${error.message}`;
      out.length = start;
      out.write("null");
    }
    if (out.length - rowStart > LIMITS.recordBytes) throw this.tooLarge(rowsAhead);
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
    return rowTooLarge(this.rowsBefore + this.row + rowsAhead + 1);
  }
}

export function rowTooLarge(record: number): HarvesterError {
  return recordTooLarge(`in row ${record}`, "Leave its largest columns out with fields.");
}
