import { MIB } from "./limits.js";

// Each fresh megabyte brings the next full garbage collection nearer, and those cost more than reading does.

export const CHUNK_BYTES = MIB;
const MAX_SPARE = 16;
const lent = new WeakSet<ArrayBufferLike>();
const spare: ArrayBufferLike[] = [];

export function takeChunk(size: number): Buffer {
  if (size !== CHUNK_BYTES) return Buffer.allocUnsafeSlow(size);
  const memory = spare.pop() ?? Buffer.allocUnsafeSlow(size).buffer;
  lent.add(memory);
  return Buffer.from(memory);
}

/** For the last holder of a chunk, or of its last piece. It need not have come from here, and need not be returned. */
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
