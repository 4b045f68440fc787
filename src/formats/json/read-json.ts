import { parsePath } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { lineEnd, nextLine } from "../ascii.js";
import { convertAndCount, type TextBookmark } from "../blocks/counted-text.js";
import { RangeJoiner } from "../blocks/range-joiner.js";
import { placeAfter, shiftLines, type Strategy } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import { TextRange } from "../blocks/text-range.js";
import type { ConvertedRange, FileRange, RangeTasks } from "../ranges.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text, TextPlace } from "../text.js";
import { isJsonLines, type LinesResult, type LinesSetup, walkLine } from "./lines.js";
import { originsOf } from "./origins.js";
import { readDocuments } from "./read-documents.js";
import { RecordSink } from "./record-sink.js";

const START: TextBookmark = { place: { offset: 0, line: 1 }, decoded: 0 };

export function readJson(text: Text, name: string, readContext: ReadContext): AsyncIterable<Block> {
  const { range, bookmark } = readContext;
  if (range) return readRange(text, range, readContext);
  if (!isJsonLines(text.head, name)) return readDocuments(text, readContext);
  return readLines(text, (bookmark as TextBookmark | undefined) ?? START, readContext);
}

/** Only JSON Lines are split. A line leaves no state for the next. */
export async function splitJson(text: Text, name: string, tasks: RangeTasks): Promise<ConvertedRange[] | undefined> {
  return isJsonLines(text.head, name) ? RangeJoiner.open(text, START.place, null, tasks)?.join() : undefined;
}

async function* readRange(text: Text, range: FileRange, readContext: ReadContext): AsyncGenerator<Block> {
  const part = await TextRange.open(text, range, { cut: startOfNextLine, stateAfter: () => null });
  const end = part.isEmpty ? part.place : yield* readLines(part.text, { place: part.place, decoded: 0 }, readContext);
  readContext.rangeFindings = part.findings(end, null);
}

function startOfNextLine(window: Buffer, from: number): number {
  return nextLine(window, lineEnd(window, from));
}

/** Returns the place after the last line that it has read. */
async function* readLines(text: Text, from: TextBookmark, readContext: ReadContext): AsyncGenerator<Block, TextPlace> {
  const { options, keepsOrigins, tuning } = readContext;
  const setup: LinesSetup = { kind: "lines", path: options.records_path, keepsOrigins, fastPath: tuning.fastPath };
  const strategy: Strategy<TextJob, LinesResult> = {
    blockBytes: () => tuning.blockBytes,
    cut: startOfNextLine,
    setup: () => setup,
    job: (window) => window,
    accept: () => true,
  };
  let end = from.place;
  for await (const block of convertAndCount(text, from, strategy, readContext)) {
    const { result, input, lines, stepped, place, decoded } = block;
    end = placeAfter(block);
    yield {
      lines,
      stepped,
      count: result.count,
      rejects: shiftLines(result.rejects, place.line),
      bookmark: { place, decoded } satisfies TextBookmark,
      origin: originsOf(lines, result.jumps, place.line),
    };
    if (!result.longLine) continue;
    yield* readLongLine(input.subarray(result.longLine.start, result.longLine.end), end.line - 1, readContext);
  }
  return end;
}

function* readLongLine(line: Buffer, number: number, readContext: ReadContext): Generator<Block> {
  const out = new OutputBuffer();
  const sink = new RecordSink(out, readContext.keepsOrigins);
  sink.line = number;
  const walk = walkLine(line, parsePath(readContext.options.records_path!), sink);
  for (let isDone = false; !isDone; out.length = 0) {
    isDone = walk.next().done === true;
    const { decoded, count, rejects, jumps } = sink.take();
    readContext.decoded += decoded;
    const lines = out.contents();
    yield { lines, count, rejects, origin: originsOf(lines, jumps, 0) };
  }
}
