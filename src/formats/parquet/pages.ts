import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { compressors as libraryCompressors, decompressLz4Raw } from "hyparquet-compressors";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { decompressPage, readDataPage, readDataPageV2 } from "hyparquet/src/datapage.js";
import { snappyUncompress } from "hyparquet/src/snappy.js";
import type {
  ColumnDecoder,
  CompressionCodec,
  Compressors,
  DataPage as DecodedPage,
  DataReader,
  PageHeader,
  SchemaTree,
} from "hyparquet/src/types.js";
import { copyInto } from "../../lib/chunks.js";
import { MIB } from "../../lib/limits.js";
import { Runs } from "./runs.js";
import { bufferOf } from "./values.js";

const compressors: Compressors = {
  ...libraryCompressors,
  // The library refuses an empty block, such as the dictionary of a column that holds only nulls.
  LZ4_RAW: (packed, size) => (size === 0 ? new Uint8Array() : decompressLz4Raw(packed, size)),
};
/** Node's own decompressors are several times faster than hyparquet's. */
const fastCompressors: Compressors = {
  ...compressors,
  GZIP: (packed, size) => gunzipSync(packed, { maxOutputLength: size + 1 }),
  BROTLI: (packed, size) => brotliDecompressSync(packed, { maxOutputLength: size + 1 }),
};

/** A page past either of these sizes is never decoded whole. */
const LARGE_PAGE_BYTES = 16 * MIB;
const LARGE_PAGE_ENTRIES = 2 * MIB;

export interface Page {
  header: PageHeader;
  /** The bytes after the header. */
  packed: Uint8Array;
  /** The column's codec, or `UNCOMPRESSED` once the page has been decompressed. */
  codec: CompressionCodec;
}

export interface DataPage extends Page {
  /** Counts the column's data pages in the row group. */
  index: number;
  /** How many rows start before this page, and how many in it. A row with lists may go on in later pages. */
  firstRow: number;
  rows: number;
}

/** The pages of one leaf column that hold a job's rows. */
export interface Chunk {
  dictionary?: Page;
  /** Whether the dictionary is too large for each thread to keep it as JSON. */
  sharesDictionary: boolean;
  pages: DataPage[];
}

/** A leaf column on a thread. Each job replaces `chunk`, and the memory of the pages that it leaves out is reused. */
export interface PageSource {
  decoder: ColumnDecoder;
  chunk: Chunk;
}

/** The largest levels that a leaf column can have. */
export interface MaxLevels {
  repetition: number;
  definition: number;
}

/** The three sections of a data page. */
export interface Sections {
  repetitions: Runs;
  definitions: Runs;
  values: Uint8Array;
}

export function decoderOf(schemaPath: SchemaTree[]): ColumnDecoder {
  const { element, path } = schemaPath.at(-1)!;
  return {
    pathInSchema: path,
    type: element.type!,
    element,
    schemaPath,
    codec: "UNCOMPRESSED",
    compressors,
    parsers: DEFAULT_PARSERS,
    utf8: false,
  };
}

/** How many values and nulls a data page has. An empty list counts as one. */
export function entriesOf(header: PageHeader): number {
  return (header.data_page_header ?? header.data_page_header_v2)?.num_values ?? 0;
}

export function isLarge({ header }: Pick<Page, "header">): boolean {
  return header.uncompressed_page_size > LARGE_PAGE_BYTES || entriesOf(header) > LARGE_PAGE_ENTRIES;
}

export function encodingOf({ header }: Page): string {
  return (header.data_page_header ?? header.data_page_header_v2)!.encoding;
}

/** The page in which this row starts, by binary search: some writers give each row a page of its own. */
export function pageAt({ pages }: Chunk, row: number): DataPage {
  let low = 0;
  for (let high = pages.length; low < high;) {
    const middle = (low + high) >> 1;
    const { firstRow, rows } = pages[middle]!;
    if (row < firstRow + rows) high = middle;
    else low = middle + 1;
  }
  return pages[low]!;
}

export function decompress(packed: Uint8Array, size: number, codec: CompressionCodec): Uint8Array {
  return decompressPage(packed, size, codec, fastCompressors);
}

export function isCompressed({ header, codec }: Page): boolean {
  return codec !== "UNCOMPRESSED" && header.data_page_header_v2?.is_compressed !== false;
}

/** Decompresses a page into `target`, which has the page's uncompressed size. */
export function decompressInto(page: Page, target: Buffer): Page {
  const { header, packed, codec } = page;
  // In version 2, the levels are stored outside the compression.
  const levelBytes = copyInto(target, 0, bufferOf(packed.subarray(0, levelBytesOf(header))));
  const source = packed.subarray(levelBytes);
  const rest = target.subarray(levelBytes);
  // The faster decompressor would make two copies of the page, and keep the memory of one.
  if (codec === "SNAPPY" && isLarge(page)) snappyUncompress(source, rest);
  else if (rest.length > 0) copyInto(rest, 0, bufferOf(decompress(source, rest.length, codec)));
  return { header, packed: target, codec: "UNCOMPRESSED" };
}

export function plainBytesOf(page: Page): Uint8Array {
  if (!isCompressed(page)) return page.packed;
  return decompressInto(page, Buffer.alloc(page.header.uncompressed_page_size)).packed;
}

export function levelBytesOf({ data_page_header_v2: v2 }: PageHeader): number {
  return v2 ? v2.repetition_levels_byte_length + v2.definition_levels_byte_length : 0;
}

export function sectionsOf(page: Page, max: MaxLevels): Sections {
  const v2 = page.header.data_page_header_v2;
  let rest = plainBytesOf(page);
  function takeLevels(maxLevel: number, declaredBytes?: number): Runs {
    // In version 1, levels follow their length, and are left out if all of them must be 0.
    const start = v2 || maxLevel === 0 ? 0 : 4;
    const end = start + (start === 0 ? (declaredBytes ?? 0) : readerOf(rest).view.getUint32(0, true));
    if (end > rest.length) throw new Error("a page's levels lie outside it");
    const levels = new Runs(rest.subarray(start, end), 32 - Math.clz32(maxLevel));
    rest = rest.subarray(end);
    return levels;
  }
  const repetitions = takeLevels(max.repetition, v2?.repetition_levels_byte_length);
  const definitions = takeLevels(max.definition, v2?.definition_levels_byte_length);
  return { repetitions, definitions, values: rest };
}

/** As hyparquet decompresses it. Not for a data page of version 2. */
export function unpackPage(page: Page): Uint8Array {
  return decompressPage(copyOf(page), page.header.uncompressed_page_size, page.codec, compressors);
}

/** Decodes a whole page with hyparquet. */
export function decodePage(page: Page, decoder: ColumnDecoder): DecodedPage {
  const v1 = page.header.data_page_header;
  if (v1) return readDataPage(unpackPage(page), v1, decoder);
  return readDataPageV2(copyOf(page), page.header, { ...decoder, codec: page.codec });
}

/** In a damaged page, hyparquet would read on into the memory that follows it. */
function copyOf({ packed }: Page): Uint8Array {
  return new Uint8Array(packed);
}

export function readerOf(bytes: Uint8Array): DataReader {
  return { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength), offset: 0 };
}
