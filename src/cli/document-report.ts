import type { DocumentRecord } from "../documents/catalog/record.js";
import { table } from "./terminal.js";

const MAX_FIELD_CHARACTERS = 300;

/** Formats a document for the terminal: its attributes, its workflow trace and its text. */
export function describeDocument(record: DocumentRecord): string {
  const {
    _id: id,
    pipeline,
    file_name,
    file_state,
    parent,
    reason,
    warnings,
    attrs,
    workflow,
    fields = {},
    trace = [],
  } = record;
  const { raw, ...metadata } = record.metadata ?? { raw: [] };
  const facts = {
    id,
    pipeline,
    file_name,
    file_state,
    parent,
    reason: reason?.message,
    warning: warnings[0]?.message,
    ...attrs,
    ...metadata,
    workflow: workflow?.name && `${workflow.name}, version ${workflow.version}`,
  };
  const rows = [
    ...Object.entries(facts).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, value instanceof Date ? value.toISOString() : String(value)]],
    ),
    ...Object.entries(fields).map(([key, value]) => [key, JSON.stringify(value).slice(0, MAX_FIELD_CHARACTERS)]),
  ];
  const steps = trace.map(({ rule, action, outcome, ms, why, note }) => [
    rule,
    action,
    outcome,
    ms === undefined ? "" : `${ms} ms`,
    [why, note].filter(Boolean).join(": "),
  ]);
  return [table(rows), steps.length > 0 && table(steps), record.document?.content?.replaceAll("\t", " ")]
    .filter(Boolean)
    .join("\n\n");
}
