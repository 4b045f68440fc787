import { lineEnd, nextLine } from "../ascii.js";
import { convertAndCount, type TextBookmark } from "../blocks/counted-text.js";
import { placeAfter, shiftLines, type Strategy, type TextBlock } from "../blocks/text-blocks.js";
import type { TextJob } from "../blocks/text-job.js";
import type { Block, ReadContext } from "../read-context.js";
import { noteSchemaOf } from "../record-schema/known.js";
import type { Text, TextPlace } from "../text.js";
import type { CsvJob, CsvResult, CsvSetup } from "./block.js";
import { declaredSchema, MIN_DECLARED_BYTES } from "./declared-schema.js";
import type { Findings, OutputColumn } from "./findings.js";
import { type ClassifierState, MAX_FOOTER_ROWS } from "./row-classifier.js";
import { mergeNotes, type RowNotes } from "./row-notes.js";
import { RowScanner } from "./row-scanner.js";
import type { Layout } from "./table-layout.js";
import { changesEarlierRows, sameOutput, type Table } from "./table.js";

/** The state needed to resume reading at the start of a block. */
interface Progress {
  state: ClassifierState;
  findings: Findings;
  /** Whether the findings are those of the whole file. */
  complete: boolean;
  output?: OutputColumn[];
  padded: RowNotes;
}

export type CsvBookmark = Progress & TextBookmark;

const CUTS_TRIED = 50;
/** Rows that expand by more than this factor as JSON are read in smaller blocks, to bound the memory in flight. */
const USUAL_GROWTH = 3;

/** Where a table's rows start, before anything is known about them. */
export function startOf(layout: Layout): Omit<CsvBookmark, "findings" | "complete"> {
  return { place: layout.start, decoded: 0, state: { seenData: false, followsBlank: false }, padded: [] };
}

/**
 * Guesses a row boundary: the next line that scans as a row of the usual width, as a line inside a quoted cell seldom
 * does.
 */
export function rowCutter({ dialect, commonCells }: Layout): (window: Buffer, from: number) => number {
  const scanner = new RowScanner(dialect);
  return (window, from) => {
    const first = nextLine(window, lineEnd(window, from));
    for (
      let at = first, tries = 0;
      at < window.length && tries < CUTS_TRIED;
      at = nextLine(window, lineEnd(window, at)), tries++
    ) {
      const shape = scanner.scan(window, at);
      if ((shape === "regular" || shape === "untidy") && scanner.cellCount === commonCells) return at;
    }
    return first;
  };
}

/** One reading of a table's rows, from a bookmark on. */
export class CsvPass implements Strategy<CsvJob, CsvResult> {
  progress: Progress;
  /** Whether records were written under types that did not hold. */
  isSpoilt = false;
  /** Whether the reason of a reject has named a line. */
  namesLines = false;
  /** The place after the blocks so far. */
  place: TextPlace;
  readonly lookahead: number;
  readonly cut: (window: Buffer, from: number) => number;
  private before: Progress;
  /** Whether the output columns are a guess from the layout's sample, which no block has confirmed yet. */
  private isGuess = false;
  private currentSetup?: CsvSetup;
  /** Whether the records' schema is taken from the columns' types. Observing them would take as long as making them. */
  private declaresSchema = false;
  /** About how many times its own size a row takes as JSON. */
  private readonly growth: number;

  /** `elsewhere` is given for a range: the findings of the file's first rows, which only help to choose the types. */
  constructor(
    private readonly table: Table,
    private readonly readContext: ReadContext,
    private readonly from: CsvBookmark,
    private readonly elsewhere?: Findings,
  ) {
    this.place = from.place;
    this.progress = this.before = from;
    const { names, sample } = table.layout;
    const rowLength = sample.rows.reduce((sum, cells) => sum + cells.join().length + 1, 1) / (sample.rows.length || 1);
    this.growth = Math.min(256, 1 + (names.join().length + 6 * names.length) / rowLength);
    this.cut = rowCutter(table.layout);
    this.lookahead = Math.ceil(3 * rowLength * (1 + (readContext.options.csv?.skip_footer ?? MAX_FOOTER_ROWS)));
    if (from.output || !readContext.tuning.fastPath) return;
    this.progress = { ...from, output: elsewhere ? table.output(elsewhere) : table.guessOutput(from.findings) };
    this.isGuess = true;
  }

  async *blocks(text: Text): AsyncGenerator<Block> {
    this.declaresSchema = !this.readContext.measuresValues && text.size >= MIN_DECLARED_BYTES;
    for await (const block of convertAndCount(text, this.from, this, this.readContext)) {
      this.place = placeAfter(block);
      const { output, findings } = this.progress;
      if (this.declaresSchema && output)
        noteSchemaOf(block.lines, declaredSchema(output, findings, this.table.watch(findings)));
      yield this.blockOf(block);
    }
  }

  /** The first block is small, since it is converted again if it shows other types than were guessed. */
  blockBytes(offset: number): number {
    const blockBytes = Math.ceil(this.readContext.tuning.blockBytes * Math.min(1, USUAL_GROWTH / this.growth));
    const first = this.elsewhere ? this.from.place : this.table.layout.start;
    return offset === first.offset ? Math.ceil(blockBytes / 32) : blockBytes;
  }

  setup(): CsvSetup {
    const { findings, complete, output } = this.progress;
    const { options, tuning, keepsOrigins } = this.readContext;
    const watch = complete ? { columns: [], unused: findings.unused } : this.table.watch(findings);
    const last = this.currentSetup;
    if (
      last &&
      last.output === output &&
      last.watch.columns.length === watch.columns.length &&
      last.watch.unused.length === watch.unused.length
    )
      return last;
    const { layout } = this.table;
    return (this.currentSetup = {
      kind: "csv",
      layout,
      options: options.csv ?? {},
      output,
      watch,
      fast: tuning.fastPath,
      keepsOrigins,
      declaresSchema: this.declaresSchema,
    });
  }

  job(window: TextJob): CsvJob {
    const { state } = this.progress;
    // For a block further ahead, guess that it starts in the current state. `accept` verifies the guess.
    return {
      ...window,
      state: window.firstLine === undefined ? { ...state, seenData: true, openQuoteLine: undefined } : state,
    };
  }

  accept(result: CsvResult, job: CsvJob, { line }: TextPlace): boolean {
    const { progress, table } = this;
    if (!sameState(job.state, progress.state)) return false;
    let { findings } = progress;
    if (!progress.complete) {
      const merged = table.merge(findings, result.findings, line);
      const mayChange = merged.isNews || this.isGuess || !progress.output;
      this.isGuess = false;
      if (mayChange && this.changeOutput(this.outputFor(merged.findings))) return false;
      findings = merged.findings;
    }
    this.namesLines ||= result.namesLines;
    this.before = progress;
    this.progress = {
      ...progress,
      findings,
      state: result.state,
      padded: mergeNotes(progress.padded, result.padded, line),
    };
    return true;
  }

  private outputFor(findings: Findings): OutputColumn[] {
    const { table, elsewhere } = this;
    return table.output(elsewhere ? table.merge(elsewhere, findings, 0).findings : findings);
  }

  /** Switches to these output columns. Returns false if they are unchanged. */
  changeOutput(output: OutputColumn[]): boolean {
    const { findings, output: earlier, state } = this.progress;
    if (earlier && sameOutput(earlier, output)) return false;
    const hasRows = this.elsewhere ? this.place !== this.from.place : state.seenData;
    this.isSpoilt ||= earlier !== undefined && hasRows && changesEarlierRows(findings, earlier, output);
    this.progress = { ...this.progress, output };
    return true;
  }

  private blockOf({ result, lines, stepped, input, place, decoded }: TextBlock<CsvResult> & TextBookmark): Block {
    const { count, rejects, origins } = result;
    const { dialect } = this.table.layout;
    // An erase needs the widths, to find a value in a reject whose cells touch.
    const table = dialect.widths && { table: { dialect, columns: [] } };
    return {
      lines,
      stepped,
      count,
      rejects: shiftLines(rejects, place.line).map((reject) => ({ ...reject, ...table })),
      bookmark: { ...this.before, place, decoded } satisfies CsvBookmark,
      origin: (index) => {
        const [start, end, line] = origins!.subarray(3 * index, 3 * index + 3);
        return { position: { line: line! + place.line }, raw: input.toString("utf8", start, end), ...table };
      },
    };
  }
}

function sameState(a: ClassifierState, b: ClassifierState): boolean {
  return (
    a.seenData === b.seenData &&
    a.followsBlank === b.followsBlank &&
    a.openQuoteLine === b.openQuoteLine &&
    a.otherTable?.line === b.otherTable?.line
  );
}
