import { indexedKey } from "../../lib/path.js";
import { type Block, BlockBuilder, type Tuning } from "../read-context.js";
import type { Text } from "../text.js";
import type { RecordTarget } from "./fast-pass.js";
import { SLICE_BYTES, XmlParser, type XmlPassOptions } from "./parser.js";

/** A text shorter than a block by this factor is read sooner than the kernel is set up. */
const SMALL_TEXT_RATIO = 64;

/** Goes through a document once. Without a `target`, it only collects shapes, and its blocks are empty. */
export async function* xmlPass(
  text: Text,
  options: XmlPassOptions,
  tuning: Tuning,
  target?: RecordTarget,
): AsyncGenerator<Block> {
  // The kernel reads the children of an element, so the root element cannot be its record. It counts no siblings.
  const suitsKernel = options.path.length > 1 && !options.path.some(indexedKey);
  if (tuning.fastPath && suitsKernel && text.size * SMALL_TEXT_RATIO >= tuning.blockBytes) {
    const { FastPass } = await import("./fast-pass.js");
    yield* new FastPass(options, target).read(text, tuning);
    return;
  }
  const block = new BlockBuilder();
  const onRecord = (json: string, line: number): void => {
    const position = { line, record: ++target!.counter.decoded };
    block.add(json, () => ({ position, raw: json }));
  };
  const parser = new XmlParser(options, target && onRecord);
  for await (const chunk of text.chunks()) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      parser.write(chunk.subarray(at, at + SLICE_BYTES));
      if (block.isFull) yield block.take();
    }
  }
  parser.end();
  yield block.take();
}

export async function surveyXml(text: Text, options: XmlPassOptions, tuning: Tuning): Promise<void> {
  const pass = xmlPass(text, options, tuning);
  while (!(await pass.next()).done);
}
