import { type Static, Type } from "@sinclair/typebox";
import { section, size } from "../config/building-blocks.js";
import { NAME, Workflow } from "./workflow.js";

export const DOCUMENT_DEFAULTS = {
  max_size: "256MB",
  max_depth: 5,
  max_members: 10_000,
  skip_types: ["video/*", "audio/*"],
};

export const Documents = section(
  {
    workflow: Type.Optional(
      Type.Unsafe<string | Workflow>({
        ...Workflow,
        type: ["string", "object"],
        pattern: NAME.source,
        description:
          "The name of a stored [workflow](#workflows), or one written here. Default: extract, OCR and index.",
      }),
    ),
    max_size: Type.Optional(
      size(
        "The most that is read of one file, and of all its members together. Up to `1GB`.",
        DOCUMENT_DEFAULTS.max_size,
      ),
    ),
    max_depth: Type.Optional(
      Type.Integer({
        minimum: 0,
        maximum: 50,
        description: "How deep archives and e-mails are opened.",
        default: DOCUMENT_DEFAULTS.max_depth,
      }),
    ),
    max_members: Type.Optional(
      Type.Integer({
        minimum: 0,
        description: "The most members in one file, at all depths.",
        default: DOCUMENT_DEFAULTS.max_members,
      }),
    ),
    skip_types: Type.Optional(
      Type.Array(Type.String({ pattern: "^[\\w.+-]+/([\\w.+-]+|\\*)$", examples: ["image/*", "application/pdf"] }), {
        description: "Media types that are listed and not read. A workflow with `speech` takes audio off the default.",
        default: DOCUMENT_DEFAULTS.skip_types,
      }),
    ),
  },
  { description: "Makes every file of the format `other` [searchable](documents.md)." },
);

export type Documents = Static<typeof Documents>;

/** `PROCESSED` means in progress. */
export type FileState = "PROCESSED" | "SAVED" | "DELETED" | "FAILED";

/** The orders of a list of documents: by name, or the latest first by the file's own time or by when it was added. */
export const LIST_ORDERS = ["name", "date", "added"] as const;
export type ListOrder = (typeof LIST_ORDERS)[number];

export interface Remark {
  code: string;
  message: string;
}

/** What is told of a document each time that its state changes. */
export interface StateChange {
  pipeline: string;
  run_id: string;
  correlation_id?: string;
  document_id: string;
  parent_id?: string;
  file_name: string;
  file_last_modified_time: string;
  file_mime_extension: string;
  file_mime_type: string;
  /** The original's key. For a member, that of the file that holds it. */
  file_storage_path: string;
  file_hdfs_path?: string;
  file_state: FileState;
  reason?: Remark;
  time: string;
}

export interface DocumentCounts {
  searchable: number;
  skipped: number;
  failed: number;
  deleted: number;
}
