import { LIMITS } from "../../schema/limits.js";
import { parsePath, type PathStep } from "../../schema/path.js";
import type { Block, Reading } from "../reading.js";
import { type Text, whenDoubled } from "../text.js";
import { isJsonLines, LineReader } from "./lines.js";
import { RecordSink } from "./record-sink.js";
import { JsonWalker } from "./walker.js";

export function readJson(text: Text, name: string, { options }: Reading): AsyncGenerator<Block> {
  const path = options.records_path === undefined ? [] : parsePath(options.records_path);
  return isJsonLines(text.head, name) ? readLines(text, path) : readDocuments(text, path);
}

async function* readLines(text: Text, path: PathStep[]): AsyncGenerator<Block> {
  const reader = new LineReader(path);
  let rest: Buffer = Buffer.alloc(0);
  for await (const { chunks, isLast } of whenDoubled(text.chunks(), () => rest.length, LIMITS.recordBytes)) {
    const bytes = Buffer.concat([rest, ...chunks]);
    rest = bytes.subarray(reader.read(bytes, isLast));
    yield reader.sink.take();
  }
}

async function* readDocuments(text: Text, path: PathStep[]): AsyncGenerator<Block> {
  const sink = new RecordSink();
  const walker = new JsonWalker(path, sink);
  const walk = walker.documents();
  for await (const { chunks, isLast } of whenDoubled(text.chunks(), () => walker.pending, LIMITS.recordBytes)) {
    walker.feed(chunks, isLast);
    walk.next();
    yield sink.take();
  }
}
