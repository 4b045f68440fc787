import { type LabelChange, type Labels, labelsFrom } from "../../schema/documents/labels.js";
import type { Redact } from "./names.js";

/** What a redaction removes whole is left out. */
export function redactedLabels(labels: Labels, redact: Redact): Labels {
  const names = shownFieldNames(labels, redact);
  const fields = Object.entries(labels.user_fields ?? {}).map(
    ([name, value]) => [names.get(name)!, redact(value).trim()] as const,
  );
  return labelsFrom(
    (labels.tags ?? []).map((tag) => redact(tag).trim()).filter(Boolean),
    fields.filter(([name, value]) => name && value),
  );
}

/** The change, made to remove also the tags and fields that are shown under the names which it gives. */
export function withTrueRemovals(change: LabelChange, labels: Labels, redact: Redact): LabelChange {
  const { remove_tags = [], remove_fields = [] } = change;
  const tags = (labels.tags ?? []).filter((tag) => remove_tags.includes(redact(tag).trim()));
  const fields = [...shownFieldNames(labels, redact)].filter(([, shown]) => remove_fields.includes(shown));
  return {
    ...change,
    remove_tags: [...remove_tags, ...tags],
    remove_fields: [...remove_fields, ...fields.map(([name]) => name)],
  };
}

/** Each field's shown name, by its true one. Names that a redaction makes equal are numbered. */
function shownFieldNames({ user_fields = {} }: Labels, redact: Redact): Map<string, string> {
  const names = new Map<string, string>();
  for (const name of Object.keys(user_fields)) {
    // A replacement may hold a dot or a dollar sign, which MongoDB takes for a path or an operator in a key.
    const redacted = redact(name).replace(/[.$]/g, "_");
    let shown = redacted;
    for (let number = 2; shown !== "" && [...names.values()].includes(shown); number++) shown = `${redacted}_${number}`;
    names.set(name, shown);
  }
  return names;
}
