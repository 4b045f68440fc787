import type { Findings } from "../formats/csv/findings.js";
import { observe } from "../formats/csv/profile.js";
import { firstCellsOf, valueColumnsOf } from "../formats/csv/row-classifier.js";
import { emptyFindings } from "../formats/csv/row-work.js";
import type { Table } from "../formats/csv/table.js";
import type { Layout } from "../formats/csv/table-layout.js";
import { quotedCellPattern, type Records } from "./csv-records.js";
import { EMPTY, OTHER, shapeOf } from "./csv-shapes.js";
import type { SparkJob } from "./job.js";
import { anyOf, character, matches, text } from "./sql.js";

/** The file's last lines always go to the reference reader, which looks for a footer among them. */
const TAIL_LINES = 200;

/** The view `shaped`: each record with its cells, whether it is plain data, and the shape `s<n>` of some columns. */
export async function defineShaped(
  { spark, readContext }: SparkJob,
  layout: Layout,
  records: Records,
  { unused }: Findings,
  columns: number[],
): Promise<void> {
  const { dialect, commonCells, names, comment } = layout;
  const d = character(dialect.delimiter);
  const q = character(dialect.quote);
  const inQuotes = quotedCellPattern(layout) + q;
  const cell = `(?:${inQuotes}|(?![ \\t]*${q})[^${d}\\r\\n]*+)`;
  const unquoted = `CASE WHEN startswith(c, ${text(dialect.quote)}) THEN replace(substring(c, 2, length(c) - 2), ${text(dialect.quote.repeat(2))}, ${text(dialect.quote)}) ELSE c END`;
  const cells = `transform(regexp_extract_all(concat(row, ${text(dialect.delimiter)}), ${text(`(${inQuotes}|[^${d}]*+)${d}`)}, 1), c -> ${unquoted})`;

  // These mirror `RowSorter.isPlainData`, and err towards irregular.
  const firstCells = [...firstCellsOf(layout), ...names.map((name) => name.toLowerCase())].map((name) =>
    text(name.replace(/[^\p{L}\p{N}]/gu, "")),
  );
  const opensTop = `regexp_replace(lower(get(cells, 0)), ${text("[^\\p{L}\\p{N}]")}, '') IN (${[...firstCells, "NULL"].join(", ")})`;
  const valueColumns = valueColumnsOf(layout);
  const looksFilled = `row RLIKE ${text(`[^\\s\\p{Z}\\uFEFF\\x1a${d}${q}]`)}`;
  const anyValue = (pattern: string): string =>
    anyOf(valueColumns.map((index) => `get(cells, ${index}) RLIKE ${text(pattern)}`));
  const isData = `if(${anyValue("(?s).")}, ${anyValue("\\A *[\\d-]")}, ${looksFilled})`;
  // A quoted line break may hide a real row between stray quotes. Suspect that if the next line has a full row's
  // delimiters, and a number or date in the first value column.
  const anyCell = `[^${d}\\n]*+${d}`;
  const valueAhead = valueColumns.length > 0 ? `(?=(?:${anyCell}){${valueColumns[0]}}${q}? *[\\d-])` : "";
  const mayJoinRows = `row RLIKE ${text(`\\n${valueAhead}(?:${anyCell}){${layout.width - 1}}`)}`;
  const spare = [
    ...unused,
    ...Array.from({ length: Math.max(0, commonCells - names.length) }, (_, i) => names.length + i),
  ];
  const objections = anyOf([
    `line > ${records.lastLine - TAIL_LINES - (readContext.options.csv?.skip_footer ?? 0)}`,
    `NOT ${matches("row", `${cell}(?:${d}${cell}){${commonCells - 1}}`)}`,
    opensTop,
    mayJoinRows,
    `NOT ${isData}`,
    ...spare.map((index) => `get(cells, ${index}) != ''`),
    ...(comment ? [`startswith(row, ${text(comment)})`] : []),
  ]);
  const shapes = columns.map(
    (index) => `, ${shapeOf(`coalesce(get(cells, ${index}), '')`, readContext.options.csv?.null_values)} AS s${index}`,
  );
  await spark.view(
    "shaped",
    `SELECT line, raw, cells, NOT ${objections} AS plain${shapes.join("")}
     FROM (SELECT line, raw, row, ${cells} AS cells FROM (SELECT line, raw, trim(TRAILING ${text("\r")} FROM raw) AS row FROM records))`,
  );
}

/** Counts the plain rows' values by column and shape, and observes one of each. */
export async function surveyShapes(
  { spark }: SparkJob,
  table: Table,
  earlier: Findings,
  columns: number[],
): Promise<{ findings: Findings; found: Map<number, number[]> }> {
  const watch = table.watch(earlier);
  const findings = emptyFindings(watch);
  const found = new Map(columns.map((index) => [index, [] as number[]]));
  if (columns.length === 0) return { findings, found };
  const cells = columns.map(
    (index) => `named_struct('index', ${index}, 'shape', s${index}, 'cell', get(cells, ${index}))`,
  );
  const groups = await spark.all<{ index: number; shape: number; count: number; line: number; cell: string }>(`
    SELECT index, shape, count(*) AS count, min(line) AS line, min_by(cell, line) AS cell
    FROM (SELECT line, inline(CASE WHEN plain THEN array(${cells.join(", ")}) END) FROM shaped)
    WHERE shape != ${EMPTY} GROUP BY index, shape`);
  const rulesOf = new Map(watch.columns.map(({ index, rules }) => [index, rules]));
  for (const { index, shape, count, line, cell } of groups.sort((a, b) => a.line - b.line)) {
    found.get(index)!.push(shape);
    const rules = shape === OTHER ? undefined : rulesOf.get(index);
    const group = rules && observe(findings.columns[index]!, "full", cell, line, rules);
    if (group) group.count += count - 1;
  }
  return { findings, found };
}
