import { readVarInt, readZigZagBigInt } from "hyparquet/src/thrift.js";
import type { DataReader } from "hyparquet/src/types.js";
import { readerOf } from "./pages.js";
import { bitsAt, cutShort } from "./runs.js";

/** Reads DELTA_BINARY_PACKED integers one at a time. They are kept in halves, since `bigint` is slow. */
export class Deltas {
  /** The halves of the value that `advance` has reached. */
  low: number;
  high: number;
  private readonly reader: DataReader;
  private readonly miniblocks: number;
  private readonly miniblockValues: number;
  private readonly count: number;
  private taken = 0;
  private minLow = 0;
  private minHigh = 0;
  /** Where the bit widths of the block's remaining miniblocks are. */
  private nextWidth = 0;
  private widthsEnd = 0;
  /** The current miniblock. */
  private width = 0;
  private left = 0;
  private bit = 0;

  constructor(private readonly bytes: Uint8Array) {
    this.reader = readerOf(bytes);
    const blockValues = readVarInt(this.reader);
    this.miniblocks = readVarInt(this.reader);
    this.miniblockValues = blockValues / this.miniblocks;
    if (!(blockValues > 0 && this.miniblocks > 0 && this.miniblockValues % 8 === 0))
      throw new Error("a page's delta blocks have no valid size");
    this.count = readVarInt(this.reader);
    [this.low, this.high] = halvesOf(readZigZagBigInt(this.reader));
  }

  /** What follows the integers at the start of `bytes`. */
  static after(bytes: Uint8Array): Uint8Array {
    const deltas = new Deltas(bytes);
    for (let passed = 1; passed < deltas.count; passed += deltas.miniblockValues) deltas.startMiniblock();
    return bytes.subarray(deltas.reader.offset);
  }

  /** Moves on to the next value, and returns its low half. */
  advance(): number {
    if (this.taken >= this.count) throw cutShort();
    // The first value is in the header.
    if (this.taken++ === 0) return this.low;
    if (this.left === 0) this.startMiniblock();
    const { bytes, bit, width } = this;
    if (bit + width > 8 * bytes.length) throw cutShort();
    const sum = (this.low >>> 0) + (this.minLow >>> 0) + (bitsAt(bytes, bit, Math.min(width, 32)) >>> 0);
    const highBits = width > 32 ? bitsAt(bytes, bit + 32, width - 32) : 0;
    this.low = sum | 0;
    this.high = (this.high + this.minHigh + highBits + Math.floor(sum / 2 ** 32)) | 0;
    this.bit += width;
    this.left--;
    return this.low;
  }

  private startMiniblock(): void {
    const { reader } = this;
    if (this.nextWidth === this.widthsEnd) {
      [this.minLow, this.minHigh] = halvesOf(readZigZagBigInt(reader));
      this.nextWidth = reader.offset;
      reader.offset += this.miniblocks;
      this.widthsEnd = reader.offset;
    }
    this.width = reader.view.getUint8(this.nextWidth++);
    if (this.width > 64) throw new Error("a page has no valid bit width");
    this.left = this.miniblockValues;
    this.bit = 8 * reader.offset;
    reader.offset += (this.miniblockValues / 8) * this.width;
  }
}

function halvesOf(value: bigint): [low: number, high: number] {
  return [Number(BigInt.asIntN(32, value)), Number(BigInt.asIntN(32, value >> 32n))];
}
