import { schemaByKernel } from "../../formats/record-schema/kernel.js";
import { type FoundSchema, noteSchemaOf } from "../../formats/record-schema/known.js";
import { MIB } from "../../lib/limits.js";
import type { Stepped } from "../../workers/converter.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import type { StepSetup } from "./compilers.js";
import { Exploder, type ExplodeSetup, tombstonesAfter } from "./explode.js";
import { type Lines, Program } from "./program.js";

/** The setups of a group of steps: those that are fused into one program, or that of `explode`. */
export type GroupSetup = StepSetup[] | ExplodeSetup;

/** What one group has made of a block. The groups' records follow each other in the chain's output. */
interface GroupOutput {
  length: number;
  result: unknown;
  /** Of the last group's records. */
  schema?: FoundSchema;
}

/** Bounds a block's memory. The parents past this much output are left to the run's own thread. */
const MAX_EXPLODED_BYTES = 16 * MIB;

/** The compiled groups that a thread applies to a block, each to the output of the one before. */
export class Chain {
  private readonly groups: (Program | Exploder)[];

  constructor(setups: GroupSetup[]) {
    this.groups = setups.map((setup) => (Array.isArray(setup) ? new Program(setup) : new Exploder(setup)));
  }

  run(block: Lines, output: OutputBuffer): GroupOutput[] {
    let input = block;
    return this.groups.map((group) => {
      const start = output.length;
      const { result, count, tombstones } = runGroup(group, input, output);
      input = { lines: output.contents().subarray(start), count, tombstones };
      const schema = group === this.groups.at(-1) ? schemaByKernel(input.lines) : undefined;
      return { length: input.lines.length, result, schema };
    });
  }
}

/** A program defers every tombstone, so its output has none. */
function runGroup(
  group: Program | Exploder,
  input: Lines,
  output: OutputBuffer,
): Omit<Lines, "lines"> & { result: unknown } {
  if (group instanceof Program) {
    const result = group.run(input, output);
    return { result, count: result.kept };
  }
  const result = group.run(input, output, MAX_EXPLODED_BYTES);
  return { result, count: result.totals.at(-1) ?? 0, tombstones: tombstonesAfter(result, input.tombstones) };
}

/** A group's output, and what a thread's later groups have made of that. */
export interface GroupRun<Result> {
  lines: Buffer;
  result: Result;
  stepped?: Stepped;
}

/** The next group's share of a thread's work. Undefined if no thread has worked on these very lines. */
export function doneByThread<Result>(block: { lines: Buffer; stepped?: Stepped }): GroupRun<Result> | undefined {
  const { stepped } = block;
  if (stepped?.input !== block.lines) return undefined;
  const [first, ...later] = stepped.result as GroupOutput[];
  const lines = stepped.lines.subarray(0, first!.length);
  noteSchemaOf(lines, first!.schema);
  const rest = { input: lines, lines: stepped.lines.subarray(lines.length), result: later };
  return { lines, result: first!.result as Result, stepped: later.length > 0 ? rest : undefined };
}
