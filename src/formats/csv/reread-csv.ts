import { Readable } from "node:stream";
import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { CsvDialect, CsvTable } from "../../schema/stored/inferred-schema.js";
import type { Origin } from "../../schema/stored/reject.js";
import { type Block, BlockBuilder, type ReadContext } from "../read-context.js";
import { alignedDialect, isAligned, WHITESPACE } from "./aligned-cells.js";
import { extentOf, type Kind } from "./cell-heuristics.js";
import { RowClassifier, type Verdict } from "./row-classifier.js";
import { emptyFindings, RecordWriter, surveyRow } from "./row-work.js";
import { originOf, RowSplitter, sampleRows } from "./rows.js";
import { Table } from "./table.js";
import type { Layout } from "./table-layout.js";

/** Reads rejected rows again, under the header and types of the file they came from. */
export async function* rereadCsv(
  rejects: () => AsyncIterable<Origin>,
  stored: CsvTable,
  readContext: ReadContext,
): AsyncGenerator<Block> {
  if (stored.isInRejects) {
    for await (const origin of rejects()) yield* rereadCsv(() => Readable.from([origin]), origin.table!, readContext);
    return;
  }
  const options = readContext.options.csv ?? {};
  const names = Array.isArray(options.header) ? options.header : stored.columns.map((column) => column?.name ?? "");
  const layout: Layout = {
    dialect: dialectUnder(options, stored.dialect),
    start: { offset: 0, line: 1 },
    names,
    hasHeader: true,
    width: extentOf(names),
    usualCells: names.length,
    commonCells: names.length,
    kinds: stored.columns.map((column) => (column?.type === "string" ? undefined : (column?.type as Kind | undefined))),
    topLines: [],
    sample: { rows: [], isWhole: false },
  };
  readContext.inferred = {
    columns: stored.columns.flatMap((column, index) =>
      column && names[index] ? [{ ...column, name: names[index] }] : [],
    ),
  };
  const splitter = new RowSplitter(layout.dialect);
  const classifier = new RowClassifier(layout, options);
  async function* verdicts(): AsyncGenerator<Verdict> {
    for await (const { position, raw } of rejects()) {
      const bytes = Buffer.from(`${raw}\n`);
      const [first, more] = sampleRows(bytes, splitter, { offset: 0, line: position.line! }, 2);
      const row = { ...first!, record: position.record, end: bytes.length - 1 };
      classifier.restart({ seenData: false, followsBlank: false });
      const verdict = classifier.judge(row, () => undefined);
      const isRow = !more && verdict.is !== "blank" && verdict.is !== "passed";
      yield isRow ? verdict : { row, is: "reject", reason: "it is not one row under this config", retryable: true };
    }
  }

  const table = new Table(layout, readContext);
  const start = table.noFindings([]);
  const watch = table.watch(start);
  const seen = emptyFindings(watch);
  for await (const verdict of verdicts()) surveyRow(verdict, watch, seen);
  const { findings } = table.merge(start, seen, 0);
  const writer = new RecordWriter(table.output(findings), layout);
  table.conclude(findings);

  const block = new BlockBuilder();
  for await (const verdict of verdicts()) {
    const record = writer.write(verdict)!;
    if (typeof record === "string") block.add(record, () => originOf(verdict.row));
    else block.reject(originOf(verdict.row), record.reason, record.retryable);
    if (block.isFull) yield block.take();
  }
  yield block.take();
}

/** The file's dialect, with what the config now says in place of what was found or said then. */
function dialectUnder(options: CsvOptions, stored: CsvDialect): CsvDialect {
  if (options.widths || options.delimiter === WHITESPACE) return alignedDialect(options.widths, options.quote);
  if (isAligned(stored) && options.delimiter === undefined) return stored;
  const { delimiter, quote, escape, trim } = { ...stored, ...options };
  return { delimiter, quote, escape, trim, isSheet: stored.isSheet };
}
