import type { JsonNode, LazyRecord } from "../../../formats/json/lazy-record.js";

/** Whether a value meets a schema or one of its keywords. Throws `DEFER` where only the reference can tell. */
export type Check = (node: JsonNode) => boolean;

export type Schema = Record<string, unknown>;

/** What the keywords of one contract are compiled with. */
export interface CheckContext {
  record: LazyRecord;
  isTenants: boolean;
  /** A key at the top of each record that the contract does not see. */
  hiddenKey?: string;
  compile(schema: unknown): Check;
  /** Compiles the schema that a `$ref` points to. */
  resolve(pointer: string): Check;
  /** Takes some work from the record's budget. */
  spend(work: number): void;
}

/** Compiles a keyword's value, which ajv has checked against the meta-schema. Undefined if there is nothing to check. */
export type Keyword = (value: never, context: CheckContext, schema: Schema) => Check | undefined;

/** Thrown while compiling. Its message names the part of the contract that has no compiled form. */
export class NotCompiled extends Error {}

export function allOf(checks: Check[]): Check {
  const [first, second] = checks as [Check, Check];
  if (checks.length === 1) return first;
  if (checks.length === 2) return (node) => first(node) && second(node);
  return (node) => {
    for (const check of checks) if (!check(node)) return false;
    return true;
  };
}
