import { buffer } from "node:stream/consumers";
import { MIB } from "../../lib/limits.js";
import { viaLocalCopy } from "../local-input.js";
import type { Input } from "../read-context.js";
import type { ArchiveEntry } from "./archive.js";

/** An entry up to this size is expanded once, and kept in memory. */
const HELD_BYTES = 4 * MIB;

/** An entry as an input. Each range of a large one is expanded from the entry's start. */
export function entryInput(name: string, entry: ArchiveEntry, signal?: AbortSignal): Input {
  let held: Buffer | undefined;
  async function* bytes(start = 0, end = entry.size): AsyncGenerator<Buffer> {
    if (entry.size <= HELD_BYTES) held ??= await buffer(entry.chunks());
    let position = 0;
    for await (const chunk of held ? [held] : entry.chunks()) {
      signal?.throwIfAborted();
      const wanted = chunk.subarray(Math.max(0, start - position), Math.max(0, end - position));
      position += chunk.length;
      if (wanted.length > 0) yield wanted;
      if (position >= end && end < entry.size) return;
    }
  }
  return { name, size: entry.size, expansionLimit: entry.expansionLimit, bytes };
}

/** For a reader that jumps about in an entry's input. A large one is expanded once, into a temporary file. */
export function withRandomAccess<T>(input: Input, read: (input: Input) => AsyncIterable<T>): AsyncIterable<T> {
  if (input.size <= HELD_BYTES) return read(input);
  const { name, expansionLimit } = input;
  return viaLocalCopy({ chunks: () => input.bytes() }, (copy) => read({ ...copy, name, expansionLimit }));
}
