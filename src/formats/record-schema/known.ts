import type { RecordSchema } from "../../schema/stored/record-schema.js";

// A thread, or a table's reader, may know the schema of a block before it reaches the part writer. It is kept by the
// Buffer object, so it is void for any lines that are made from those, whatever made them.

export type FoundSchema = RecordSchema | undefined;

const schemas = new WeakMap<Buffer, RecordSchema>();

export function noteSchemaOf(lines: Buffer, schema: FoundSchema): void {
  if (schema) schemas.set(lines, schema);
}

export function knownSchemaOf(lines: Buffer): FoundSchema {
  return schemas.get(lines);
}
