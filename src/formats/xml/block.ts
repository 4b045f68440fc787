import type { Converter } from "../../workers/converter.js";
import type { TextJob, TextResult } from "../blocks/text-job.js";
import { type Run, type Scope, xmlKernel, type XmlSetup } from "./kernel.js";

/** The state in which a block is expected to start. */
export interface Guess {
  /** That of the `ShapeTable` in the setup. */
  version: number;
  scope: Scope;
}

export interface XmlJob extends TextJob {
  guess?: Guess;
}

export interface XmlResult extends TextResult {
  guess?: Guess;
  /** The siblings at the block's start. They count only if the guess proves right. */
  run?: Run;
}

/** Converts as much of a block as the kernel can. `FastPass` reads the rest, so the whole block counts as consumed. */
export function xmlConverter(setup: XmlSetup): Converter<XmlJob, XmlResult> {
  return ({ limit, guess }, input, out) => {
    const run = guess && xmlKernel().convert(setup, input.subarray(0, limit), 0, guess.scope, out);
    const count = run?.recordLines.length ?? 0;
    return { consumed: limit, lineCount: run?.extent.lineBreaks ?? 0, decoded: count, count, rejects: [], guess, run };
  };
}
