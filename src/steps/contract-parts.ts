import { JsonCursor } from "../formats/json/cursor.js";
import { OutputBuffer } from "../workers/output-buffer.js";

interface Schema {
  properties?: Record<string, unknown>;
  additionalProperties?: unknown;
  required?: string[];
  items?: unknown;
}

/** The keywords that say nothing about an array or object, and those that `writeSeen` follows. */
const UNDERSTOOD = new Set([
  ...["$schema", "$id", "$defs", "$comment", "definitions", "title", "description", "default", "examples"],
  ...["minLength", "maxLength", "pattern", "format"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  ...["type", "properties", "additionalProperties", "required", "items"],
]);

/** A record without the parts that a contract does not look at. The contract judges both alike, in the same words. */
export function partsSeenBy(contract: Record<string, unknown>, record: Buffer): Buffer {
  const out = new OutputBuffer();
  out.reserve(record.length);
  writeSeen(contract, new JsonCursor(record), out);
  return out.contents();
}

function writeSeen(schema: unknown, cursor: JsonCursor, out: OutputBuffer): void {
  if (allowsAll(schema) || schema === false) return out.write("0");
  if (cursor.isLeaf || !isUnderstood(schema as Schema)) return out.add(cursor.take());
  if (cursor.isArray) writeItems(schema as Schema, cursor, out);
  else writeMembers(schema as Schema, cursor, out);
}

function writeItems({ items }: Schema, cursor: JsonCursor, out: OutputBuffer): void {
  if (allowsAll(items)) return out.write("[]");
  out.write("[");
  cursor.eachItem((index) => {
    if (index > 0) out.write(",");
    writeSeen(items, cursor, out);
  });
  out.write("]");
}

function writeMembers(schema: Schema, cursor: JsonCursor, out: OutputBuffer): void {
  const { properties = {}, additionalProperties, required = [] } = schema;
  let separator = "";
  out.write("{");
  cursor.eachMember((key) => {
    const below = Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
    if (allowsAll(below) && !required.includes(key)) return;
    out.write(`${separator}${JSON.stringify(key)}:`);
    separator = ",";
    writeSeen(below, cursor, out);
  });
  out.write("}");
}

function allowsAll(schema: unknown): boolean {
  return schema === undefined || schema === true;
}

function isUnderstood(schema: Schema): boolean {
  // ajv passes over the key `__proto__` in `properties`.
  if (Array.isArray(schema.items) || Object.hasOwn(schema.properties ?? {}, "__proto__")) return false;
  return Object.keys(schema).every((keyword) => UNDERSTOOD.has(keyword));
}
