import { compressors } from "hyparquet-compressors";
import { parquetHeader } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { decompressPage, readDataPage, readDataPageV2 } from "hyparquet/src/datapage.js";
import { readPlain } from "hyparquet/src/plain.js";
import type { ColumnDecoder, CompressionCodec, DataReader, DecodedArray, SchemaTree } from "hyparquet/src/types.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import {
  writeDate,
  writeDouble,
  writeScaled,
  writeText,
  writeTimestamp,
  writeTrimmed,
  writeZoned,
} from "./fast-values.js";
import { InvalidValue, type Leaf } from "./values.js";

/** Gives a column's values in turn, as JSON bytes. */
export interface Cursor {
  /** Moves on to the next row even when it throws `InvalidValue`. */
  write(out: OutputBuffer): void;
}

const NULL = 0x6c6c756e;
/** Room for any value that is not text. */
const VALUE_BYTES = 64;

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

/** A column with no nesting. It holds one page at a time, and turns a dictionary into JSON once. */
export class FlatCursor implements Cursor {
  private rowsLeft = 0;
  private row = 0;
  /** Empty when the page has no nulls. */
  private defined: Uint8Array = new Uint8Array(0);
  private next = 0;
  private values: DecodedArray = [];
  /** Typed views of `values`, where they apply: 32-bit integers (two for each INT64), and doubles. */
  private halves: Int32Array = new Int32Array(0);
  private doubles: Float64Array = new Float64Array(0);
  private indexes?: Int32Array;
  private readonly dictionary = new OutputBuffer();
  private entryEnds = new Int32Array(1);
  private readonly unfitEntries = new Map<number, InvalidValue>();
  private readonly isWide: boolean;

  constructor(
    private readonly reader: DataReader,
    private readonly decoder: ColumnDecoder,
    private readonly leaf: Leaf,
    private readonly fast: boolean,
    firstRow: number,
  ) {
    this.isWide = decoder.type === "INT64";
    this.turnPage(firstRow);
  }

  write(out: OutputBuffer): void {
    if (this.rowsLeft === 0) this.turnPage(0);
    this.rowsLeft--;
    if (this.defined.length > 0 && this.defined[this.row++] === 0) {
      out.view.setInt32(out.length, NULL, true);
      out.length += 4;
    } else if (this.indexes) {
      this.writeEntry(out, this.indexes[this.next++]!);
    } else {
      this.writeValue(out, this.next++);
    }
  }

  private writeEntry(out: OutputBuffer, entry: number): void {
    const start = this.entryEnds[entry]!;
    const length = this.entryEnds[entry + 1]! - start;
    if (!(length > 0)) throw this.unfitEntries.get(entry) ?? new Error("an index lies outside its dictionary");
    out.reserve(length + VALUE_BYTES);
    const from = this.dictionary.view;
    const to = out.view;
    for (let i = 0; i < length; i += 4) to.setInt32(out.length + i, from.getInt32(start + i, true), true);
    out.length += length;
  }

  private writeValue(out: OutputBuffer, index: number): void {
    if (!this.fast || !this.writeFast(out, index)) out.write(this.leaf.write(this.values[index] as never));
  }

  private writeFast(out: OutputBuffer, index: number): boolean {
    const { form, digits = 0, utc = false, zone } = this.leaf;
    if (form === undefined) return false;
    if (form === "text") {
      const text = this.values[index] as Uint8Array;
      out.reserve(2 * text.length + VALUE_BYTES);
      return writeText(out, text);
    }
    if (form === "double") return writeDouble(out, this.doubles[index]!);
    if (form === "boolean") {
      const value = this.values[index] as boolean;
      out.view.setInt32(out.length, value ? 0x65757274 : 0x736c6166, true);
      out.bytes[out.length + 4] = 0x65;
      out.length += value ? 4 : 5;
      return true;
    }
    const { halves } = this;
    const whole = this.isWide ? halves[2 * index + 1]! * 2 ** 32 + (halves[2 * index]! >>> 0) : halves[index]!;
    if (form === "scaled") return writeScaled(out, whole, digits);
    if (form === "duration") return writeTrimmed(out, whole, digits);
    if (zone) return writeZoned(out, whole, digits, zone);
    return form === "date" ? writeDate(out, whole) : writeTimestamp(out, whole, digits, utc);
  }

  private hold(values: DecodedArray): void {
    this.values = values;
    if (values instanceof Float64Array) this.doubles = values;
    if (values instanceof Int32Array || values instanceof BigInt64Array) {
      this.halves = new Int32Array(values.buffer, values.byteOffset, values.byteLength / 4);
    }
  }

  /** Reads on to the page that holds the row `skipped` rows ahead. Pages before it are not decompressed. */
  private turnPage(skipped: number): void {
    const { reader, decoder } = this;
    for (let ahead = skipped; ;) {
      if (reader.offset >= reader.view.byteLength)
        throw new Error("a column has fewer values than its row group has rows");
      const header = parquetHeader(reader);
      const {
        compressed_page_size: size,
        dictionary_page_header: dictionary,
        data_page_header: v1,
        data_page_header_v2: v2,
      } = header;
      if (!(size >= 0 && reader.offset + size <= reader.view.byteLength))
        throw new Error("a page lies outside its column");
      const packed = new Uint8Array(reader.view.buffer, reader.view.byteOffset + reader.offset, size);
      reader.offset += size;
      const unpack = (): Uint8Array =>
        decompressPage(packed, header.uncompressed_page_size, decoder.codec, compressors);
      if (dictionary) this.readDictionary(unpack(), dictionary.num_values);
      const rows = (v1 ?? v2)?.num_values ?? 0;
      if (ahead >= rows) {
        ahead -= rows;
        continue;
      }
      const { definitionLevels, dataPage } = v1
        ? readDataPage(unpack(), v1, decoder)
        : readDataPageV2(packed, header, decoder);
      this.defined = dataPage.length < rows ? (definitionLevels as Uint8Array) : new Uint8Array(0);
      this.indexes = (v1 ?? v2)!.encoding.endsWith("_DICTIONARY") ? new Int32Array(dataPage as number[]) : undefined;
      this.hold(dataPage);
      this.rowsLeft = rows - ahead;
      this.row = ahead;
      this.next =
        this.defined.length > 0 ? this.defined.subarray(0, ahead).reduce((sum, level) => sum + level, 0) : ahead;
      return;
    }
  }

  private readDictionary(page: Uint8Array, count: number): void {
    const { dictionary, decoder } = this;
    const reader = { view: new DataView(page.buffer, page.byteOffset, page.byteLength), offset: 0 };
    this.hold(readPlain(reader, decoder.type, count, decoder.element.type_length));
    this.entryEnds = new Int32Array(count + 1);
    for (let entry = 0; entry < count; entry++) {
      dictionary.reserve(VALUE_BYTES);
      try {
        this.writeValue(dictionary, entry);
      } catch (error) {
        if (!(error instanceof InvalidValue)) throw error;
        this.unfitEntries.set(entry, error);
      }
      this.entryEnds[entry + 1] = dictionary.length;
    }
    dictionary.reserve(VALUE_BYTES);
  }
}
