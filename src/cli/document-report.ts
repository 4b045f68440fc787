import type { ListedRecord } from "../documents/catalog/listing.js";
import { formatBytes } from "../lib/units.js";
import { formatCount } from "../lib/words.js";
import type { MatchedFiles } from "../schema/rest/documents.js";
import type { Labels } from "../schema/documents/labels.js";
import { printable, table } from "./terminal.js";

const MAX_FIELD_CHARACTERS = 300;

/** A document as a line of a list. */
export function documentLine(record: ListedRecord): string {
  const { id, pipeline, file_state, attrs, file_name, reason, warnings, partial, copies, tags = [] } = record;
  const cells = [
    id,
    file_state.padEnd(9),
    formatBytes(attrs.size).padStart(8),
    pipeline,
    file_name,
    ...(partial ? ["[partial]"] : []),
    ...(copies ? [`[copies: ${formatCount(copies)}]`] : []),
    ...tags.map((tag) => `#${tag}`),
    ...[...(reason ? [reason] : []), ...warnings].map(({ code, message }) => `(${code}: ${message})`),
  ];
  return printable(cells.join("  ").replaceAll("\n", " "));
}

/** What a bulk delete would do. */
export function describeMatches({ deleted, spared, files, spared_files, effects }: MatchedFiles): string {
  const linesOf = (verb: string, listed: typeof deleted, count: number): string[] => [
    ...listed.map(({ id, file_name, matching, documents }) => {
      const share = documents > 1 ? `  (${matching} of its ${documents} documents match)` : "";
      return `${verb}  ${id}  ${file_name.replaceAll("\n", " ")}${share}`;
    }),
    ...(count > listed.length ? [`${verb}  and ${formatCount(count - listed.length)} more`] : []),
  ];
  return [
    ...linesOf("delete", deleted, files),
    ...linesOf("spare ", spared, spared_files),
    ...effects,
    ...(spared_files > 0 ? ["To delete those too, with all that is in them, add --whole-files."] : []),
  ].join("\n");
}

/** Formats a document for the terminal: its attributes, its workflow trace and its text. */
export function describeDocument(record: ListedRecord): string {
  const {
    id,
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
    partial: record.partial,
    warning: warnings[0]?.message,
    tags: record.tags?.join(", "),
    copies: record.copies && `${record.copies} (harvester documents list --copies-of ${id})`,
    ...attrs,
    ...metadata,
    workflow: workflow?.name && `${workflow.name}, version ${workflow.version}`,
  };
  const rows = [
    ...Object.entries(facts).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, value instanceof Date ? value.toISOString() : String(value)]],
    ),
    ...Object.entries(record.user_fields ?? {}).map(([name, value]) => ["field", `${name}=${value}`]),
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

export function describeLabels({ tags = [], user_fields = {} }: Labels): string {
  const fields = Object.entries(user_fields).map(([name, value]) => `${name}=${value}`);
  return `Tags: ${tags.join(", ") || "none"}\nFields: ${fields.join(", ") || "none"}`;
}
