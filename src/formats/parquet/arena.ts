import { MIB } from "../../lib/limits.js";
import { allocate } from "../../workers/output-buffer.js";

const ALIGNMENT = 16;
/** Each new slab is as large as all before it, up to this size. */
const SLAB_BYTES = 64 * MIB;

interface Gap {
  start: number;
  end: number;
}

/**
 * Memory for pages, which is freed by hand and used again. Shared memory that is left to the garbage collector stays
 * until every thread that has seen it has collected.
 */
export class Arena {
  /** Each slab's free ranges, in order. */
  private readonly slabs = new Map<ArrayBufferLike, Gap[]>();
  private totalBytes = 0;

  constructor(private readonly isShared: boolean) {}

  /** Takes the first gap that fits, so that little memory is ever touched. */
  take(size: number): Buffer {
    const room = roomFor(size);
    for (const [slab, gaps] of this.slabs) {
      const gap = gaps.find(({ start, end }) => end - start >= room);
      if (!gap) continue;
      const bytes = Buffer.from(slab, gap.start, size);
      gap.start += room;
      if (gap.start === gap.end) gaps.splice(gaps.indexOf(gap), 1);
      return bytes;
    }
    // The headroom lets a slightly larger page take this one's place.
    const slabBytes = Math.max(roomFor(1.25 * size), Math.min(this.totalBytes, SLAB_BYTES));
    this.slabs.set(allocate(slabBytes, this.isShared), [{ start: 0, end: slabBytes }]);
    this.totalBytes += slabBytes;
    return this.take(size);
  }

  /** `bytes` must be what `take` gave, whole. */
  free({ buffer, byteOffset, length }: Uint8Array): void {
    const gaps = this.slabs.get(buffer)!;
    const freed = { start: byteOffset, end: byteOffset + roomFor(length) };
    const index = gaps.findLastIndex(({ end }) => end <= freed.start) + 1;
    if (gaps[index]?.start === freed.end) freed.end = gaps.splice(index, 1)[0]!.end;
    const before = gaps[index - 1];
    if (before?.end === freed.start) before.end = freed.end;
    else gaps.splice(index, 0, freed);
  }
}

function roomFor(size: number): number {
  return ALIGNMENT * Math.max(1, Math.ceil(size / ALIGNMENT));
}
