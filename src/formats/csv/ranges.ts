import { RangeJoiner } from "../blocks/range-joiner.js";
import { type TextFindings, type TextOrder, TextRange } from "../blocks/text-range.js";
import type { ConvertedRange, FileRange, RangeTasks } from "../ranges.js";
import type { Block, ReadContext } from "../read-context.js";
import type { Text } from "../text.js";
import type { Findings, OutputColumn } from "./findings.js";
import { CsvPass, rowCutter, startOf } from "./pass.js";
import { openTable } from "./read-csv.js";
import type { ClassifierState } from "./row-classifier.js";
import { mergeNotes, reportNotes, type RowNotes } from "./row-notes.js";
import { changesEarlierRows, sameOutput, type Table } from "./table.js";

/** The lines in an edge's state count from the edge's own, so that a task can compare them without knowing that one. */
interface CsvFindings extends TextFindings<ClassifierState> {
  /** What the range's own rows show. Nothing, if the types were given. */
  rows: Findings;
  padded: RowNotes;
  /** The columns that its records were written under. Absent if they changed on the way, and the records are useless. */
  output?: OutputColumn[];
}

const ENDS_IN_BLANK_LINE = /(?:\n\r?\n|[\r\n]\r|\r\r\n)$/;

/** Tasks survey their ranges while they write. Those that the whole file's types prove wrong are redone, once. */
export async function splitCsv(
  text: Text,
  readContext: ReadContext,
  tasks: RangeTasks,
): Promise<ConvertedRange[] | undefined> {
  const { table, findings: above } = await openTable(text, readContext);
  const { place, state } = startOf(table.layout);
  const joiner = RangeJoiner.open<ClassifierState, CsvFindings, OutputColumn[]>(text, place, state, tasks);
  const surveyed = await joiner?.join();
  if (!joiner || !surveyed) return undefined;

  const findings = surveyed.reduce(
    (earlier, { findings, lineShift }) => table.merge(earlier, findings.rows, lineShift).findings,
    above,
  );
  const types = table.output(findings);
  const fits = ({ rows, output }: CsvFindings): boolean =>
    output !== undefined && (sameOutput(output, types) || !changesEarlierRows(rows, output, types));
  const converted = await joiner.join({ types, fits });
  if (!converted) return undefined;

  table.conclude(findings);
  const padded = converted.reduce<RowNotes>(
    (earlier, { findings, lineShift }) => mergeNotes(earlier, findings.padded, lineShift),
    [],
  );
  reportNotes(padded, readContext.notify);
  return converted;
}

export async function* readCsvRange(text: Text, range: FileRange, readContext: ReadContext): AsyncGenerator<Block> {
  const { table } = await openTable(text, readContext);
  const { types } = range.given as TextOrder<ClassifierState, OutputColumn[]>;
  const part = await TextRange.open(text, range, { cut: rowCutter(table.layout), stateAfter });
  const from = {
    place: part.place,
    decoded: 0,
    state: shiftState(part.start.state, part.place.line),
    padded: [],
    findings: table.noFindings([]),
    complete: types !== undefined,
    output: types,
  };
  const pass = new CsvPass(table, readContext, from, await surveyFirstRows(text, table, readContext));
  let decoded = 0;
  if (!part.isEmpty) {
    for await (const block of pass.blocks(part.text)) {
      pass.isSpoilt ||= !types && readContext.doubtsTypes === true;
      if (pass.isSpoilt) continue;
      ({ decoded } = readContext);
      yield block;
    }
  }
  // The counts of a spoilt range must still balance.
  readContext.decoded = decoded;
  const { state, findings, padded, output } = pass.progress;
  readContext.rangeFindings = {
    ...part.findings(pass.place, shiftState(state, -pass.place.line)),
    namesLines: pass.namesLines,
    rows: findings,
    padded,
    output: pass.isSpoilt ? undefined : output,
  } satisfies CsvFindings;
}

/** What the file's first block shows. With it, a range keeps a column as text although it has only numbers there. */
async function surveyFirstRows(text: Text, table: Table, readContext: ReadContext): Promise<Findings> {
  const quiet = { ...readContext, tuning: { ...readContext.tuning, threads: 0 }, stepsForThreads: undefined };
  const pass = new CsvPass(table, quiet, { ...startOf(table.layout), findings: table.noFindings([]), complete: false });
  const blocks = pass.blocks(text);
  await blocks.next();
  await blocks.return(undefined);
  return pass.progress.findings;
}

function stateAfter(before: Buffer): ClassifierState {
  const ending = before.toString("latin1", Math.max(0, before.length - 3));
  return { seenData: true, followsBlank: ENDS_IN_BLANK_LINE.test(ending) };
}

function shiftState(
  { seenData, followsBlank, openQuoteLine, otherTable }: ClassifierState,
  lines: number,
): ClassifierState {
  return {
    seenData,
    followsBlank,
    openQuoteLine: openQuoteLine === undefined ? undefined : openQuoteLine + lines,
    otherTable: otherTable && { line: otherTable.line + lines, cells: otherTable.cells },
  };
}
