import { LIMITS } from "../../lib/limits.js";
import { parsePath } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { lineEnd, nextLine } from "../ascii.js";
import { convertAndCount, type TextBookmark } from "../blocks/counted-text.js";
import { shiftLines, type Strategy } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text } from "../text.js";
import { isJsonLines, type LinesResult, type LinesSetup } from "./lines.js";
import { RecordSink, sinkOrigin } from "./record-sink.js";
import { JsonWalker } from "./walker.js";

export function readJson(text: Text, name: string, readContext: ReadContext): AsyncGenerator<Block> {
  return isJsonLines(text.head, name) ? readLines(text, readContext) : readDocuments(text, readContext);
}

async function* readLines(text: Text, readContext: ReadContext): AsyncGenerator<Block> {
  const { options, keepsOrigins, tuning, bookmark } = readContext;
  const setup: LinesSetup = { kind: "lines", path: options.records_path, keepsOrigins };
  const strategy: Strategy<TextJob, LinesResult> = {
    blockBytes: () => tuning.blockBytes,
    cut: (window, from) => nextLine(window, lineEnd(window, from)),
    setup: () => setup,
    job: (window) => window,
    accept: () => true,
  };
  const from = (bookmark as TextBookmark | undefined) ?? { place: { offset: 0, line: 1 }, decoded: 0 };
  for await (const { result, lines, stepped, place, decoded } of convertAndCount(text, from, strategy, readContext)) {
    yield {
      lines,
      stepped,
      count: result.count,
      rejects: shiftLines(result.rejects, place.line),
      bookmark: { place, decoded } satisfies TextBookmark,
      origin: (index) => sinkOrigin(lines, result.origins, index, place.line),
    };
  }
}

export async function* readDocuments(text: Text, readContext: ReadContext): AsyncGenerator<Block> {
  const { options, keepsOrigins } = readContext;
  const out = new OutputBuffer();
  const sink = new RecordSink(out, keepsOrigins);
  const walker = new JsonWalker(options.records_path === undefined ? [] : parsePath(options.records_path), sink);
  const walk = walker.documents();
  const step = (chunks: Buffer[], isLast: boolean): Block => {
    out.length = 0;
    out.reserve(chunks[0]?.length ?? 0);
    walker.feed(chunks, isLast);
    walk.next();
    const { decoded, count, rejects, origins } = sink.take();
    readContext.decoded += decoded;
    const lines = out.contents();
    return { lines, count, rejects, origin: (index) => sinkOrigin(lines, origins, index) };
  };

  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of text.chunks()) {
    chunks.push(chunk);
    length += chunk.length;
    // An unfinished record is rescanned only once its bytes have doubled or passed the limit, which keeps the scan time
    // of a long record linear.
    if (length <= Math.min(walker.pending, LIMITS.recordBytes - walker.pending)) continue;
    yield step(chunks.splice(0), false);
    length = 0;
  }
  yield step(chunks, true);
}
