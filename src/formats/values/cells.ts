import { quote } from "../../lib/words.js";
import { asList } from "../../schema/config/building-blocks.js";
import type { ColumnOptions } from "../../schema/sources/read-options.js";
import type { DateOrder, DecimalMark } from "../../schema/stored/inferred-schema.js";
import { RecordError } from "../read-context.js";
import { dateReader, readDate, readTime } from "./dates.js";
import { numberReader } from "./numbers.js";
import { isMarked, isStoredValue, NO_RESULT, unmarkText } from "./sheet-cells.js";
import { isNullWord, MAX_TYPED_LENGTH } from "./traits.js";

/** How a column's text becomes JSON. */
export interface ColumnPlan {
  type: Exclude<ColumnOptions["type"], "decimal" | "double" | undefined> | "time";
  /** Whether the config chose the type and lets it take more spellings, such as `007` and `yes`. */
  pinned: boolean;
  /** Absent when the decimal mark is undecided. A value that depends on the mark is then rejected. */
  decimal?: DecimalMark;
  date_order?: DateOrder;
  thousands?: string;
  formats?: string[];
  strip?: string[];
  nullValues?: string[];
  /** Set under a strict pin when nothing in the column shows that `12E345` or `2-` is a number. */
  refusesCodes?: true;
  isSheet?: true;
}

export type CellWriter = (cell: string) => string | RecordError;

export function pinnedPlan({ type, format, strip, strict }: ColumnOptions): ColumnPlan | undefined {
  const formats = format === undefined ? undefined : asList(format);
  const pinnedType = type === "decimal" || type === "double" ? "number" : (type ?? (formats && "datetime"));
  return pinnedType && { type: pinnedType, pinned: !strict, formats, strip: asList(strip) };
}

export function cellWriter(plan: ColumnPlan): CellWriter {
  return plan.isSheet ? sheetCellWriter(plan) : textWriter(plan);
}

/** A workbook's numbers and dates need no settings. Its text is converted only by a pin, as that of CSV would be. */
function sheetCellWriter(plan: ColumnPlan): CellWriter {
  const writeText = textWriter(plan);
  const formats = plan.formats && [...plan.formats, "iso"];
  const writeStored = textWriter({ ...plan, decimal: ".", thousands: "", formats });
  const takesText = plan.type === "string" || plan.pinned || formats !== undefined;
  return (cell) => {
    if (cell === NO_RESULT)
      return new RecordError("its formula has no stored result; recalculate the workbook and save it");
    if (!isMarked(cell)) return isStoredValue(cell) ? writeStored(cell) : writeText(cell);
    const text = unmarkText(cell);
    const json = writeText(text);
    if (takesText || json === "null" || json instanceof RecordError) return json;
    return new RecordError(`${quote(text)} is a text cell; to convert it, pin the column's type without "strict"`);
  };
}

function textWriter(plan: ColumnPlan): CellWriter {
  const { type, pinned, strip = [], nullValues } = plan;
  const isListedNull = (text: string): boolean => nullValues?.includes(text) ?? false;
  if (type === "string") {
    return (cell) => {
      if (cell === "" || (nullValues && isListedNull(cell.trim()))) return "null";
      return JSON.stringify(pinned && strip.length > 0 ? stripMarks(cell.trim(), strip) : cell);
    };
  }
  const read = valueReader(plan);
  const expected = plan.formats
    ? `a date in the format ${plan.formats.join(" or ")}`
    : `${type === "integer" ? "an" : "a"} ${type}`;
  return (cell) => {
    const text = cell.trim();
    if (text === "" || (nullValues ? isListedNull(text) : isNullWord(text))) return "null";
    const value = text.length > MAX_TYPED_LENGTH ? undefined : read(stripMarks(text, strip));
    return value ?? new RecordError(`${quote(cell)} is not ${expected}`);
  };
}

/** Strips `marks` from both ends, also inside a sign or brackets: `-£5`, `(£5)`. */
export function stripMarks(text: string, marks: string[]): string {
  if (marks.length === 0) return text;
  const bracketed = text.startsWith("(") && text.endsWith(")");
  const open = bracketed || /^[-+\u2212]/.test(text) ? text[0]! : "";
  const close = bracketed ? ")" : "";
  let rest = text.slice(open.length, text.length - close.length);
  for (const mark of marks.toSorted((a, b) => b.length - a.length)) {
    if (rest.startsWith(mark)) rest = rest.slice(mark.length).trimStart();
    if (rest.endsWith(mark)) rest = rest.slice(0, -mark.length).trimEnd();
  }
  return open + rest + close;
}

type ValueReader = (text: string) => string | RecordError | undefined;

function valueReader(plan: ColumnPlan): ValueReader {
  switch (plan.type) {
    case "boolean": {
      const [yes, no] = plan.pinned ? [/^(true|t|yes|y|1)$/i, /^(false|f|no|n|0)$/i] : [/^true$/i, /^false$/i];
      return (text) => (yes.test(text) ? "true" : no.test(text) ? "false" : undefined);
    }
    case "time":
      return (text) => quoted(readTime(text));
    case "date":
    case "datetime":
      return dateValueReader(plan);
    default:
      return numberValueReader(plan);
  }
}

function numberValueReader({ type, pinned, decimal, thousands, refusesCodes }: ColumnPlan): ValueReader {
  const read = numberReader(decimal ?? ".", thousands);
  const readOtherWay = numberReader(",", thousands);
  return (text) => {
    const number = read(text);
    if (!number || (number.identifier && !pinned)) return undefined;
    if (number.likelyCode && refusesCodes) {
      return new RecordError(
        `${quote(text)} may be a code; to read it as a number, remove "strict" from the column's pin`,
      );
    }
    if (!decimal && (readOtherWay(text)?.json ?? number.json) !== number.json) {
      return new RecordError(`${quote(text)} may have a decimal mark or a thousands mark; set csv.decimal`);
    }
    return type === "integer" ? /^(-?\d+)(?:\.0+)?$/.exec(number.json)?.[1] : number.json;
  };
}

function dateValueReader({ type, formats, date_order }: ColumnPlan): ValueReader {
  const readers = formats?.map(dateReader);
  return (text) => {
    let iso: string | undefined;
    if (readers) {
      for (const read of readers) iso ??= read(text);
    } else {
      const { dmy, mdy, dotted } = readDate(text) ?? {};
      if (!date_order && !dotted && dmy && mdy && dmy !== mdy) {
        return new RecordError(`${quote(text)} may have the day or the month first; give the column a format`);
      }
      iso = date_order ? (date_order === "dmy" ? dmy : mdy) : (dmy ?? mdy);
    }
    // A date loses nothing by dropping a bare midnight, which is how spreadsheets export dates.
    return quoted(type === "date" && iso ? /^(.{10})(?:T00:00[:.0]*)?$/.exec(iso)?.[1] : iso);
  };
}

function quoted(text: string | undefined): string | undefined {
  return text && `"${text}"`;
}
