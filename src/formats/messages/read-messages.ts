import { unaccounted } from "../../schema/stored/coverage.js";
import type { Reject } from "../../schema/stored/reject.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { type Outcome, Pool } from "../../workers/pool.js";
import { linesOf } from "../ascii.js";
import { type Block, type ReadContext, RecordError } from "../read-context.js";
import { jsonValues, type MessagesSetup } from "./json-values.js";
import { openRecord, originOf, type Written } from "./record-writer.js";
import type { SliceChunks } from "./slices.js";

/** The records of some messages, in order. `onEmpty` is told how many held none. */
export async function* readMessages(
  chunks: SliceChunks,
  readContext: ReadContext,
  addsMetadata: boolean,
  onEmpty: (count: number) => void,
): AsyncGenerator<Block> {
  const { options, keepsOrigins } = readContext;
  const converted =
    options.format === "xml"
      ? (await import("./xml-values.js")).convertXml(chunks, readContext, { addsMetadata, keepsOrigins })
      : convertJson(chunks, readContext, { kind: "messages", path: options.records_path, addsMetadata, keepsOrigins });
  let decodedBytes = 0;
  for await (const { lines, result } of converted) {
    decodedBytes += result.bytes;
    readContext.decoded += result.decoded;
    const { count, rejects, origins, empty, tombstones } = result;
    const isWholeMessage = options.format === "json" && options.records_path === undefined;
    onEmpty(empty);
    yield { lines, count, rejects, tombstones, origin: (index) => originOf(lines, origins, index, isWholeMessage) };
  }
  if (decodedBytes !== chunks.messageBytes)
    throw unaccounted(`${decodedBytes} of the messages' ${chunks.messageBytes} bytes were decoded`);
}

async function* convertJson(
  { sizes, read }: SliceChunks,
  { tuning }: ReadContext,
  setup: MessagesSetup,
): AsyncGenerator<{ lines: Buffer; result: Written }> {
  const isLarge = sizes.reduce((a, b) => a + b, 0) >= tuning.threadedBytes;
  // One thread keeps up with the main one, which hashes and writes.
  const pool = new Pool(isLarge ? Math.min(1, tuning.threads) : 0, 4);
  async function convert(index: number): Promise<Outcome<Written>> {
    const size = sizes[index]!;
    const input = pool.takeInput(size);
    try {
      await read(index, input);
      return await pool.run<Written>(setup, size, input);
    } catch (error) {
      return { error: error as Error };
    } finally {
      pool.returnInput(input);
    }
  }
  const underWay: Promise<Outcome<Written>>[] = [];
  try {
    for (let next = 0; next < sizes.length || underWay.length > 0;) {
      while (next < sizes.length && underWay.length < pool.depth) underWay.push(convert(next++));
      const outcome = await underWay.shift()!;
      if ("error" in outcome) throw outcome.error;
      yield outcome;
      pool.recycle(outcome.lines);
    }
  } finally {
    await Promise.all(underWay);
    await pool.close();
  }
}

/** Reads a rejected message again, under the config as it is now. */
export async function rereadMessage(
  reject: Reject,
  readContext: ReadContext,
  addsMetadata: boolean,
): Promise<string[] | RecordError> {
  const value = reject.raw_base64 === undefined ? Buffer.from(reject.raw) : Buffer.from(reject.raw_base64, "base64");
  const { format, records_path } = readContext.options;
  const values =
    format === "xml"
      ? await (await import("./xml-values.js")).xmlValuesOf(value, readContext)
      : jsonValues(records_path)(value);
  if (values instanceof RecordError) return values;
  const out = new OutputBuffer();
  for (const json of values) {
    openRecord(json, out, addsMetadata, true);
    out.write(`${addsMetadata ? reject.metadata : ""}}\n`);
  }
  return linesOf(out.contents());
}
