import type { OutputBuffer } from "../../workers/output-buffer.js";

/** Gives a column's values in turn, as JSON. */
export interface Cursor {
  /** Adds the next row's value to `out`. Moves on to the next row even when it throws `InvalidValue`. */
  write(out: OutputBuffer): void;
}

/** Thrown by a cursor as soon as a value passes the limit for a record. */
export class RecordTooLarge extends Error {}
