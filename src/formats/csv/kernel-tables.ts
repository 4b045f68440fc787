import { LIMITS } from "../../lib/limits.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { foldName } from "../drift.js";
import type { ColumnPlan } from "../values/cells.js";
import { MONTHS } from "../values/dates.js";
import { TEXT_MARK } from "../values/sheet-cells.js";
import { kernelDialect } from "./aligned-block.js";
import { type Kind, kindOf } from "./cell-heuristics.js";
import type { OutputColumn, Watch } from "./findings.js";
import * as at from "./kernel-layout.js";
import { topCellsOf, valueColumnsOf } from "./row-classifier.js";
import { leftOutColumns } from "./row-work.js";
import type { Layout } from "./table-layout.js";

export interface KernelTables {
  /** The start of the kernel's memory. */
  image: Buffer;
  /** The file's column indexes, in the order in which the kernel handles them. */
  order: number[];
  flags: number;
  /** A row's JSON takes at most six bytes for each input byte, plus this many. */
  rowOverhead: number;
}

const ACTION_OF_KIND: Record<Kind, number> = { number: at.NUMBER, date: at.DATE, time: at.TIME, boolean: at.BOOLEAN };
const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

export function byteOf(character: string | undefined): number {
  return character ? character.charCodeAt(0) : -1;
}

/** Describes a table to the kernel. `firstCells` are those that may start a repeated title or header. */
export function kernelTables(
  layout: Layout,
  output: OutputColumn[],
  watch: Watch,
  firstCells: Set<string>,
): KernelTables {
  const { usualCells, names, kinds } = layout;
  const dialect = kernelDialect(layout.dialect);
  const written = new Map(
    output.map(({ index, key, plan }, i) => [index, { plan, key: `${i === 0 ? "{" : ","}${JSON.stringify(key)}:` }]),
  );
  const inFileOrder = output.every(({ index }, i) => i === 0 || output[i - 1]!.index < index);
  const indexes = Array.from({ length: usualCells }, (_, index) => index);
  const order = inFileOrder ? indexes : [...written.keys(), ...indexes.filter((index) => !written.has(index))];
  const keyBytes = [...written.values()].reduce((sum, { key }) => sum + Buffer.byteLength(key), 0);
  const [watched, unused, typed] = [watch.columns.map(({ index }) => index), watch.unused, valueColumnsOf(layout)].map(
    (list) => new Set(list),
  );
  const leftOut = new Set(leftOutColumns(output, layout));
  const { nullValues } = output[0]!.plan;

  let keyAt = at.COLUMNS + usualCells * at.COLUMN_BYTES + (usualCells + 1) * at.WATCHED_CELL_BYTES;
  const image = Buffer.alloc(keyAt + keyBytes);
  writeByteTables(image, dialect, nullValues ?? [], firstCells);
  [...MONTHS, ...WEEKDAYS].forEach((word, i) => image.write(word.slice(0, 3), at.DATE_WORDS + 4 * i));
  image.writeInt32LE(Buffer.from(layout.comment ?? "")[0] ?? -1, at.COMMENT_BYTE);
  order.forEach((index, place) => {
    const column = at.COLUMNS + place * at.COLUMN_BYTES;
    const set = (field: number, value: number | boolean): number => image.writeInt32LE(Number(value), column + field);
    const { plan, key = "" } = written.get(index) ?? {};
    const mustBeEmpty = index >= names.length || unused!.has(index);
    set(at.ACTION, mustBeEmpty ? at.EXPECT_EMPTY : plan ? actionOf(plan, watched!.has(index)) : at.SKIP);
    set(at.KEY_AT, keyAt);
    set(at.KEY_LENGTH, Buffer.byteLength(key));
    keyAt += image.write(key, keyAt);
    set(at.LEFT_OUT_KIND, leftOut.has(index) && ACTION_OF_KIND[kinds[index]!]);
    set(at.LOOKS_MASK, at.LOOKS_FILLED | (typed!.has(index) ? at.LOOKS_TYPED | at.HAS_VALUES : 0));
    const marks = marksOf(plan);
    [...marks.map((mark) => (mark === dialect.delimiter ? undefined : mark)), ...marks].forEach((mark, i) =>
      set(at.MARKS + 4 * i, byteOf(mark)),
    );
    set(
      at.DATE_ORDER,
      plan?.date_order === "dmy" ? at.DAY_FIRST : plan?.date_order === "mdy" ? at.MONTH_FIRST : at.NO_ORDER,
    );
    set(at.WITH_TIME, plan?.type === "datetime");
    set(at.IS_WATCHED, watched!.has(index));
    image.writeInt32LE(column, at.COLUMNS + index * at.COLUMN_BYTES + at.IN_FILE_ORDER);
  });
  const flags =
    (dialect.escape === "backslash" ? at.BACKSLASH_ESCAPES : 0) |
    (dialect.trim ? at.TRIMS : 0) |
    (inFileOrder ? 0 : at.REORDERS) |
    (nullValues ? 0 : at.HAS_NULL_WORDS) |
    (leftOut.size > 0 ? at.CHECKS_LEFT_OUT : 0) |
    (layout.endsEmpty || usualCells + at.MAX_SURPLUS > LIMITS.columns ? 0 : at.TAKES_SURPLUS) |
    (topHasValues(layout) ? 0 : at.TOP_HAS_NO_VALUES);
  return { image, order, flags, rowOverhead: keyBytes + 32 * usualCells + 128 };
}

function topHasValues(layout: Layout): boolean {
  return [...layout.names.map(foldName), ...topCellsOf(layout).flat()].some(kindOf);
}

function actionOf({ type, formats, strip }: ColumnPlan, watched: boolean): number {
  if (formats || strip?.length) return at.BY_WRITER;
  if (type === "string") return watched ? at.WATCHED_TEXT : at.TEXT;
  return ACTION_OF_KIND[type === "integer" ? "number" : type === "datetime" ? "date" : type];
}

/** The decimal mark and the thousands mark that the kernel may read. */
function marksOf(plan?: ColumnPlan): (string | undefined)[] {
  if (plan?.type === "number" && plan.isSheet) return [".", undefined];
  if (plan?.type !== "number" || !plan.decimal) return [undefined, undefined];
  const other = plan.decimal === "." ? "," : ".";
  return [plan.decimal, (plan.thousands ?? other) === other ? other : undefined];
}

function writeByteTables(image: Buffer, dialect: CsvDialect, nullValues: string[], firstCells: Set<string>): void {
  const firstBytes = (texts: string[]): Set<number | undefined> => new Set(texts.map((text) => Buffer.from(text)[0]));
  const initials = [...firstCells].map((cell) => cell.normalize("NFD")[0] ?? dialect.delimiter);
  const escapes = dialect.escape === "backslash" ? ["\\"] : [];
  const opensTop = firstBytes([
    ...initials,
    ...initials.map((initial) => initial.toUpperCase()),
    ...escapes,
    dialect.quote,
  ]);
  const opensNull = firstBytes(nullValues.length > 0 ? [...nullValues, ...escapes] : []);
  const opensMarked = firstBytes(dialect.isSheet ? [TEXT_MARK] : []);
  const ends = firstBytes(["\n", "\r", dialect.delimiter]);

  for (let byte = 0; byte < 256; byte++) {
    const character = String.fromCharCode(byte);
    // Characters with any other first byte may be white space.
    const isFilled = /[!-~\xc3-\xe0\xe4-\xee\xf0-\xff]/.test(character);
    const spaceMatters = nullValues.length > 0 || dialect.trim || /[ \t]/.test(character);
    const needsString = opensNull.has(byte) || opensMarked.has(byte) || (!isFilled && spaceMatters);
    image[at.ENDS_CELL + byte] = Number(ends.has(byte));
    image[at.LOOKS + byte] =
      (isFilled ? at.LOOKS_FILLED : 0) |
      (/[\d-]/.test(character) ? at.LOOKS_TYPED : 0) |
      (needsString ? at.NEEDS_STRING : 0);
    image[at.MAY_OPEN_TOP + byte] = Number(opensTop.has(byte) || !/[!-~]/.test(character));
    image[at.ESCAPES + 8 * byte + 7] = image.write(
      JSON.stringify(character).slice(1, -1),
      at.ESCAPES + 8 * byte,
      "latin1",
    );
  }
}
