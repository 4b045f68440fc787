import { linearRegex, type Span } from "../../lib/linear-regex.js";
import { type ActionOf, ENTITY_TYPES, isRedaction } from "../../schema/documents/workflow.js";
import { expressionIds, type Plan } from "../workflow/plan.js";
import type { Work } from "../workflow/work.js";
import { type Edit, edited, type Match, merged, shifted } from "./finders/matches.js";
import { findCandidates, findPersonalData, type Known } from "./finders/personal-data.js";
import { inPlainForms } from "./finders/plain-form.js";
import { wordFinder } from "./finders/word-list.js";

/** What an action looks for, and what it would put there. */
export interface Matcher {
  /** Returns sorted matches that do not overlap. */
  find(text: string): Match[];
  replacementOf(name: string): string;
}

/** Returns the edits to make to a text, sorted and without overlaps. */
export type Editor = (text: string) => Edit[];

/**
 * The numbers known to be personal data. `"unread"` means every number that the document's text could yet show to be
 * personal.
 */
export type Knowledge = Known | "unread";

export function entityMatcher(action: ActionOf<"entities">, known: Knowledge): Matcher {
  const { entities, patterns, words } = action;
  const types = entities ?? ((patterns ?? words) ? [] : ENTITY_TYPES);
  const ofPatterns = patternFinder(patterns ?? []);
  const lists = (words ?? []).map((list) => ({ name: list.name, find: wordFinder(list.words) }));
  const ofAll = (plain: string, text: string): Match[] => [
    // Phone numbers go last, so that where two types match the same text, the one with a checksum or a stricter format
    // wins.
    ...types
      .toSorted((a, b) => Number(a === "phone") - Number(b === "phone"))
      .flatMap((type) =>
        named(type, known === "unread" ? findCandidates(plain, type) : findPersonalData(plain, type, known)),
      ),
    ...lists.flatMap(({ name, find }) => named(name, find(plain))),
    ...(plain === text ? [] : ofPatterns(plain)),
  ];
  return {
    find: (text) => merged([...inPlainForms(text, (plain) => ofAll(plain, text)), ...ofPatterns(text)]),
    replacementOf: (name) => replacementFor(action, name),
  };
}

export function expressionMatcher(action: ActionOf<"boilerplate">, plan: Plan): Matcher {
  const matchesIn = patternFinder(expressionIds(action, plan).map((name) => ({ ...plan.expressions[name]!, name })));
  return {
    find: (text) =>
      merged([...matchesIn(text), ...inPlainForms(text, (plain) => (plain === text ? [] : matchesIn(plain)))]),
    replacementOf: (name) => replacementFor(action, name, plan.expressions[name]!.replacement),
  };
}

export function replacementFor(
  { mode, replacement }: ActionOf<"entities" | "boilerplate">,
  name: string,
  fallback = `[${name.toUpperCase()}]`,
): string {
  return mode === "remove" ? "" : (replacement ?? fallback);
}

function patternFinder(
  patterns: { name: string; pattern: string; ignore_case?: boolean }[],
): (text: string) => Match[] {
  const regexes = patterns.map(({ pattern, ignore_case }) => linearRegex(pattern, { ignoreCase: ignore_case }));
  return (text) => regexes.flatMap((regex, i) => named(patterns[i]!.name, regex.spansIn(text)));
}

function named(name: string, spans: Span[]): Match[] {
  return spans.map((span) => ({ ...span, name }));
}

export function editorOf(matcher: Matcher): Editor {
  return (text) =>
    secretsIn(text, matcher).map(({ start, end, name }) => ({ start, end, text: matcher.replacementOf(name) }));
}

/** The matches less those inside their own replacement, so that a second pass makes no `[[SECRET]]` of `[SECRET]`. */
export function secretsIn(text: string, matcher: Matcher): Match[] {
  return matcher.find(text).filter(({ start, end, name }) => {
    const replacement = matcher.replacementOf(name);
    const offset = replacement.indexOf(text.slice(start, end));
    return offset < 0 || offset > start || !text.startsWith(replacement, start - offset);
  });
}

/**
 * Redacts messages that are stored whichever steps ran. It applies every redaction of the plan, ignoring conditions.
 */
export function scrubberOf(plan: Plan, known: Known): (text: string) => string {
  const editors = editorsOf(plan, known);
  return (text) => editors.reduce((rest, editsOf) => edited(rest, editsOf(rest)), text);
}

/**
 * The text of these sorted spans, with the redactions of later steps applied. They are applied now, since an excerpt
 * that is stored in a field loses the context that the detectors need.
 */
export function excerptsOf({ plan, progress, redacted, text: whole }: Work, spans: Span[]): string[] {
  let text = whole;
  let places = spans.flatMap(({ start, end }) => [start, end]);
  if (spans.length > 0) {
    for (const editsOf of editorsOf(plan, redacted.known, progress.at + 1)) {
      const edits = editsOf(text);
      text = edited(text, edits);
      places = shifted(places, edits);
    }
  }
  return spans.map((_, i) => text.slice(places[2 * i], places[2 * i + 1]));
}

export function editorsOf(plan: Plan, known: Knowledge, from = 0): Editor[] {
  return plan.steps.slice(from).flatMap(({ action }) => {
    if (!isRedaction(action)) return [];
    return editorOf(
      action.type === "boilerplate"
        ? expressionMatcher(action, plan)
        : entityMatcher(action as ActionOf<"entities">, known),
    );
  });
}
