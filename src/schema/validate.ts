import { Ajv, type ErrorObject, type SchemaObject } from "ajv";
import { Config, isPipelineId } from "./config.js";
import { ruleFaults } from "./config-rules.js";
import { type Fault, type KeyPath, valueAt } from "./fault.js";
import type { Problem } from "./problem.js";
import { nearest, quoteAll } from "./words.js";

export interface ConfigProblem extends Problem {
  /** The key at fault, such as `source.csv.delimiter`. */
  path: string;
  file?: string;
  line?: number;
}

export type Validation =
  | { ok: true; config: Config }
  /** `id` is there when it could be read, so that the failure can still be reported under it. */
  | { ok: false; problems: ConfigProblem[]; id?: string };

/** Each costs a pass over the text to find its line. */
const MAX_PROBLEMS = 100;

/** Finds where a key stands in the config's file. */
export type Locate = (at: KeyPath) => { file: string; line: number };

/** Checks a parsed config and returns every problem in it. */
export function validateConfig(value: unknown): Validation {
  return validationOf(value, configFaults(value));
}

export function validationOf(value: unknown, faults: Fault[], locate?: Locate): Validation {
  if (faults.length === 0) return { ok: true, config: value as Config };
  const problems = faults
    .slice(0, MAX_PROBLEMS)
    .map((fault) => toConfigProblem(fault, locate))
    .sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
  const id = valueAt(value, ["id"]);
  return { ok: false, problems, id: isPipelineId(id) ? id : undefined };
}

export function configFaults(value: unknown): Fault[] {
  const checkSchema = new Ajv({
    allErrors: true,
    verbose: true,
    discriminator: true,
    allowUnionTypes: true,
    validateSchema: false,
    meta: false,
  }).compile(reachedBy(value, Config));
  checkSchema(value);
  const faults = (checkSchema.errors ?? []).flatMap(explain);
  const overlaps = (a: KeyPath, b: KeyPath): boolean => a.every((key, i) => i >= b.length || key === b[i]);
  const isSound = (...at: KeyPath): boolean => !faults.some((fault) => overlaps(fault.at, at));
  const isObject = faults.every((fault) => fault.at.length > 0);
  return isObject ? [...faults, ...ruleFaults(value as Config, isSound)] : faults;
}

/** The schema less the rules of keys and types that the value does not have. Compiling all of it would slow every start. */
function reachedBy(value: unknown, schema: SchemaObject): SchemaObject {
  const {
    properties,
    oneOf,
    required = [],
  } = schema as { properties?: Record<string, SchemaObject>; oneOf?: SchemaObject[]; required?: string[] };
  if (oneOf) {
    const branches = oneOf.map((branch) => {
      const type = valueAt(branch, ["properties", "type"]) as SchemaObject;
      return type.const === valueAt(value, ["type"])
        ? reachedBy(value, branch)
        : { properties: { type }, required: ["type"] };
    });
    return { ...schema, oneOf: branches };
  }
  if (!properties) return schema;
  const reached = Object.entries(properties).map(([key, rule]) => {
    const member = valueAt(value, [key]);
    return [key, member === undefined && !required.includes(key) ? true : reachedBy(member, rule)] as const;
  });
  return { ...schema, properties: Object.fromEntries(reached) };
}

function toConfigProblem({ at, message, hint }: Fault, locate?: Locate): ConfigProblem {
  const path = at.map((key, i) => (typeof key === "number" ? `[${key}]` : i ? `.${key}` : key)).join("");
  const place = locate?.(at);
  const prefix = place ? `${place.file}:${place.line}: ` : "";
  return { code: "CONFIG_INVALID", message: `${prefix}${path || "the config"} ${message}`, hint, path, ...place };
}

function explain(error: ErrorObject): Fault[] {
  const at: KeyPath = error.instancePath
    .split("/")
    .slice(1)
    .map((key) => (/^\d+$/.test(key) ? Number(key) : key.replaceAll("~1", "/").replaceAll("~0", "~")));
  const schema = error.parentSchema as SchemaObject;
  const properties = (schema.properties ?? {}) as Record<string, SchemaObject>;
  const params = error.params as Record<string, string>;
  const types = ((schema.oneOf ?? []) as unknown[]).map(
    (branch) => valueAt(branch, ["properties", "type", "const"]) as string,
  );

  switch (error.keyword) {
    case "additionalProperties": {
      const key = params.additionalProperty!;
      return [{ at: [...at, key], message: "is not a known key", hint: choose(key, Object.keys(properties)) }];
    }
    case "required": {
      const key = params.missingProperty!;
      const hint = properties[key] ? `Add it. ${usage(properties[key])}` : choose("", types);
      return [{ at: [...at, key], message: "is missing", hint }];
    }
    case "discriminator":
      // A missing type is already reported by "required".
      return params.tagValue === undefined ? [] : [wrongChoice([...at, "type"], params.tagValue, types)];
    case "enum":
      return [wrongChoice(at, error.data, schema.enum as string[])];
    case "pattern":
      return [{ at, message: `cannot be ${JSON.stringify(error.data)}`, hint: usage(schema) }];
    case "type": {
      const message = `must be of type ${[error.schema].flat().join(" or ")}`;
      return schema.enum ? [] : [{ at, message, hint: usage(schema) }];
    }
    default:
      return [{ at, message: error.message ?? "is not valid", hint: usage(schema) }];
  }
}

function wrongChoice(at: KeyPath, given: unknown, known: string[]): Fault {
  return { at, message: `cannot be ${JSON.stringify(given)}`, hint: choose(String(given), known) };
}

function choose(given: string, known: string[]): string {
  const guess = given && nearest(given, known);
  return `${guess ? `Did you mean "${guess}"? ` : ""}Use one of: ${quoteAll(known)}.`;
}

function usage(schema: SchemaObject): string {
  const examples = (schema.examples ?? schema.enum ?? []) as unknown[];
  const shown = examples.map((example) => JSON.stringify(example)).join(" or ");
  const parts = [schema.description as string | undefined, shown && `For example: ${shown}.`];
  return parts.filter(Boolean).join(" ") || "See docs/config.md.";
}
