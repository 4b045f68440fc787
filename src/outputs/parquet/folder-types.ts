import { matchNames } from "../../formats/drift.js";
import { nameOfPinned } from "../../formats/values/fit.js";
import { type Config, outputOf } from "../../schema/config/config.js";
import { type OutputPin, outputPinsOf } from "../../schema/config/output-pins.js";
import type { RecordSchema, ValueSchema } from "../../schema/stored/record-schema.js";
import { besidePartitions, type ChosenTypes, parquetTypesOf, type TypeNote } from "./choose-types.js";

const MAX_DOUBLE_DIGITS = 309;

/** The column types of all of a pipeline's files. A pin that records from before it do not fit only gets a note. */
export function folderTypesOf(schema: RecordSchema, config: Config): ChosenTypes {
  const held: OutputPin[] = [];
  const unheld: TypeNote[] = [];
  for (const pin of outputPinsOf(config)) {
    const column = columnOf(schema, pin);
    // Whether timestamps have a zone is for their values to say.
    if (!column || (pin.type === "datetime" && column.schema.string)) continue;
    if (fits(column.schema, pin)) {
      held.push({ ...pin, keys: column.path, isOfTable: false });
      continue;
    }
    const reason = `is not stored as ${nameOfPinned(pin)}, since earlier records do not fit its pin. \`harvester rebuild\` applies the pin to them`;
    unheld.push({ path: pin.path, kind: "unpinned", reason });
  }
  const { types, notes } = parquetTypesOf(schema, held);
  const partitions = outputOf(config).partitionBy?.map(({ name }) => name);
  return { types: besidePartitions(types, partitions), notes: [...notes, ...unheld] };
}

function columnOf(
  record: RecordSchema,
  { keys, isOfTable }: OutputPin,
): { path: string[]; schema: ValueSchema } | undefined {
  const path: string[] = [];
  let schema = record;
  function enter(key: string): boolean {
    const fields = schema.object?.fields ?? [];
    const names = fields.map(({ name }) => name);
    const field = fields[(isOfTable ? matchNames([key], names)[0] : names.indexOf(key)) ?? -1];
    if (!field) return false;
    path.push(field.name);
    schema = field.schema;
    while (schema.array) schema = schema.array.items;
    return true;
  }
  if (!keys.every(enter)) return undefined;
  // An XML element with attributes has its value under #text.
  return !schema.object || enter("#text") ? { path, schema } : undefined;
}

function fits({ boolean, number, string }: ValueSchema, pin: OutputPin): boolean {
  switch (pin.type) {
    case "string":
      return !boolean && !number;
    case "boolean":
      return !number && !string;
    case "date":
    case "datetime":
      return !boolean && !number && !string?.text && !string?.timestamp;
    case "integer":
      return !boolean && !string && !number?.fraction && !number?.beyondInt64;
    case "double":
      return !boolean && !string && (number?.digits ?? 0) <= MAX_DOUBLE_DIGITS;
    case "decimal":
      return (
        !boolean && !string && (!number || (number.scale <= pin.scale && number.digits <= pin.precision - pin.scale))
      );
  }
}
