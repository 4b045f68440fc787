import type { Transcript } from "../../clients/speech.js";
import type { Remark } from "../../schema/documents/documents.js";
import type { ActionOf, ActionType } from "../../schema/documents/workflow.js";
import type { DocumentRecord, Fields } from "../catalog/record.js";
import type { Extraction, Extractor } from "../extract/extractor.js";
import type { Known } from "../redaction/finders/personal-data.js";
import type { Plan } from "./plan.js";
import type { Progress } from "./rules/engine.js";

/** The redaction state that a container passes on to its members. */
export interface Redacted {
  /** The steps that have run. */
  steps: number[];
  known: Known;
}

/** A document on its way through a workflow. It is plain data, so that any process can take the next step. */
export interface Work {
  plan: Plan;
  progress: Progress;
  /** With its true names, which conditions read. They are redacted wherever the record leaves the workflow. */
  record: DocumentRecord;
  skipTypes: string[];
  text: string;
  pageStarts: number[];
  fields: Fields;
  /**
   * The redaction steps that ran on this document's container. They run on this document too, whatever their
   * conditions.
   */
  inherited: number[];
  redacted: Redacted;
  /** An earlier extraction of identical content, to reuse. */
  twin?: Extraction;
  /** `unscanned` is what `extract` left for OCR. `ocr` is the languages that OCR was done in. */
  unscanned?: Extraction["unscanned"];
  ocr?: string;
  isScannable?: boolean;
  /** Some text was read, even if a later action has removed it all. */
  hasText?: boolean;
  /** An e-mail shows it in its body. */
  isInline?: boolean;
  isExtracted?: boolean;
  /** The text or metadata is no longer what the file holds. */
  isAltered?: boolean;
  isIndexed?: boolean;
  /** Why the workflow ended early. */
  reason?: Remark;
}

/** What actions may use. Each throws if its server is not configured in this process. */
export interface Tools {
  original(): Promise<Buffer>;
  extractor(): Extractor;
  transcribe(audio: Buffer, options: { language?: string; wordTimes?: boolean }): Promise<Transcript>;
  /** Absent in a test of a workflow. */
  send?(queue: string, id: string, message: Buffer): Promise<void>;
  pause(ms: number): Promise<void>;
}

/**
 * An action's implementation. It mutates `work`, and may return a note for the trace, which must not quote the
 * document.
 */
export type Act<Type extends ActionType> = (
  action: ActionOf<Type>,
  work: Work,
  tools: Tools,
) => Promise<string | void> | string | void;

export function isSkipped(type: string, skipTypes: string[]): boolean {
  return skipTypes.some((pattern) => pattern === type || pattern === type.replace(/\/.*/, "/*"));
}

export function skipped(message: string): Remark {
  return { code: "SKIPPED", message };
}

/** The values of a field, as conditions name it. */
export function readField({ record, text, fields }: Work, field: string): unknown[] {
  const { attrs, metadata, file_name, pipeline, parent, path } = record;
  if (field.startsWith("metadata.raw."))
    return (metadata?.raw ?? []).flatMap(({ name, value }) => (`metadata.raw.${name}` === field ? value : []));
  const view = {
    ...fields,
    fields,
    attrs,
    metadata,
    file_name,
    pipeline,
    parent,
    path,
    content: text,
    document: { content: text, characters: text.length },
  };
  const membersOf = (value: unknown, key: string): unknown[] =>
    value && typeof value === "object" && Object.hasOwn(value, key)
      ? [(value as Record<string, unknown>)[key] ?? []].flat()
      : [];
  return field.split(".").reduce((values: unknown[], key) => values.flatMap((value) => membersOf(value, key)), [view]);
}
