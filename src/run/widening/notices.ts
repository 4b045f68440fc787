import { EACH, formatPath, type PathStep } from "../../lib/path.js";
import { formatCount, plural, quote } from "../../lib/words.js";
import type { TypeNote } from "../../outputs/parquet/choose-types.js";
import type { ColumnType, Field, ParquetTypes } from "../../outputs/parquet/column-types.js";
import type { Notice } from "../../schema/stored/receipt.js";

interface Difference {
  path: PathStep[];
  /** Absent for a new column. */
  before?: ColumnType;
  after: ColumnType;
}

const MAX_DESCRIBED = 20;
const NOTE_CODES: Record<TypeNote["kind"], string> = {
  text: "KEPT_AS_TEXT",
  renamed: "COLUMN_RENAMED",
  utc: "STORED_IN_UTC",
  unpinned: "PIN_NOT_APPLIED",
};

/** Tells why stored files are rewritten. `sources` are the names of the files or batches that are about to be stored. */
export function widenedNotice(before: ParquetTypes, after: ParquetTypes, files: number, sources: string[]): Notice {
  const changes = [...differencesIn([], before.fields, after.fields)].map(({ path, before: was, after: is }) =>
    was ? `${named(path)} goes from ${nameOf(was)} to ${nameOf(is)}` : `${named(path)} is new`,
  );
  const others = sources.length > 1 ? ` and ${plural(sources.length - 1, "other file")}` : "";
  const cause =
    changes.length > 0
      ? `To hold the values of ${sources[0]}${others}, ${listed(changes)}.`
      : "The column types have changed.";
  const message = `${cause} So that all files have the same types, ${plural(files, "earlier file")} had to be rewritten. No record is added or sent again.`;
  return { code: "COLUMNS_WIDENED", message };
}

/** Tells of the columns that are newly stored otherwise than a reader would expect. */
export function noteNotices(before: TypeNote[], after: TypeNote[]): Notice[] {
  const known = new Set(before.map(describe));
  return Object.entries(NOTE_CODES).flatMap(([kind, code]) => {
    const told = after.filter((note) => note.kind === kind).map(describe);
    const news = told.filter((note) => !known.has(note));
    return news.length > 0 ? { code, message: `${listed(news, ". ")}.` } : [];
  });
}

function describe({ path, reason }: TypeNote): string {
  return path === "" ? `Records ${reason}` : `The column ${quote(path)} ${reason}`;
}

function* differencesIn(path: PathStep[], before: Field[], after: Field[]): Generator<Difference> {
  const known = new Map(before.map(({ name, type }) => [name, type]));
  for (const { name, type } of after) yield* differencesAt([...path, name], known.get(name), type);
}

function* differencesAt(path: PathStep[], before: ColumnType | undefined, after: ColumnType): Generator<Difference> {
  if (before?.type === "struct" && after.type === "struct") yield* differencesIn(path, before.fields, after.fields);
  else if (before?.type === "list" && after.type === "list")
    yield* differencesAt([...path, EACH], before.element, after.element);
  else if (before?.type === "map" && after.type === "map")
    yield* differencesAt([...path, "*"], before.value, after.value);
  else if (!before || nameOf(before) !== nameOf(after)) yield { path, before, after };
}

function nameOf(type: ColumnType): string {
  if (type.type === "decimal") return `decimal(${type.precision},${type.scale})`;
  if (type.type === "timestamp") return type.utc ? "timestamp in UTC" : "timestamp";
  if (type.type === "mixed") return "text";
  return type.type === "json" ? "JSON text" : type.type;
}

function named(path: PathStep[]): string {
  return quote(formatPath(path));
}

function listed(items: string[], separator = "; "): string {
  const more = items.length - MAX_DESCRIBED;
  return items.slice(0, MAX_DESCRIBED).join(separator) + (more > 0 ? ` and ${formatCount(more)} more` : "");
}
