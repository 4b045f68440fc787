import { copyInto } from "../../lib/chunks.js";
import { LIMITS } from "../../lib/limits.js";
import { parsePath } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { convertAndCount } from "../blocks/counted-text.js";
import type { Strategy, TextBlock } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text } from "../text.js";
import { depthOfElements, guessElementStart, type ListResult, type ListSetup } from "./list-blocks.js";
import { originsOf } from "./origins.js";
import { RecordCopier } from "./record-copier.js";
import { RecordSink } from "./record-sink.js";
import { JsonWalker } from "./walker.js";

/** Reads one JSON document, or several in a row. */
export async function* readDocuments(text: Text, readContext: ReadContext): AsyncGenerator<Block> {
  const reader = new DocumentReader(readContext);
  if (reader.hasKernel && text.size > readContext.tuning.blockBytes) {
    for await (const block of convertAsList(text, readContext)) yield* reader.takeConverted(block);
  } else {
    for await (const chunk of text.chunks()) yield* reader.take(chunk);
  }
  yield* reader.walk(true);
}

function convertAsList(text: Text, readContext: ReadContext): AsyncGenerator<TextBlock<ListResult>> {
  const setup: ListSetup = { kind: "list", path: readContext.options.records_path };
  const strategy: Strategy<TextJob, ListResult> = {
    blockBytes: () => readContext.tuning.blockBytes,
    cut: guessElementStart,
    setup: () => setup,
    job: (window) => window,
    accept: () => true,
  };
  return convertAndCount(text, { place: { offset: 0, line: 1 }, decoded: readContext.decoded }, strategy, readContext);
}

/** Gives a text's pieces to the walker in order, and makes blocks of the records that it finds. */
class DocumentReader {
  readonly hasKernel: boolean;
  private readonly out = new OutputBuffer();
  private readonly sink: RecordSink;
  private readonly walker: JsonWalker;
  private readonly walking: Generator<void, void>;
  private readonly listDepth: number;
  /** The chunks that the walker has yet to get. */
  private held: Buffer[] = [];
  private heldBytes = 0;

  constructor(private readonly readContext: ReadContext) {
    const { options, keepsOrigins, tuning } = readContext;
    const path = options.records_path === undefined ? [] : parsePath(options.records_path);
    const copier = tuning.fastPath ? RecordCopier.for(path) : undefined;
    this.hasKernel = copier !== undefined;
    this.sink = new RecordSink(this.out, keepsOrigins);
    this.walker = new JsonWalker(path, this.sink, copier);
    this.walking = this.walker.documents();
    this.listDepth = depthOfElements(path);
  }

  *take(chunk: Buffer): Generator<Block> {
    this.held.push(chunk);
    this.heldBytes += chunk.length;
    // An unfinished record is rescanned only once its bytes have doubled or passed the limit, which keeps the scan time
    // of a long record linear.
    const { pending } = this.walker;
    if (this.heldBytes > Math.min(pending, LIMITS.recordBytes - pending)) yield* this.walk(false);
  }

  /** Takes a block's output if the walker confirms the guess that it was converted on, and else its text. */
  *takeConverted({ result, input, lines, stepped }: TextBlock<ListResult>): Generator<Block> {
    const { count, consumed, lineCount, isElements } = result;
    if (isElements && this.heldBytes === 0 && this.walker.awaitedDepth === this.listDepth) {
      this.walker.passOver(consumed, lineCount);
      this.sink.countLines(count);
      yield { ...this.blockOf(lines), stepped };
      return;
    }
    // The walker may keep the text for longer than the block's memory is valid.
    const chunk = Buffer.allocUnsafe(consumed);
    copyInto(chunk, 0, input.subarray(0, consumed));
    yield* this.take(chunk);
  }

  *walk(isLast: boolean): Generator<Block> {
    const { out, held } = this;
    out.length = 0;
    out.reserve(held[0]?.length ?? 0);
    this.held = [];
    this.heldBytes = 0;
    this.walker.feed(held, isLast);
    for (let wantsBytes = false; !wantsBytes; out.length = 0) {
      this.walking.next();
      wantsBytes = !this.sink.isFull;
      this.sink.flush();
      yield this.blockOf(out.contents());
    }
  }

  private blockOf(lines: Buffer): Block {
    const { decoded, count, rejects, jumps } = this.sink.take();
    this.readContext.decoded += decoded;
    return { lines, count, rejects, origin: originsOf(lines, jumps) };
  }
}
