import { isUtf8 } from "node:buffer";
import { MessageCursor } from "../../clients/kafka/batches.js";
import type { Slice } from "./spool.js";

export interface Message {
  partition: number;
  offset: number;
  /** Null for a tombstone. */
  value: Buffer | null;
  /** The JSON of `_kafka`. */
  metadata: string;
}

export function* messagesIn({ partition, baseOffset, baseTime, hasAppendTime, records }: Slice): Generator<Message> {
  for (const cursor = new MessageCursor(records); cursor.next();) {
    const offset = baseOffset + cursor.offsetDelta;
    const [key, value, headers] = [cursor.key(), cursor.value(), cursor.headers()];
    const time = timeJson(baseTime + (hasAppendTime ? 0 : cursor.timeDelta));
    const metadata = `{"key":${bytesJson(key)},"partition":${partition},"offset":${offset},"timestamp":${time},"headers":${headersJson(headers)}}`;
    yield { partition, offset, value, metadata };
  }
}

function bytesJson(bytes: Buffer | null): string {
  if (bytes === null) return "null";
  return isUtf8(bytes) ? JSON.stringify(bytes.toString()) : `{"base64":"${bytes.toString("base64")}"}`;
}

/** A name that repeats gets a list. */
function headersJson(headers: [string, Buffer | null][]): string {
  if (headers.length === 0) return "{}";
  const byName = new Map<string, string[]>();
  for (const [name, value] of headers) {
    if (!byName.has(name)) byName.set(name, []);
    byName.get(name)!.push(bytesJson(value));
  }
  return `{${[...byName].map(([name, values]) => `${JSON.stringify(name)}:${values.length > 1 ? `[${values.join()}]` : values[0]}`).join()}}`;
}

let last = { time: -1, json: "null" };

/** Neighbours mostly share their millisecond. A producer that sets no time sends -1. */
function timeJson(time: number): string {
  if (time !== last.time) last = { time, json: time === -1 ? "null" : JSON.stringify(new Date(time)) };
  return last.json;
}
