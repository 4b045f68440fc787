import { Type } from "@sinclair/typebox";
import { oneOf, section } from "../config/building-blocks.js";
import { Remark } from "./pipelines.js";

const Time = Type.Unsafe<Date | string>({ type: "string", format: "date-time" });
export const State = oneOf(["PROCESSED", "SAVED", "FAILED", "DELETED"], {
  description: "`PROCESSED` means in progress.",
});

export const Document = section({
  workflow: Type.Optional(
    section({ name: Type.Optional(Type.String()), version: Type.Optional(Type.Integer()), digest: Type.String() }),
  ),
  trace: Type.Optional(
    Type.Array(
      section({
        rule: Type.String(),
        action: Type.String(),
        outcome: oneOf(["ran", "skipped", "failed"], {}),
        why: Type.String(),
        note: Type.Optional(Type.String()),
        ms: Type.Optional(Type.Number()),
      }),
    ),
  ),
  fields: Type.Optional(
    Type.Unsafe<Record<string, unknown>>({ type: "object", description: "What its workflow has added." }),
  ),
  fields_key: Type.Optional(Type.String()),
  id: Type.String(),
  pipeline: Type.String(),
  file_name: Type.String(),
  file_state: State,
  reason: Type.Optional(Remark),
  warnings: Type.Array(Remark),
  root: Type.String({ description: "The id of the uploaded file." }),
  parent: Type.Optional(Type.String()),
  path: Type.Optional(Type.String()),
  attrs: section({
    name: Type.String(),
    mime_type: Type.String(),
    extension: Type.String(),
    size: Type.Integer(),
    md5: Type.Optional(Type.String()),
    sha256: Type.String(),
    modified_at: Time,
    harvested_at: Time,
    location: Type.String(),
    hdfs_path: Type.Optional(Type.String()),
  }),
  metadata: Type.Optional(
    Type.Partial(
      section({
        title: Type.String(),
        author: Type.String(),
        created: Time,
        modified: Time,
        page_count: Type.Integer(),
        raw: Type.Array(section({ name: Type.String(), value: Type.String() })),
      }),
    ),
  ),
  document: Type.Optional(
    Type.Partial(
      section({
        content: Type.String(),
        content_key: Type.String(),
        characters: Type.Integer(),
        page_starts: Type.Array(Type.Integer()),
        processed_at: Time,
        ocr: Type.String(),
        reader: Type.Integer({ description: "The version of Harvester's extraction and detectors." }),
        altered: Type.Boolean(),
      }),
    ),
  ),
});

export const StateChange = section({
  id: Type.String(),
  pipeline: Type.String(),
  run_id: Type.String(),
  correlation_id: Type.Optional(Type.String()),
  time: Time,
  document_id: Type.String(),
  parent_id: Type.Optional(Type.String()),
  file_name: Type.String(),
  file_state: State,
  reason: Type.Optional(Remark),
  file_last_modified_time: Time,
  file_mime_extension: Type.String(),
  file_mime_type: Type.String(),
  file_storage_path: Type.String(),
  file_hdfs_path: Type.Optional(Type.String()),
});
