import { createReadStream, createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { MIB } from "../lib/limits.js";
import { withScratchPath } from "../lib/scratch-file.js";
import type { Content } from "./content.js";
import type { Input } from "./read-context.js";

export async function localInput(path: string): Promise<Input> {
  const { size } = await stat(path);
  async function* bytes(start = 0, end = size): AsyncGenerator<Buffer> {
    if (end > start) yield* createReadStream(path, { start, end: end - 1, highWaterMark: MIB });
  }
  return { name: basename(path), size, bytes };
}

/** Runs `read` on a temporary copy, for content that must be read by range and cannot be. */
export function viaLocalCopy<T>(
  content: Pick<Content, "chunks">,
  read: (input: Input) => AsyncIterable<T>,
): AsyncGenerator<T> {
  return withScratchPath(async function* (path) {
    await pipeline(content.chunks(), createWriteStream(path));
    yield* read(await localInput(path));
  });
}
