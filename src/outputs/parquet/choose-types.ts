import { foldName } from "../../formats/drift.js";
import type { OutputPin } from "../../schema/config/output-pins.js";
import { METADATA_KEY } from "../../schema/sources/message.js";
import {
  type Field as SchemaField,
  type NumberSchema,
  type RecordSchema,
  type StringSchema,
  type ValueSchema,
} from "../../schema/stored/record-schema.js";
import type { ColumnType, Field, ParquetTypes } from "./column-types.js";

/** A column that a reader might not expect to find as it is. */
export interface TypeNote {
  /** Such as `lines[].price`. It is empty for the record itself. */
  path: string;
  kind: "text" | "renamed" | "utc" | "unpinned";
  /** A clause that follows the column's name, such as "is stored as JSON text, since it holds numbers and strings". */
  reason: string;
}

export interface ChosenTypes {
  types: ParquetTypes;
  notes: TypeNote[];
}

const DECIMAL_DIGITS = 38;
/** The first that holds all values is taken. With few steps, a growing column is seldom rewritten. */
const SCALES = [18, 24, 30, 12, 6];
const MICROSECOND_DIGITS = 6;
/** pyarrow refuses a schema more than 100 levels deep, and a list takes two. */
const MAX_DEPTH = 30;
const WHOLE_RECORD = "_record";
const MESSAGE_HEADERS = `${METADATA_KEY}.headers`;
const KIND_NAMES = { boolean: "booleans", number: "numbers", string: "strings", array: "lists", object: "objects" };
const LONE_SURROGATE = /\p{Surrogate}/u;

interface Place {
  path: string;
  depth: number;
  /** The pins at and under this place, with what is left of their keys. */
  pins: OutputPin[];
  notes: TypeNote[];
}

/** The column types that hold every record of this schema exactly. */
export function parquetTypesOf(schema: RecordSchema, pins: OutputPin[] = []): ChosenTypes {
  const place: Place = { path: "", depth: 0, pins, notes: [] };
  const { object, ...others } = schema;
  const columns = object?.fields && !object.fields.some(hasUnwritableName) ? object.fields : [];
  const fields = fieldsOf(columns, place);
  const hasOthers = Object.keys(others).length > 0;
  if (fields.length > 0 && !hasOthers) return { types: { fields }, notes: place.notes };

  const name = unusedName(WHOLE_RECORD, new Set(fields.map((field) => (field.storedAs ?? field.name).toLowerCase())));
  const isMap = object?.values && !hasOthers;
  const type: ColumnType = isMap ? typeOf(schema, place) : { type: "json" };
  if (object ?? hasOthers) {
    const which = fields.length > 0 ? "that are not objects are" : "have no fixed keys, so they are";
    const reason = `${which} stored whole in the column ${name}, as ${isMap ? "a map" : "JSON text"}`;
    place.notes.push({ path: "", kind: "text", reason });
  }
  return { types: { fields: [...fields, { name, type }], hasWholeRecords: true }, notes: place.notes };
}

function hasUnwritableName({ name }: SchemaField): boolean {
  return LONE_SURROGATE.test(name);
}

/** Spark and DuckDB ignore the case of names, and cannot address an empty one. */
function fieldsOf(fields: SchemaField[], parent: Place): Field[] {
  const taken = new Set(fields.map(({ name }) => name.toLowerCase()));
  const used = new Set([""]);
  return fields.map(({ name, schema }) => {
    const path = parent.path === "" ? name : `${parent.path}.${name}`;
    const pins = pinsUnder(name, parent.pins);
    const type = typeOf(schema, { ...parent, path, pins, depth: parent.depth + 1 });
    if (!used.has(name.toLowerCase())) {
      used.add(name.toLowerCase());
      return { name, type };
    }
    const storedAs = unusedName(name, taken);
    taken.add(storedAs.toLowerCase());
    const cause = name === "" ? "its name is empty" : "another name differs from it only in case";
    parent.notes.push({ path: path || '""', kind: "renamed", reason: `is stored as ${storedAs}, since ${cause}` });
    return { name, storedAs, type };
  });
}

function pinsUnder(name: string, pins: OutputPin[]): OutputPin[] {
  return pins.flatMap((pin) => {
    const [key, ...keys] = pin.keys;
    const matches = key === name || (pin.isOfTable && key !== undefined && foldName(key) === foldName(name));
    return matches ? { ...pin, keys } : [];
  });
}

function pinnedTypeOf(pin: OutputPin): ColumnType {
  if (pin.type === "decimal") return { type: "decimal", precision: pin.precision, scale: pin.scale };
  if (pin.type === "datetime") return { type: "timestamp", utc: false };
  return { type: pin.type === "integer" ? "int64" : pin.type };
}

/** pyarrow refuses a column that has the name of one of these partitions, and Spark and DuckDB hide it. */
export function besidePartitions(types: ParquetTypes, partitions: string[] = []): ParquetTypes {
  const reserved = new Set(partitions.map((name) => name.toLowerCase()));
  const taken = new Set([...reserved, ...types.fields.map(({ name, storedAs = name }) => storedAs.toLowerCase())]);
  const fields = types.fields.map((field) => {
    const { name, storedAs = name } = field;
    if (!reserved.has(storedAs.toLowerCase())) return field;
    const renamed = unusedName(`${storedAs}_value`, taken);
    taken.add(renamed.toLowerCase());
    return { ...field, storedAs: renamed };
  });
  return { ...types, fields };
}

function unusedName(name: string, taken: Set<string>): string {
  let unused = name;
  for (let number = 2; taken.has(unused.toLowerCase()); number++) unused = `${name}_${number}`;
  return unused;
}

function typeOf(schema: ValueSchema, place: Place): ColumnType {
  const { number, string, array, object } = schema;
  const kinds = (Object.keys(KIND_NAMES) as (keyof typeof KIND_NAMES)[]).filter((kind) => schema[kind]);
  if (kinds.length > 1) {
    const cause = `it holds ${kinds.map((kind) => KIND_NAMES[kind]).join(" and ")}`;
    // As JSON text, 7 and "7" would be two keys to a query, and `= 'A7'` would miss "A7".
    return asText((array ?? object) ? "json" : "mixed", cause, place);
  }
  if ((array ?? object) && place.depth >= MAX_DEPTH) return asText("json", `it is ${MAX_DEPTH} levels deep`, place);
  const depth = place.depth + 1;
  if (array) return { type: "list", element: typeOf(array.items, { ...place, path: `${place.path}[]`, depth }) };
  if (object?.values) {
    const path = place.path === "" ? "*" : `${place.path}.*`;
    return { type: "map", value: typeOf(object.values, { ...place, path, depth, pins: [] }) };
  }
  if (object) {
    // Most topics have no headers, and nobody can act on a note of that.
    if (object.fields.length === 0 && place.path === MESSAGE_HEADERS) return { type: "json" };
    if (object.fields.length === 0) return asText("json", "it holds only empty objects", place);
    if (object.fields.some(hasUnwritableName)) return asText("json", "one of its keys has a lone surrogate", place);
    return { type: "struct", fields: fieldsOf(object.fields, place) };
  }
  const pin = place.pins.find(({ keys }) => keys.length === 0);
  // Only the values can tell whether a `datetime` has a zone.
  if (pin && !(pin.type === "datetime" && kinds.length > 0)) return pinnedTypeOf(pin);
  if (number) return numberTypeOf(number, place);
  if (string) return stringTypeOf(string, place);
  return { type: schema.boolean ? "boolean" : "string" };
}

function numberTypeOf({ digits, scale, fraction, beyondInt64 }: NumberSchema, place: Place): ColumnType {
  if (!fraction && !beyondInt64) return { type: "int64" };
  if (digits + scale > DECIMAL_DIGITS)
    return asText("json", `its numbers need more than a decimal's ${DECIMAL_DIGITS} digits`, place);
  const wide = fraction && SCALES.find((one) => one >= scale && one + digits <= DECIMAL_DIGITS);
  return { type: "decimal", precision: DECIMAL_DIGITS, scale: wide ?? scale };
}

function stringTypeOf({ date, timestamp }: StringSchema, place: Place): ColumnType {
  if (!timestamp) return { type: date ? "date" : "string" };
  const { precision, utc, offset, local } = timestamp;
  if (date) return asText("string", "it holds dates and timestamps", place);
  if (local && (utc ?? offset)) return asText("string", "only some of its timestamps have a zone", place);
  if (precision > MICROSECOND_DIGITS) return asText("string", "its timestamps are finer than microseconds", place);
  if (offset) {
    const reason = "is stored in UTC, since a Parquet timestamp has no offset";
    place.notes.push({ path: place.path, kind: "utc", reason });
  }
  return { type: "timestamp", utc: !local };
}

function asText(type: "json" | "mixed" | "string", cause: string, { path, notes }: Place): ColumnType {
  notes.push({ path, kind: "text", reason: `is stored as ${type === "json" ? "JSON text" : "text"}, since ${cause}` });
  return { type };
}
