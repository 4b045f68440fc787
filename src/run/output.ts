import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import { copyInto, returnChunk } from "../schema/chunks.js";
import { COMMA, LF } from "../formats/ascii.js";
import { gunzip } from "../formats/content.js";
import type { Output } from "../schema/config.js";
import { type HarvestedFile, plainFile } from "../schema/log.js";
import type { StoredFile } from "../schema/receipt.js";

export function extensionOf({ format, compression }: Output): string {
  return `.${format}${compression === "gzip" ? ".gz" : ""}`;
}

function formOf({ format, compression }: Output): Pick<HarvestedFile, "content" | "gzip"> {
  return { content: format, gzip: compression === "gzip" };
}

export function harvestedFile(file: StoredFile, commit: number, output: Output): HarvestedFile {
  return { ...plainFile(file), commit, ...formOf(output) };
}

/** Blocks of JSON Lines, as the bytes of an output file. */
export function encodeOutput(lines: AsyncIterable<Buffer>, { format, compression }: Output): AsyncIterable<Buffer> {
  const plain = format === "json" ? asArray(lines) : lines;
  // A failure reaches the reader through the stream, so the callback has nothing to do.
  return compression === "gzip"
    ? pipeline(copies(plain), createGzip({ chunkSize: 256 * 1024 }), () => undefined)
    : plain;
}

/** A stream reads ahead, and so holds chunks whose memory would be used again. */
async function* copies(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) yield Buffer.from(chunk);
}

/** Output files that each hold records, as the bytes of one. */
export async function* joinOutputs(
  files: { bytes: number; chunks(): AsyncIterable<Buffer> }[],
  output: Output,
): AsyncGenerator<Buffer, void> {
  async function* lines(): AsyncGenerator<Buffer> {
    for (const file of files) yield* decodeOutput(file.chunks(), formOf(output));
  }
  if (output.compression === "gzip" || files.length === 0) return void (yield* encodeOutput(lines(), output));
  const isArray = output.format === "json";
  for (const [i, file] of files.entries()) {
    if (isArray && i > 0) yield Buffer.from(",\n");
    const start = isArray && i > 0 ? "[\n".length : 0;
    const end = file.bytes - (isArray && i < files.length - 1 ? "\n]\n".length : 0);
    let at = 0;
    for await (const chunk of file.chunks()) {
      yield chunk.subarray(Math.max(0, start - at), Math.max(0, end - at));
      at += chunk.length;
      returnChunk(chunk);
    }
  }
}

async function* asArray(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let opening = "[\n";
  let joined = Buffer.alloc(0);
  for await (const lines of blocks) {
    if (lines.length === 0) continue;
    const ends: number[] = [];
    for (let end = lines.indexOf(LF); end >= 0; end = lines.indexOf(LF, end + 1)) ends.push(end);
    // The block is copied to the end of its space, and each line then moves up to make room for its comma.
    const shift = 2 + ends.length;
    if (joined.length < shift + lines.length) joined = Buffer.allocUnsafe(Math.ceil(1.25 * (shift + lines.length)));
    joined.write(opening);
    copyInto(joined, shift, lines);
    let [out, start] = [2, 0];
    for (const end of ends) {
      joined.copyWithin(out, shift + start, shift + end);
      out += end - start;
      joined[out++] = COMMA;
      joined[out++] = LF;
      start = end + 1;
    }
    yield joined.subarray(0, out - 2);
    opening = ",\n";
  }
  yield Buffer.from(opening === "[\n" ? "[]\n" : "\n]\n");
}

/** Chunks cut at line ends. */
export async function* wholeLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(LF) + 1;
    if (end > 0) yield Buffer.concat([...held.splice(0), chunk.subarray(0, end)]);
    held = [...held, chunk.subarray(end)];
  }
}

/** The bytes of an output file, as blocks of JSON Lines. */
export async function* decodeOutput(
  stored: AsyncIterable<Buffer>,
  { content, gzip }: Pick<HarvestedFile, "content" | "gzip">,
): AsyncGenerator<Buffer> {
  let isFirst = true;
  for await (const lines of wholeLines(gzip ? gunzip(stored, Infinity) : stored)) {
    if (content === "jsonl") {
      yield lines;
      continue;
    }
    // No record is a lone bracket, or ends with a comma.
    const text = lines.toString("latin1", isFirst ? lines.indexOf(LF) + 1 : 0);
    yield Buffer.from(text.replace(/(?<=^|\n)\]\n$/, "").replaceAll(",\n", "\n"), "latin1");
    isFirst = false;
  }
}
