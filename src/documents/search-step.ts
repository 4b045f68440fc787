import { type Action, isRedaction } from "../schema/workflow.js";
import type { Match } from "./finders/matches.js";
import { type Editor, editText, redactRest } from "./redaction.js";
import type { Work } from "./work.js";

/** What an action looks for, and what it would put there. */
export interface Search {
  /** In order and apart. */
  find(text: string): Match[];
  replacementOf(name: string): string;
}

const MAX_VALUES = 1000;

export function editorOf(search: Search): Editor {
  return (text) => search.find(text).map(({ start, end, name }) => ({ start, end, text: search.replacementOf(name) }));
}

/** Counts the matches in the text under `field`. A report keeps their values too, and a redaction takes them out everywhere. */
export function applySearch(search: Search, action: Action, work: Work, field: "entities" | "expressions"): string {
  const isSecret = isRedaction(action);
  // What a label in the metadata gives away must be known before the text is searched.
  if (isSecret) for (const { value } of work.record.metadata?.raw ?? []) search.find(value);
  const matches = search.find(work.text);
  const byName = new Map<string, Match[]>();
  for (const match of matches) (byName.get(match.name) ?? byName.set(match.name, []).get(match.name)!).push(match);
  for (const [name, found] of byName) {
    const values = isSecret
      ? undefined
      : [...new Set(found.map(({ start, end }) => work.text.slice(start, end)))].slice(0, MAX_VALUES);
    const earlier =
      isSecret && work.fields[field]?.[name]?.values === undefined ? (work.fields[field]?.[name]?.count ?? 0) : 0;
    work.fields[field] = {
      ...work.fields[field],
      [name]: { count: earlier + found.length, ...(values && { values }) },
    };
  }
  if (isSecret) {
    editText(
      work,
      matches.map(({ start, end, name }) => ({ start, end, text: search.replacementOf(name) })),
    );
    redactRest(work, editorOf(search));
  }
  return [...byName].map(([name, { length }]) => `${length} ${name}`).join(", ") || "nothing was found";
}
