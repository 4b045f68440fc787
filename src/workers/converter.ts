import type { OutputBuffer } from "./output-buffer.js";

/** Converts one block of input. A result must not depend on state kept from earlier blocks. */
export type Converter<Job, Result> = (job: Job, input: Buffer, output: OutputBuffer) => Result;

export interface Converted<Result> {
  result: Result;
  lines: Buffer;
  stepped?: Stepped;
}

/** The records of a converter's output that have passed the steps, and the steps' account of the others. */
export interface Stepped {
  /** The converter's output. All this is void for a block whose lines have been changed since. */
  input: Buffer;
  lines: Buffer;
  result: unknown;
}
