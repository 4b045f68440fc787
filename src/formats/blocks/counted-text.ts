import { Coverage } from "../../schema/stored/coverage.js";
import type { ReadContext } from "../read-context.js";
import type { Text, TextPlace } from "../text.js";
import { convertText, type Strategy, type TextBlock } from "./text-blocks.js";
import type { TextJob, TextResult } from "./text-job.js";

/** A resume token: where a block starts in the text, and how many records precede it. */
export interface TextBookmark {
  place: TextPlace;
  decoded: number;
}

/** Converts text from a resume token on. Counts the records, and checks that the blocks cover every byte once. */
export async function* convertAndCount<Job extends TextJob, Result extends TextResult>(
  text: Text,
  from: TextBookmark,
  strategy: Strategy<Job, Result>,
  readContext: ReadContext,
): AsyncGenerator<TextBlock<Result> & TextBookmark> {
  let textEnd = from.place.offset;
  async function* chunks(place?: TextPlace): AsyncGenerator<Buffer> {
    for await (const chunk of text.chunks(place)) {
      textEnd += chunk.length;
      yield chunk;
    }
  }
  const coverage = new Coverage("byte", from.place.offset);
  readContext.decoded = from.decoded;
  const steps = readContext.stepsForThreads?.(readContext);
  let reached = from.place.offset;
  for await (const block of convertText({ ...text, chunks }, from.place, strategy, readContext.tuning, steps)) {
    const { place, result } = block;
    reached = place.offset + result.consumed;
    coverage.add({ start: place.offset, end: reached });
    const { decoded } = readContext;
    readContext.decoded += result.decoded;
    yield { ...block, decoded };
  }
  if (reached < (text.stop?.() ?? Infinity)) coverage.expect(textEnd);
}
