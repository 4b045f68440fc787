import { createRequire } from "node:module";
import type * as Re2 from "re2js";

export interface Matcher {
  test(text: string): boolean;
}

export interface Span {
  start: number;
  end: number;
}

const MAX_KEPT = 500;
const MAX_MATCHES = 1_000_000;
const kept = new Map<string, Re2.RE2JS>();

/** Loaded on demand, since most runs have no pattern. */
const re2 = (): typeof Re2.RE2JS => (createRequire(import.meta.url)("re2js") as typeof Re2).RE2JS;

/** A JavaScript pattern on an engine that never backtracks. Throws for lookaround and back references. */
export function linearRegex(
  pattern: string,
  { ignoreCase = false } = {},
): Matcher & { spansIn(text: string): Span[]; toString(): string } {
  const key = `${Number(ignoreCase)}${pattern}`;
  const compiled =
    kept.get(key) ?? re2().compile(re2().translateRegExp(pattern), ignoreCase ? re2().CASE_INSENSITIVE : 0);
  if (kept.set(key, compiled).size > MAX_KEPT) kept.delete(kept.keys().next().value!);
  return {
    test: (text) => compiled.matcher(text).find(),
    spansIn(text) {
      const spans: Span[] = [];
      for (const matcher = compiled.matcher(text); matcher.find();) {
        if (matcher.end() > matcher.start()) spans.push({ start: matcher.start(), end: matcher.end() });
        if (spans.length > MAX_MATCHES) throw new RangeError(`a pattern has more than ${MAX_MATCHES} matches`);
      }
      return spans;
    },
    // ajv tells patterns apart by their text.
    toString: () => pattern,
  };
}

/**
 * Clears the cache of compiled patterns. Call it after interrupting a match, which may leave a pattern in a corrupt
 * state.
 */
export function forgetPatterns(): void {
  kept.clear();
}

/** Matches whole names against `*` and `?`. */
export function globOf(glob: string, { ignoreCase = false } = {}): Matcher {
  const pattern = glob.replace(/\*+|\?|[^*?]+/g, (part) =>
    part === "?" ? "." : part[0] === "*" ? ".*" : re2().quote(part),
  );
  const compiled = re2().compile(pattern, re2().DOTALL | (ignoreCase ? re2().CASE_INSENSITIVE : 0));
  return { test: (text) => compiled.matches(text) };
}

const PATH_WILDCARDS = new Map([
  ["**/", "(?:.*/)?"],
  ["**", ".*"],
  ["*", "[^/]*"],
  ["?", "[^/]"],
]);

/** Matches whole paths in any letter case. `*` and `?` stay within a folder, and `**` goes through any number. */
export function pathGlobOf(glob: string): Matcher {
  const relative = glob.replace(/^\.?\//, "");
  const pattern = relative.replace(/\*\*\/?|[*?]|[^*?]+/g, (part) => PATH_WILDCARDS.get(part) ?? re2().quote(part));
  const compiled = re2().compile(pattern, re2().DOTALL | re2().CASE_INSENSITIVE);
  return { test: (text) => compiled.matches(text) };
}
