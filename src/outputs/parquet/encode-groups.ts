import { gzipSync } from "node:zlib";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { serializeTCompactProtocol } from "hyparquet-writer/src/thrift.js";
import { countLineEnds } from "../../formats/line-ends.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Converter } from "../../workers/converter.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { ColumnKernel } from "./column-kernel.js";
import type { Compression, ParquetTypes } from "./column-types.js";
import { type Chunk, type EncodedGroup, type RowGroup, withBytes } from "./row-group.js";

export interface EncodeJob {
  types: ParquetTypes;
  compression: Compression;
  /** How much of the input is records. */
  length: number;
}

/** The members of the kernel's `Encoded`. */
type Encoded = [number, number, number, number, number, number, number, number, number];

const ENCODED_WORDS = 9;
/** Parquet's numbers for kinds of page, and for encodings. */
const DATA_PAGE = 0;
const DICTIONARY_PAGE = 2;
const PLAIN = 0;
const RLE = 3;
const RLE_DICTIONARY = 8;

export function groupConverter(): Converter<EncodeJob, RowGroup[]> {
  return ({ types, compression, length }, input, out) => encodeInto(out, input.subarray(0, length), types, compression);
}

/** Encodes JSON Lines as one row group, or as several if the records are very sparse. */
export function encodeGroups(lines: Buffer, types: ParquetTypes, compression: Compression): EncodedGroup[] {
  const out = new OutputBuffer();
  const groups = encodeInto(out, lines, types, compression);
  return withBytes(groups, out.contents());
}

function encodeInto(out: OutputBuffer, lines: Buffer, types: ParquetTypes, compression: Compression): RowGroup[] {
  const kernel = ColumnKernel.take();
  const groups: RowGroup[] = [];
  // Each smaller buffer that the output outgrew would stay in memory until a full garbage collection.
  out.reserve(lines.length);
  try {
    let rowsLeft = countLineEnds(lines);
    for (let rest = lines; rest.length > 0;) {
      kernel.open(types);
      const start = kernel.add(rest);
      const reached = kernel.exports.shred(start, start + rest.length, rowsLeft, kernel.whole);
      const rows = kernel.exports.rowCount.value as number;
      if (reached < 0) throw new Error(`record ${rows + 1} of a row group does not fit its Parquet column types`);
      groups.push({ rows, chunks: kernel.leaves.map((leaf) => writeChunk(out, kernel, leaf, compression)) });
      rest = rest.subarray(reached - start);
      rowsLeft -= rows;
    }
  } catch (error) {
    if (!(error instanceof WebAssembly.RuntimeError)) throw error;
    const hint = "Keep fewer keys with `fields`, or store the records as JSON.";
    throw new HarvesterError("RECORD_TOO_LARGE", "A record needs more than 2 GB as Parquet columns", hint);
  }
  ColumnKernel.giveBack(kernel);
  return groups;
}

function writeChunk(out: OutputBuffer, kernel: ColumnKernel, leaf: number, compression: Compression): Chunk {
  const { top } = kernel;
  const encoded = kernel.exports.encodeLeaf(leaf);
  const words = [...new Int32Array(kernel.bytes.buffer, encoded, ENCODED_WORDS)] as Encoded;
  const [entries, values, distinct, dictionary, page, notes, least, greatest, end] = words;
  let uncompressedBytes = 0;

  function writePage(type: number, start: number, stop: number, details: object): number {
    const body = compress(kernel, start, stop, compression);
    const header = new ByteWriter(64);
    serializeTCompactProtocol(header, { field_1: type, field_2: stop - start, field_3: body.length, ...details });
    out.add(Buffer.from(header.getBytes()));
    out.add(body);
    uncompressedBytes += header.offset + stop - start;
    return header.offset + body.length;
  }

  const dictionaryBytes =
    distinct > 0 ? writePage(DICTIONARY_PAGE, dictionary, page, { field_7: { field_1: distinct, field_2: PLAIN } }) : 0;
  const details = { field_1: entries, field_2: distinct > 0 ? RLE_DICTIONARY : PLAIN, field_3: RLE, field_4: RLE };
  const pageBytes = writePage(DATA_PAGE, page, notes, { field_5: details });
  out.append(kernel.bytes, notes, least);
  const chunk: Chunk = {
    entries,
    nulls: entries - values,
    dictionaryBytes,
    pageBytes,
    noteBytes: least - notes,
    uncompressedBytes,
  };
  if (values > 0) {
    chunk.least = new Uint8Array(kernel.bytes.subarray(least, greatest));
    chunk.greatest = new Uint8Array(kernel.bytes.subarray(greatest, end));
  }
  kernel.exports.release(top);
  return chunk;
}

/** The result is valid until the next call to the kernel. */
function compress(kernel: ColumnKernel, start: number, end: number, compression: Compression): Buffer {
  if (compression === "none") return kernel.bytes.subarray(start, end);
  if (compression === "gzip") return gzipSync(kernel.bytes.subarray(start, end));
  const out = kernel.exports.allocate(32 + Math.ceil(((end - start) * 7) / 6));
  const outEnd = kernel.exports.snappy(start, end, out);
  return kernel.bytes.subarray(out, outEnd);
}
