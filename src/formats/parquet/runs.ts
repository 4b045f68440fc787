export function cutShort(): Error {
  return new Error("a page ends before its last value");
}

/** The `width` bits from this bit on, as a 32-bit integer. The caller checks that they lie inside `bytes`. */
export function bitsAt(bytes: Uint8Array, bit: number, width: number): number {
  let at = Math.floor(bit / 8);
  const skipped = bit & 7;
  let value = width === 0 ? 0 : bytes[at]! >> skipped;
  for (let filled = 8 - skipped; filled < width; filled += 8) value |= bytes[++at]! << filled;
  return width === 32 ? value : value & ~(-1 << width);
}

/**
 * Reads Parquet's hybrid of repeated and bit-packed runs, which holds levels and dictionary indexes. A few bytes can
 * stand for billions of values, so only those that are asked for are decoded.
 */
export class Runs {
  /** Where the next run starts. */
  private at = 0;
  private left = 0;
  private isPacked = false;
  private repeated = 0;
  private bit = 0;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly width: number,
  ) {
    if (!(width <= 32)) throw new Error("a page has no valid bit width");
  }

  next(): number {
    while (this.left === 0) this.startRun();
    this.left--;
    if (!this.isPacked) return this.repeated;
    const value = bitsAt(this.bytes, this.bit, this.width);
    this.bit += this.width;
    return value;
  }

  read(target: Uint16Array, count: number): void {
    for (let filled = 0; filled < count;) {
      const repeats = this.takeRepeats(count - filled);
      if (repeats === 0) target[filled++] = this.next();
      else target.fill(this.repeated, filled, (filled += repeats));
    }
  }

  /** Reads `count` values, and returns how many of them are `value`. */
  countOf(value: number, count: number): number {
    let found = 0;
    for (let left = count; left > 0;) {
      const repeats = this.takeRepeats(left);
      const taken = Math.max(1, repeats);
      if ((repeats === 0 ? this.next() : this.repeated) === value) found += taken;
      left -= taken;
    }
    return found;
  }

  /** Moves past up to `most` values of a repeated run. Returns how many, which is 0 in any other place. */
  private takeRepeats(most: number): number {
    if (this.isPacked) return 0;
    const taken = Math.min(this.left, most);
    this.left -= taken;
    return taken;
  }

  private startRun(): void {
    const { bytes, width } = this;
    if (width === 0) {
      // Values of no bits are all 0, and some writers store no runs for them.
      this.left = 2 ** 30 - 1;
      return;
    }
    const header = this.readHeader();
    const size = header >>> 1;
    this.isPacked = (header & 1) === 1;
    this.bit = 8 * this.at;
    if (this.isPacked) {
      // Some writers leave out the padding of the last run.
      this.left = Math.min(8 * size, Math.floor((8 * (bytes.length - this.at)) / width));
      this.at += size * width;
    } else {
      this.at += Math.ceil(width / 8);
      if (this.at > bytes.length) throw cutShort();
      this.repeated = bitsAt(bytes, this.bit, 8 * Math.ceil(width / 8));
      this.left = size;
    }
  }

  private readHeader(): number {
    let header = 0;
    for (let shift = 0; shift < 35 && this.at < this.bytes.length; shift += 7) {
      const byte = this.bytes[this.at++]!;
      header |= (byte & 0x7f) << shift;
      if (byte < 0x80) return header;
    }
    throw cutShort();
  }
}
