import { isUtf8 } from "node:buffer";
import { linesOf, OPEN_BRACE } from "../../formats/ascii.js";
import { JsonDocument } from "../../formats/json/lookup.js";
import { Output } from "../../formats/parallel/output.js";
import { type Block, type Reading, Unfit } from "../../formats/reading.js";
import { METADATA_KEY, TOMBSTONE_START, type TopicSource } from "../../schema/kafka-source.js";
import { MIB } from "../../schema/limits.js";
import type { Position, Reject } from "../../schema/reject.js";
import { type Message, messagesIn } from "./message.js";
import type { Slice, Spool } from "./spool.js";
import { valueReader, type Values } from "./values.js";

const BLOCK_BYTES = MIB / 2;
const OWN_KEY = Buffer.from(`"${METADATA_KEY}"`);

/** The records of a spool's messages, in order. `onEmpty` is told of each message that holds none. */
export async function* recordsOf(
  spool: Spool,
  source: TopicSource,
  reading: Reading,
  onEmpty: () => void,
): AsyncGenerator<Block> {
  const reader = await valueReader(reading);
  /** By the message's number in the spool. */
  const unfit = new Map<number, Unfit>();
  let number = 0;
  for await (const slice of reader.survey ? spool.slices() : []) {
    for (const { value } of slice.damage ? [] : messagesIn(slice)) {
      const fault = value && (await reader.survey!(value));
      if (fault) unfit.set(number, fault);
      number++;
    }
  }

  const block = new RecordBlock(source.metadata ?? true);
  number = 0;
  for await (const slice of spool.slices()) {
    if (slice.damage) block.rejectBatch(slice);
    const mayClash = slice.records.includes(OWN_KEY);
    for (const message of slice.damage ? [] : messagesIn(slice)) {
      const read = unfit.get(number++) ?? (message.value ? reader.read(message.value) : []);
      const values = read instanceof Promise ? await read : read;
      if (!block.add(message, values, mayClash || source.format === "xml")) onEmpty();
      if (block.isFull) yield block.take();
    }
  }
  yield block.take();
}

/** Reads a rejected message again, under the config as it is now. */
export async function rereadMessage(reject: Reject, source: TopicSource, reading: Reading): Promise<string[] | Unfit> {
  const value = reject.raw_base64 === undefined ? Buffer.from(reject.raw) : Buffer.from(reject.raw_base64, "base64");
  const reader = await valueReader(reading);
  const values = (await reader.survey?.(value)) ?? (await reader.read(value));
  if (values instanceof Unfit) return values;
  const block = new RecordBlock(source.metadata ?? true);
  block.add({ partition: 0, offset: 0, value, metadata: reject.metadata! }, values, true);
  return linesOf(block.take().lines);
}

/** Gathers records as bytes, in memory that each block uses again. */
class RecordBlock {
  private readonly out = new Output(new ArrayBuffer(0));
  private rejects: Reject[] = [];
  private rejectedBytes = 0;
  /** For each record: its partition, its offset, and where it ends. */
  private origins: number[] = [];

  constructor(private readonly addsMetadata: boolean) {}

  get isFull(): boolean {
    return this.out.length + this.rejectedBytes >= BLOCK_BYTES;
  }

  /** False if the message gave nothing. */
  add(message: Message, values: Values, mayClash: boolean): boolean {
    const { partition, offset, value, metadata } = message;
    if (values instanceof Unfit) {
      this.reject({ partition, offset }, value!, { reason: values.reason, retryable: true, metadata });
    } else if (value === null) {
      // Without its key a tombstone would say nothing, so it has `_kafka` in any case.
      this.endRecord(message, `${TOMBSTONE_START}${metadata}}\n`);
    } else {
      for (const json of values) this.addRecord(message, json, mayClash);
      return values.length > 0;
    }
    return true;
  }

  rejectBatch({ partition, baseOffset, nextOffset, records, damage }: Slice): void {
    const reason = `the batch of offsets ${baseOffset} to ${nextOffset - 1} is damaged: ${damage}`;
    this.reject({ partition, offset: baseOffset }, records, { reason, retryable: false });
  }

  take(): Block {
    const { out, rejects, origins } = this;
    const lines = out.bytes.subarray(0, out.length);
    [out.length, this.rejects, this.rejectedBytes, this.origins] = [0, [], 0, []];
    return {
      lines,
      count: origins.length / 3,
      rejects,
      origin: (index) => ({
        position: { partition: origins[3 * index], offset: origins[3 * index + 1] },
        raw: lines.toString("utf8", origins[3 * index - 1] ?? 0, origins[3 * index + 2]! - 1),
      }),
    };
  }

  private addRecord(message: Message, json: Buffer, mayClash: boolean): void {
    const { out, addsMetadata } = this;
    const clashes = addsMetadata && mayClash && JsonDocument.of(json)!.keys().includes(METADATA_KEY);
    const isWrapped = json[0] !== OPEN_BRACE || clashes;
    if (isWrapped) out.write('{"value":');
    out.append(json, 0, json.length);
    // An object's closing brace makes way for one more member.
    if (!isWrapped) out.length--;
    const comma = isWrapped || json.length > 2 ? "," : "";
    this.endRecord(message, addsMetadata ? `${comma}"${METADATA_KEY}":${message.metadata}}\n` : "}\n");
  }

  private endRecord({ partition, offset }: Message, ending: string): void {
    this.out.write(ending);
    this.origins.push(partition, offset, this.out.length);
  }

  private reject(position: Position, bytes: Buffer, why: Pick<Reject, "reason" | "retryable" | "metadata">): void {
    this.rejects.push({
      position,
      raw: bytes.toString(),
      raw_base64: isUtf8(bytes) ? undefined : bytes.toString("base64"),
      ...why,
    });
    this.rejectedBytes += bytes.length + 256;
  }
}
