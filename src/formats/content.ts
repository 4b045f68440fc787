import { createHash } from "node:crypto";
import { pipeline, Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { LIMITS, MIB } from "../lib/limits.js";
import { codeOf, HarvesterError, messageOf } from "../lib/problem.js";
import { type Input, truncated } from "./read-context.js";

export interface Head {
  bytes: Buffer;
  /** Whether that is all there is. */
  complete: boolean;
}

/** An input's bytes with any gzip wrapping taken off. */
export interface Content {
  gzipped: boolean;
  /** The file that has these same bytes, if there is one. */
  file?: Input;
  /** About how many bytes it has. */
  size: number;
  head: Head;
  /** Starts anew on each call. Gzipped content can start only at 0. */
  chunks(start?: number): AsyncIterable<Buffer> | Iterable<Buffer>;
}

export const HEAD_BYTES = MIB;

export async function openContent(input: Input): Promise<Content> {
  const start = await headOf(input.bytes(0, Math.min(input.size, HEAD_BYTES)), Infinity);
  async function* stored(from = 0): AsyncGenerator<Buffer> {
    if (from < start.bytes.length) yield start.bytes.subarray(from);
    const rest = Math.max(from, start.bytes.length);
    if (input.size > rest) yield* input.bytes(rest);
  }
  if (!isGzip(start.bytes)) {
    return {
      gzipped: false,
      file: input,
      size: input.size,
      head: { bytes: start.bytes, complete: input.size <= HEAD_BYTES },
      chunks: stored,
    };
  }
  const unpacked = (): AsyncGenerator<Buffer> => gunzip(stored(), LIMITS.gzipBytes, input.expansionLimit);
  const head = await headOf(unpacked(), HEAD_BYTES);
  if (!head.complete) await checkExpansion(start.bytes, input.expansionLimit);
  return { gzipped: true, size: 4 * input.size, head, chunks: () => (head.complete ? [head.bytes] : unpacked()) };
}

export function isGzip(head: Buffer): boolean {
  return head[0] === 0x1f && head[1] === 0x8b;
}

export function contentOf(bytes: Buffer): Content {
  return { gzipped: false, size: bytes.length, head: { bytes, complete: true }, chunks: () => [bytes] };
}

/** Refuses a gzip bomb early, by inflating only the file's first bytes. Inflating is far quicker than parsing. */
async function checkExpansion(start: Buffer, maxBytes?: number): Promise<void> {
  await finished(Readable.from(gunzip([start], LIMITS.gzipBytes, maxBytes)).resume()).catch((error: unknown) => {
    if (codeOf(error) !== "FILE_TRUNCATED") throw error;
  });
}

/**
 * Reads at least `size` bytes from the start, or all of them. `mayShare` avoids a copy, and is safe only if the chunks'
 * memory is never reused.
 */
export async function headOf(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  size: number,
  mayShare = false,
): Promise<Head> {
  const held: Buffer[] = [];
  let length = 0;
  const joined = (): Buffer => (held.length === 1 && mayShare ? held[0]! : Buffer.concat(held));
  for await (const chunk of chunks) {
    if (chunk.length > 0) held.push(chunk);
    length += chunk.length;
    if (length >= size) return { bytes: joined(), complete: false };
  }
  return { bytes: joined(), complete: true };
}

export async function* gunzip(
  packed: AsyncIterable<Buffer> | Iterable<Buffer>,
  freeBytes: number = LIMITS.gzipBytes,
  maxBytes = Infinity,
): AsyncGenerator<Buffer> {
  const inflater = createGunzip({ chunkSize: MIB / 4 });
  let expanded = 0;
  try {
    // A failure reaches the loop through the stream, so the callback has nothing to do.
    for await (const chunk of pipeline(packed, inflater, () => undefined) as AsyncIterable<Buffer>) {
      expanded += chunk.length;
      if (expanded > maxBytes || expanded > Math.max(freeBytes, inflater.bytesWritten * LIMITS.gzipRatio)) {
        const message = `it expands past the limit of ${LIMITS.gzipRatio} times its size`;
        throw new HarvesterError("GZIP_TOO_LARGE", message, "If the data is real, deliver it uncompressed.");
      }
      yield chunk;
    }
  } catch (error) {
    if (codeOf(error) === "Z_BUF_ERROR") throw truncated("its gzip stream has no end");
    if (!codeOf(error)?.startsWith("Z_")) throw error;
    throw new HarvesterError("FILE_DAMAGED", `its gzip stream is damaged: ${messageOf(error)}`, "Deliver it again.");
  }
}

export async function sha256Of(chunks: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest("hex");
}
