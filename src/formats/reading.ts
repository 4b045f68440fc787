import { Readable } from "node:stream";
import type { ReadOptions } from "../schema/file-source.js";
import type { Assumption, CsvTable, Learned } from "../schema/learned.js";
import { LIMITS, MIB } from "../schema/limits.js";
import { HarvesterError } from "../schema/problem.js";
import type { Origin, Reject } from "../schema/reject.js";

/** Bytes that can be read more than once, whole or by range. */
export interface Input {
  name: string;
  size: number;
  bytes(start?: number, end?: number): AsyncIterable<Buffer>;
}

/** Some records, as JSON Lines, and the rejects that stood among them. */
export interface Block {
  /** Its memory may be used again once the next block is asked for. */
  lines: Buffer;
  count: number;
  rejects: Reject[];
  /** How many records `filter` has left out. */
  skipped?: number;
  /** The records that only mark a deletion, by index. No step applies to them. */
  tombstones?: number[];
  /** Plain data with which a reader gives this block again, and those after it. */
  bookmark?: unknown;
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

/** The blocks so far are void. Reading again from this bookmark gives the right ones. */
export class StartOver extends Error {
  constructor(readonly bookmark: unknown) {
    super("the reader must start over");
  }
}

/** What a reader is given, and where it leaves what it finds out. */
export interface Reading {
  readonly options: ReadOptions;
  readonly fields?: string[];
  readonly notify: Notify;
  readonly tuning: Tuning;
  /** Whether a step may reject records. */
  readonly keepsOrigins: boolean;
  /** Whether the caller can take back the blocks it was given, and so handle `StartOver`. */
  readonly mayStartOver: boolean;
  readonly bookmark?: unknown;
  /** Absent for replies and messages. */
  readonly fileName?: string;
  /** What the last conversion of these same bytes assumed. */
  readonly assumedBefore?: Assumption[];
  /**
   * How many records the reader has decoded from the source's start, the bad ones included. It is the receipt's `read`.
   * It does not travel with the blocks, so a block that is lost on its way leaves the counts out of balance.
   */
  decoded: number;
  /** Set by a reader that has applied `fields`, or `options.columns`, itself. */
  fieldsApplied?: boolean;
  pinsApplied?: boolean;
  /** A reader replaces this and never changes it in place, so a failed file teaches nothing. */
  learned: Learned;
  table?: CsvTable;
  /** What a CSV file's own values did not decide. */
  assumptions?: Assumption[];
  /** The columns that the file's `key=value` folders supply. `fields` and `options.columns` may name them. */
  partitionKeys?: string[];
  /** For each step, the paths that no record so far has had. A resumed reading starts with its predecessor's. */
  unmatched?: string[][];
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
    [this.lines, this.origins, this.rejects, this.length] = [[], [], [], 0];
    const text = lines.length > 0 ? `${lines.join("\n")}\n` : "";
    return { lines: Buffer.from(text), count: lines.length, rejects, origin: (index) => origins[index]!() };
  }
}

/** A value that cannot be what it must be. Its record is rejected and the file goes on. */
export class Unfit {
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
  return new HarvesterError("FILE_TRUNCATED", `the file is cut short: ${detail}`, "Upload the whole file again.");
}

export function inputOf(name: string, bytes: Buffer): Input {
  return { name, size: bytes.length, bytes: (start, end) => Readable.from([bytes.subarray(start, end)]) };
}
