import { type Block, RecordError } from "../formats/read-context.js";
import type { Reject } from "../schema/stored/reject.js";
import { OutputBuffer } from "../workers/output-buffer.js";
import { BlockSlicer, inSourceOrder } from "./block-slices.js";
import { doneByThread, type GroupRun } from "./compiled/chain.js";
import { KEPT } from "./compiled/compiled-step.js";
import type { StepSetup } from "./compiled/compilers.js";
import { Exploder, type ExplodeSetup } from "./compiled/explode.js";
import { Program, type ProgramResult } from "./compiled/program.js";
import { recordAt, writeLine } from "./record-json.js";
import type { ReferenceGroup } from "./reference-group.js";
import { SKIPPED } from "./step.js";

const FEW_REJECTS = 1000;

/** A run's programs on its own thread. Each is compiled when it is first needed, and serves all files or batches. */
export class Programs {
  private readonly byKinds = new Map<string, Program>();
  private compiledExplode?: Exploder;

  get(setups: StepSetup[]): Program {
    const kinds = setups.map(({ kind }) => kind).join();
    if (!this.byKinds.has(kinds)) this.byKinds.set(kinds, new Program(setups));
    return this.byKinds.get(kinds)!;
  }

  exploder(setup: ExplodeSetup): Exploder {
    return (this.compiledExplode ??= new Exploder(setup));
  }
}

/** Steps that follow each other, in their compiled forms. The records that those defer go to the reference forms. */
export class CompiledGroup {
  private readonly output = new OutputBuffer();
  private readonly merged = new OutputBuffer();
  private records = 0;
  private rejected = 0;

  constructor(
    readonly setups: StepSetup[],
    private readonly programs: Programs,
    private readonly reference: ReferenceGroup,
  ) {}

  /** Whether the steps have rejected more of the records so far than `max_rejects` allows by default. */
  get rejectsMany(): boolean {
    return this.rejected > Math.max(FEW_REJECTS, this.records / 10);
  }

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const slicer = new BlockSlicer(block);
    while (slicer.rest.count > 0) {
      const run = this.runProgram(slicer.rest);
      yield await this.complete(slicer.take(run.result.verdicts.length, run.result.consumed), run);
    }
  }

  /** Merges the program's output, `lines`, with what the reference forms make of the deferred records. */
  private async complete(block: Block, { lines, result, stepped }: GroupRun<ProgramResult>): Promise<Block> {
    const { verdicts } = result;
    const tombstones = new Set(block.tombstones);
    this.noteFindings(result);

    const { deferred } = result;
    const texts = deferred.map(({ start, end }) => recordAt(block.lines, start, end));
    const isTombstone = (i: number): boolean => tombstones.has(deferred[i]!.index);
    const results = texts.length > 0 ? await this.reference.resultsOf(texts, isTombstone) : [];

    const { merged } = this;
    merged.length = 0;
    let copiedTo = 0;
    let count = result.kept;
    let skipped = (block.skipped ?? 0) + result.leftOut;
    const rejects: Reject[] = [];
    for (const [i, { index, outputAt }] of deferred.entries()) {
      const stepResult = results[i]!;
      if (stepResult instanceof RecordError) {
        rejects.push({ ...block.origin(index), reason: stepResult.reason, retryable: true });
      } else if (stepResult === SKIPPED) {
        skipped++;
      } else {
        merged.append(lines, copiedTo, outputAt);
        writeLine(stepResult, merged);
        copiedTo = outputAt;
        verdicts[index] = KEPT;
        count++;
      }
    }
    this.records += block.count;
    this.rejected += rejects.length;
    if (merged.length > 0) merged.append(lines, copiedTo, lines.length);

    let inputIndexes: number[] | undefined;
    const keptIndexes = (): number[] => (inputIndexes ??= [...verdicts.keys()].filter((i) => verdicts[i] === KEPT));
    return {
      lines: merged.length > 0 ? merged.contents() : lines,
      stepped,
      count,
      skipped,
      rejects: inSourceOrder([...block.rejects, ...rejects]),
      tombstones:
        tombstones.size > 0 ? keptIndexes().flatMap((index, i) => (tombstones.has(index) ? i : [])) : undefined,
      bookmark: block.bookmark,
      origin: (index) => block.origin(keptIndexes()[index]!),
    };
  }

  private runProgram(block: Omit<Block, "origin">): GroupRun<ProgramResult> {
    const done = doneByThread<ProgramResult>(block);
    if (done) return done;
    this.output.length = 0;
    const result = this.programs.get(this.setups).run(block, this.output);
    return { lines: this.output.contents(), result };
  }

  private noteFindings({ findings, kept }: ProgramResult): void {
    const { reference } = this;
    for (const [i, stage] of reference.stages.entries()) {
      stage.noteFound?.(findings[i]?.found ?? []);
      reference.notePresent(findings[i]?.present ?? []);
      if (kept > 0) reference.notePassed(stage);
    }
  }
}
