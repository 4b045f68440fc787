import { leadingLines } from "../formats/ascii.js";
import { type Block, type ReadContext, StartOver } from "../formats/read-context.js";
import type { Stamper } from "../outputs/lineage.js";
import { SchemaObserver } from "../formats/record-schema/observer.js";
import { stageLines } from "../outputs/output.js";
import { PartitionSorter } from "../outputs/partitions/sorter.js";
import type { ParquetOptions } from "../outputs/stage-parquet.js";
import { RejectFile, type Stager } from "../outputs/staging.js";
import type { Config, Output } from "../schema/config/config.js";
import { splitsRecords } from "../schema/config/partition-by.js";
import { countsOf } from "../schema/stored/counts.js";
import type { Pending, StagedPart } from "../schema/stored/log.js";
import type { Counts } from "../schema/stored/receipt.js";
import type { RecordSchema } from "../schema/stored/record-schema.js";
import type { Reject, StoredReject } from "../schema/stored/reject.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { PartRoom } from "./part-room.js";
import { RejectLimit } from "./reject-limit.js";
import { stagePartition } from "./stage-partition.js";

/** Staged files of records and of rejects. They get their keys from a commit policy. */
export interface StagedParts {
  parts: StagedPart[];
  rejects: StagedPart[];
}

/** All that a file, a stream's batch or a retry has staged. */
export interface StagedOutput extends StagedParts {
  counts: Counts;
  /** Of the records. Absent if some were staged by a version that kept no schema. */
  schema?: RecordSchema;
}

export interface PartOptions {
  stage: Stager;
  /** For output in partitions, whose blocks come through `withPartitions`. */
  store?: ObjectStore;
  /** With `partBytes`, a part ends when it is full. */
  output: Output;
  pins?: ParquetOptions["pins"];
  /** Adds lineage to the records. */
  stamper?: Stamper;
  maxRejects?: Config["max_rejects"];
  /**
   * Whether to stage nothing more after a flood of rejects, and only count the rest. The file then nearly always fails.
   * If it does not, `FloodWithinLimit` is thrown.
   */
  countsFloods?: boolean;
  /**
   * For one range of a file, whose limit is judged elsewhere. A flood then throws nothing, and sets `hasOnlyCounted`.
   * With `isFlooded`, other ranges have had one, and nothing is staged at all.
   */
  ofRange?: { isFlooded: boolean };
  /** Gives a reject its id. `index` counts the rejects before it. Without it, rejects are only counted. */
  toStored?(reject: Reject, index: number): StoredReject;
  /** Called at the start of each part. Returns a predicate that says whether a block is that part's last. */
  endOfPart?(): (block: Block) => boolean;
  /** For the resume points, and the number of threads. */
  readContext?: Pick<ReadContext, "addedByExplode" | "tuning">;
  /** Is checked after each block. */
  signal?: AbortSignal;
  /** Called with the number of records as they are written, and once for the records in the resumed parts. */
  onRecords?(count: number): void;
}

/** The source must be read again from its start, without `countsFloods`. */
export class FloodWithinLimit extends StartOver {
  constructor() {
    super(undefined);
  }
}

/** The records of a block that no part holds yet. */
interface Unwritten {
  lines: Buffer;
  count: number;
  partitions?: string[];
}

/** Cuts blocks into staged parts at record ends. Files, streams and retries all write their records through it. */
export class PartWriter implements StagedParts {
  readonly parts: StagedPart[];
  readonly rejects: StagedPart[];
  readonly limit: RejectLimit;
  /** Where a reader resumes after the parts written so far. */
  resumePoint: Pending["resume"];
  /** How many of the source's records the parts so far stand for. */
  covered: number;
  /** Whether records were counted in `limit`, and not staged. */
  hasOnlyCounted = false;
  private readonly blocks: AsyncIterator<Block>;
  /** How many records and rejects to skip: the reader will yield them again, but the resumed parts hold them. */
  private readonly toPass: { records: number; rejects: number };
  private readonly observer?: SchemaObserver;
  private unwritten?: Unwritten;
  /** Those of the lines that `linesOfPart` has yielded last. */
  private partitionsTaken?: string[];
  private isAtEnd = false;
  /** For output in partitions. Until the last block, `parts` are then its spills. */
  private readonly sorter?: PartitionSorter;

  /** `blocks` starts at the resume token `bookmark`. With `resumed`, that is the token of its resume point. */
  constructor(
    blocks: AsyncIterable<Block>,
    private readonly options: PartOptions,
    { bookmark, resumed }: { bookmark?: unknown; resumed?: Pending } = {},
  ) {
    this.blocks = blocks[Symbol.asyncIterator]();
    this.parts = [...(resumed?.parts ?? [])];
    this.rejects = [...(resumed?.rejects ?? [])];
    this.limit = new RejectLimit(options.maxRejects, resumed);
    if (resumed?.schema ?? this.parts.length === 0)
      this.observer = new SchemaObserver(resumed?.schema, options.stamper !== undefined);
    this.covered = resumed?.read ?? 0;
    this.toPass = { records: resumed?.resume.records ?? 0, rejects: resumed?.resume.rejects ?? 0 };
    this.resumePoint = this.resumePointAt(bookmark);
    if (splitsRecords(options.output.partitionBy)) this.sorter = new PartitionSorter(options.store!, options.stage);
    options.onRecords?.(this.limit.written);
  }

  /** Covers every block that has been begun, and the resumed parts. */
  get schema(): RecordSchema | undefined {
    return this.observer?.schema;
  }

  private get parquet(): ParquetOptions {
    const { observer, options } = this;
    return {
      schema: observer && (() => observer.schema),
      pins: options.pins,
      threads: options.readContext?.tuning.threads,
    };
  }

  /** Writes all blocks. `onPart` is awaited after each part but the last. A part with no records has no file. */
  async write(onPart?: (staged: StagedParts) => Promise<void>): Promise<void> {
    try {
      await this.sorter?.resume(this.parts);
      for (;;) {
        const staged = await this.stagePart();
        this.parts.push(...staged.parts);
        this.rejects.push(...staged.rejects);
        if (this.isAtEnd) return await this.stagePartitions(staged.parts);
        await onPart?.(staged);
      }
    } finally {
      await this.blocks.return?.();
    }
  }

  /** Takes the counts that the reader and `explode` have kept themselves. */
  result({ decoded, addedByExplode }: Pick<ReadContext, "decoded" | "addedByExplode">): StagedOutput {
    const { parts, rejects, limit } = this;
    const read = decoded + addedByExplode;
    return { parts, rejects, schema: this.schema, counts: countsOf(parts, rejects, { read, skipped: limit.skipped }) };
  }

  private async stagePart(): Promise<StagedParts> {
    const { stage, output } = this.options;
    const rejectFile = new RejectFile(stage);
    const lines = this.linesOfPart(rejectFile);
    try {
      if (this.sorter) return await this.sortPart(this.sorter, lines, rejectFile);
      const first = await lines.next();
      const part = first.done
        ? undefined
        : await stageLines(stage, startingWith(first.value, lines), output, this.parquet);
      const rejects = await rejectFile.end();
      if (part && output.partBytes) part.covers = this.coverRecordsSoFar();
      return { parts: part ? [part] : [], rejects: rejects ? [rejects] : [] };
    } finally {
      await rejectFile.abandon();
    }
  }

  /** Takes a part's lines into the sorter. A part that is not the last is spilled whole, so that a run can resume from it. */
  private async sortPart(
    sorter: PartitionSorter,
    lines: AsyncIterable<Buffer>,
    rejectFile: RejectFile,
  ): Promise<StagedParts> {
    const parts: StagedPart[] = [];
    const spill = async (): Promise<StagedPart> => ({
      ...(await sorter.spill()),
      sequences: this.options.stamper?.sequences,
    });
    for await (const some of lines) {
      sorter.add(some, this.partitionsTaken!);
      if (sorter.isFull) parts.push(await spill());
    }
    if (!this.isAtEnd && !sorter.isEmpty) parts.push(await spill());
    this.coverRecordsSoFar();
    const rejects = await rejectFile.end();
    return { parts, rejects: rejects ? [rejects] : [] };
  }

  /** Puts each partition's files in the place of the spills. No log entry names the `lastSpills`, so they can go at once. */
  private async stagePartitions(lastSpills: StagedPart[]): Promise<void> {
    const { stage, store, output, signal } = this.options;
    if (!this.sorter) return;
    const parts = await this.sorter.drain((partition, lines) => {
      signal?.throwIfAborted();
      return stagePartition(stage, partition, lines, output, this.parquet);
    });
    this.parts.length = 0;
    for (const part of parts.flat()) this.parts.push(part);
    for (const spill of lastSpills) await store!.removeStaged(spill);
  }

  private coverRecordsSoFar(): StagedPart["covers"] {
    const { written, rejected, skipped } = this.limit;
    const start = this.covered;
    this.covered = written + rejected + skipped;
    return { start, end: this.covered };
  }

  private async *linesOfPart(rejectFile: RejectFile): AsyncGenerator<Buffer, void> {
    const { output, stamper } = this.options;
    const isLastBlock = this.options.endOfPart?.();
    const room = new PartRoom(output, stamper?.bytesPerRecord);
    for (let isEnded = false; !isEnded;) {
      if (!this.unwritten) {
        const hasCaughtUp = this.toPass.records === 0 && this.toPass.rejects === 0;
        const isFlooded = this.limit.isFlooded || this.options.ofRange?.isFlooded;
        if (this.options.countsFloods && hasCaughtUp && isFlooded) await this.countTheRest();
        const next = await this.nextBlock();
        this.isAtEnd = next.done === true;
        if (next.done) return;
        this.unwritten = await this.openBlock(next.value, rejectFile);
        isEnded = isLastBlock?.(next.value) ?? false;
      }
      const { lines, count, partitions } = this.unwritten;
      const taken = await room.take(lines, count);
      this.unwritten =
        taken.count < count
          ? { lines: lines.subarray(taken.end), count: count - taken.count, partitions: partitions?.slice(taken.count) }
          : undefined;
      this.partitionsTaken = partitions?.slice(0, taken.count);
      if (this.unwritten) isEnded = true;
      if (taken.count === 0) continue;

      this.limit.written += taken.count;
      this.advanceResumePoint(taken.count, 0);
      this.options.onRecords?.(taken.count);
      const records = lines.subarray(0, taken.end);
      yield stamper?.stamp(records, taken.count) ?? records;
    }
  }

  private async nextBlock(): Promise<IteratorResult<Block, unknown>> {
    const next = await this.blocks.next();
    this.options.signal?.throwIfAborted();
    return next;
  }

  private async countTheRest(): Promise<void> {
    const { limit, options } = this;
    for (let next = await this.nextBlock(); !next.done; next = await this.nextBlock()) {
      const { count, rejects, skipped = 0 } = next.value;
      limit.add(count, rejects);
      limit.skipped += skipped;
      options.onRecords?.(count);
    }
    this.hasOnlyCounted = true;
    if (options.ofRange) return;
    limit.end();
    throw new FloodWithinLimit();
  }

  /** Writes a block's rejects and returns its records, skipping any that the resumed parts already hold. */
  private async openBlock(block: Block, rejectFile: RejectFile): Promise<Unwritten> {
    const { limit, toPass, options } = this;
    if (block.bookmark !== undefined && toPass.records === 0 && toPass.rejects === 0)
      this.resumePoint = this.resumePointAt(block.bookmark);
    limit.skipped += block.skipped ?? 0;
    this.observer?.observe(block.lines);

    const passed = leadingLines(block.lines, (records) => records <= toPass.records);
    const rejects = block.rejects.slice(toPass.rejects);
    toPass.records -= passed.count;
    toPass.rejects -= block.rejects.length - rejects.length;
    if (options.toStored)
      await rejectFile.add(rejects.map((reject, i) => options.toStored!(reject, limit.rejected + i)));
    limit.add(0, rejects);
    this.advanceResumePoint(passed.count, block.rejects.length);
    return {
      lines: block.lines.subarray(passed.end),
      count: block.count - passed.count,
      partitions: block.partitions?.slice(passed.count),
    };
  }

  private resumePointAt(bookmark: unknown): Pending["resume"] {
    const added = this.options.readContext?.addedByExplode;
    return { bookmark, records: 0, rejects: 0, skipped: this.limit.skipped, ...(added && { added }) };
  }

  private advanceResumePoint(records: number, rejects: number): void {
    const point = this.resumePoint;
    this.resumePoint = { ...point, records: point.records + records, rejects: point.rejects + rejects };
  }
}

async function* startingWith(first: Buffer, rest: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  yield first;
  yield* rest;
}
