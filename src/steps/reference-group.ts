import { LF } from "../formats/ascii.js";
import { MAX_BLOCK_REJECTS } from "../formats/blocks/text-job.js";
import { firstKeysOf } from "../formats/json/cursor.js";
import { withNormalKeys } from "../formats/json/normal-keys.js";
import { RepeatedKey } from "../formats/json/tree.js";
import { type Block, RecordError } from "../formats/read-context.js";
import { LIMITS } from "../lib/limits.js";
import type { Reject } from "../schema/stored/reject.js";
import { OutputBuffer } from "../workers/output-buffer.js";
import { BlockSlicer, inSourceOrder } from "./block-slices.js";
import { bytesOf, recordAt, type RecordJson, writeLine } from "./record-json.js";
import { SKIPPED, type Stage, type StageTraits, type StepResult } from "./step.js";

/** What the steps have seen of one source file or batch, for their notices. */
export interface Seen {
  readonly lastChanging?: StageTraits;
  /** Whether a record has come out of `lastChanging`. */
  hasPassed: boolean;
  /** The keys at the top of the first records. */
  readonly present: Set<string>;
}

export const MAX_KEYS_SAMPLED = 200;

/** Steps that follow each other, in their reference forms. */
export class ReferenceGroup {
  private readonly output = new OutputBuffer();

  constructor(
    readonly stages: Stage[],
    private readonly seen: Seen,
  ) {}

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const slicer = new BlockSlicer(block);
    while (slicer.rest.count > 0) {
      const size = Math.min(MAX_BLOCK_REJECTS, ...this.stages.map((stage) => stage.sliceSize?.() ?? Infinity));
      const { lines } = slicer.rest;
      const records: RecordJson[] = [];
      let start = 0;
      while (start < lines.length && records.length < size) {
        const end = lines.indexOf(LF, start);
        records.push(recordAt(lines, start, end));
        start = end + 1;
      }
      yield await this.applyToSlice(slicer.take(records.length, start), records);
    }
  }

  async resultsOf(records: RecordJson[], isTombstone: (index: number) => boolean): Promise<StepResult[]> {
    const results: StepResult[] = [...records];
    /** The indexes of the records that no step has rejected or skipped. */
    let going = records.flatMap((_, i) => (isTombstone(i) ? [] : i));
    async function advance(apply: (given: RecordJson[]) => StepResult[] | Promise<StepResult[]>): Promise<void> {
      const made = await apply(going.map((i) => results[i] as RecordJson));
      for (const [n, i] of going.entries()) results[i] = made[n]!;
      going = going.filter((i) => results[i] !== SKIPPED && !(results[i] instanceof RecordError));
    }
    for (const [n, stage] of this.stages.entries()) {
      if (stage.takes === "normal" && this.stages[n - 1]?.takes !== "normal")
        await advance((given) => given.map((record) => this.normalOf(record)));
      await advance((given) => (stage.takes === "text" ? stage.apply(given) : stage.apply(given.map(bytesOf))));
      if (going.length > 0) this.notePassed(stage);
    }
    return results;
  }

  notePassed(stage: Stage): void {
    this.seen.hasPassed ||= stage === this.seen.lastChanging;
  }

  notePresent(keys: Iterable<string>): void {
    const { present } = this.seen;
    if (present.size < MAX_KEYS_SAMPLED) for (const key of keys) present.add(key);
  }

  private async applyToSlice(slice: Block, records: RecordJson[]): Promise<Block> {
    const { output } = this;
    const tombstones = new Set(slice.tombstones);
    const results = await this.resultsOf(records, (i) => tombstones.has(i));
    const kept: number[] = [];
    const rejects: Reject[] = [];
    let skipped = slice.skipped ?? 0;
    output.length = 0;
    for (const [i, result] of results.entries()) {
      if (result instanceof RecordError) {
        rejects.push({ ...slice.origin(i), reason: result.reason, retryable: true });
      } else if (result === SKIPPED) {
        skipped++;
      } else {
        writeLine(result, output);
        kept.push(i);
      }
    }
    return {
      lines: output.contents(),
      count: kept.length,
      skipped,
      rejects: inSourceOrder([...slice.rejects, ...rejects]),
      tombstones: kept.flatMap((index, i) => (tombstones.has(index) ? i : [])),
      bookmark: slice.bookmark,
      origin: (index) => slice.origin(kept[index]!),
    };
  }

  private normalOf(record: RecordJson): Buffer | RecordError {
    let normal: Buffer;
    try {
      normal = withNormalKeys(bytesOf(record));
    } catch (error) {
      if (error instanceof RepeatedKey) return new RecordError(error.message);
      throw error;
    }
    if (this.seen.present.size < MAX_KEYS_SAMPLED) this.notePresent(firstKeysOf(normal, LIMITS.columns));
    return normal;
  }
}
