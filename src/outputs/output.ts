import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { LF } from "../formats/ascii.js";
import { gunzip } from "../formats/content.js";
import { countLineEnds } from "../formats/line-ends.js";
import { returnChunk } from "../lib/chunks.js";
import type { Output } from "../schema/config/config.js";
import { type HarvestedFile, plainFile, type StagedFile, type StagedPart } from "../schema/stored/log.js";
import { LineageObserver } from "./lineage.js";
import { OUTPUT_FORMATS, TEXT_FORMATS, type TextFormat, type TextFormatName } from "./output-formats.js";
import { type ParquetOptions, parquetFiles, stageParquet } from "./stage-parquet.js";
import type { Stager } from "./staging.js";

export function extensionOf(output: Output): string {
  return OUTPUT_FORMATS[output.format].extension + (formOf(output).gzip ? ".gz" : "");
}

export type FileForm = Pick<HarvestedFile, "content" | "gzip" | "codec">;

export function formOf({ format, compression }: Output): FileForm {
  if (format === "parquet") return { content: format, gzip: false, codec: compression };
  return { content: format, gzip: compression === "gzip" };
}

/** The output whose files have this form. */
export function outputLike({ content, gzip, codec }: FileForm): Output {
  return { format: content as Output["format"], compression: codec ?? (gzip ? "gzip" : "none") };
}

/**
 * How much more JSON than `output.partBytes` a part takes. That size is of the stored bytes for Parquet, so it depends on
 * how well records like these compress.
 */
export async function extraRoomFor(lines: Buffer, { format, compression, partBytes }: Output): Promise<number> {
  if (format !== "parquet" || partBytes === undefined) return 0;
  const { jsonPerStoredByte } = await parquetFiles();
  return partBytes * Math.max(0, jsonPerStoredByte(lines, compression, partBytes) - 1);
}

export function harvestedFile(file: StagedFile, commit: number, output: Output): HarvestedFile {
  return {
    ...plainFile(file),
    commit,
    ...formOf(output),
    types: file.types,
    bare_sha256: file.bare_sha256,
    partitioned: output.partitionBy && true,
  };
}

/** The form of a file of rejects. */
export const PLAIN_LINES: Output = { format: "jsonl", compression: "none" };

/** Stages blocks of JSON Lines as one output file. */
export async function stageLines(
  stage: Stager,
  lines: AsyncIterable<Buffer>,
  output: Output,
  parquet: ParquetOptions = {},
): Promise<StagedPart> {
  if (output.lineage) {
    const observer = new LineageObserver();
    const part = await stageLines(stage, observer.through(lines), { ...output, lineage: undefined }, parquet);
    return { ...part, ...observer.result() };
  }
  if (output.format === "parquet")
    return stageParquet(stage, lines, output.compression, {
      partitions: output.partitionBy?.map(({ name }) => name),
      ...parquet,
    });
  const format = TEXT_FORMATS[output.format];
  return stageEncoded(stage, format.encode(lines), format, output);
}

export function stageEmpty(stage: Stager, output: Output): Promise<StagedPart> {
  return stageLines(stage, Readable.from([]), output);
}

/** Stages encoded output. Records are counted in the bytes being stored, independently of the reader's count. */
async function stageEncoded(
  stage: Stager,
  encoded: AsyncIterable<Buffer>,
  format: TextFormat,
  output: Output,
): Promise<StagedPart> {
  let lineEnds = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of encoded) {
      lineEnds += countLineEnds(chunk);
      yield chunk;
    }
  }
  const staged = await stage(output.compression === "gzip" ? gzipped(counted()) : counted());
  return { ...staged, records: format.recordsOnLines(lineEnds) };
}

/** Counts the records of a stored output file. */
export async function countRecords(stored: AsyncIterable<Buffer>, { content, gzip }: FileForm): Promise<number> {
  if (content === "parquet") return (await parquetFiles()).countRows(stored);
  let lineEnds = 0;
  for await (const chunk of gzip ? gunzip(stored, Infinity) : stored) lineEnds += countLineEnds(chunk);
  // A file that is stored as it came is one record.
  return content === "bytes" ? 1 : TEXT_FORMATS[content].recordsOnLines(lineEnds);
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
export function stageJoined(
  stage: Stager,
  files: OutputFile[],
  output: Output,
  parquet?: ParquetOptions,
): Promise<StagedPart> {
  async function* lines(): AsyncGenerator<Buffer> {
    for (const file of files) yield* decodeOutput(file.chunks(), formOf(output));
  }
  if (output.format === "parquet" || output.compression === "gzip" || output.lineage)
    return stageLines(stage, lines(), output, parquet);
  const format = TEXT_FORMATS[output.format];
  return stageEncoded(stage, spliced(files, format), format, output);
}

/** The bytes of uncompressed files, less what opens and closes each. */
async function* spliced(files: OutputFile[], { joint }: TextFormat): AsyncGenerator<Buffer> {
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
  if (content === "parquet") {
    yield* (await parquetFiles()).readParquetOutput(stored);
    return;
  }
  let isFirst = true;
  for await (const lines of wholeLines(gzip ? gunzip(stored, Infinity) : stored)) {
    yield TEXT_FORMATS[content as TextFormatName].decode(lines, isFirst);
    isFirst = false;
  }
}
