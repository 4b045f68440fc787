import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { LF } from "../formats/ascii.js";
import { gunzip } from "../formats/content.js";
import { countLineEnds } from "../formats/line-ends.js";
import { returnChunk } from "../lib/chunks.js";
import type { Output } from "../schema/config/config.js";
import { type HarvestedFile, plainFile, type StagedFile, type StagedPart } from "../schema/stored/log.js";
import { LineageObserver } from "./lineage.js";
import { OUTPUT_FORMATS, type OutputFormat } from "./output-formats.js";
import type { Stager } from "./staging.js";

export function extensionOf({ format, compression }: Output): string {
  return OUTPUT_FORMATS[format].extension + (compression === "gzip" ? ".gz" : "");
}

export type FileForm = Pick<HarvestedFile, "content" | "gzip">;

export function formOf({ format, compression }: Output): FileForm {
  return { content: format, gzip: compression === "gzip" };
}

export function harvestedFile(file: StagedFile, commit: number, output: Output): HarvestedFile {
  return {
    ...plainFile(file),
    commit,
    ...formOf(output),
    bare_sha256: file.bare_sha256,
    partitioned: output.partitionBy && true,
  };
}

/** The form of a file of rejects. */
export const PLAIN_LINES: Output = { format: "jsonl", compression: "none" };

/** Stages blocks of JSON Lines as one output file. */
export async function stageLines(stage: Stager, lines: AsyncIterable<Buffer>, output: Output): Promise<StagedPart> {
  if (output.lineage) {
    const observer = new LineageObserver();
    const part = await stageLines(stage, observer.through(lines), { ...output, lineage: undefined });
    return { ...part, ...observer.result() };
  }
  return stageEncoded(stage, OUTPUT_FORMATS[output.format].encode(lines), output);
}

export function stageEmpty(stage: Stager, output: Output): Promise<StagedPart> {
  return stageLines(stage, Readable.from([]), output);
}

/** Stages encoded output. Records are counted in the bytes being stored, independently of the reader's count. */
async function stageEncoded(stage: Stager, encoded: AsyncIterable<Buffer>, output: Output): Promise<StagedPart> {
  let lineEnds = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of encoded) {
      lineEnds += countLineEnds(chunk);
      yield chunk;
    }
  }
  const staged = await stage(output.compression === "gzip" ? gzipped(counted()) : counted());
  return { ...staged, records: OUTPUT_FORMATS[output.format].recordsOnLines(lineEnds) };
}

/** Counts the records of a stored output file. */
export async function countRecords(stored: AsyncIterable<Buffer>, { content, gzip }: FileForm): Promise<number> {
  let lineEnds = 0;
  for await (const chunk of gzip ? gunzip(stored, Infinity) : stored) lineEnds += countLineEnds(chunk);
  // A file that is stored as it came is one record.
  return content === "bytes" ? 1 : OUTPUT_FORMATS[content].recordsOnLines(lineEnds);
}

function gzipped(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  // A failure reaches the reader through the stream, so the callback has nothing to do.
  return pipeline(copies(chunks), createGzip({ chunkSize: 256 * 1024 }), () => undefined);
}

/** Copies each chunk, because a Node stream reads ahead and would hold buffers that the producer reuses. */
async function* copies(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) yield Buffer.from(chunk);
}

interface OutputFile {
  bytes: number;
  chunks(): AsyncIterable<Buffer>;
}

/** Concatenates output files into one staged file. Each must hold at least one record. */
export function stageJoined(stage: Stager, files: OutputFile[], output: Output): Promise<StagedPart> {
  async function* lines(): AsyncGenerator<Buffer> {
    for (const file of files) yield* decodeOutput(file.chunks(), formOf(output));
  }
  if (output.compression === "gzip" || output.lineage) return stageLines(stage, lines(), output);
  return stageEncoded(stage, spliced(files, OUTPUT_FORMATS[output.format]), output);
}

/** The bytes of uncompressed files, less what opens and closes each. */
async function* spliced(files: OutputFile[], { joint }: OutputFormat): AsyncGenerator<Buffer> {
  for (const [i, file] of files.entries()) {
    if (i > 0) yield Buffer.from(joint.between);
    const start = i > 0 ? joint.opening.length : 0;
    const end = file.bytes - (i < files.length - 1 ? joint.closing.length : 0);
    let at = 0;
    for await (const chunk of file.chunks()) {
      yield chunk.subarray(Math.max(0, start - at), Math.max(0, end - at));
      at += chunk.length;
      returnChunk(chunk);
    }
  }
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
    yield OUTPUT_FORMATS[content as Output["format"]].decode(lines, isFirst);
    isFirst = false;
  }
}
