import { Readable } from "node:stream";
import { LIMITS, MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import type { ReadOptions } from "../schema/sources/read-options.js";
import type { Assumption, CsvTable, InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Origin, Reject } from "../schema/stored/reject.js";
import type { Stepped } from "../workers/converter.js";
import type { ConvertedRange, FileRange, RangeTasks } from "./ranges.js";

/** Bytes that can be read more than once, whole or by range. */
export interface Input {
  name: string;
  size: number;
  /** For a member of an archive: its share of the bytes that the archive may expand to, if it is packed itself. */
  expansionLimit?: number;
  bytes(start?: number, end?: number): AsyncIterable<Buffer>;
}

/** Some records, as JSON Lines, and the rejects that stood among them. */
export interface Block {
  /** This buffer may be reused once the next block is requested. */
  lines: Buffer;
  count: number;
  rejects: Reject[];
  /** How many records `filter` has left out. */
  skipped?: number;
  /** The records that only mark a deletion, by index. No step applies to them. */
  tombstones?: number[];
  /** For `output.partition_by`: each record's folders. They are found after the last step. */
  partitions?: string[];
  /** Set by a retry for records that `explode` has made. The steps up to it are not applied again. */
  isExploded?: boolean;
  /** A resume token: plain data from which a reader can yield this block again, and those after it. */
  bookmark?: unknown;
  /** What a thread has made of `lines` with `ReadContext.stepsForThreads`. */
  stepped?: Stepped;
  /** Where a record came from, under `keepsOrigins`. Only asked for when a step rejects it. */
  origin(index: number): Origin;
}

export type Notify = (code: string, message: string) => void;

/** How the work is spread. It never changes the records. */
export interface Tuning {
  threads: number;
  /** Smaller inputs are converted without threads, which take longer to start than they would save. */
  threadedBytes: number;
  blockBytes: number;
  fastPath: boolean;
}

export const DEFAULT_TUNING: Tuning = { threads: 0, threadedBytes: 16 * MIB, blockBytes: MIB, fastPath: true };

/**
 * Thrown by a reader to discard all its blocks so far. Reading again from the resume token `bookmark` gives the correct
 * ones.
 */
export class StartOver extends Error {
  constructor(readonly bookmark: unknown) {
    super("the reader must start over");
  }
}

/** The context of one read: the reader's settings, and the fields in which it reports what it found. */
export interface ReadContext {
  readonly options: ReadOptions;
  readonly fields?: string[];
  /** The pins that the source need not have a column for, since `transform` may give it. */
  readonly computedPins?: string[];
  readonly notify: Notify;
  readonly tuning: Tuning;
  /** Whether a step may reject records. */
  readonly keepsOrigins: boolean;
  /** Whether the caller can discard the blocks that it has received, and so can handle `StartOver`. */
  readonly mayStartOver: boolean;
  /** Whether the output needs the digits and dates in the records' schema, which a table's types do not tell. */
  readonly measuresValues?: boolean;
  readonly bookmark?: unknown;
  /**
   * Set for a task that converts only this part of the file. Its reader takes no bookmark, never throws `StartOver`,
   * counts `decoded` from the range's start, and leaves the file's inferred schema to whoever joins the ranges.
   */
  readonly range?: FileRange;
  /** Set by the reader at the end of `range`: where its records began and ended, and what they showed. Plain data. */
  rangeFindings?: unknown;
  /** Set to have `tasks` convert the file. The reader yields no blocks, and sets `converted` if the file can be split. */
  readonly split?: { tasks: RangeTasks; converted?: ConvertedRange[] };
  /** Absent for replies and messages. */
  readonly fileName?: string;
  /** What the last conversion of these same bytes assumed. */
  readonly assumedBefore?: Assumption[];
  /**
   * How many records the reader has decoded from the source's start, the bad ones included.
   * It does not travel with the blocks, so a block that is lost on its way leaves the counts out of balance.
   */
  decoded: number;
  /**
   * How many more records than parents `explode` has given. With `decoded`, it makes the receipt's `read`, and it too
   * does not travel with the blocks. A parent is added once its last block has been taken.
   */
  addedByExplode: number;
  /** Set for a pipeline with erased values: how many records and rejects were skipped for holding one. */
  erased?: number;
  /** The paths of `explode`, at which a single element and a list give the same records. */
  readonly explodes?: string[];
  /** Set by those who wrap the steps. It sees the source's records, or with `explode` those that it makes of them. */
  screen?: (records: AsyncIterable<Block>) => AsyncIterable<Block>;
  /**
   * Set by the steps when they reject many of the records. Those may be written under types that will not hold, and
   * rejects are slow, so a reader that can start over should learn the final types before it yields more.
   */
  doubtsTypes?: boolean;
  /** Set by the steps: columns that a reader which applies `fields` itself must keep too, if the file has them. */
  extraFields?: string[];
  /** Set by a reader that has applied `fields`, or `options.columns`, itself. */
  fieldsApplied?: boolean;
  pinsApplied?: boolean;
  /**
   * The inferred schema. A reader replaces this object and never mutates it, so a failed file leaves the pipeline's
   * schema unchanged.
   */
  inferred: InferredSchema;
  table?: CsvTable;
  /** What had to be assumed about a CSV file's columns, because its own values did not decide it. */
  assumptions?: Assumption[];
  /** The columns that the file's `key=value` folders supply. `fields` and `options.columns` may name them. */
  partitionKeys?: string[];
  /**
   * For each step, the paths that no record so far has had. A resumed read starts with those of the interrupted one.
   */
  unmatched?: string[][];
  /**
   * Set by the steps. It gives the plain data with which a reader's threads can apply the first steps right after
   * decoding. A reader passes its own context, and asks only after it has set `fieldsApplied` and `pinsApplied`.
   */
  stepsForThreads?: (asker: ReadContext) => unknown[] | undefined;
}

/** Gathers records as text into blocks. */
export class BlockBuilder {
  private lines: string[] = [];
  private origins: (() => Origin)[] = [];
  private rejects: Reject[] = [];
  private length = 0;

  get isFull(): boolean {
    return this.length >= MIB / 4;
  }

  add(json: string, origin: () => Origin): void {
    this.lines.push(json);
    this.origins.push(origin);
    this.length += json.length + 1;
  }

  reject(origin: Origin, reason: string, retryable = true): void {
    this.rejects.push({ ...origin, reason, retryable });
    this.length += origin.raw.length + reason.length;
  }

  take(): Block {
    const { lines, origins, rejects } = this;
    this.lines = [];
    this.origins = [];
    this.rejects = [];
    this.length = 0;
    const text = lines.length > 0 ? `${lines.join("\n")}\n` : "";
    return { lines: Buffer.from(text), count: lines.length, rejects, origin: (index) => origins[index]!() };
  }
}

/** An error in one record, such as a value of the wrong type. The record is rejected and the file continues. */
export class RecordError {
  constructor(readonly reason: string) {}
}

export function recordTooLarge(where: string, hint: string): HarvesterError {
  const message = `the record ${where} is larger than the limit of ${LIMITS.recordBytes / MIB} MiB`;
  return new HarvesterError("RECORD_TOO_LARGE", message, hint);
}

export function nestedTooDeep(where: string): HarvesterError {
  const message = `the data ${where} is nested deeper than the limit of ${LIMITS.nesting} levels`;
  return new HarvesterError("NESTING_TOO_DEEP", message, 'Flatten it, or store the file with the format "other".');
}

export function tooManyColumns(): HarvesterError {
  const message = `it has more columns than the limit of ${LIMITS.columns}`;
  return new HarvesterError("TOO_MANY_COLUMNS", message, "Split the table, or export it with one value a row.");
}

export function truncated(detail: string): HarvesterError {
  return new HarvesterError("FILE_TRUNCATED", `the file is cut short: ${detail}`, "Deliver the whole file again.");
}

export function inputOf(name: string, bytes: Buffer): Input {
  return { name, size: bytes.length, bytes: (start, end) => Readable.from([bytes.subarray(start, end)]) };
}
