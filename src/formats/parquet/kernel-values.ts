import { isUtf8 } from "node:buffer";
import { readPlain } from "hyparquet/src/plain.js";
import type { ColumnDecoder } from "hyparquet/src/types.js";
import * as layout from "./kernel-layout.js";
import { ensure, type Host, type Kernel, Region, regular } from "./kernel-memory.js";
import { widthOf } from "./plain-values.js";
import type { Leaf } from "./values.js";

const { BYTE_GROWTH, CELL_BYTES, IRREGULAR, VALUE_BYTES } = layout;
const MAX_SCALE = 38;

/** The kernel's writer for each form of leaf, by the physical types that suit the form. */
const WRITERS: Record<NonNullable<Leaf["form"]>, Partial<Record<string, number>>> = {
  text: { BYTE_ARRAY: layout.TEXT, FIXED_LEN_BYTE_ARRAY: layout.TEXT },
  boolean: { BOOLEAN: layout.BOOLEAN },
  scaled: {
    INT32: layout.SCALED,
    INT64: layout.SCALED,
    BYTE_ARRAY: layout.SCALED_BYTES,
    FIXED_LEN_BYTE_ARRAY: layout.SCALED_BYTES,
  },
  unsigned: { INT32: layout.UNSIGNED, INT64: layout.UNSIGNED },
  duration: { INT32: layout.DURATION, INT64: layout.DURATION },
  double: { DOUBLE: layout.DOUBLE },
  float: { FLOAT: layout.FLOAT },
  date: { INT32: layout.DATE },
  time: { INT32: layout.TIME, INT64: layout.TIME },
  timestamp: { INT64: layout.TIMESTAMP },
  int96: { FIXED_LEN_BYTE_ARRAY: layout.INT96 },
};

/** Turns plain values in the kernel's memory into JSON there. */
export class KernelValues implements Host {
  /** The bytes that each value takes, or `VARIABLE_WIDTH`. */
  readonly width: number;
  /** The address of the cells that `write` made. */
  cells = 0;
  private readonly writer: number;
  private readonly digits: number;
  private readonly zone: number;
  private readonly jsonRegion: Region;
  private readonly cellRegion: Region;

  constructor(
    private readonly kernel: Kernel,
    private readonly decoder: ColumnDecoder,
    private readonly leaf: Leaf,
  ) {
    const { type } = decoder;
    this.width = widthOf(decoder)!;
    this.digits = leaf.digits ?? 0;
    const hasUsualScale = this.digits >= 0 && this.digits <= MAX_SCALE;
    this.writer = (hasUsualScale && leaf.form && WRITERS[leaf.form][type]) || layout.BY_HOST;
    this.zone = leaf.zone ? layout.IN_ZONE : leaf.utc ? layout.IN_UTC : layout.NO_ZONE;
    this.jsonRegion = new Region(kernel);
    this.cellRegion = new Region(kernel);
  }

  /** Returns where the stored values end, which must be no later than `limit`. */
  skip(start: number, limit: number, count: number): number {
    return regular(this.kernel.exports.skipValues(start, limit, this.width, count));
  }

  /** Writes a batch in the place of the one before. Returns the same as `skip`. */
  write(start: number, limit: number, count: number): number {
    this.cells = this.cellRegion.reserveClaimed(CELL_BYTES * count);
    const end = this.skip(start, limit, count);
    this.writeJson(start, end, count, this.jsonRegion, this.cells);
    return end;
  }

  /** Writes a dictionary into memory of its own. Returns the address of its cells. */
  writeDictionary(start: number, limit: number, count: number): number {
    const cells = new Region(this.kernel).reserveClaimed(CELL_BYTES * count);
    const end = this.skip(start, limit, count);
    this.kernel.freeAfter(this.writeJson(start, end, count, new Region(this.kernel), cells));
    return cells;
  }

  /** Writes values that are known to end at `end`, one after the other. Returns where the JSON ends. */
  writeJson(start: number, end: number, count: number, region: Region, cells: number): number {
    const { kernel, writer, width, digits, zone } = this;
    const json = region.reserveClaimed(VALUE_BYTES * count + BYTE_GROWTH * (end - start));
    kernel.host = this;
    const jsonEnd = regular(kernel.exports.writeValues(writer, width, digits, zone, start, count, json, cells));
    // Each value is in quotes, so the whole is valid only if each of them is.
    if (writer === layout.TEXT) ensure(isUtf8(kernel.bytes.subarray(json, jsonEnd)));
    return jsonEnd;
  }

  writeValue(start: number, end: number, out: number): number {
    const { bytes, view } = this.kernel;
    const values: ArrayLike<unknown> = readPlain({ view, offset: start }, this.decoder.type, 1, this.width);
    const json = this.leaf.write(values[0] as never);
    const length = Buffer.byteLength(json);
    if (length > VALUE_BYTES + BYTE_GROWTH * (end - start)) return IRREGULAR;
    return out + bytes.write(json, out, length);
  }

  zoneOffset(instant: number, at: number): number {
    const { seconds, text } = this.leaf.zone!(instant);
    const { bytes } = this.kernel;
    for (let i = 0; i < text.length; i++) bytes[at + i] = text.charCodeAt(i);
    bytes[at + text.length] = 0;
    return seconds;
  }
}

/** Whether the kernel can tell a column's values apart, and `KernelColumn` can write them. */
export function suitsKernel(decoder: ColumnDecoder, leaf: Leaf): boolean {
  return decoder.type === "BOOLEAN" ? leaf.form === "boolean" : widthOf(decoder) !== undefined;
}
