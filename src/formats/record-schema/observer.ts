import { type RecordSchema, widen } from "../../schema/stored/record-schema.js";
import { schemaByKernel } from "./kernel.js";
import { knownSchemaOf } from "./known.js";
import { schemaOfLines } from "./reference.js";

/** Finds the schema of all the records that it is shown. */
export class SchemaObserver {
  constructor(public schema: RecordSchema = {}) {}

  /** Takes whole lines of valid JSON. */
  observe(lines: Buffer): void {
    if (lines.length === 0) return;
    this.schema = widen(this.schema, knownSchemaOf(lines) ?? schemaByKernel(lines) ?? schemaOfLines(lines));
  }
}
