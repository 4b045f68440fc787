import { compact, type ObjectSchema, type RecordSchema, type ValueSchema } from "./stored/record-schema.js";

export interface JsonSchema {
  type?: string | string[];
  format?: "date" | "date-time";
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  additionalProperties?: JsonSchema;
}

export interface JsonSchemaDocument extends JsonSchema {
  $schema: string;
  title: string;
}

/** The document that `harvester schema` prints. It uses only keywords that mean the same in every later draft. */
export function jsonSchemaDocument(pipeline: string, schema: RecordSchema): JsonSchemaDocument {
  return { $schema: "http://json-schema.org/draft-07/schema#", title: pipeline, ...jsonSchemaOf(schema) };
}

export function jsonSchemaOf(schema: ValueSchema): JsonSchema {
  const types = typesOf(schema);
  return compact({
    type: types.length > 1 ? types : types[0],
    format: formatOf(schema),
    items: schema.array && jsonSchemaOf(schema.array.items),
    ...(schema.object && membersOf(schema.object)),
  });
}

function typesOf(schema: ValueSchema): string[] {
  const kinds = ["object", "array", "string", "number", "boolean", "null"] as const;
  const seen = kinds.filter((kind) => schema[kind]);
  return seen.map((kind) => (kind === "number" && !schema.number?.fraction ? "integer" : kind));
}

/** JSON Schema's `date-time` must have a zone, a `T` and seconds. */
function formatOf({ string }: ValueSchema): JsonSchema["format"] {
  if (!string?.timestamp) return string?.date && "date";
  return (string.date ?? string.timestamp.local ?? string.timestamp.informal) ? undefined : "date-time";
}

function membersOf({ fields, values }: ObjectSchema): JsonSchema {
  if (!fields) return { additionalProperties: jsonSchemaOf(values) };
  const required = fields.filter(({ optional }) => !optional).map(({ name }) => name);
  return {
    properties: Object.fromEntries(fields.map(({ name, schema }) => [name, jsonSchemaOf(schema)])),
    required: required.length > 0 ? required : undefined,
  };
}
