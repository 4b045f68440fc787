import { MIB } from "./limits.js";

// A pool of read buffers. Each newly allocated megabyte brings a full garbage collection nearer, and those cost more
// than the reading does.

export const CHUNK_BYTES = 2 * MIB;
const MAX_SPARE = 12;
const lent = new WeakSet<ArrayBufferLike>();
const spare: ArrayBufferLike[] = [];

export function takeChunk(size: number): Buffer {
  if (size !== CHUNK_BYTES) return Buffer.allocUnsafeSlow(size);
  const memory = spare.pop() ?? Buffer.allocUnsafeSlow(size).buffer;
  lent.add(memory);
  return Buffer.from(memory);
}

/**
 * Returns a chunk to the pool. Only the last user of the chunk, or of its final slice, may call this. Calling it is
 * optional, and a buffer from elsewhere is ignored.
 */
export function returnChunk({ buffer, byteOffset, length }: Buffer): void {
  const isLastPiece = length > 0 && byteOffset + length === buffer.byteLength;
  if (isLastPiece && lent.delete(buffer) && spare.length < MAX_SPARE) spare.push(buffer);
}

/** Like `source.copy`, which goes byte by byte when either side is shared between threads. `fill` does not. */
export function copyInto(target: Buffer, at: number, source: Buffer): number {
  const length = Math.min(source.length, target.length - at);
  if (length > 0) target.fill(source, at, at + length);
  return length;
}
