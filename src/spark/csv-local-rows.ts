import { isBlankRow, mayBeNames } from "../formats/csv/cell-heuristics.js";
import { quoteJudge } from "../formats/csv/quote-judge.js";
import { MAX_FOOTER_ROWS, RowClassifier, valueColumnsOf, type Verdict } from "../formats/csv/row-classifier.js";
import { type Row, RowSplitter } from "../formats/csv/rows.js";
import type { Layout } from "../formats/csv/table-layout.js";
import { MIB } from "../lib/limits.js";
import type { CsvOptions } from "../schema/sources/read-options.js";
import type { Records } from "./csv-records.js";
import { NotForSpark, type SparkJob } from "./job.js";

/** The CSV rows in one of Spark's records. There is nearly always exactly one row. */
export interface LocalRecord {
  line: number;
  nextLine: number;
  rows: Row[];
}

const MAX_ROWS = 100_000;
const MAX_CHARACTERS = 32 * MIB;

/** Fetches the records that Spark leaves to the reference reader, from the view `shaped`. */
export async function fetchLocal(
  { spark }: SparkJob,
  layout: Layout,
  records: Records,
  condition: string,
): Promise<LocalRecord[]> {
  const splitter = new RowSplitter(layout.dialect, layout.comment, quoteJudge(layout));
  const found: LocalRecord[] = [];
  let characters = 0;
  // Uses the generator `inline`, not WHERE: Spark would push a filter down, and recompute the cells for each reference
  // to them.
  const query = `SELECT inline(CASE WHEN ${condition} THEN array(struct(line, raw)) END) FROM shaped`;
  for await (const { line, raw } of spark.rows<{ line: number; raw: string }>(query)) {
    if (found.length === MAX_ROWS || (characters += raw.length) > MAX_CHARACTERS) {
      throw new NotForSpark("too many of its rows are irregular, or hold spellings that Spark does not convert");
    }
    // Parse as if more input followed, so that an unclosed quote shows up as an unterminated row.
    const bytes = Buffer.from(`${raw}\n\n`);
    const place = { offset: 0, line };
    const rows: Row[] = [];
    while (place.offset < bytes.length - 1) {
      const batch = splitter.split(bytes, place, false);
      if (batch.length === 0) throw new NotForSpark(`it has a quote that is left open on line ${place.line}`);
      rows.push(...batch);
    }
    if (place.line > records.lastLine) rows.at(-1)!.ended = records.endsInBreak;
    found.push({ line, nextLine: place.line, rows });
  }
  return found.sort((a, b) => a.line - b.line);
}

/** Classifies the fetched rows as a read of the whole file would, given that the rows between them are plain data. */
export function judgeLocal(
  found: LocalRecord[],
  layout: Layout,
  options: CsvOptions,
  records: Records,
): Map<Row, Verdict> {
  const runs: LocalRecord[][] = [];
  found.forEach((record, i) =>
    record.line === found[i - 1]?.nextLine ? runs.at(-1)!.push(record) : runs.push([record]),
  );
  const classifier = new RowClassifier(layout, options);
  const verdicts: Verdict[] = [];

  for (const run of runs) {
    const rows = run.flatMap((record) => record.rows);
    const isFirst = run[0]!.line === layout.start.line;
    classifier.restart({ seenData: !isFirst, followsBlank: false });
    if (run.at(-1)!.nextLine > records.lastLine) {
      const filled = rows.filter((row) => !isBlankRow(row) && row.flaw !== "comment");
      if (!isFirst && filled.length <= (options.skip_footer ?? MAX_FOOTER_ROWS))
        throw new NotForSpark("it ends in many blank rows");
      for (const verdict of [...classifier.push(rows), ...classifier.end()]) verdicts.push(verdict);
      continue;
    }
    const plainRow = { ...rows[0]!, flaw: undefined, cells: Array<string>(layout.commonCells).fill("0") };
    const plainRowAfter = (row: Row): Row => {
      // Whether a full row of names is a header depends on which cells the row below fills.
      if (row.cells.length >= layout.width && mayBeNames(row)) throw new NotForSpark("it may hold a second table");
      return plainRow;
    };
    rows.forEach((row, i) => verdicts.push(classifier.judge(row, () => rows[i + 1] ?? plainRowAfter(row))));
    const { otherTable, followsBlank } = classifier.state;
    if (otherTable ?? (followsBlank && valueColumnsOf(layout).length === 0))
      throw new NotForSpark("it may hold a second table");
  }
  return new Map(verdicts.map((verdict) => [verdict.row, verdict]));
}
