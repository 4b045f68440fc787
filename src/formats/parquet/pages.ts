import { compressors as libraryCompressors, decompressLz4Raw } from "hyparquet-compressors";
import { parquetHeader } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { decompressPage, readDataPage, readDataPageV2 } from "hyparquet/src/datapage.js";
import type {
  ColumnDecoder,
  CompressionCodec,
  Compressors,
  DataPage,
  DataReader,
  PageHeader,
  SchemaTree,
} from "hyparquet/src/types.js";

const compressors: Compressors = {
  ...libraryCompressors,
  // The library refuses an empty block, such as the dictionary of a column that holds only nulls.
  LZ4_RAW: (packed, size) => (size === 0 ? new Uint8Array() : decompressLz4Raw(packed, size)),
};

export interface Page {
  header: PageHeader;
  /** The bytes after the header, as they are stored. */
  packed: Uint8Array;
  /** 0 for a page that holds no data, such as a dictionary. */
  rows: number;
}

export function decoderOf(schemaPath: SchemaTree[], codec: CompressionCodec): ColumnDecoder {
  const { element, path } = schemaPath.at(-1)!;
  return {
    pathInSchema: path,
    type: element.type!,
    element,
    schemaPath,
    codec,
    compressors,
    parsers: DEFAULT_PARSERS,
    utf8: false,
  };
}

/** Moves past a column's next page, without decompressing it. */
export function nextPage(reader: DataReader): Page {
  const { view } = reader;
  if (reader.offset >= view.byteLength) throw new Error("a column has fewer values than its row group has rows");
  const header = parquetHeader(reader);
  const size = header.compressed_page_size;
  if (!(size >= 0 && reader.offset + size <= view.byteLength)) throw new Error("a page lies outside its column");
  const v2 = header.data_page_header_v2;
  // hyparquet would loop for ever without these.
  if (v2 && !(v2.repetition_levels_byte_length >= 0 && v2.definition_levels_byte_length >= 0))
    throw new Error("a page's header is incomplete");
  const packed = new Uint8Array(view.buffer, view.byteOffset + reader.offset, size);
  reader.offset += size;
  return { header, packed, rows: (header.data_page_header ?? header.data_page_header_v2)?.num_values ?? 0 };
}

/** Throws if the header of any page in a column is damaged. */
export function checkHeaders(bytes: Uint8Array): void {
  const reader = readerOf(bytes);
  // hyparquet too lets a single byte follow the last page.
  while (reader.offset < bytes.length - 1) nextPage(reader);
}

/** Not for a data page of version 2, whose levels are stored outside the compression. */
export function unpackPage({ header, packed }: Page, { codec }: ColumnDecoder): Uint8Array {
  return decompressPage(packed, header.uncompressed_page_size, codec, compressors);
}

export function decodePage(page: Page, decoder: ColumnDecoder): DataPage {
  const v1 = page.header.data_page_header;
  return v1 ? readDataPage(unpackPage(page, decoder), v1, decoder) : readDataPageV2(page.packed, page.header, decoder);
}

export function encodingOf({ header }: Page): string {
  return (header.data_page_header ?? header.data_page_header_v2)!.encoding;
}

export function readerOf(bytes: Uint8Array): DataReader {
  return { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength), offset: 0 };
}
