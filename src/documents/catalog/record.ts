import { extname } from "node:path/posix";
import type { Transcript } from "../../clients/speech.js";
import type { FileState, Remark } from "../../schema/documents/documents.js";
import type { TraceEntry } from "../workflow/rules/engine.js";

export const UNKNOWN_TYPE = "application/octet-stream";
/**
 * Raise it when a file would be read or redacted differently. `reprocess` then takes every document again, and no text
 * of an earlier version is copied.
 */
export const READER_VERSION = 5;
/** The length limit for a title or an author. */
const MAX_NAME_CHARACTERS = 4000;

export interface Attributes {
  name: string;
  mime_type: string;
  extension: string;
  size: number;
  md5?: string;
  sha256: string;
  modified_at: Date;
  harvested_at: Date;
  /** The original's key. For a member, that of the file that holds it. */
  location: string;
  hdfs_path?: string;
}

export interface Metadata {
  title?: string;
  author?: string;
  created?: Date;
  modified?: Date;
  page_count?: number;
  /** All that Tika found. It is a list, since MongoDB cannot query keys with dots. */
  raw: { name: string; value: string }[];
}

export interface Content {
  /** The text, or for a long one its key in the object store. */
  content?: string;
  content_key?: string;
  characters: number;
  /** Where each page starts in the text. Empty for a format with no pages. */
  page_starts: number[];
  processed_at: Date;
  /** The OCR languages, if OCR was used. */
  ocr?: string;
  /** The `READER_VERSION` that made it. Absent for the first. */
  reader?: number;
  /** Set unless the text and metadata are complete and unchanged from the file. */
  altered?: true;
}

type Findings = Record<string, { count: number; values?: string[] }>;

/** What a workflow has added. */
export interface Fields {
  [name: string]: unknown;
  language?: string;
  languages?: { code: string; share: number }[];
  entities?: Findings;
  expressions?: Findings;
  signatures?: string[];
  thread?: { primary: string; secondary: string; tertiary: string };
  speech?: Omit<Transcript, "text">;
}

/** Identifies a workflow version. A workflow that is written inline in a config has only a `digest`. */
export interface WorkflowVersion {
  name?: string;
  version?: number;
  /** It also covers the stored expressions and tags that the workflow uses, and `READER_VERSION`. */
  digest: string;
}

/** One document in `processed_files`. */
export interface DocumentRecord {
  _id: string;
  format: 1;
  pipeline: string;
  /** The upload's name, and for a member the way to it: `mail.zip/june.eml/report.pdf`. */
  file_name: string;
  /** The id of the source file's record. For the source file itself, this equals `_id`. */
  root: string;
  parent?: string;
  /** A member's path in its parent. */
  path?: string;
  file_state: FileState;
  /**
   * The next step. It is updated in the same write as the rest of the record, so a crash loses no work. `reindex`
   * follows a change of labels, which is no change of state.
   */
  due?: "extract" | "index" | "reindex";
  /** Grows with each change, and is the version in the index. */
  revision: number;
  /** Why the document failed or was skipped. */
  reason?: Remark;
  /** What is missing from a document that is searchable. */
  warnings: Remark[];
  attrs: Attributes;
  metadata?: Metadata;
  document?: Content;
  /** Pinned before processing begins, so that the document finishes on the same workflow version. */
  workflow?: WorkflowVersion;
  trace?: TraceEntry[];
  /**
   * If `fields_key` is set, this holds only the short fields, and the full set is in the object store under that key.
   */
  fields?: Fields;
  fields_key?: string;
  /** The tags and fields that users gave to the source file. Its members have them too. */
  tags?: string[];
  user_fields?: Record<string, string>;
}

/**
 * Truncates the title and author as metadata leaves the workflow. Truncating before redaction could leave half a value,
 * which no detector finds.
 */
export function withShortNames(metadata: Metadata): Metadata {
  const short = { ...metadata };
  for (const key of ["title", "author"] as const) if (short[key]) short[key] = short[key].slice(0, MAX_NAME_CHARACTERS);
  return short;
}

export function namingOf(path: string): Pick<Attributes, "name" | "extension"> {
  const name = path.slice(path.lastIndexOf("/") + 1);
  return { name, extension: extname(name).slice(1).toLowerCase() };
}

/** A source file's record before anything is known of its content. */
export function unreadRecord(
  { _id, pipeline, file_name, revision }: Pick<DocumentRecord, "_id" | "pipeline" | "file_name" | "revision">,
  given: Omit<Attributes, "name" | "mime_type" | "extension">,
): DocumentRecord {
  const { name, extension } = namingOf(file_name);
  return {
    _id,
    format: 1,
    pipeline,
    file_name,
    root: _id,
    file_state: "PROCESSED",
    due: "extract",
    revision,
    warnings: [],
    attrs: { name, mime_type: UNKNOWN_TYPE, extension, ...given },
  };
}

export function stateOf(reason: Remark | undefined): FileState {
  return reason && reason.code !== "SKIPPED" ? "FAILED" : "SAVED";
}

export function isSearchable({ file_state, reason, document }: DocumentRecord): boolean {
  return file_state !== "DELETED" && reason === undefined && document !== undefined;
}

/** Whether the document is searchable, but some of its content is not. */
export function isPartial({ file_state, reason, warnings }: DocumentRecord): boolean {
  return file_state === "SAVED" && reason === undefined && warnings.length > 0;
}

export type ShownRecord = Omit<DocumentRecord, "_id" | "format" | "due" | "revision"> & { id: string; partial?: true };

/** The record without what only Harvester needs. */
export function shownRecord(stored: DocumentRecord): ShownRecord {
  const { _id, format, due, revision, ...record } = stored;
  return { id: _id, ...record, partial: isPartial(stored) || undefined };
}
