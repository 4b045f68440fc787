import { MIB } from "../lib/limits.js";
import type { OutputBuffer } from "../workers/output-buffer.js";

/** One record's JSON. A large record stays in its block's bytes, since each copy of it would count. */
export type RecordJson = string | Buffer;

export function isLarge(json: RecordJson): boolean {
  return json.length > MIB;
}

export function recordAt(lines: Buffer, start: number, end: number): RecordJson {
  return end - start > MIB ? lines.subarray(start, end) : lines.toString("utf8", start, end);
}

export function bytesOf(json: RecordJson): Buffer {
  return typeof json === "string" ? Buffer.from(json) : json;
}

export function writeLine(json: RecordJson, out: OutputBuffer): void {
  if (typeof json === "string") return out.write(`${json}\n`);
  out.add(json);
  out.write("\n");
}
