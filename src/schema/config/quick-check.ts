import type { SchemaObject } from "ajv";

// Loading ajv and compiling a schema would be a fifth of a small run, so a valid config is recognised without it.

/** Whether a value meets one keyword. As in JSON Schema, a keyword for one type accepts values of all other types. */
type Keyword = (value: unknown, operand: never, schema: SchemaObject) => boolean;

const ANNOTATIONS = ["title", "description", "default", "examples", "discriminator"];

const KEYWORDS: Record<string, Keyword> = {
  type: (value, types: string | string[]) => [types].flat().some((type) => hasType(value, type)),
  const: (value, allowed: unknown) => value === allowed,
  enum: (value, allowed: unknown[]) => allowed.includes(value),
  oneOf: (value, branches: SchemaObject[], { discriminator }) =>
    // With a discriminator, no value can meet two branches.
    discriminator !== undefined && branches.some((branch) => surelyMeets(value, branch)),

  minimum: (value, limit: number) => typeof value !== "number" || value >= limit,
  maximum: (value, limit: number) => typeof value !== "number" || value <= limit,

  minLength: (value, limit: number) => typeof value !== "string" || [...value].length >= limit,
  maxLength: (value, limit: number) => typeof value !== "string" || value.length <= limit,
  pattern: (value, pattern: string) => typeof value !== "string" || new RegExp(pattern, "u").test(value),

  minItems: (value, limit: number) => !Array.isArray(value) || value.length >= limit,
  maxItems: (value, limit: number) => !Array.isArray(value) || value.length <= limit,
  items: (value, rule: SchemaObject) =>
    !Array.isArray(value) || Array.from(value).every((item) => surelyMeets(item, rule)),
  uniqueItems: (value) =>
    !Array.isArray(value) || (value.every((item) => typeof item !== "object") && new Set(value).size === value.length),

  minProperties: (value, limit: number) => !isObject(value) || Object.keys(value).length >= limit,
  required: (value, keys: string[]) => !isObject(value) || keys.every((key) => value[key] !== undefined),
  properties: (value, rules: Record<string, SchemaObject>) =>
    !isObject(value) ||
    Object.entries(rules).every(([key, rule]) => value[key] === undefined || surelyMeets(value[key], rule)),
  additionalProperties(value, rule: SchemaObject | boolean, { properties = {} }) {
    if (!isObject(value)) return true;
    for (const key in value) {
      if (!Object.hasOwn(properties as object, key) && !surelyMeets(value[key], rule)) return false;
    }
    return true;
  },
};

/**
 * True only if ajv would accept the value. False means that ajv must decide, as it must for a keyword that is not
 * known here.
 */
export function surelyMeets(value: unknown, schema: SchemaObject | boolean): boolean {
  if (typeof schema === "boolean") return schema;
  return Object.entries(schema).every(([keyword, operand]) => {
    if (operand === undefined || ANNOTATIONS.includes(keyword)) return true;
    return KEYWORDS[keyword]?.(value, operand as never, schema) === true;
  });
}

function hasType(value: unknown, type: string): boolean {
  switch (type) {
    case "object":
      return isObject(value);
    case "array":
      return Array.isArray(value);
    case "integer":
      return Number.isInteger(value);
    case "number":
      return Number.isFinite(value);
    case "null":
      return value === null;
    default:
      return typeof value === type;
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
