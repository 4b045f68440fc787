/** For each record of a block: where its row starts and ends in the block, and its line. */
export type Origins = Int32Array;

/** Gathers origins in memory that is reused from block to block. */
export class OriginList {
  private values = new Int32Array(0);
  private length = 0;

  add(origins: ArrayLike<number>): void {
    const length = this.length + origins.length;
    if (length > this.values.length) {
      const grown = new Int32Array(2 * length);
      grown.set(this.values);
      this.values = grown;
    }
    this.values.set(origins, this.length);
    this.length = length;
  }

  /** Returns a copy, and empties the list. */
  take(): Origins {
    const origins = this.values.slice(0, this.length);
    this.clear();
    return origins;
  }

  clear(): void {
    this.length = 0;
  }
}
