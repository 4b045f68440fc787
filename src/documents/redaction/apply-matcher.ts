import { type Action, isRedaction } from "../../schema/documents/workflow.js";
import type { Work } from "../workflow/work.js";
import { editorOf, excerptsOf, type Matcher, secretsIn } from "./matchers.js";
import { editText, redactRest } from "./redaction.js";

const MAX_VALUES = 1000;

/** Counts the matches in the text under `field`. A report keeps their values too, and a redaction takes them out everywhere. */
export function applyMatcher(matcher: Matcher, action: Action, work: Work, field: "entities" | "expressions"): string {
  const isSecret = isRedaction(action);
  // Scan the metadata first: a label there can mark a number as personal, which the search of the text must know.
  if (isSecret) for (const { name, value } of work.record.metadata?.raw ?? []) matcher.find(`${name}: ${value}`);
  const matches = isSecret ? secretsIn(work.text, matcher) : matcher.find(work.text);
  const excerpts = isSecret ? [] : excerptsOf(work, matches);
  const byName = new Map<string, (string | undefined)[]>();
  for (const [i, { name }] of matches.entries())
    (byName.get(name) ?? byName.set(name, []).get(name)!).push(excerpts[i]);
  for (const [name, found] of byName) {
    const values = isSecret
      ? undefined
      : [...new Set(found.filter((value): value is string => Boolean(value)))].slice(0, MAX_VALUES);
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
      matches.map(({ start, end, name }) => ({ start, end, text: matcher.replacementOf(name) })),
    );
    redactRest(work, editorOf(matcher));
  }
  return [...byName].map(([name, { length }]) => `${length} ${name}`).join(", ") || "nothing was found";
}
