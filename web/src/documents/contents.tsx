import type { ReactNode } from "react";
import type { Document } from "../api/types.js";
import { Badge } from "../ui/badge.js";
import { clipped, count, duration, moment, size } from "../ui/format.js";
import { Facts, Section } from "../ui/page.js";
import { Empty, Remarks } from "../ui/states.js";
import { Table } from "../ui/table.js";

// The parts of a document, for a stored one and for a workflow's trial.

/** A browser takes seconds to lay out much more. */
const PART_CHARACTERS = 100_000;
const MAX_FIELD_CHARACTERS = 5000;

export function Troubles({ document: { reason, warnings, file_state } }: { document: Document }): ReactNode {
  return (
    <>
      <Remarks remarks={reason ? [reason] : []} tone={file_state === "FAILED" ? "bad" : "plain"} />
      <Remarks remarks={warnings} tone="warn" />
    </>
  );
}

export function Text({
  document,
  page,
  onPage,
}: {
  document: Document;
  page: number;
  onPage: (page: number) => void;
}): ReactNode {
  const { content = "", page_starts = [] } = document.document ?? {};
  const hasPages = page_starts.length > 0;
  const starts = hasPages
    ? page_starts
    : Array.from({ length: Math.ceil(content.length / PART_CHARACTERS) }, (_, i) => i * PART_CHARACTERS);
  const number = Math.max(1, Math.min(Math.trunc(page) || 1, starts.length));
  const text = content.slice(starts[number - 1], starts[number]).trim();
  const turning = starts.length > 1 && (
    <>
      <button aria-disabled={number === 1} onClick={() => number > 1 && onPage(number - 1)}>
        Previous
      </button>
      <span role="status">
        {hasPages ? "Page" : "Part"} {count(number)} of {count(starts.length)}
      </span>
      <button aria-disabled={number === starts.length} onClick={() => number < starts.length && onPage(number + 1)}>
        Next
      </button>
    </>
  );
  return (
    <Section title="Text" aside={turning}>
      {text ? (
        <div key={number} className="text" role="group" aria-label="The document's text" tabIndex={0} dir="auto">
          {text}
        </div>
      ) : (
        <Empty title={document.file_state === "PROCESSED" ? "It is being read" : "No text"} />
      )}
    </Section>
  );
}

export function Metadata({
  document: { attrs, metadata = {}, document, fields = {} },
}: {
  document: Document;
}): ReactNode {
  const shown = (value: unknown): string =>
    clipped(
      typeof value === "string" ? value : JSON.stringify(value, null, 1).replace(/\n\s*/g, " "),
      MAX_FIELD_CHARACTERS,
    );
  return (
    <Section title="Metadata">
      <Facts
        look="lines"
        facts={[
          ["Title", metadata.title],
          ["Author", metadata.author],
          ["Type", attrs.mime_type],
          ["Size", size(attrs.size)],
          ["Pages", metadata.page_count],
          ["Made", metadata.created && moment(metadata.created)],
          ["Changed", metadata.modified && moment(metadata.modified)],
          ["Added", moment(attrs.harvested_at)],
          ["OCR", document?.ocr],
          ["SHA-256", <code>{attrs.sha256}</code>],
        ]}
      />
      {Object.keys(fields).length > 0 && (
        <>
          <h3>From its workflow</h3>
          <Facts look="lines" facts={Object.entries(fields).map(([name, value]) => [name, shown(value)])} />
        </>
      )}
      {metadata.raw && metadata.raw.length > 0 && (
        <details>
          <summary>All that the file states</summary>
          <Facts look="lines" facts={metadata.raw.map(({ name, value }) => [name, shown(value)])} />
        </details>
      )}
    </Section>
  );
}

export function Trace({ document: { trace = [] }, aside }: { document: Document; aside?: ReactNode }): ReactNode {
  if (trace.length === 0) return null;
  return (
    <Section title="Workflow trace" aside={aside}>
      <Table
        label="Steps"
        rows={trace}
        columns={[
          { name: "Rule", cell: ({ rule }) => rule },
          { name: "Action", cell: ({ action }) => <code>{action}</code> },
          { name: "Outcome", cell: ({ outcome }) => <Badge state={outcome} /> },
          {
            name: "Detail",
            look: "wraps",
            cell: ({ why, note }) => [why !== "always" && why, note].filter(Boolean).join(": "),
          },
          { name: "Took", look: "number", cell: ({ ms }) => ms !== undefined && duration(ms) },
        ]}
      />
    </Section>
  );
}
