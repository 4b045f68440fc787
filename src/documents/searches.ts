import { linearRegex, type Span } from "../schema/linear-regex.js";
import { type ActionOf, ENTITY_TYPES, isRedaction } from "../schema/workflow.js";
import { type Edit, edited, inPlainForm, type Match, merged, shifted } from "./finders/matches.js";
import { findPersonalData, type Known } from "./finders/personal-data.js";
import { wordFinder } from "./finders/word-list.js";
import { expressionIds, type Plan } from "./plan.js";
import type { Work } from "./work.js";

/** What an action looks for, and what it would put there. */
export interface Search {
  /** In order and apart. */
  find(text: string): Match[];
  replacementOf(name: string): string;
}

/** What to change in a text. The edits are in order and apart. */
export type Editor = (text: string) => Edit[];

export function entitySearch(
  { entities, patterns, words, replacement, mode }: ActionOf<"entities">,
  known: Known,
): Search {
  const types = entities ?? ((patterns ?? words) ? [] : ENTITY_TYPES);
  const regexes = (patterns ?? []).map(({ name, pattern, ignore_case }) => ({
    name,
    regex: linearRegex(pattern, { ignoreCase: ignore_case }),
  }));
  const lists = (words ?? []).map((list) => ({ name: list.name, find: wordFinder(list.words) }));
  const named = (name: string, spans: Span[]): Match[] => spans.map((span) => ({ ...span, name }));
  const ofPatterns = (text: string): Match[] => regexes.flatMap(({ name, regex }) => named(name, regex.spansIn(text)));
  const ofAll = (plain: string, text: string): Match[] => [
    // Where two kinds match the same text, the one with a checksum or a stricter form names it.
    ...types
      .toSorted((a, b) => Number(a === "phone") - Number(b === "phone"))
      .flatMap((type) => named(type, findPersonalData(plain, type, known))),
    ...lists.flatMap(({ name, find }) => named(name, find(plain))),
    ...(plain === text ? [] : ofPatterns(plain)),
  ];
  return {
    find: (text) => merged([...inPlainForm(text, (plain) => ofAll(plain, text)), ...ofPatterns(text)]),
    replacementOf: (name) => (mode === "remove" ? "" : (replacement ?? `[${name.toUpperCase()}]`)),
  };
}

export function expressionSearch(action: ActionOf<"boilerplate">, plan: Plan): Search {
  const regexes = expressionIds(action, plan).map((name) => {
    const { pattern, ignore_case } = plan.expressions[name]!;
    return { name, regex: linearRegex(pattern, { ignoreCase: ignore_case }) };
  });
  const matchesIn = (text: string): Match[] =>
    regexes.flatMap(({ name, regex }) => regex.spansIn(text).map((span) => ({ ...span, name })));
  return {
    find: (text) =>
      merged([...matchesIn(text), ...inPlainForm(text, (plain) => (plain === text ? [] : matchesIn(plain)))]),
    replacementOf: (name) =>
      action.mode === "remove"
        ? ""
        : (action.replacement ?? plan.expressions[name]!.replacement ?? `[${name.toUpperCase()}]`),
  };
}

export function editorOf(search: Search): Editor {
  return (text) => search.find(text).map(({ start, end, name }) => ({ start, end, text: search.replacementOf(name) }));
}

/** For the names and messages that are kept whatever ran. It applies every redaction of the plan, and needs no condition. */
export function scrubberOf(plan: Plan, known: Known): (text: string) => string {
  const editors = editorsOf(plan, known, 0);
  return (text) => editors.reduce((rest, editsOf) => edited(rest, editsOf(rest)), text);
}

/**
 * These parts of the text, which are in order, less what a later step would redact. That is settled now, since a part
 * that is kept in a field no longer shows what stood around it.
 */
export function excerptsOf({ plan, progress, redacted, text: whole }: Work, spans: Span[]): string[] {
  let [text, places] = [whole, spans.flatMap(({ start, end }) => [start, end])];
  for (const editsOf of spans.length > 0 ? editorsOf(plan, redacted.known, progress.at + 1) : []) {
    const edits = editsOf(text);
    [text, places] = [edited(text, edits), shifted(places, edits)];
  }
  return spans.map((_, i) => text.slice(places[2 * i], places[2 * i + 1]));
}

function editorsOf(plan: Plan, known: Known, from: number): Editor[] {
  return plan.steps.slice(from).flatMap(({ action }) => {
    if (!isRedaction(action)) return [];
    return editorOf(
      action.type === "boilerplate"
        ? expressionSearch(action, plan)
        : entitySearch(action as ActionOf<"entities">, known),
    );
  });
}
