import type { Block } from "../formats/read-context.js";
import type { Origin, Reject } from "../schema/stored/reject.js";

/** Cuts a block into slices, so that a step holds the results of only some of its records at a time. */
export class BlockSlicer {
  /** What no slice has yet. Only the first slice gets the block's resume token and its count of skipped records. */
  rest: Omit<Block, "origin">;

  constructor(private readonly block: Block) {
    this.rest = block;
  }

  /** The next `count` records, which are the next `length` bytes. */
  take(count: number, length: number): Block {
    const { block, rest } = this;
    const first = block.count - rest.count;
    const origin = (index: number): Origin => block.origin(first + index);
    // Each of the reader's rejects goes with the slice that covers its position, to keep slices in source order.
    const next = count < rest.count && rest.rejects.length > 0 ? origin(count) : undefined;
    const isInSlice = (reject: Reject): boolean => next === undefined || comesBefore(reject, next);
    this.rest = {
      lines: rest.lines.subarray(length),
      count: rest.count - count,
      rejects: rest.rejects.filter((reject) => !isInSlice(reject)),
      tombstones: rest.tombstones?.flatMap((index) => (index < count ? [] : index - count)),
    };
    return {
      ...rest,
      lines: rest.lines.subarray(0, length),
      count,
      rejects: rest.rejects.filter(isInSlice),
      tombstones: rest.tombstones?.filter((index) => index < count),
      origin,
    };
  }
}

export function inSourceOrder(rejects: Reject[]): Reject[] {
  return rejects.toSorted(compareOrigins);
}

export function comesBefore(a: Origin, b: Origin): boolean {
  return compareOrigins(a, b) < 0;
}

/** A resumed read passes over rejects by their number, so their order must not depend on where slices end. */
function compareOrigins(a: Origin, b: Origin): number {
  const LAST = Number.MAX_SAFE_INTEGER;
  return placeOf(a) - placeOf(b) || (a.sequence ?? LAST) - (b.sequence ?? LAST);
}

function placeOf({ position }: Origin): number {
  return position.record ?? position.line ?? position.offset ?? 0;
}
