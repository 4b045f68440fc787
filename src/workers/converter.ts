import type { OutputBuffer } from "./output-buffer.js";

/** Converts one block of input. A result must not depend on state kept from earlier blocks. */
export type Converter<Job, Result> = (job: Job, input: Buffer, output: OutputBuffer) => Result;
