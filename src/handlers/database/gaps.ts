import { MAX_WINDOW_ROWS } from "../../schema/sources/database.js";

/** The first and last of some consecutive values of an integer cursor, as text. */
export type Gap = [from: string, to: string];

const LOWEST_BIGINT = -(2n ** 63n);

/**
 * The cursor values below the low watermark that no row had when the watermark passed them, in order. If cursors are
 * unique, a late row can only land in such a gap, so the stored rows need not be remembered one by one.
 */
export class Gaps {
  readonly list: Gap[] = [];
  /** Whether the gaps have changed since the last commit. */
  hasChanged = false;

  get isFull(): boolean {
    return this.list.length >= MAX_WINDOW_ROWS;
  }

  /** Adds the values strictly between two cursors as a gap. With no `after`, that is all values below `before`. */
  addBetween(after: bigint | undefined, before: bigint): void {
    const from = after === undefined ? LOWEST_BIGINT : after + 1n;
    if (from >= before) return;
    this.list.push([String(from), String(before - 1n)]);
    this.hasChanged = true;
  }

  /** Takes the ascending `cursors` out of the `count` gaps at `start`. Returns how many gaps those have become. */
  fill(start: number, count: number, cursors: bigint[]): number {
    if (cursors.length === 0) return count;
    const later = this.list.splice(start + count);
    let next = 0;
    for (const [from, to] of this.list.splice(start)) {
      let after = BigInt(from) - 1n;
      while (next < cursors.length && cursors[next]! <= BigInt(to)) {
        this.addBetween(after, cursors[next]!);
        after = cursors[next++]!;
      }
      this.addBetween(after, BigInt(to) + 1n);
    }
    const left = this.list.length - start;
    for (const gap of later) this.list.push(gap);
    this.hasChanged = true;
    return left;
  }

  /** Forgets the gaps that no row can fill any more. */
  closeUpTo(safeCursor: string): void {
    const firstOpen = this.list.findIndex(([, to]) => BigInt(to) > BigInt(safeCursor));
    const closed = this.list.splice(0, firstOpen < 0 ? this.list.length : firstOpen);
    this.hasChanged ||= closed.length > 0;
  }
}
