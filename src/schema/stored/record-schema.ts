/**
 * What has been seen at one place in the records: a member for each kind of value. `{}` means that nothing has been
 * seen, as for the items of lists that were all empty. It is never changed in place.
 */
export interface ValueSchema {
  null?: true;
  boolean?: true;
  number?: NumberSchema;
  string?: StringSchema;
  array?: { items: ValueSchema };
  object?: ObjectSchema;
  /** For whole records: some were judged by their columns' types, so digits and dates are not known. */
  declared?: true;
}

/** The schema of whole records. */
export type RecordSchema = ValueSchema;

/** `digits` and `scale` count with the exponent applied, and stop at `MAX_DIGITS`. */
export interface NumberSchema {
  /** The most digits before the point. A lone 0 counts as none. */
  digits: number;
  /** The most digits after the point, trailing zeros included. */
  scale: number;
  /** Some number is written with a point or an exponent. */
  fraction?: true;
  /** Some number that is written as an integer does not fit 64 bits with a sign. */
  beyondInt64?: true;
}

/** With `text`, there is no other member. */
export interface StringSchema {
  /** Some string is neither a date nor a timestamp. */
  text?: true;
  /** `2026-06-13`, a day of the calendar from the year 1 on. */
  date?: true;
  timestamp?: TimestampSchema;
}

/** `2026-06-13T08:30:00`, with up to nine digits of a second's fraction, and perhaps a zone. */
export interface TimestampSchema {
  /** The most digits of a second's fraction. */
  precision: number;
  /** Some end in `Z`, or in an offset of zero. */
  utc?: true;
  /** Some end in another offset, such as `+02:00`. */
  offset?: true;
  /** Some have no zone. */
  local?: true;
  /** Some year is outside 1678 to 2261, which is what nanoseconds in 64 bits can hold. */
  beyondNanos?: true;
  /** Some have a space for the `T`, or no seconds. */
  informal?: true;
}

/** A struct has `fields`, in the order first seen. A map, whose keys are data, has only the schema of its `values`. */
export type ObjectSchema = { fields: Field[]; values?: undefined } | { values: ValueSchema; fields?: undefined };

export interface Field {
  name: string;
  /** Some object lacks the key. A null value is told by `schema`. */
  optional?: true;
  schema: ValueSchema;
}

/** A pipeline's schema, as the log holds it. */
export interface StoredSchema {
  /** Every current record fits it, unless `is_incomplete`. */
  schema: RecordSchema;
  /** What drift is judged against, if that is not `schema`: it covers replaced records, and no tombstones. */
  seen?: RecordSchema;
  /** It lacks the records that were stored before the pipeline had a schema. */
  is_incomplete?: true;
  /** Records have been replaced or removed, and it may be wider than those that remain. */
  is_loose?: true;
}

export const MAX_DIGITS = 1000;
/** An object with more optional fields becomes a map. */
export const MAX_OPTIONAL_FIELDS = 1000;
/** So does one with more fields at all depths together. A name counts once for each `NAME_UNIT` characters. */
export const MAX_FIELDS = 25_000;
const NAME_UNIT = 128;

/**
 * The narrowest schema that covers both. It is commutative and associative, but for the order of fields and for
 * objects that reach `MAX_FIELDS`.
 */
export function widen(a: ValueSchema, b: ValueSchema): ValueSchema {
  if (a === b) return a;
  return compact({
    null: a.null ?? b.null,
    boolean: a.boolean ?? b.boolean,
    number: merged(a.number, b.number, widenNumber),
    string: merged(a.string, b.string, widenString),
    array: merged(a.array, b.array, (x, y) => ({ items: widen(x.items, y.items) })),
    object: merged(a.object, b.object, widenObject),
    declared: a.declared ?? b.declared,
  });
}

export function widenAll(schemas: Iterable<ValueSchema | undefined>): ValueSchema {
  let all: ValueSchema = {};
  for (const schema of schemas) all = widen(all, schema ?? {});
  return all;
}

export function widenNumber(a: NumberSchema, b: NumberSchema): NumberSchema {
  return compact({
    digits: Math.max(a.digits, b.digits),
    scale: Math.max(a.scale, b.scale),
    fraction: a.fraction ?? b.fraction,
    beyondInt64: a.beyondInt64 ?? b.beyondInt64,
  });
}

export function widenString(a: StringSchema, b: StringSchema): StringSchema {
  if (a.text ?? b.text) return { text: true };
  return compact({ date: a.date ?? b.date, timestamp: merged(a.timestamp, b.timestamp, widenTimestamp) });
}

function widenTimestamp(a: TimestampSchema, b: TimestampSchema): TimestampSchema {
  return compact({
    precision: Math.max(a.precision, b.precision),
    utc: a.utc ?? b.utc,
    offset: a.offset ?? b.offset,
    local: a.local ?? b.local,
    beyondNanos: a.beyondNanos ?? b.beyondNanos,
    informal: a.informal ?? b.informal,
  });
}

function widenObject(a: ObjectSchema, b: ObjectSchema): ObjectSchema {
  if (!a.fields || !b.fields) return { values: widen(valuesOf(a), valuesOf(b)) };
  const onlyInB = new Map(b.fields.map((field) => [field.name, field]));
  const fields = a.fields.map((field) => {
    const other = onlyInB.get(field.name);
    onlyInB.delete(field.name);
    if (!other) return fieldOf(field.name, field.schema, true);
    return fieldOf(field.name, widen(field.schema, other.schema), field.optional ?? other.optional);
  });
  for (const { name, schema } of onlyInB.values()) fields.push(fieldOf(name, schema, true));
  return objectOf(fields);
}

export function fieldOf(name: string, schema: ValueSchema, isOptional = false): Field {
  return isOptional ? { name, optional: true, schema } : { name, schema };
}

/** A struct of these fields, or a map if they are past a limit. */
export function objectOf(fields: Field[]): ObjectSchema {
  const optional = fields.filter((field) => field.optional).length;
  const isMap = optional > MAX_OPTIONAL_FIELDS || sizeOf({ object: { fields } }) > MAX_FIELDS;
  return isMap ? { values: valuesOf({ fields }) } : { fields };
}

/** The schema of all of an object's values together. */
export function valuesOf(object: ObjectSchema): ValueSchema {
  return object.fields ? widenAll(object.fields.map(({ schema }) => schema)) : object.values;
}

function sizeOf({ array, object }: ValueSchema): number {
  let size = array ? sizeOf(array.items) : 0;
  if (object?.values) size += sizeOf(object.values);
  for (const { name, schema } of object?.fields ?? []) size += 1 + Math.floor(name.length / NAME_UNIT) + sizeOf(schema);
  return size;
}

function merged<T>(a: T | undefined, b: T | undefined, merge: (a: T, b: T) => T): T | undefined {
  return a && b ? merge(a, b) : (a ?? b);
}

/** Drops the undefined members, so that a schema equals its stored copy. */
export function compact<T extends object>(members: T): T {
  const kept: Partial<T> = {};
  for (const key in members) if (members[key] !== undefined) kept[key] = members[key];
  return kept as T;
}
