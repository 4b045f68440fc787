import { lineEnd, nextLine } from "../ascii.js";
import { convertAndCount, type TextBookmark } from "../blocks/counted-text.js";
import { shiftLines, type Strategy } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text } from "../text.js";
import { isJsonLines, type LinesResult, type LinesSetup } from "./lines.js";
import { originsOf } from "./origins.js";
import { readDocuments } from "./read-documents.js";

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
  for await (const { result, lines, stepped, place, decoded } of convertAndCount(text, from, strategy, readContext)) {
    yield {
      lines,
      stepped,
      count: result.count,
      rejects: shiftLines(result.rejects, place.line),
      bookmark: { place, decoded } satisfies TextBookmark,
      origin: originsOf(lines, result.jumps, place.line),
    };
  }
}
