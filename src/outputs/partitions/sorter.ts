import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import pMap from "p-map";
import { LF } from "../../formats/ascii.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import type { StagedPart } from "../../schema/stored/log.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { wholeLines } from "../output.js";
import type { Stager } from "../staging.js";

const MEMORY_BYTES = 32 * MIB;
const MIN_CHUNK_BYTES = 256;
const MAX_CHUNK_BYTES = MIB;
const AT_ONCE = 8;

/** A spill's first line lists these, in the order of the JSON Lines that follow it. */
type Listed = [partition: string, bytes: number];

/** Some bytes of a spill. */
interface Segment {
  spill: StagedPart;
  start: number;
  end: number;
}

/** One partition's records, in order: those in spills, and then those in memory. */
class Bucket {
  readonly segments: Segment[] = [];
  spilledBytes = 0;
  heldBytes = 0;
  private full: Buffer[] = [];
  private chunk = Buffer.alloc(0);
  private filled = 0;

  constructor(readonly partition: string) {}

  /** Copies whole lines. Returns how much memory that has newly taken. */
  add(lines: Buffer, start: number, end: number): number {
    let taken = 0;
    if (this.filled + end - start > this.chunk.length) {
      if (this.filled > 0) this.full.push(this.chunk.subarray(0, this.filled));
      taken = Math.max(end - start, MIN_CHUNK_BYTES, Math.min(this.heldBytes >> 1, MAX_CHUNK_BYTES));
      this.chunk = Buffer.allocUnsafe(taken);
      this.filled = 0;
    }
    this.filled += lines.copy(this.chunk, this.filled, start, end);
    this.heldBytes += end - start;
    return taken;
  }

  takeHeld(): Buffer[] {
    const held = this.filled > 0 ? [...this.full, this.chunk.subarray(0, this.filled)] : [];
    this.full = [];
    this.chunk = Buffer.alloc(0);
    this.filled = 0;
    this.heldBytes = 0;
    return held;
  }
}

/**
 * Sorts records by partition in bounded memory, and keeps their order within each. What does not fit goes to staging as
 * a *spill*: one file for all partitions, so that their number does not multiply the files.
 */
export class PartitionSorter {
  private readonly buckets = new Map<string, Bucket>();
  private memoryUsed = 0;
  private heldRecords = 0;

  constructor(
    private readonly store: ObjectStore,
    private readonly stage: Stager,
  ) {}

  /** Whether no record is in memory. */
  get isEmpty(): boolean {
    return this.heldRecords === 0;
  }

  get isFull(): boolean {
    return this.memoryUsed >= MEMORY_BYTES;
  }

  /** `partitions` has one for each line. */
  add(lines: Buffer, partitions: string[]): void {
    let start = 0;
    let end = 0;
    for (let i = 0; i < partitions.length; i++) {
      const partition = partitions[i]!;
      end = lines.indexOf(LF, end) + 1;
      if (partitions[i + 1] === partition) continue;
      this.memoryUsed += this.bucketOf(partition).add(lines, start, end);
      start = end;
    }
    this.heldRecords += partitions.length;
  }

  /** Stages the records that are in memory. */
  async spill(): Promise<StagedPart> {
    const buckets = this.sorted().filter(({ heldBytes }) => heldBytes > 0);
    const list = buckets.map(({ partition, heldBytes }): Listed => [partition, heldBytes]);
    const header = Buffer.from(`${JSON.stringify(list)}\n`);
    function* chunks(): Generator<Buffer> {
      yield header;
      for (const bucket of buckets) yield* bucket.takeHeld();
    }
    const staged = await this.stage(Readable.from(chunks()));
    const spill = { ...staged, records: this.heldRecords, header_bytes: header.length };
    this.memoryUsed = 0;
    this.heldRecords = 0;
    this.note(spill, list);
    return spill;
  }

  /** Takes up the spills of an earlier run. Call it before `add`. */
  async resume(spills: StagedPart[]): Promise<void> {
    for (const spill of spills) {
      const header = await buffer(this.read({ spill, start: 0, end: spill.header_bytes! }));
      this.note(spill, JSON.parse(header.toString()) as Listed[]);
    }
  }

  /** Calls `write` with each partition's records, for several partitions at once. The results are in the order of names. */
  async drain<T>(write: (partition: string, lines: AsyncIterable<Buffer>) => Promise<T>): Promise<T[]> {
    const results: T[] = [];
    for (const group of this.groups()) {
      const read = group.length > 1 ? await this.readTogether(group) : (segment: Segment) => this.read(segment);
      async function* linesOf(bucket: Bucket): AsyncGenerator<Buffer> {
        for (const segment of bucket.segments) yield* wholeLines(read(segment));
        yield* bucket.takeHeld();
      }
      const writeOne = (bucket: Bucket): Promise<T> => write(bucket.partition, linesOf(bucket));
      results.push(...(await pMap(group, writeOne, { concurrency: AT_ONCE })));
    }
    return results;
  }

  /** Neighbours whose spilled records fit into memory together. A larger partition stands alone, and is streamed. */
  private groups(): Bucket[][] {
    const groups: Bucket[][] = [];
    let bytes = Infinity;
    for (const bucket of this.sorted()) {
      if (bytes + bucket.spilledBytes > MEMORY_BYTES) {
        groups.push([]);
        bytes = 0;
      }
      groups.at(-1)!.push(bucket);
      bytes += bucket.spilledBytes;
    }
    return groups;
  }

  /** Neighbours lie side by side in each spill, so one request for each spill reads them all. */
  private async readTogether(group: Bucket[]): Promise<(segment: Segment) => AsyncIterable<Buffer>> {
    const spans = new Map<StagedPart, Segment>();
    for (const { spill, start, end } of group.flatMap(({ segments }) => segments))
      spans.set(spill, { spill, start: spans.get(spill)?.start ?? start, end });
    const loaded = new Map<StagedPart, Buffer>();
    const load = async (span: Segment): Promise<void> => {
      const bytes = Buffer.allocUnsafe(span.end - span.start);
      let filled = 0;
      for await (const chunk of this.read(span)) filled += chunk.copy(bytes, filled);
      loaded.set(span.spill, bytes);
    };
    await pMap(spans.values(), load, { concurrency: AT_ONCE });
    // eslint-disable-next-line @typescript-eslint/require-await -- it stands in for a read from the store
    return async function* ({ spill, start, end }) {
      const offset = spans.get(spill)!.start;
      for (let at = start; at < end; at += MAX_CHUNK_BYTES)
        yield loaded.get(spill)!.subarray(at - offset, Math.min(end, at + MAX_CHUNK_BYTES) - offset);
    };
  }

  private async *read({ spill, start, end }: Segment): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of this.store.readStaged(spill, start, end)) {
      bytes += chunk.length;
      yield chunk;
    }
    if (bytes === end - start) return;
    const hint = "Let nothing else touch staging/. Then run again.";
    throw new HarvesterError("STAGING_DAMAGED", `${spill.staged} was changed or removed`, hint);
  }

  private note(spill: StagedPart, list: Listed[]): void {
    let start = spill.header_bytes!;
    for (const [partition, bytes] of list) {
      const bucket = this.bucketOf(partition);
      bucket.segments.push({ spill, start, end: start + bytes });
      bucket.spilledBytes += bytes;
      start += bytes;
    }
  }

  private bucketOf(partition: string): Bucket {
    let bucket = this.buckets.get(partition);
    if (!bucket) this.buckets.set(partition, (bucket = new Bucket(partition)));
    return bucket;
  }

  private sorted(): Bucket[] {
    return [...this.buckets.values()].sort((a, b) => (a.partition < b.partition ? -1 : 1));
  }
}
