import { applyEdits, modify, parse, type ParseError } from "jsonc-parser";
import { valueAt } from "../../../src/schema/config/fault.js";
import type { Config } from "../api/types.js";

// The JSON text is the editor's one state. The form changes it in place, so comments and keys that it does not know stay.

const FORMATTING = { formattingOptions: { insertSpaces: true, tabSize: 2 } };

/** Undefined unless the text is a JSON object. Any key may still be missing, or hold anything. */
export function readConfig(text: string): Partial<Config> | undefined {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true });
  return errors.length === 0 && isObject(value) ? value : undefined;
}

/** `at` is a key with dots, as in `source.url`. */
export function valueIn(config: unknown, at: string): unknown {
  return valueAt(config, at.split("."));
}

/** Undefined removes the key, and an object that this leaves empty. */
export function withValue(text: string, at: string, value: unknown): string {
  const config = readConfig(text);
  if (!config || (value === undefined && valueIn(config, at) === undefined)) return text;
  const keys = at.split(".");
  const parentAt = keys.slice(0, -1).join(".");
  const parent = parentAt ? valueIn(config, parentAt) : config;
  if (!isObject(parent)) return withValue(text, parentAt, { [keys.at(-1)!]: value });
  if (value === undefined && Object.keys(parent).length === 1 && parentAt && parentAt !== "documents")
    return withValue(text, parentAt, undefined);
  return applyEdits(text, modify(text, keys, value, FORMATTING));
}

export function withValues(text: string, values: Record<string, unknown>): string {
  return Object.entries(values).reduce((changed, [at, value]) => withValue(changed, at, value), text);
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
