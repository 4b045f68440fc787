import type { ColumnDecoder, CompressionCodec } from "hyparquet/src/types.js";
import { SLACK_BYTES, VARIABLE_WIDTH } from "./kernel-layout.js";
import { ensure, type Kernel, Region, regular } from "./kernel-memory.js";
import { type DataPage, decompress, encodingOf, type Page } from "./pages.js";
import { LENGTH_BYTES } from "./plain-values.js";

/** A page in the kernel's memory. */
export interface LoadedPage {
  /** The address of the definition levels, a byte for each row, or 0 if the page has no nulls. */
  levels: number;
  /** How many values are not null, and where they are stored. */
  count: number;
  start: number;
  end: number;
}

/** Brings one column's pages into the kernel's memory, each in the place of the one before. */
export class PageLoader {
  private readonly body: Region;
  private readonly levels: Region;
  private readonly plain: Region;
  private readonly isOptional: boolean;

  /** All columns share `scratch`. */
  constructor(
    private readonly kernel: Kernel,
    private readonly decoder: ColumnDecoder,
    private readonly scratch: Region,
  ) {
    this.body = new Region(kernel);
    this.levels = new Region(kernel);
    this.plain = new Region(kernel);
    this.isOptional = decoder.element.repetition_type !== "REQUIRED";
  }

  loadDictionary({ header, packed, codec }: Page, target: Region): LoadedPage {
    const end = this.decompress(packed, header.uncompressed_page_size, codec, target);
    return { levels: 0, count: header.dictionary_page_header!.num_values, start: target.start, end };
  }

  /** Leaves the values in their own encoding. */
  load(page: DataPage): LoadedPage {
    return page.header.data_page_header ? this.loadV1(page) : this.loadV2(page);
  }

  /** Lays the values out as plain ones of this width, whatever their encoding. */
  loadPlain(page: DataPage, width: number): LoadedPage {
    const loaded = this.load(page);
    const encoding = encodingOf(page);
    if (encoding === "PLAIN") return loaded;
    const size = this.decode(encoding, loaded, width);
    return { ...loaded, start: this.plain.start, end: this.plain.start + size };
  }

  /** Fills `plain`, and returns the size of its contents. */
  private decode(encoding: string, page: LoadedPage, width: number): number {
    const { exports } = this.kernel;
    const { type } = this.decoder;
    if (encoding === "DELTA_BYTE_ARRAY" || encoding === "DELTA_LENGTH_BYTE_ARRAY") {
      ensure(type === "BYTE_ARRAY" || type === "FIXED_LEN_BYTE_ARRAY");
      return this.decodeByteArrays(page, width, encoding === "DELTA_BYTE_ARRAY");
    }
    const { count, start, end } = page;
    const size = width * count;
    const out = this.plain.reserveClaimed(size);
    if (encoding === "DELTA_BINARY_PACKED") {
      ensure(type === "INT32" || type === "INT64");
      regular(exports.readDeltas(start, end, count, width, out));
    } else {
      ensure(encoding === "BYTE_STREAM_SPLIT" && width !== VARIABLE_WIDTH && start + size <= end);
      exports.joinStreams(start, count, width, out);
    }
    return size;
  }

  private decodeByteArrays({ count, start, end }: LoadedPage, width: number, hasPrefixes: boolean): number {
    const { exports } = this.kernel;
    const listBytes = LENGTH_BYTES * count + SLACK_BYTES;
    const suffixes = this.scratch.reserveClaimed(2 * listBytes);
    const prefixes = hasPrefixes ? suffixes + listBytes : 0;
    let at = start;
    if (hasPrefixes) at = regular(exports.readDeltas(at, end, count, LENGTH_BYTES, prefixes));
    at = regular(exports.readDeltas(at, end, count, LENGTH_BYTES, suffixes));
    const size = regular(exports.joinedSize(prefixes, suffixes, count, end - at, width));
    exports.joinValues(prefixes, suffixes, count, at, width, this.plain.reserveClaimed(size));
    return size;
  }

  private loadV1({ header, packed, codec, rows }: DataPage): LoadedPage {
    const end = this.decompress(packed, header.uncompressed_page_size, codec);
    const { start } = this.body;
    if (!this.isOptional) return { levels: 0, count: rows, start, end };
    ensure(header.data_page_header!.definition_level_encoding === "RLE");
    const levelsEnd = start + 4 + this.kernel.view.getUint32(start, true);
    ensure(levelsEnd <= end);
    return { ...this.readLevels(start + 4, levelsEnd, rows), start: levelsEnd, end };
  }

  private loadV2({ header, packed, codec, rows }: DataPage): LoadedPage {
    const v2 = header.data_page_header_v2!;
    const levelBytes = v2.definition_levels_byte_length;
    ensure(v2.repetition_levels_byte_length === 0 && levelBytes >= 0 && levelBytes <= packed.length);
    ensure(this.isOptional || levelBytes === 0);
    const levelsEnd = this.scratch.copy(packed.subarray(0, levelBytes));
    const { levels, count } = this.isOptional
      ? this.readLevels(this.scratch.start, levelsEnd, rows)
      : { levels: 0, count: rows };
    ensure(count === rows - v2.num_nulls);

    const values = packed.subarray(levelBytes);
    const size = header.uncompressed_page_size - levelBytes;
    const end =
      v2.is_compressed === false || size === 0 ? this.body.copy(values) : this.decompress(values, size, codec);
    return { levels, count, start: this.body.start, end };
  }

  private readLevels(start: number, end: number, rows: number): Pick<LoadedPage, "levels" | "count"> {
    const levels = this.levels.reserveClaimed(rows);
    const count = regular(this.kernel.exports.readLevels(start, end, rows, levels));
    return { levels: count === rows ? 0 : levels, count };
  }

  /** Fills `target`, and returns where the bytes end. */
  private decompress(packed: Uint8Array, size: number, codec: CompressionCodec, target = this.body): number {
    if (codec !== "SNAPPY") return target.copy(decompress(packed, size, codec));
    const start = target.reserveClaimed(size);
    const packedEnd = this.scratch.copy(packed);
    ensure(this.kernel.exports.unsnappy(this.scratch.start, packedEnd, start, start + size));
    return start + size;
  }
}
