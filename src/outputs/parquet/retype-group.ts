import { isDeepStrictEqual } from "node:util";
import type { Compression, Field, ParquetTypes } from "./column-types.js";
import { decodeGroup } from "./decode-group.js";
import { encodeGroups } from "./encode-groups.js";
import { fileSchemaOf } from "./file-schema.js";
import { type EncodedGroup, withBytes } from "./row-group.js";

/** Brings a row group to other types that hold its records. A column whose type stays is copied as it is. */
export function retypeGroup(
  group: EncodedGroup,
  from: ParquetTypes,
  to: ParquetTypes,
  compression: Compression,
): EncodedGroup[] {
  if (from === to || isDeepStrictEqual(from, to)) return [group];
  const encodeAgain = (part: EncodedGroup, old: ParquetTypes, wider: ParquetTypes): EncodedGroup[] => {
    const blocks =
      old.fields.length > 0 ? [...decodeGroup(part, old, compression)] : [Buffer.from("{}\n".repeat(part.rows))];
    return encodeGroups(Buffer.concat(blocks), wider, compression);
  };
  if (from.hasWholeRecords ?? to.hasWholeRecords) return encodeAgain(group, from, to);

  const columns = columnsOf(group, from.fields);
  const oldTypes = new Map(from.fields.map(({ name, type }) => [name, type]));
  const changed = to.fields.filter(({ name, type }) => !isDeepStrictEqual(type, oldTypes.get(name)));
  if (changed.length > 0) {
    const names = new Set(changed.map(({ name }) => name));
    const fields = from.fields.filter(({ name }) => names.has(name));
    const encoded = encodeAgain(joined(group.rows, fields, columns), { fields }, { fields: changed });
    if (encoded.length > 1) return encodeAgain(group, from, to);
    for (const [name, column] of columnsOf(encoded[0]!, changed)) columns.set(name, column);
  }
  const newNames = new Set(to.fields.map(({ name }) => name));
  const dropped = from.fields.some(({ name }) => !newNames.has(name));
  // The encoder refuses to drop a column that any record has.
  return dropped ? encodeAgain(group, from, to) : [joined(group.rows, to.fields, columns)];
}

/** Each top-level column as a row group of its own, by its name. */
function columnsOf({ rows, chunks, bytes }: EncodedGroup, fields: Field[]): Map<string, EncodedGroup> {
  let end = 0;
  const parts = fields.map((field) => {
    const start = end;
    end += fileSchemaOf([field]).leaves.length;
    return { rows, chunks: chunks.slice(start, end) };
  });
  return new Map(withBytes(parts, bytes).map((part, index) => [fields[index]!.name, part]));
}

function joined(rows: number, fields: Field[], columns: Map<string, EncodedGroup>): EncodedGroup {
  const parts = fields.map(({ name }) => columns.get(name)!);
  return { rows, chunks: parts.flatMap(({ chunks }) => chunks), bytes: Buffer.concat(parts.map(({ bytes }) => bytes)) };
}
