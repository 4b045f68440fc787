import { unaccounted } from "../../schema/stored/coverage.js";
import type { Reject } from "../../schema/stored/reject.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { linesOf } from "../ascii.js";
import { contentOf } from "../content.js";
import type { MessageContext, MessageTraits } from "../format.js";
import { identify, wrongFormat } from "../identify.js";
import { type Block, type ReadContext, RecordError } from "../read-context.js";
import { FORMATS, type MessageFormat } from "../registry.js";
import type { Text } from "../text.js";
import { openRecord, originOf } from "./record-writer.js";
import type { SliceChunks } from "./slices.js";

/** The records of some messages, in order. `onEmpty` is told how many held none. */
export async function* readMessages(
  chunks: SliceChunks,
  readContext: ReadContext,
  addsMetadata: boolean,
  onEmpty: (count: number) => void,
): AsyncGenerator<Block> {
  const { options, keepsOrigins } = readContext;
  const traits = messageTraitsOf(readContext);
  const converted = traits.convert(chunks, messageContextOf(readContext), { addsMetadata, keepsOrigins });
  const isWholeMessage = traits.isVerbatim && options.records_path === undefined;
  let decodedBytes = 0;
  for await (const { lines, stepped, result } of converted) {
    decodedBytes += result.bytes;
    readContext.decoded += result.decoded;
    const { count, rejects, origins, empty, tombstones } = result;
    onEmpty(empty);
    yield {
      lines,
      stepped,
      count,
      rejects,
      tombstones,
      origin: (index) => originOf(lines, origins, index, isWholeMessage),
    };
  }
  if (decodedBytes !== chunks.messageBytes)
    throw unaccounted(`${decodedBytes} of the messages' ${chunks.messageBytes} bytes were decoded`);
}

/** Reads a rejected message again, under the config as it is now. */
export async function rereadMessage(
  reject: Reject,
  readContext: ReadContext,
  addsMetadata: boolean,
): Promise<string[] | RecordError> {
  const value = reject.raw_base64 === undefined ? Buffer.from(reject.raw) : Buffer.from(reject.raw_base64, "base64");
  const values = await messageTraitsOf(readContext).valuesOf(value, messageContextOf(readContext));
  if (values instanceof RecordError) return values;
  const out = new OutputBuffer();
  for (const json of values) {
    openRecord(json, out, addsMetadata, true);
    out.write(`${addsMetadata ? reject.metadata : ""}}\n`);
  }
  return linesOf(out.contents());
}

export function messageTraitsOf({ options }: ReadContext): MessageTraits {
  return FORMATS[options.format as MessageFormat].messages;
}

function messageContextOf(readContext: ReadContext): MessageContext {
  const { format } = readContext.options;
  async function textOf(value: Buffer): Promise<Text> {
    const identity = await identify(contentOf(value), undefined, readContext.notify, readContext.inferred.encoding);
    if (identity.format !== format) throw wrongFormat(format, identity);
    return identity.text!;
  }
  return { readContext, textOf };
}
