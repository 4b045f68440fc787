import { LINEAGE_KEY } from "../../schema/stored/lineage.js";
import { type Field, objectOf, type RecordSchema, widen } from "../../schema/stored/record-schema.js";
import { schemaByKernel } from "./kernel.js";
import { knownSchemaOf } from "./known.js";
import { schemaOfLines } from "./reference.js";

const LINEAGE: Field = {
  name: LINEAGE_KEY,
  schema: {
    object: {
      fields: [
        { name: "source", schema: { string: { text: true } } },
        { name: "run_id", schema: { string: { text: true } } },
        { name: "at", schema: { string: { timestamp: { precision: 3, utc: true } } } },
        { name: "sequence", schema: { number: { digits: String(Number.MAX_SAFE_INTEGER).length, scale: 0 } } },
      ],
    },
  },
};

/** Finds the schema of all the records that it is shown. */
export class SchemaObserver {
  /** With `addsLineage`, the records get their lineage after they have been shown. */
  constructor(
    public schema: RecordSchema = {},
    private readonly addsLineage = false,
  ) {}

  /** Takes whole lines of valid JSON. */
  observe(lines: Buffer): void {
    if (lines.length === 0) return;
    const found = knownSchemaOf(lines) ?? schemaByKernel(lines) ?? schemaOfLines(lines);
    this.schema = widen(this.schema, this.addsLineage ? withLineage(found) : found);
  }
}

function withLineage(schema: RecordSchema): RecordSchema {
  const { object } = schema;
  if (!object) return schema;
  if (object.fields) return { ...schema, object: objectOf([...object.fields, LINEAGE]) };
  return { ...schema, object: { values: widen(object.values, LINEAGE.schema) } };
}
