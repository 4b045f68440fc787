import { LF } from "../../formats/ascii.js";
import { MAX_BLOCK_REJECTS } from "../../formats/blocks/text-job.js";
import * as layout from "../../formats/json/index-layout.js";
import { LazyRecord } from "../../formats/json/lazy-record.js";
import { MIB } from "../../lib/limits.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import {
  type CompiledStep,
  DEFER,
  DEFERRED,
  type Findings,
  KEPT,
  LEFT_OUT,
  REWRITTEN,
  type Verdict,
} from "./compiled-step.js";
import { compileStep, type StepSetup } from "./compilers.js";
import { StepOutput } from "./step-output.js";

const { INPUT, MAX_INPUT_BYTES, OUTPUT } = layout;

/** Lines are taken in pieces that stay in the processor's cache. */
export const PIECE_BYTES = 32 * 1024;
/** Once a block's output is this large, its other records are deferred, so that the reference's limits apply. */
const MAX_OUTPUT_BYTES = 64 * MIB;
/** A run stops after about this many records, since some memory is needed for each. */
const MAX_RECORDS = 512 * 1024;

/** Records as JSON Lines, as in a block. */
export interface Lines {
  lines: Buffer;
  count: number;
  tombstones?: number[];
}

/** A deferred record: its index and place in the input, and where it belongs in the output. */
export interface DeferredRecord {
  index: number;
  start: number;
  end: number;
  outputAt: number;
}

export interface ProgramResult {
  /** How many bytes of the input the run has taken. */
  consumed: number;
  /** For each record that it has taken: `KEPT`, changed or not, `LEFT_OUT` or `DEFERRED`. */
  verdicts: Uint8Array;
  kept: number;
  leftOut: number;
  deferred: DeferredRecord[];
  /** For each step. */
  findings: (Findings | undefined)[];
}

/** Compiled steps, fused: each record goes through all of them before the next is read. It keeps nothing between blocks. */
export class Program {
  private readonly record = new LazyRecord();
  private readonly out = new StepOutput(this.record);
  private readonly steps: CompiledStep[];
  /** Where the LF of the record in hand is. */
  private lineEnd = 0;
  /** How much the output held before this run. */
  private outputStart = 0;

  constructor(setups: StepSetup[]) {
    const workspace = { record: this.record, out: this.out };
    this.steps = setups.map((setup) => compileStep(setup, workspace));
  }

  /** Appends the records that pass to `output`. It stops early once it has taken or deferred many records. */
  run({ lines, count, tombstones }: Lines, output: OutputBuffer): ProgramResult {
    const verdicts = new Uint8Array(Math.min(count, MAX_RECORDS + PIECE_BYTES));
    const result: ProgramResult = { consumed: 0, verdicts, kept: 0, leftOut: 0, deferred: [], findings: [] };
    const tombstoneSet = tombstones?.length ? new Set(tombstones) : undefined;
    this.outputStart = output.length;
    let start = 0;
    while (start < lines.length && result.deferred.length < MAX_BLOCK_REJECTS && takenBy(result) < MAX_RECORDS) {
      const end = endOfPiece(lines, start);
      if (end - start <= MAX_INPUT_BYTES && output.length - this.outputStart < MAX_OUTPUT_BYTES) {
        this.record.load(lines.subarray(start, end));
        this.runPiece(start, end - start, result, output, tombstoneSet);
        start = end;
      } else {
        const lineEnd = lines.indexOf(LF, start);
        defer(result, start, lineEnd, output.length - this.outputStart);
        start = lineEnd + 1;
      }
    }
    result.consumed = start;
    result.verdicts = verdicts.subarray(0, takenBy(result));
    result.findings = this.steps.map((step) => step.takeFindings?.());
    return result;
  }

  private runPiece(
    offset: number,
    length: number,
    result: ProgramResult,
    output: OutputBuffer,
    tombstones?: Set<number>,
  ): void {
    const { out } = this;
    out.at = OUTPUT;
    for (let start = INPUT; start < INPUT + length; start = this.lineEnd + 1) {
      const index = takenBy(result);
      const verdict = this.runRecord(start, tombstones?.has(index) ?? false);
      if (verdict === KEPT) {
        result.kept++;
      } else if (verdict === LEFT_OUT) {
        result.verdicts[index] = LEFT_OUT;
        result.leftOut++;
      } else {
        const outputAt = output.length - this.outputStart + out.at - OUTPUT;
        defer(result, offset + start - INPUT, offset + this.lineEnd - INPUT, outputAt);
      }
      if (out.at - OUTPUT > 4 * PIECE_BYTES) this.flush(output);
    }
    this.flush(output);
  }

  /** Takes a record through the steps, and writes it if it passes. Sets `lineEnd`. */
  private runRecord(start: number, isTombstone: boolean): Verdict {
    const { record, out } = this;
    this.lineEnd = record.index(start);
    if (this.lineEnd === 0 || isTombstone) {
      this.lineEnd = record.bytes.indexOf(LF, start);
      return DEFERRED;
    }
    const outputStart = out.at;
    let verdict: Verdict;
    try {
      verdict = this.applySteps(start);
    } catch (error) {
      if (error !== DEFER) throw error;
      verdict = DEFERRED;
    }
    if (verdict !== KEPT) out.at = outputStart;
    return verdict;
  }

  private applySteps(start: number): Verdict {
    const { record, out, steps } = this;
    const outputStart = out.at;
    /** Where the record's latest form starts. */
    let latest = start;
    for (let i = 0; i < steps.length; i++) {
      const written = out.at;
      const verdict = steps[i]!.apply();
      if (verdict === KEPT) continue;
      if (verdict !== REWRITTEN) return verdict;
      out.byte(LF);
      latest = written;
      if (i + 1 < steps.length && record.index(latest) === 0) return DEFERRED;
    }
    if (latest === start) {
      out.copy(start, this.lineEnd + 1);
    } else if (latest > outputStart) {
      record.bytes.copyWithin(outputStart, latest, out.at);
      out.at -= latest - outputStart;
    }
    return KEPT;
  }

  private flush(output: OutputBuffer): void {
    output.append(this.record.bytes, OUTPUT, this.out.at);
    this.out.at = OUTPUT;
  }
}

/** A piece is one line, or the lines that end within `PIECE_BYTES`. */
export function endOfPiece(lines: Buffer, start: number): number {
  const end = lines.lastIndexOf(LF, start + PIECE_BYTES) + 1;
  return end > start ? end : lines.indexOf(LF, start) + 1;
}

function takenBy({ kept, leftOut, deferred }: ProgramResult): number {
  return kept + leftOut + deferred.length;
}

function defer(result: ProgramResult, start: number, end: number, outputAt: number): void {
  const index = takenBy(result);
  result.verdicts[index] = DEFERRED;
  result.deferred.push({ index, start, end, outputAt });
}
