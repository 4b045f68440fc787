import { parsePath } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { lineEnd, nextLine } from "../ascii.js";
import { convertAndCount, type TextBookmark } from "../blocks/counted-text.js";
import { shiftLines, type Strategy } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text } from "../text.js";
import { isJsonLines, type LinesResult, type LinesSetup, walkLine } from "./lines.js";
import { originsOf } from "./origins.js";
import { readDocuments } from "./read-documents.js";
import { RecordSink } from "./record-sink.js";

export function readJson(text: Text, name: string, readContext: ReadContext): AsyncGenerator<Block> {
  return isJsonLines(text.head, name) ? readLines(text, readContext) : readDocuments(text, readContext);
}

async function* readLines(text: Text, readContext: ReadContext): AsyncGenerator<Block> {
  const { options, keepsOrigins, tuning, bookmark } = readContext;
  const setup: LinesSetup = { kind: "lines", path: options.records_path, keepsOrigins, fastPath: tuning.fastPath };
  const strategy: Strategy<TextJob, LinesResult> = {
    blockBytes: () => tuning.blockBytes,
    cut: (window, from) => nextLine(window, lineEnd(window, from)),
    setup: () => setup,
    job: (window) => window,
    accept: () => true,
  };
  const from = (bookmark as TextBookmark | undefined) ?? { place: { offset: 0, line: 1 }, decoded: 0 };
  for await (const block of convertAndCount(text, from, strategy, readContext)) {
    const { result, input, lines, stepped, place, decoded } = block;
    yield {
      lines,
      stepped,
      count: result.count,
      rejects: shiftLines(result.rejects, place.line),
      bookmark: { place, decoded } satisfies TextBookmark,
      origin: originsOf(lines, result.jumps, place.line),
    };
    if (!result.longLine) continue;
    const { start, end } = result.longLine;
    yield* readLongLine(input.subarray(start, end), place.line + result.lineCount - 1, readContext);
  }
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
