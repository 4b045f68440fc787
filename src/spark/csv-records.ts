import { buffer } from "node:stream/consumers";
import { countLineBreaks } from "../formats/ascii.js";
import type { Layout } from "../formats/csv/table-layout.js";
import type { Text } from "../formats/text.js";
import { MIB } from "../lib/limits.js";
import { checkOrder, NotForSpark, type SparkJob } from "./job.js";
import { character, matches, text } from "./sql.js";

/** What is known of the view `records (line, raw)`, which holds the file's rows as text. */
export interface Records {
  count: number;
  lastLine: number;
  endsInBreak: boolean;
  /** Whether rows were put together from lines, which loses their order. */
  shuffled: boolean;
}

interface Census {
  partition: number;
  first: number;
  last: number;
  lines: number;
  bytes: number;
  longest: number;
  oddLines: number;
  notUtf8: boolean;
  hasLoneCr: boolean;
  opensQuote: boolean;
}

const MAX_LINES_A_ROW = 10_000;
const ROW_IN_PARTITION = "(monotonically_increasing_id() & 8589934591)";

export function quotedCellPattern({ dialect }: Layout): string {
  const quote = character(dialect.quote);
  return `${quote}[^${quote}]*+(?:${quote}${quote}[^${quote}]*+)*+`;
}

/**
 * Spark's own CSV reader cannot split a file that has quoted line breaks, and changes those breaks. So the file is
 * read as lines, and lines are joined wherever an odd number of quotes comes before them.
 */
export async function defineRecords(job: SparkJob, source: Text, layout: Layout): Promise<Records> {
  const { spark, sourceFile } = job;
  const { delimiter, quote } = layout.dialect;
  const oddQuotes = `(octet_length(value) - octet_length(replace(value, ${text(quote)}))) % 2`;
  const d = character(delimiter);
  const open = quotedCellPattern(layout);
  const endsOpen = `(?:(?:[ \\t]*${open}${character(quote)})?+(?![ \\t]*${character(quote)})[^${d}]*+${d})*+[ \\t]*${open}`;
  await spark.view("upload", job.upload("text", { lineSep: "\n" }));
  const census = await spark.all<Census>(`
    SELECT partition, min(start) AS first, max(start) AS last, count(*) AS lines, sum(octet_length(value) + 1) AS bytes,
      max(octet_length(value)) AS longest, sum(${oddQuotes}) AS oddLines, bool_or(NOT is_valid_utf8(value)) AS notUtf8,
      bool_or(value RLIKE ${text("\\r(?!\\z)")}) AS hasLoneCr, bool_or(${matches("value", endsOpen)}) AS opensQuote
    FROM (SELECT value, spark_partition_id() AS partition, input_file_block_start() AS start FROM upload) GROUP BY partition`);
  checkOrder(census);
  if (census.some(({ notUtf8 }) => notUtf8)) throw new NotForSpark("it is not UTF-8");
  if (census.some(({ hasLoneCr }) => hasLoneCr)) throw new NotForSpark("it has line ends that are a lone CR");
  if (census.some(({ longest }) => longest > MIB)) throw new NotForSpark("it has lines of more than 1 MiB");
  const sum = (of: (part: Census) => number, before = Infinity): number =>
    census.reduce((total, part) => total + (part.partition < before ? of(part) : 0), 0);
  // Spark strips a byte-order mark, so its bytes are added back.
  const mark =
    (await buffer(sourceFile.input.bytes(0, Math.min(3, sourceFile.input.size)))).toString() === "\ufeff" ? 3 : 0;
  const surplus = sum(({ bytes }) => bytes) + mark - sourceFile.input.size;
  if (surplus !== 0 && surplus !== 1) throw new NotForSpark("Spark does not read all of it under this name");

  const byPartition = (value: (partition: number) => number): string =>
    `array(${Array.from({ length: census.at(-1)!.partition + 1 }, (_, partition) => `${value(partition)}L`).join(", ")})[partition]`;
  const firstLine = layout.start.line;
  const lines = `
    SELECT partition, ${byPartition((partition) => sum(({ lines }) => lines, partition))} + row + 1 AS line, value
    FROM (SELECT value, spark_partition_id() AS partition, ${ROW_IN_PARTITION} AS row FROM upload)`;
  const known = { lastLine: sum(({ lines }) => lines), endsInBreak: surplus === 0 };
  if (!census.some(({ opensQuote }) => opensQuote)) {
    await spark.view("records", `SELECT line, value AS raw FROM (${lines}) WHERE line >= ${firstLine}`);
    return { ...known, count: Math.max(0, known.lastLine - firstLine + 1), shuffled: false };
  }

  const above = source.head.bytes.subarray(0, layout.start.offset);
  if (countLineBreaks(above) !== firstLine - 1) throw new NotForSpark("its header is too far down");
  const quotesAbove = above.toString("latin1").split(quote).length - 1;
  const running = "OVER (PARTITION BY partition ORDER BY line ROWS UNBOUNDED PRECEDING)";
  const quotesBefore = `${byPartition((partition) => quotesAbove + sum(({ oddLines }) => oddLines, partition))} + sum(odd) ${running} - odd`;
  await spark.view(
    "marked",
    `SELECT partition, line, value, max(CASE WHEN opens THEN line END) ${running} AS rowLine
     FROM (SELECT *, (${quotesBefore}) % 2 = 0 AS opens FROM (SELECT *, ${oddQuotes} AS odd FROM (${lines})))`,
  );
  const starts = await spark.all<{ partition: number; lastStart?: number; count: number; span: number }>(`
    SELECT partition, max(rowLine) AS lastStart, count_if(rowLine = line) AS count, greatest(max(line - rowLine), count_if(rowLine IS NULL)) AS span
    FROM marked WHERE line >= ${firstLine} GROUP BY partition`);
  if (starts.some(({ span }) => span > MAX_LINES_A_ROW)) throw new NotForSpark("it has a quote that is left open");
  const carried = byPartition((partition) =>
    Math.max(0, ...starts.map((part) => (part.partition < partition ? (part.lastStart ?? 0) : 0))),
  );
  await spark.view(
    "records",
    `SELECT rowStart AS line, array_join(transform(array_sort(collect_list(struct(line, value))), part -> part.value), ${text("\n")}) AS raw
     FROM (SELECT coalesce(rowLine, ${carried}) AS rowStart, line, value FROM marked WHERE line >= ${firstLine}) GROUP BY rowStart`,
  );
  return { ...known, count: starts.reduce((total, { count }) => total + count, 0), shuffled: true };
}
