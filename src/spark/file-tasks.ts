import type { ConvertedRange, FileRange } from "../formats/ranges.js";
import { partitionsOf } from "../formats/partitions.js";
import type { ReadContext } from "../formats/read-context.js";
import type { SourceFile } from "../handlers/handler.js";
import { LIMITS, MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { sequencesIn } from "../outputs/lineage.js";
import { formOf } from "../outputs/output.js";
import { type ConversionTask, withOnePart } from "../run/conversion.js";
import type { StagedOutput } from "../run/part-writer.js";
import { tooManyPartitions } from "../run/partitioning.js";
import { RejectLimit } from "../run/reject-limit.js";
import { outputOf } from "../schema/config/config.js";
import { countsOf } from "../schema/stored/counts.js";
import type { Lineage } from "../schema/stored/lineage.js";
import type { StagedPart } from "../schema/stored/log.js";
import { widenAll } from "../schema/stored/record-schema.js";
import { shiftedByLines } from "../schema/stored/reject.js";
import { reportOnRanges } from "../steps/apply-steps.js";
import { checkBalance } from "../storage/log/balance.js";
import type { Dispatcher } from "./dispatcher.js";
import type { FinishedTasks } from "./finished-tasks.js";
import type { Circumstances, ConvertOrder, FileRef, TaskReport, Work } from "./orders.js";
import { convertInRanges } from "./ranges.js";

/** Starting a task costs about as much as converting some tens of megabytes. */
const MAX_RANGE_BYTES = 128 * MIB;
const PARTS_A_RANGE = 4;
const MIN_RANGES_OF_SMALL_PARTS = 16;
/** A task cannot know how many records precede it, so its numbers start at this multiple of its place in the file. */
export const SEQUENCES_A_BYTE = 8;

/** A range's report, with the work that gave it. */
type Reported = TaskReport & { work: ConvertOrder };

export function fileRefOf({ name, locator }: SourceFile): FileRef {
  const { dataset, ...place } = locator!;
  const ofText = partitionsOf(place.readAs).filter(
    ({ key, value }) => value !== null && dataset.typeOf(key, value) === "string",
  );
  return { name, ...place, textKeys: ofText.map(({ key }) => key) };
}

/** Throws the file's own fault as the error that it was in the task. */
export function checked(report: TaskReport): TaskReport {
  if (report.error) throw new HarvesterError(report.error.code, report.error.message, report.error.hint);
  return report;
}

/** Converts one file by tasks, and joins their reports to what a local conversion gives. */
export class FileTasks {
  private readonly readContext: ReadContext;
  private readonly whole: ConvertOrder;
  private readonly lineage?: Lineage;
  private readonly ended = new AbortController();
  private readonly signal: AbortSignal;
  /** The latest report on each range, by its start. */
  private readonly latest = new Map<number, TaskReport>();
  /** The counts of the ranges' first attempts, some of which may not be kept. */
  private readonly soFar: RejectLimit;
  private bytesDone = 0;

  constructor(
    private readonly task: ConversionTask,
    private readonly dispatcher: Dispatcher,
    private readonly finished: FinishedTasks,
    /** Set for lineage. */
    private readonly firstSequence?: number,
  ) {
    const { sequencer, erasures } = task.session;
    if (firstSequence !== undefined)
      this.lineage = { ...sequencer.lineageOf(task.sourceFile.name, erasures), sequence: firstSequence };
    this.readContext = task.open();
    const { inferred, assumedBefore } = this.readContext;
    this.whole = { kind: "convert", file: fileRefOf(task.sourceFile), inferred, assumedBefore };
    this.signal = AbortSignal.any([task.signal, this.ended.signal]);
    this.soFar = new RejectLimit(task.config.max_rejects);
  }

  async convert(): Promise<StagedOutput> {
    const { task } = this;
    task.onBytes(0);
    try {
      const ranges = await this.convertRanges();
      const output = ranges ? await this.join(ranges) : await this.convertWhole();
      task.onRecords(output.counts.written);
      task.onBytes(task.sourceFile.input.size);
      return output;
    } finally {
      this.ended.abort();
      for (const { counts } of this.latest.values()) task.onRecords(-counts!.written);
    }
  }

  private async convertRanges(): Promise<ConvertedRange<Reported>[] | undefined> {
    const { config, sourceFile } = this.task;
    const partBytes = outputOf(config).partBytes!;
    const { size } = sourceFile.input;
    const most = Math.min(MAX_RANGE_BYTES, Math.max(PARTS_A_RANGE * partBytes, size / MIN_RANGES_OF_SMALL_PARTS));
    if (size <= most) return undefined;
    // The size does not depend on the cluster, so that a later run has the same ranges.
    const rangeBytes = Math.ceil(size / Math.ceil(size / most));
    return convertInRanges(sourceFile, this.readContext, { rangeBytes, run: (range) => this.convertRange(range) });
  }

  private async convertRange(range: FileRange): Promise<Reported> {
    const { task, soFar } = this;
    const work = { ...this.whole, range };
    const before = this.latest.get(range.start);
    const report = checked(await this.run(work, () => (soFar.isFlooded && !before ? "always" : undefined)));
    this.signal.throwIfAborted();
    this.latest.set(range.start, report);
    task.onRecords(report.counts!.written - (before?.counts!.written ?? 0));
    if (!before) {
      soFar.addRange(report.counts!);
      this.bytesDone += range.bytes;
      task.onBytes(Math.min(this.bytesDone, task.sourceFile.input.size));
    }
    return { ...report, work };
  }

  private async convertWhole(): Promise<StagedOutput> {
    const { readContext } = this;
    const report = await this.run(this.whole);
    for (const notice of report.notices ?? []) readContext.notify(...notice);
    readContext.assumptions = report.assumptions;
    const { parts, rejects, counts, inferred = readContext.inferred, table } = checked(report);
    Object.assign(readContext, { inferred, table });
    return { parts, rejects, counts: counts!, schema: report.schema };
  }

  private async join(ranges: ConvertedRange<Reported>[]): Promise<StagedOutput> {
    const { task, readContext } = this;
    const limit = new RejectLimit(task.config.max_rejects);
    const rejectsBefore: number[] = [];
    for (const { report, lineShift } of ranges) {
      for (const notice of report.notices ?? []) readContext.notify(...notice);
      rejectsBefore.push(limit.rejected);
      limit.addRange(report.counts!, report.firstReject && shiftedByLines(report.firstReject, lineShift));
    }
    const findings = ranges.map(({ report }) => report.steps!);
    reportOnRanges(task.config, readContext, findings);
    limit.end();

    const outputs = await Promise.all(ranges.map((range, i) => this.outputOf(range, rejectsBefore[i]!)));
    if (this.lineage) await this.putInSequence(outputs);
    return withOnePart(concatenated(outputs), task);
  }

  /** Renumbers the ranges that follow one with more records than it had numbers for. */
  private async putInSequence(outputs: StagedOutput[]): Promise<void> {
    const { config, session } = this.task;
    let last = -Infinity;
    for (const output of outputs) {
      const range = sequencesIn(output.parts);
      if (!range) continue;
      const shift = Math.max(0, last + 1 - range[0]);
      last = range[1] + shift;
      if (shift === 0) continue;
      const parts: StagedPart[] = [];
      for (const part of output.parts)
        parts.push(await session.sequencer.shifted(part, formOf(outputOf(config)), shift));
      output.parts = parts;
    }
  }

  private async outputOf(
    { report, lineShift }: ConvertedRange<Reported>,
    rejectsBefore: number,
  ): Promise<StagedOutput> {
    const { parts, rejects, counts, schema } = report.hasOnlyCounted
      ? checked(await this.run(report.work, () => "never"))
      : report;
    checkBalance({ counts: counts!, files: parts });
    if (rejects.length === 0 || (rejectsBefore === 0 && lineShift === 0))
      return { parts, rejects, counts: counts!, schema };
    const source = this.task.sourceFile.name;
    const renumbered = checked(await this.run({ kind: "renumber", source, rejects, rejectsBefore, lineShift }));
    return { parts, rejects: renumbered.rejects, counts: counts!, schema };
  }

  private async run(work: Work, onlyCounts?: () => Circumstances["onlyCounts"]): Promise<TaskReport> {
    const earlier = await this.finished.find(work);
    if (earlier) return earlier;
    const report = await this.dispatcher.run(this.withLineage(work), this.signal, onlyCounts);
    if (!report.error) this.finished.add(work, { ...report, firstSequence: this.firstSequence });
    return report;
  }

  private withLineage(work: Work): Work {
    const { lineage } = this;
    if (!lineage || work.kind !== "convert") return work;
    const sequence = lineage.sequence + SEQUENCES_A_BYTE * (work.range?.start ?? 0);
    return { ...work, lineage: { ...lineage, sequence } };
  }
}

/** Each part comes to cover the file's records since the part before it, and the last one all that follow it. */
function concatenated(outputs: StagedOutput[]): StagedOutput {
  const parts: StagedPart[] = [];
  let read = 0;
  let skipped = 0;
  for (const output of outputs) {
    for (const part of output.parts)
      parts.push({
        ...part,
        covers: part.covers && { start: parts.at(-1)?.covers!.end ?? 0, end: read + part.covers.end },
      });
    read += output.counts.read;
    skipped += output.counts.skipped;
  }
  // The parts of partitions cover no range.
  if (parts.at(-1)?.covers) parts.at(-1)!.covers!.end = read;
  if (new Set(parts.map(({ partition }) => partition)).size > LIMITS.partitions) throw tooManyPartitions();
  const rejects = outputs.flatMap((output) => output.rejects);
  const schemas = outputs.map(({ schema }) => schema);
  const schema = schemas.includes(undefined) ? undefined : widenAll(schemas);
  return { parts, rejects, schema, counts: countsOf(parts, rejects, { read, skipped }) };
}
