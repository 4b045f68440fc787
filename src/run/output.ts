import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import { copyInto, returnChunk } from "../schema/chunks.js";
import { COMMA, LF } from "../formats/ascii.js";
import { gunzip } from "../formats/content.js";
import { countLineEnds } from "../formats/line-count.js";
import type { Output } from "../schema/config.js";
import { type HarvestedFile, plainFile, type StagedPart } from "../schema/log.js";
import type { StoredFile } from "../schema/receipt.js";
import type { Stager } from "./staging.js";

export function extensionOf({ format, compression }: Output): string {
  return `.${format}${compression === "gzip" ? ".gz" : ""}`;
}

export type FileForm = Pick<HarvestedFile, "content" | "gzip">;

export function formOf({ format, compression }: Output): FileForm {
  return { content: format, gzip: compression === "gzip" };
}

export function harvestedFile(file: StoredFile, commit: number, output: Output): HarvestedFile {
  return { ...plainFile(file), commit, ...formOf(output) };
}

/** The form of a file of rejects. */
export const PLAIN_LINES: Output = { format: "jsonl", compression: "none" };

/** Stages blocks of JSON Lines as one output file. */
export function stageLines(stage: Stager, lines: AsyncIterable<Buffer>, output: Output): Promise<StagedPart> {
  return stageEncoded(stage, output.format === "json" ? asArray(lines) : lines, output);
}

/** A file's records are counted in the bytes that go to the store, so the count owes nothing to the reader's. */
async function stageEncoded(stage: Stager, encoded: AsyncIterable<Buffer>, output: Output): Promise<StagedPart> {
  let lineEnds = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of encoded) {
      lineEnds += countLineEnds(chunk);
      yield chunk;
    }
  }
  const staged = await stage(output.compression === "gzip" ? gzipped(counted()) : counted());
  return { ...staged, records: recordsOnLines(lineEnds, output.format) };
}

/** Counts the records of a stored output file. */
export async function countRecords(stored: AsyncIterable<Buffer>, { content, gzip }: FileForm): Promise<number> {
  let lineEnds = 0;
  for await (const chunk of gzip ? gunzip(stored, Infinity) : stored) lineEnds += countLineEnds(chunk);
  return recordsOnLines(lineEnds, content);
}

/** A record is a line. An array's brackets have a line each, and share one when it is empty. */
function recordsOnLines(lines: number, content: FileForm["content"]): number {
  if (content === "bytes") return 1;
  return content === "json" ? Math.max(0, lines - 2) : lines;
}

function gzipped(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  // A failure reaches the reader through the stream, so the callback has nothing to do.
  return pipeline(copies(chunks), createGzip({ chunkSize: 256 * 1024 }), () => undefined);
}

/** A stream reads ahead, and so holds chunks whose memory would be used again. */
async function* copies(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) yield Buffer.from(chunk);
}

interface OutputFile {
  bytes: number;
  chunks(): AsyncIterable<Buffer>;
}

/** Stages output files that each hold records as one. */
export function stageJoined(stage: Stager, files: OutputFile[], output: Output): Promise<StagedPart> {
  async function* lines(): AsyncGenerator<Buffer> {
    for (const file of files) yield* decodeOutput(file.chunks(), formOf(output));
  }
  if (output.compression === "gzip" || files.length === 0) return stageLines(stage, lines(), output);
  return stageEncoded(stage, spliced(files, output.format === "json"), output);
}

/** The bytes of uncompressed files, less the brackets between them. */
async function* spliced(files: OutputFile[], isArray: boolean): AsyncGenerator<Buffer> {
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
  { content, gzip }: FileForm,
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
