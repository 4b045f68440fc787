import { gunzipSync } from "node:zlib";
import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { MIB } from "../../lib/limits.js";
import { ColumnKernel } from "./column-kernel.js";
import type { Compression, ParquetTypes } from "./column-types.js";
import { type EncodedGroup, sizeOf } from "./row-group.js";

/** The members of a page header that are read: its uncompressed size, and a dictionary's number of values. */
interface PageHeader {
  field_2: number;
  field_7?: { field_1: number };
}

/** The records of a row group, as blocks of JSON Lines. */
export function* decodeGroup(group: EncodedGroup, types: ParquetTypes, compression: Compression): Generator<Buffer> {
  const kernel = ColumnKernel.take();
  kernel.open(types);
  let at = 0;
  for (const [index, chunk] of group.chunks.entries()) {
    const bytes = group.bytes.subarray(at, at + sizeOf([chunk]));
    const pagesEnd = chunk.dictionaryBytes + chunk.pageBytes;
    const dictionary =
      chunk.dictionaryBytes > 0
        ? addPage(kernel, bytes.subarray(0, chunk.dictionaryBytes), compression)
        : { start: 0, distinct: 0 };
    const page = addPage(kernel, bytes.subarray(chunk.dictionaryBytes, pagesEnd), compression);
    const notes = chunk.noteBytes > 0 ? kernel.add(bytes.subarray(pagesEnd)) : 0;
    kernel.exports.decodeLeaf(
      kernel.leaves[index]!,
      chunk.entries,
      dictionary.start,
      dictionary.distinct,
      page.start,
      notes,
    );
    at += bytes.length;
  }
  for (;;) {
    const end = kernel.exports.assemble(MIB, kernel.whole);
    if (end === kernel.top) break;
    yield Buffer.from(kernel.bytes.subarray(kernel.top, end));
  }
  ColumnKernel.giveBack(kernel);
}

/** Puts a page's body into the kernel, uncompressed. */
function addPage(kernel: ColumnKernel, page: Buffer, compression: Compression): { start: number; distinct: number } {
  const reader = { view: new DataView(page.buffer, page.byteOffset, page.length), offset: 0 };
  const { field_2: size, field_7: dictionary } = deserializeTCompactProtocol(reader) as unknown as PageHeader;
  const body = page.subarray(reader.offset);
  const distinct = dictionary?.field_1 ?? 0;
  if (compression !== "snappy")
    return { start: kernel.add(compression === "gzip" ? gunzipSync(body) : body), distinct };
  const start = kernel.exports.allocate(size + 16);
  const compressed = kernel.add(body);
  if (!kernel.exports.unsnappy(compressed, compressed + body.length, start, start + size))
    throw new Error("a page of a stored Parquet file cannot be decompressed");
  kernel.exports.release(compressed);
  return { start, distinct };
}
