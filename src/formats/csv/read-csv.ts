import type { CsvTable } from "../../schema/learned.js";
import type { Origin } from "../../schema/reject.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../reading.js";
import type { Text } from "../text.js";
import { findLayout, type Layout } from "./layout.js";
import { extentOf, type Kind } from "./looks.js";
import { quoteJudge } from "./quote-judge.js";
import { RowNotes } from "./row-notes.js";
import { originOf, rawOf, RowSplitter, sampleRows, streamRows } from "./rows.js";
import { RowSorter, type Verdict } from "./sorter.js";
import { RecordWriter, TableSurvey } from "./table.js";

type Pass = () => AsyncIterable<Verdict[]>;

export async function* readCsv(text: Text, reading: Reading): AsyncGenerator<Block> {
  const notes = new RowNotes();
  const layout = await findLayout(text, reading, notes.passOver);
  reading.passes = text.head.complete ? 1 : 2;
  async function* pass(): AsyncGenerator<Verdict[]> {
    const splitter = new RowSplitter(layout.dialect, layout.comment, quoteJudge(layout));
    const sorter = new RowSorter(layout, reading.options.csv?.skip_footer);
    for await (const rows of streamRows(text.chunks(), splitter, layout.start)) yield sorter.push(rows);
    yield sorter.end();
  }
  yield* convert(pass, layout, reading, notes);
}

/** Reads rejected rows again, under the header and types of the file they came from. */
export async function* rereadCsv(
  rejects: () => AsyncIterable<Origin>,
  table: CsvTable,
  reading: Reading,
): AsyncGenerator<Block> {
  const { delimiter, quote, escape, trim } = { ...table.dialect, ...reading.options.csv };
  const names = table.columns.map((column) => column?.name ?? "");
  const layout: Layout = {
    dialect: { delimiter, quote, escape, trim },
    start: { offset: 0, line: 1 },
    names,
    hasHeader: true,
    width: extentOf(names),
    usualCells: names.length,
    kinds: table.columns.map((column) => (column?.type === "string" ? undefined : (column?.type as Kind | undefined))),
    topLines: [],
  };
  reading.learned = { columns: table.columns.filter((column) => column !== null) };
  const splitter = new RowSplitter(layout.dialect);
  const sorter = new RowSorter(layout);
  async function* pass(): AsyncGenerator<Verdict[]> {
    for await (const { position, raw } of rejects()) {
      const bytes = Buffer.from(`${raw}\n`);
      const [row, more] = sampleRows(bytes, splitter, { offset: 0, line: position.line! }, 2);
      Object.assign(sorter.state, { seenData: false, openQuoteLine: undefined });
      row!.record = position.record;
      const verdict = sorter.judge(row!);
      const isRow = !more && verdict.is !== "blank" && verdict.is !== "passed";
      const whole = { ...row!, end: bytes.length - 1 };
      yield [
        isRow ? verdict : { row: whole, is: "reject", reason: "it is not one row under this config", retryable: true },
      ];
    }
  }
  yield* convert(pass, layout, reading, new RowNotes());
}

/** The first pass finds each column's type from all its values; the second writes the records. */
async function* convert(pass: Pass, layout: Layout, reading: Reading, notes: RowNotes): AsyncGenerator<Block> {
  const survey = new TableSurvey(layout, reading);
  for await (const verdicts of pass()) {
    for (const verdict of verdicts) {
      survey.add(verdict);
      if (verdict.row.doubt && verdict.is !== "reject") notes.count(verdict.row.doubt, verdict.row);
      if (verdict.is === "passed") notes.passOver(verdict.row.line, rawOf(verdict.row));
      if (verdict.is === "blank" || verdict.is === "surplus") notes.count(verdict.is, verdict.row);
    }
  }
  notes.report(reading.notify);
  const { output, learned, table } = survey.conclude(reading.notify);
  reading.learned = { columns: learned, header: layout.hasHeader };
  reading.table = table;

  const writer = new RecordWriter(output, layout);
  const padded = new RowNotes();
  const block = new BlockBuilder();
  for await (const verdicts of pass()) {
    for (const verdict of verdicts) {
      const { row } = verdict;
      if (verdict.is === "reject") block.reject(originOf(row), verdict.reason, verdict.retryable);
      if (verdict.is !== "full" && verdict.is !== "surplus" && verdict.is !== "short") continue;
      const record = writer.write(row.cells);
      if (record instanceof Unfit) {
        block.reject(originOf(row), record.reason);
        continue;
      }
      block.add(record, () => originOf(row));
      if (verdict.is === "short") padded.count("short", row);
    }
    if (block.isFull) yield block.take();
  }
  padded.report(reading.notify);
  yield block.take();
}
