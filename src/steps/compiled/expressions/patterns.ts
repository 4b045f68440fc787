import { linearRegex } from "../../../lib/linear-regex.js";
import { DEFER } from "../compiled-step.js";
import type { Call } from "./builtin.js";
import { literalTextOf, type PatternPlan, type Plan } from "./plan.js";
import { type Evaluation, List, type Value } from "./values.js";

// The reference uses JavaScript's engine, which only the sandbox can interrupt. Here a pattern runs on one that never
// backtracks, so only the syntax and the text on which the two agree are allowed.

const ESCAPE = String.raw`\\[dDwWsnrt!-/:-@[-^{-~]`;
const CLASS_CHARACTER = String.raw`[^\\[\]\ud800-\udfff-]`;
const CLASS = String.raw`\[(?!\^?\])\^?-?(?:${ESCAPE}|${CLASS_CHARACTER}(?:-${CLASS_CHARACTER})?)*-?\]`;
const CHARACTER = String.raw`${CLASS}|${ESCAPE}|\\S|[^\\[\](){}*+?|^$\ud800-\udfff]`;
const REPEAT = String.raw`(?:[*+?]|\{\d\d?(?:,\d?\d?)?\})\??`;
/** A character with its repeat, or else a group's bracket, a bar or an anchor. A group can be optional, but not repeated. */
const TOKEN = new RegExp(String.raw`(${CHARACTER})(${REPEAT})?|\((?:\?:)?|\)\??|[|^$]|\\b`, "gy");

const MAX_PATTERN_LENGTH = 200;
/** What `\s` stands for in JavaScript. */
const SPACES = "\\t-\\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";
const WIDER_CLASSES: Record<string, string> = {
  ".": "[^\\n\\r\u2028\u2029]",
  "\\s": `[${SPACES}]`,
  "\\S": `[^${SPACES}]`,
};
/** JavaScript does not fold the long s or the Kelvin sign. */
const UNSURE_TEXT = /[\u017f\u212a]/;
/**
 * JavaScript matches each half of an emoji as a character of its own. So each half is replaced by a private-use
 * character, which a pattern can tell from it only by naming a character this high.
 */
const SURROGATE = /[\ud800-\udfff]/g;
const STAND_IN = "\ue000";
const HIGH_CHARACTER = /[\ud800-\uffff]/;

interface Pattern {
  regex: ReturnType<typeof linearRegex>;
  /** False if a match may be empty, or a group is optional. The two engines may then end a match at different places. */
  hasSureSpans: boolean;
  /** Returns the text to search, which is as long as the value, having counted the work of searching it. */
  subject(evaluation: Evaluation, value: Value): string;
}

function patternOf({ source, ignoreCase }: PatternPlan): Pattern | undefined {
  if (source.length > MAX_PATTERN_LENGTH || (ignoreCase && /[^ -~]/.test(source))) return undefined;
  const tokens = [...source.matchAll(TOKEN)];
  if (tokens.map(([token]) => token).join("") !== source) return undefined;
  const translated = tokens.map(([token, character, repeat = ""]) => (character ? widened(character) + repeat : token));
  const size = tokens.reduce((sum, [, , repeat]) => sum + Math.max(1, ...(repeat?.match(/\d+/g) ?? []).map(Number)), 0);
  const namesHighCharacter = HIGH_CHARACTER.test(source);
  try {
    return {
      regex: linearRegex(translated.join(""), { ignoreCase }),
      hasSureSpans: !translated.includes(")?") && !mayMatchEmpty(translated),
      subject(evaluation, value) {
        const text = evaluation.text(value);
        // The search for each further match may read the rest of the text again.
        evaluation.spendOnText(text.length * (16 + 4 * size + text.length / 16));
        if (UNSURE_TEXT.test(text)) throw DEFER;
        const subject = text.replace(SURROGATE, STAND_IN);
        if (namesHighCharacter && subject !== text) throw DEFER;
        return subject;
      },
    };
  } catch {
    // The engine refuses the pattern.
    return undefined;
  }
}

function mayMatchEmpty(tokens: string[]): boolean {
  return linearRegex(tokens.filter((token) => token !== "\\b").join("")).test("");
}

function widened(character: string): string {
  return WIDER_CLASSES[character] ?? character.replace(/\\./g, (escape) => (escape === "\\s" ? SPACES : escape));
}

/** `$contains`, `$split` or `$replace` with a pattern. Undefined if that has no compiled form. */
export function compileMatching(name: string, plan: PatternPlan, replacement?: Plan): Call | undefined {
  const pattern = patternOf(plan);
  if (!pattern) return undefined;
  if (name === "contains")
    return (evaluation, value) =>
      value === undefined ? undefined : pattern.regex.test(pattern.subject(evaluation, value));
  if (!pattern.hasSureSpans) return undefined;
  if (name === "split")
    return (evaluation, value) =>
      value === undefined ? undefined : new List(split(pattern, evaluation, value), "array");
  const filler = literalTextOf(replacement);
  if (name !== "replace" || filler === undefined || filler.includes("$")) return undefined;
  return (evaluation, value) => {
    if (value === undefined) return undefined;
    const parts = split(pattern, evaluation, value);
    evaluation.spendOnText(parts.length * filler.length);
    return parts.join(filler);
  };
}

function split(pattern: Pattern, evaluation: Evaluation, value: Value): string[] {
  const text = evaluation.text(value);
  const parts: string[] = [];
  let from = 0;
  for (const { start, end } of pattern.regex.spansIn(pattern.subject(evaluation, value))) {
    parts.push(text.slice(from, start));
    from = end;
  }
  parts.push(text.slice(from));
  return parts;
}
