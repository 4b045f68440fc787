import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { Converter } from "../../workers/converter.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import {
  isFinal,
  MAX_BLOCK_OUTPUT,
  MAX_BLOCK_REJECTS,
  MAX_WINDOW_BYTES,
  type TextJob,
  type TextResult,
} from "../blocks/text-job.js";
import { isBlankRow } from "./cell-heuristics.js";
import { FastRows } from "./fast-rows.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";
import { OriginList, type Origins } from "./origins.js";
import { quoteJudge } from "./quote-judge.js";
import { type ClassifierState, isClean, MAX_FOOTER_ROWS, RowClassifier, type Verdict } from "./row-classifier.js";
import { noteOddity, type RowNotes } from "./row-notes.js";
import { emptyFindings, RecordWriter, surveyRow } from "./row-work.js";
import { originOf, type Row, RowSplitter, type RowStart } from "./rows.js";
import type { Layout } from "./table-layout.js";

export interface CsvSetup {
  kind: "csv";
  layout: Layout;
  options: CsvOptions;
  /** Absent while the types are neither known nor guessed. */
  output?: OutputColumn[];
  watch: Watch;
  fast: boolean;
  keepsOrigins: boolean;
  declaresSchema?: boolean;
}

export interface CsvJob extends TextJob {
  state: ClassifierState;
}

export interface CsvResult extends TextResult {
  state: ClassifierState;
  findings: Findings;
  padded: RowNotes;
  /** Whether the reason of a reject may name a line. */
  namesLines: boolean;
  /** Absent unless asked for. */
  origins?: Origins;
}

const MAX_SLOW_ROWS = 256;

class NeedsMoreText extends Error {}

export function csvConverter(setup: CsvSetup): Converter<CsvJob, CsvResult> {
  const { layout, output } = setup;
  const judge = quoteJudge(layout);
  const tools: Tools = {
    splitter: new RowSplitter(layout.dialect, layout.comment, judge),
    classifier: new RowClassifier(layout, setup.options),
    writer: output && new RecordWriter(output, layout),
    origins: setup.keepsOrigins ? new OriginList() : undefined,
  };
  const suitsFastPath = output && setup.fast && FastRows.suits(layout, output);
  return (job, input, out) => {
    // A small file is a single final block, so it skips the cost of setting up the fast path.
    if (suitsFastPath && !isFinal(job)) tools.fast ??= new FastRows(layout, output, setup.watch, judge);
    return new BlockRun(setup, tools, job, input, out).run();
  };
}

interface Tools {
  splitter: RowSplitter;
  classifier: RowClassifier;
  writer?: RecordWriter;
  fast?: FastRows;
  origins?: OriginList;
}

/** One block: regular rows by the fast path, and all others by csv-parse. */
class BlockRun {
  private readonly bytes: Buffer;
  private readonly place: RowStart = { offset: 0, line: 0 };
  private readonly findings: Findings;
  private readonly padded: RowNotes = [];
  private readonly rejects: Reject[] = [];
  private decoded = 0;
  private count = 0;
  private hasContent = false;

  constructor(
    private readonly setup: CsvSetup,
    private readonly tools: Tools,
    private readonly job: CsvJob,
    private readonly input: Buffer,
    private readonly out: OutputBuffer,
  ) {
    this.bytes = input.subarray(0, job.length);
    this.findings = emptyFindings(setup.watch);
    tools.classifier.restart(job.state, job.firstLine);
    tools.splitter.firstLine = job.firstLine ?? 0;
    tools.origins?.clear();
  }

  run(): CsvResult {
    const { job, place, findings, padded, rejects } = this;
    const { classifier, origins } = this.tools;
    let wants: TextResult["wants"];
    try {
      if (isFinal(job)) this.readToEnd();
      else this.readToLimit();
      if (job.firstLine === undefined && (classifier.namedLines || classifier.state.openQuoteLine !== undefined))
        wants = "first-line";
    } catch (error) {
      if (!(error instanceof NeedsMoreText)) throw error;
      wants = "more-text";
    }
    return {
      consumed: place.offset,
      lineCount: place.line,
      decoded: this.decoded,
      count: this.count,
      state: classifier.state,
      rejects,
      findings,
      padded,
      namesLines: classifier.namedLines || job.state.otherTable !== undefined,
      origins: origins?.take(),
      wants,
    };
  }

  private get isFull(): boolean {
    return this.out.length >= MAX_BLOCK_OUTPUT || this.rejects.length >= MAX_BLOCK_REJECTS;
  }

  /** Only the last block can hold a footer. */
  private readToEnd(): void {
    const { splitter, classifier } = this.tools;
    for (let rows; (rows = splitter.split(this.bytes, this.place, true)).length > 0;) {
      for (const verdict of classifier.push(rows)) this.take(verdict);
    }
    for (const verdict of classifier.end()) this.take(verdict);
  }

  private readToLimit(): void {
    const { job, place, out, findings, padded } = this;
    const { fast, classifier, origins } = this.tools;
    fast?.open(this.input, job, { findings, padded, origins });
    let slowRows = 1;
    while (place.offset < job.limit && !this.isFull) {
      const copied = fast && isClean(classifier.state) ? fast.run(place, classifier.state, out) : 0;
      this.decoded += copied;
      this.count += copied;
      this.hasContent ||= copied > 0;
      // Where irregular rows are the rule, csv-parse is given more of them at a time.
      slowRows = copied > 0 ? 1 : Math.min(MAX_SLOW_ROWS, 2 * slowRows);
      if (place.offset >= job.limit || this.isFull) break;
      const rows = this.nextRows(place, slowRows, job.limit);
      rows.forEach((row, index) =>
        this.take(classifier.judge(row, () => rows[index + 1] ?? this.nextRows({ ...place }, 1)[0])),
      );
    }
    fast?.close();
    if (this.hasContent && job.length < MAX_WINDOW_BYTES) this.checkNoFooter();
  }

  /** Throws `NeedsMoreText` unless enough rows follow this block to rule out that its last rows are a footer. */
  private checkNoFooter(): void {
    let wanted = 1 + (this.setup.options.skip_footer ?? MAX_FOOTER_ROWS);
    if (this.tools.fast?.hasRowsAhead(this.place, wanted)) return;
    const ahead = { ...this.place };
    while (wanted > 0) {
      wanted -= this.nextRows(ahead, Math.max(wanted, Math.min(MAX_SLOW_ROWS, ahead.line - this.place.line))).filter(
        (row) => !isBlankRow(row) && row.flaw !== "comment",
      ).length;
    }
  }

  private nextRows(place: RowStart, count: number, limit?: number): Row[] {
    const rows = this.tools.splitter.split(this.bytes, place, this.job.atEnd, count, limit);
    if (rows.length === 0) throw new NeedsMoreText();
    return rows;
  }

  private take(verdict: Verdict): void {
    const { row } = verdict;
    this.hasContent ||= verdict.is !== "blank";
    if (verdict.is !== "blank" && verdict.is !== "passed") this.decoded++;
    surveyRow(verdict, this.setup.watch, this.findings);
    const record = this.tools.writer?.write(verdict);
    if (record === undefined) return;
    if (typeof record !== "string") {
      const { position, raw } = originOf(row);
      this.rejects.push({ position, reason: record.reason, raw, retryable: record.retryable });
      return;
    }
    this.out.write(`${record}\n`);
    this.count++;
    this.tools.origins?.add([row.start, row.end, row.line]);
    if (verdict.is === "short") noteOddity(this.padded, "short", row);
  }
}
