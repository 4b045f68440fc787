import { createRequire } from "node:module";
import type * as Re2 from "re2js";

export interface Matcher {
  test(text: string): boolean;
}

/** Loaded on demand, since most runs have no pattern. */
const re2 = (): typeof Re2.RE2JS => (createRequire(import.meta.url)("re2js") as typeof Re2).RE2JS;

/** A JavaScript pattern on an engine that never backtracks. Throws for lookaround and back references. */
export function linearRegex(pattern: string): Matcher {
  const compiled = re2().compile(re2().translateRegExp(pattern));
  // ajv tells patterns apart by their text.
  return { test: (text) => compiled.matcher(text).find(), toString: () => pattern } as Matcher;
}

/** Matches whole names against `*` and `?`. */
export function globOf(glob: string, { ignoreCase = false } = {}): Matcher {
  const pattern = glob.replace(/\*+|\?|[^*?]+/g, (part) =>
    part === "?" ? "." : part[0] === "*" ? ".*" : re2().quote(part),
  );
  const compiled = re2().compile(pattern, re2().DOTALL | (ignoreCase ? re2().CASE_INSENSITIVE : 0));
  return { test: (text) => compiled.matches(text) };
}
