import { linearRegex, type Span } from "../../schema/linear-regex.js";
import { type ActionOf, ENTITY_TYPES } from "../../schema/workflow.js";
import { inPlainForm, type Match, merged } from "../finders/matches.js";
import { findPersonalData, type Known } from "../finders/personal-data.js";
import { wordFinder } from "../finders/word-list.js";
import { applySearch, type Search } from "../search-step.js";
import type { Act } from "../work.js";

export const entities: Act<"entities"> = (action, work) =>
  applySearch(entitySearch(action, work.redacted.known), action, work, "entities");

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
