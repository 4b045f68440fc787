import { LF, lineFinder } from "../formats/ascii.js";
import { JsonCursor } from "../formats/json/cursor.js";
import type { Explosion } from "../formats/json/exploder.js";
import { type Block, BlockBuilder, type ReadContext, RecordError } from "../formats/read-context.js";
import { MIB } from "../lib/limits.js";
import type { Origin, Position } from "../schema/stored/reject.js";
import { OutputBuffer } from "../workers/output-buffer.js";
import { BlockSlicer, comesBefore } from "./block-slices.js";
import type { Programs } from "./compiled-group.js";
import { doneByThread, type GroupRun } from "./compiled/chain.js";
import { type ExplodeResult, tombstonesAfter } from "./compiled/explode.js";
import type { Seen } from "./reference-group.js";
import type { ExplodeStage } from "./step.js";

/** A block that is made on the run's own thread ends after about this much. */
const BLOCK_BYTES = MIB;
/** Up to this length, a loop copies bytes sooner than a call does. */
const SHORT_ELEMENT = 128;
const LINE_END = Buffer.from("\n");

/** Turns blocks of parents into blocks of exploded records. A parent that the compiled form defers may give many blocks. */
export class ExplodeGroup {
  private readonly output = new OutputBuffer();
  /** How many records it has given. */
  private given = 0;

  constructor(
    readonly stage: ExplodeStage,
    private readonly programs: Programs,
    private readonly seen: Seen,
    private readonly readContext: ReadContext,
  ) {}

  *apply(block: Block): Generator<Block, void, undefined> {
    const slicer = new BlockSlicer(block);
    while (slicer.rest.count > 0) {
      if (this.readContext.tuning.fastPath && this.stage.isCompiled) {
        const run = this.runCompiled(slicer.rest);
        const { totals, consumed, defersNext } = run.result;
        if (totals.length > 0) yield* this.compiledBlock(slicer.take(totals.length, consumed), run);
        if (!defersNext) continue;
      }
      yield* this.referenceBlocks(slicer.take(1, slicer.rest.lines.indexOf(LF) + 1));
    }
  }

  private runCompiled(parents: Omit<Block, "origin">): GroupRun<ExplodeResult> {
    const done = doneByThread<ExplodeResult>(parents);
    if (done) return done;
    this.output.length = 0;
    const result = this.programs.exploder(this.stage.setup).run(parents, this.output, BLOCK_BYTES);
    return { lines: this.output.contents(), result };
  }

  private *compiledBlock(
    parents: Block,
    { lines, result, stepped }: GroupRun<ExplodeResult>,
  ): Generator<Block, void, void> {
    const { totals, findings } = result;
    const count = totals.at(-1)!;
    this.stage.noteFindings(findings, parents.lines);
    const originOf = originFinder(parents);
    const origin = this.originsOf(lines, count, (index) => {
      const parent = firstAbove(totals, index);
      return elementPosition(originOf(parent), index - (totals[parent - 1] ?? 0));
    });
    yield { ...parents, lines, count, stepped, origin, tombstones: tombstonesAfter(result, parents.tombstones) };
    this.readContext.addedByExplode += count - parents.count;
  }

  /** `slice` holds one parent. Its resume token goes with the first block, and its rejects keep their places. */
  private *referenceBlocks(slice: Block): Generator<Block, void, void> {
    if (slice.tombstones?.length) {
      const originOf = originFinder(slice);
      return yield { ...slice, origin: this.originsOf(slice.lines, 1, () => elementPosition(originOf(0), 0)) };
    }
    const source = slice.origin(0);
    const before = slice.rejects.filter((reject) => comesBefore(reject, source));
    const after = slice.rejects.filter((reject) => !comesBefore(reject, source));
    const empty = new BlockBuilder().take();
    yield { ...empty, rejects: before, skipped: slice.skipped, bookmark: slice.bookmark };

    const explosion = this.stage.explode(slice.lines.subarray(0, -1));
    if (explosion instanceof RecordError) {
      after.unshift({ ...source, reason: explosion.reason, retryable: true });
    } else {
      yield* this.blocksOf(explosion, source);
      this.readContext.addedByExplode += explosion.count - 1;
    }
    if (after.length > 0) yield { ...empty, rejects: after };
  }

  private *blocksOf({ siblings }: Explosion, parent: Origin): Generator<Block, void, void> {
    const { output } = this;
    let taken = 0;
    let count = 0;
    const take = (): Block => {
      const first = taken;
      const lines = output.contents();
      const origin = this.originsOf(lines, count, (index) => elementPosition(parent, first + index));
      const block = { lines, count, rejects: [], origin };
      taken += count;
      count = 0;
      output.length = 0;
      return block;
    };
    output.length = 0;
    for (const { head, elements, tail } of siblings) {
      const ending = Buffer.concat([tail, LINE_END]);
      const cursor = new JsonCursor(elements);
      while (cursor.at < elements.length) {
        count += fillBlock(output, head, cursor, ending);
        if (output.length >= BLOCK_BYTES) yield take();
      }
    }
    if (count > 0) yield take();
  }

  /** Counts a block as given, and makes its `origin`. */
  private originsOf(lines: Buffer, count: number, positionOf: (index: number) => Position): (index: number) => Origin {
    const first = this.given;
    const lineAt = lineFinder(lines);
    this.given += count;
    this.seen.hasPassed ||= this.stage === this.seen.lastChanging;
    return (index) => ({ position: positionOf(index), raw: lineAt(index), sequence: first + index });
  }
}

/** Writes a record for each of the cursor's elements, until they end or the block is full. Returns how many. */
function fillBlock(output: OutputBuffer, head: Buffer, cursor: JsonCursor, ending: Buffer): number {
  const { json } = cursor;
  let count = 0;
  for (; cursor.at < json.length && output.length < BLOCK_BYTES; count++) {
    const start = cursor.at;
    cursor.skip();
    const end = cursor.at;
    // Past the comma.
    cursor.at++;
    output.reserve(head.length + end - start + ending.length);
    const { bytes } = output;
    bytes.set(head, output.length);
    let at = output.length + head.length;
    if (end - start > SHORT_ELEMENT) at += json.copy(bytes, at, start, end);
    else for (let from = start; from < end; from++) bytes[at++] = json[from]!;
    bytes.set(ending, at);
    output.length = at + ending.length;
  }
  return count;
}

function elementPosition({ position, firstElement = 1 }: Origin, index: number): Position {
  return { ...position, element: firstElement + index };
}

/** It remembers the last answer, since an origin holds the text of the whole parent. */
function originFinder(parents: Block): (index: number) => Origin {
  let last: { index: number; origin: Origin } | undefined;
  return (index) => {
    if (last?.index !== index) last = { index, origin: parents.origin(index) };
    return last.origin;
  };
}

function firstAbove(ascending: number[], value: number): number {
  let low = 0;
  let high = ascending.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ascending[middle]! > value) high = middle;
    else low = middle + 1;
  }
  return low;
}
