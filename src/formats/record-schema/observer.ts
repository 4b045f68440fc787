import { type RecordSchema, widen } from "../../schema/stored/record-schema.js";
import { schemaOfLines } from "./reference.js";

/** Finds the schema of all the records that it is shown. */
export class SchemaObserver {
  constructor(public schema: RecordSchema = {}) {}

  /** Takes whole lines of valid JSON. */
  observe(lines: Buffer): void {
    this.schema = widen(this.schema, schemaOfLines(lines));
  }
}
