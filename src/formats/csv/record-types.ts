import { quoteAll } from "../../lib/words.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import type { ReadContext } from "../read-context.js";
import { extentOf, hasNoValues, isBlankRow, isMissing, kindOf, mostCommon } from "./cell-heuristics.js";
import { RowScanner } from "./row-scanner.js";
import type { Row, RowStart } from "./rows.js";
import type { Layout } from "./table-layout.js";
import { lineEnd, nextLine } from "../ascii.js";

// In formats such as NEM12, a row's first cell says which type of record it is, and each type has its own cells.

const TYPE_CODE = /^(?:[A-Z\d]{1,4}|HEADER|DETAIL|DATA|TRAILER|FOOTER)$/;
const MAX_TYPES = 20;

/** The layout of a file of several record types, if `rows` are such: every row is a record, of numbered text columns. */
export function findRecordTypes(
  sample: Buffer,
  start: RowStart,
  rows: Row[],
  dialect: CsvDialect,
  { options, inferred, notify }: ReadContext,
): Layout | undefined {
  const { header, header_rows, skip_rows, skip_footer, comment } = options.csv ?? {};
  if (header || inferred.header || (header_rows ?? skip_rows ?? skip_footer ?? comment) !== undefined) return undefined;
  const known = inferred.columns ?? [];
  const isExpected = known.length > 0 && known.every(({ name, type }, i) => name === nameOf(i) && type === "string");
  if (known.length > 0 && !isExpected) return undefined;
  const types = typesOf(rows.filter((row) => !row.flaw && !isBlankRow(row)));
  if (!types || !(isExpected || differInKind([...types.values()]))) return undefined;

  const width = Math.max(known.length, widestRow(sample, start.offset, dialect));
  notify(
    "CSV_RECORD_TYPES",
    `The first cell of each row seems to name a record type (${quoteAll([...types.keys()], 8)}), each with other cells. ` +
      "Every row is kept as text, in column_1, column_2 and so on. If it is one table, set csv.skip_rows to the lines above it.",
  );
  return {
    dialect,
    start,
    names: Array.from({ length: width }, (_, index) => nameOf(index)),
    hasHeader: false,
    hasRecordTypes: true,
    width: 1,
    usualCells: width,
    commonCells: mostCommon(rows.map((row) => row.cells.length)).value!,
    kinds: [],
    topLines: [],
    sample: { rows: rows.map((row) => row.cells), isWhole: false },
  };
}

function nameOf(index: number): string {
  return `column_${index + 1}`;
}

/** The rows by their first cell, if that is a code, and the codes have rows of different lengths. */
function typesOf(rows: Row[]): Map<string, Row[]> | undefined {
  const types = new Map<string, Row[]>();
  for (const row of rows) {
    const code = row.cells[0]!.trim();
    if (!TYPE_CODE.test(code)) return undefined;
    types.set(code, [...(types.get(code) ?? []), row]);
  }
  if (types.size < 2 || types.size > MAX_TYPES) return undefined;
  // A spreadsheet pads all rows to one length.
  const isPadded = rows.every((row) => row.cells.length === rows[0]!.cells.length);
  const lengthOf = ({ cells }: Row): number => (isPadded ? extentOf(cells) : cells.length);
  const lengths = [...types.values()].map((ofType) => mostCommon(ofType.map(lengthOf)));
  const isRegular = 3 * lengths.reduce((sum, { count }) => sum + count, 0) > 2 * rows.length;
  const hasHeader = hasNoValues(rows[0]!) && 2 * lengthOf(rows[0]!) > Math.max(...rows.map(lengthOf));
  const isKey = types.size === rows.length && ![...types.keys()].every((code) => /^(?:\d00|[A-Z]+)$/.test(code));
  const usual = lengths.map(({ value }) => value!);
  const differ = Math.max(...usual) - Math.min(...usual) >= (isPadded ? 2 : 1);
  return isRegular && differ && !hasHeader && !isKey ? types : undefined;
}

/** Whether two types have different kinds of value at the same place, which the rows of one table do not. */
function differInKind(types: Row[][]): boolean {
  const kindAt = (rows: Row[], index: number): string[] => {
    const kinds = rows.flatMap(({ cells }) => (isMissing(cells[index]) ? [] : (kindOf(cells[index]!) ?? "text")));
    return new Set(kinds).size === 1 ? [kinds[0]!] : [];
  };
  const recurring = types.filter((rows) => rows.length > 1).length;
  return (
    (types.length > 2 || recurring > 1) &&
    [1, 2, 3, 4].some((index) => new Set(types.flatMap((rows) => kindAt(rows, index))).size > 1)
  );
}

function widestRow(sample: Buffer, from: number, dialect: CsvDialect): number {
  const scanner = new RowScanner(dialect);
  let widest = 1;
  for (let at = from; at < sample.length;) {
    const shape = scanner.scan(sample, at);
    const isRow = shape === "regular" || shape === "untidy";
    if (isRow) widest = Math.max(widest, scanner.cellCount);
    at = nextLine(sample, isRow ? scanner.end : lineEnd(sample, at));
  }
  return widest;
}
