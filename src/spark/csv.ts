import { isAligned } from "../formats/csv/aligned-cells.js";
import { findLayout } from "../formats/csv/find-layout.js";
import type { Findings, OutputColumn } from "../formats/csv/findings.js";
import { RowClassifier, type Verdict } from "../formats/csv/row-classifier.js";
import { noteOddity, notePassedOver, reportNotes, type RowNotes } from "../formats/csv/row-notes.js";
import { emptyFindings, RecordWriter, surveyRow } from "../formats/csv/row-work.js";
import { originOf, RowSplitter, sampleRows } from "../formats/csv/rows.js";
import { Table } from "../formats/csv/table.js";
import type { Layout } from "../formats/csv/table-layout.js";
import { type Text, UTF8 } from "../formats/text.js";
import type { Reject } from "../schema/stored/reject.js";
import { fetchLocal, judgeLocal, type LocalRecord } from "./csv-local-rows.js";
import { defineRecords } from "./csv-records.js";
import { OTHER, shapesFor, valueOf } from "./csv-shapes.js";
import { defineShaped, surveyShapes } from "./csv-survey.js";
import { NotForSpark, type SparkJob, type SparkPlan } from "./job.js";
import { anyOf, jsonObject } from "./sql.js";

const HEAD_ROWS = 1000;

/**
 * Divides the work as the fast path does. Spark profiles and converts the regular rows. Irregular rows are fetched into
 * this process, converted by the reference reader, and merged back by line number.
 */
export async function planCsv(job: SparkJob, source: Text): Promise<SparkPlan> {
  const { spark, readContext } = job;
  const options = readContext.options.csv ?? {};
  const notes: RowNotes = [];
  const layout = await findLayout(source, readContext, (line, raw) => notePassedOver(notes, line, raw));
  checkSuits(job, source, layout);
  const table = new Table(layout, readContext);
  const surveyed = (findings: Findings, verdicts: Iterable<Verdict>): Findings => {
    const watch = table.watch(findings);
    const seen = emptyFindings(watch);
    for (const verdict of verdicts) surveyRow(verdict, watch, seen);
    return table.merge(findings, seen, 0).findings;
  };

  // The first rows show which columns are certain to be text. Spark need not profile those columns' cells.
  const head = sampleRows(source.head.bytes, new RowSplitter(layout.dialect, layout.comment), layout.start, HEAD_ROWS);
  const headVerdicts = new RowClassifier(layout, options).push(head).filter(({ is }) => is === "full");
  let findings = { ...surveyed(table.noFindings(notes), headVerdicts), notes };
  const shaped = (current: Findings): number[] => {
    const text = table.textForGood(current);
    return table.output(current).flatMap(({ index }) => (text.has(index) ? [] : [index]));
  };
  const records = await defineRecords(job, source, layout);
  const inSpark = shaped(findings);
  await defineShaped(job, layout, records, findings, inSpark);
  const shapes = await surveyShapes(job, table, findings, inSpark);
  findings = table.merge(findings, shapes.findings, 0).findings;

  const isIrregular = anyOf([
    "NOT plain",
    ...shaped(findings)
      .filter((index) => shapes.found.get(index)?.includes(OTHER))
      .map((index) => `s${index} = ${OTHER}`),
  ]);
  const irregular = await fetchLocal(job, layout, records, isIrregular);
  const verdicts = judgeLocal(irregular, layout, options, records);
  findings = surveyed(findings, verdicts.values());
  const output = table.output(findings);

  // A pinned column may hold values of a known shape that do not fit the pinned type.
  const typed = output.filter(({ index, plan }) => plan.type !== "string" && inSpark.includes(index));
  if (output.some(({ index, plan }) => plan.type !== "string" && !typed.some((column) => column.index === index))) {
    throw new NotForSpark("a column with no name has values");
  }
  const unsuited = typed.filter(({ index, plan }) =>
    shapes.found.get(index)?.some((shape) => shape !== OTHER && !shapesFor(plan).includes(shape)),
  );
  const isUnsuited = anyOf(unsuited.map(({ index, plan }) => `s${index} NOT IN (${shapesFor(plan).join(", ")})`));
  const more =
    unsuited.length > 0 ? await fetchLocal(job, layout, records, `NOT ${isIrregular} AND ${isUnsuited}`) : [];
  for (const row of more.flatMap(({ rows }) => rows)) verdicts.set(row, { row, is: "full" });
  table.conclude(findings);

  const local = [...irregular, ...more].sort((a, b) => a.line - b.line);
  const { mended, count, rejects } = writeLocal(job, local, verdicts, new RecordWriter(output, layout));
  await job.share("mended", "line BIGINT, json STRING", mended);
  const cellOf = ({ index }: OutputColumn): string => (index < layout.commonCells ? `get(cells, ${index})` : "''");
  const record = jsonObject(output.map((column) => [column.key, valueOf(cellOf(column), column.plan)]));
  await spark.view(
    "converted",
    `SELECT /*+ BROADCAST(mended) */ line, explode(CASE WHEN NOT (${isIrregular} OR ${isUnsuited}) THEN array(${record}) WHEN json IS NOT NULL THEN array(json) END) AS value
     FROM shaped LEFT JOIN mended USING (line)`,
  );
  return {
    query: `SELECT value FROM converted${records.shuffled ? " ORDER BY line" : ""}`,
    records: records.count - local.length + count,
    bytesPerRecord:
      job.sourceFile.input.size / Math.max(1, records.count) +
      output.reduce((sum, { key }) => sum + Buffer.byteLength(key) + 5, 2),
    rejects,
  };
}

function checkSuits({ readContext }: SparkJob, source: Text, layout: Layout): void {
  const { dialect, commonCells, width } = layout;
  if (!UTF8.test(source.encoding() ?? "utf-8")) throw new NotForSpark("it is not UTF-8");
  if (isAligned(dialect)) throw new NotForSpark("it is fixed-width or space-aligned text");
  if (layout.hasRecordTypes) throw new NotForSpark("it has several record types");
  if (dialect.trim || dialect.escape === "backslash" || !dialect.quote)
    throw new NotForSpark("its cells are padded, escaped with backslashes, or never quoted");
  if (!dialect.delimiter || commonCells < width)
    throw new NotForSpark("it has one column, or most of its rows are short");
  if (Object.values(readContext.options.columns ?? {}).some(({ format, strip }) => format ?? strip))
    throw new NotForSpark("source.columns has a format or strip");
}

function writeLocal(
  { readContext }: SparkJob,
  local: LocalRecord[],
  verdicts: Map<unknown, Verdict>,
  writer: RecordWriter,
): { mended: string[]; count: number; rejects: Reject[] } {
  const result = { mended: [] as string[], count: 0, rejects: [] as Reject[] };
  const padded: RowNotes = [];
  for (const { line, rows } of local) {
    const written: string[] = [];
    for (const row of rows) {
      const verdict = verdicts.get(row)!;
      const record = writer.write(verdict);
      if (typeof record === "object")
        result.rejects.push({ ...originOf(row), reason: record.reason, retryable: record.retryable });
      if (typeof record !== "string") continue;
      written.push(record);
      if (verdict.is === "short") noteOddity(padded, "short", row);
    }
    result.count += written.length;
    if (written.length > 0) result.mended.push(JSON.stringify({ line, json: written.join("\n") }));
  }
  reportNotes(padded, readContext.notify);
  return result;
}
