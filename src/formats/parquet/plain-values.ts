import type { ColumnDecoder } from "hyparquet/src/types.js";
import { LIMITS } from "../../lib/limits.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { VARIABLE_WIDTH } from "./kernel-layout.js";
import { type Page, plainBytesOf, readerOf } from "./pages.js";
import { cutShort } from "./runs.js";

export const LENGTH_BYTES = 4;
/** Up to this length, a loop copies faster than a native call. */
const SHORT_BYTES = 128;
const WIDTHS: Partial<Record<string, number>> = {
  BOOLEAN: 1,
  INT32: 4,
  INT64: 8,
  FLOAT: 4,
  DOUBLE: 8,
  BYTE_ARRAY: VARIABLE_WIDTH,
};

/** The bytes that each plain value takes, or `VARIABLE_WIDTH`. Undefined for a type that is not valid. */
export function widthOf({ type, element }: ColumnDecoder): number | undefined {
  if (type !== "FIXED_LEN_BYTE_ARRAY") return WIDTHS[type];
  return Number.isInteger(element.type_length) && element.type_length! > 0 ? element.type_length : undefined;
}

/** As `out.append`, for the many short values of a page. */
export function appendBytes(out: OutputBuffer, source: DataView, start: number, length: number): void {
  if (length > SHORT_BYTES) return out.append(Buffer.from(source.buffer, source.byteOffset + start, length), 0, length);
  out.reserve(length);
  const { view, length: at } = out;
  let done = 0;
  for (; done + 4 <= length; done += 4) view.setInt32(at + done, source.getInt32(start + done, true), true);
  for (; done < length; done++) view.setUint8(at + done, source.getUint8(start + done));
  out.length += length;
}

/** Some values in the PLAIN encoding, except that a boolean takes a whole byte. */
export class PlainBatch {
  readonly out = new OutputBuffer();
  /** Set when a value was added that no record can hold. An empty value stands in its place. */
  hasOversized = false;
  private width = VARIABLE_WIDTH;

  reset(width: number): void {
    this.out.length = 0;
    this.width = width;
    this.hasOversized = false;
  }

  add(source: DataView, start: number, length: number): void {
    if (length < 0 || start + length > source.byteLength) throw cutShort();
    if (this.width === VARIABLE_WIDTH) {
      this.hasOversized = length > LIMITS.recordBytes;
      this.addInt32(this.hasOversized ? 0 : length);
    } else if (length !== this.width) {
      throw new Error("a value does not have its column's length");
    }
    if (!this.hasOversized) appendBytes(this.out, source, start, length);
  }

  addByte(value: number): void {
    const { out } = this;
    out.reserve(1);
    out.bytes[out.length++] = value;
  }

  addInt32(value: number): void {
    const { out } = this;
    out.reserve(4);
    out.view.setInt32(out.length, value, true);
    out.length += 4;
  }
}

/** A dictionary whose values stay in their page, which the threads may share. */
export class PlainDictionary {
  readonly size: number;
  readonly longest: number;
  private readonly view: DataView;
  /** Where each value of variable width starts, with its length. */
  private readonly starts?: Uint32Array;

  constructor(
    page: Page,
    private readonly width: number,
  ) {
    const { view } = readerOf(plainBytesOf(page));
    this.view = view;
    this.size = page.header.dictionary_page_header!.num_values;
    this.longest = width;
    if (!(this.size * (width || LENGTH_BYTES) <= view.byteLength)) throw cutShort();
    if (width !== VARIABLE_WIDTH) return;
    this.starts = new Uint32Array(this.size);
    for (let index = 0, at = 0; index < this.size; index++) {
      const length = view.getUint32(at, true);
      this.starts[index] = at;
      this.longest = Math.max(this.longest, length);
      at += LENGTH_BYTES + length;
      if (at > view.byteLength) throw cutShort();
    }
  }

  addTo(batch: PlainBatch, index: number): void {
    const { view, starts, width } = this;
    if (!(index >= 0 && index < this.size)) throw new Error("an index lies outside its dictionary");
    if (!starts) return batch.add(view, width * index, width);
    const start = starts[index]!;
    batch.add(view, start + LENGTH_BYTES, view.getUint32(start, true));
  }
}
