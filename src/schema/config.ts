import { type Static, Type } from "@sinclair/typebox";
import { ApiSource } from "./api-source.js";
import { byType, oneOf, section, size } from "./building-blocks.js";
import { Schedule } from "./cron.js";
import { DatabaseSource } from "./database-source.js";
import { Documents } from "./documents.js";
import { ExternalApiSource, FileSource, type ReadOptions, VeryLargeFileSource } from "./file-source.js";
import { Enrich } from "./http-call.js";
import { ExternalKafkaSource, KafkaSource, type TopicSource } from "./kafka-source.js";
import { PIPELINE_ID } from "./pipeline-id.js";
import { expression, Target } from "./publish.js";
import { SftpSource } from "./sftp-source.js";
import { bytesOf } from "./units.js";

export const SOURCE_SCHEMAS = [
  FileSource,
  VeryLargeFileSource,
  ExternalApiSource,
  ApiSource,
  KafkaSource,
  ExternalKafkaSource,
  DatabaseSource,
  SftpSource,
];
export type Source = Static<(typeof SOURCE_SCHEMAS)[number]>;

const DEFAULT_PART_SIZE = "256MB";

export const Config = section(
  {
    $schema: Type.Optional(Type.String({ description: "Where editors find this schema. Harvester ignores it." })),
    id: Type.String({
      pattern: PIPELINE_ID.source,
      description: "The pipeline's name: up to 100 letters, digits, `-` and `_`, starting with a letter or digit.",
      examples: ["meters"],
    }),
    source: byType(SOURCE_SCHEMAS, {
      description: "Where the data comes from.",
      examples: [{ type: "file", format: "csv" }],
    }),
    fields: Type.Optional(
      Type.Array(Type.String({ minLength: 1 }), {
        minItems: 1,
        uniqueItems: true,
        description: "The fields to keep, as paths. Default: all.",
        examples: [["meter", "site.city", "tags[].name"]],
      }),
    ),
    key: Type.Optional(
      Type.Array(Type.String({ minLength: 1 }), {
        minItems: 1,
        uniqueItems: true,
        description:
          "For `api`: the fields that identify a record, as paths. For `database`: the columns; default: the primary key.",
        examples: [["id"]],
      }),
    ),
    filter: Type.Optional(
      expression(
        "A JSONata [expression](events.md#expressions). A record for which it is not true is skipped.",
        "status_mod",
      ),
    ),
    enrich: Type.Optional(Enrich),
    transform: Type.Optional(
      expression(
        "A JSONata expression that gives the object to store in a record's place.",
        "{'id': id, 'total': net + tax}",
      ),
    ),
    publish: Type.Optional(
      Type.Array(Target, { maxItems: 20, description: "[Targets](#targets) that get each stored record as an event." }),
    ),
    schedule: Type.Optional(Schedule),
    documents: Type.Optional(Documents),
    contract: Type.Optional(
      Type.Unsafe<Record<string, unknown>>({
        type: "object",
        description: "A JSON Schema that each record must meet, after `fields`. Records that break it are rejected.",
      }),
    ),
    max_rejects: Type.Optional(
      Type.Unsafe<number | string>({
        type: ["integer", "string"],
        minimum: 0,
        pattern: "^(100|\\d{1,2}(\\.\\d+)?)%$",
        description:
          "A file with more rejects than this count or share fails whole. Default: 10%, and at least 10. For a topic or table: how many [failed calls](api.md#when-the-detail-service-fails) of `enrich` are rejected without waiting.",
        examples: [0, "25%"],
      }),
    ),
    output: Type.Optional(
      section(
        {
          format: Type.Optional(
            oneOf(["json", "jsonl"], {
              description:
                "An array with one record a line, or JSON Lines. Default: `json`, and `jsonl` for `very-large-file`.",
            }),
          ),
          compression: Type.Optional(oneOf(["none", "gzip"], { description: "`gzip` adds `.gz`.", default: "none" })),
          mode: Type.Optional(
            oneOf(["append", "replace"], {
              description: "For `api`: whether a complete run adds its file to the earlier ones, or replaces them.",
              default: "append",
            }),
          ),
          part_size: Type.Optional(
            size(
              "For `very-large-file`: the most that one part holds, before compression. At least `1KB`.",
              DEFAULT_PART_SIZE,
            ),
          ),
        },
        { description: "How records are stored." },
      ),
    ),
  },
  { title: "Harvester pipeline" },
);

export type Config = Static<typeof Config>;

export interface Output {
  format: "json" | "jsonl";
  compression: "none" | "gzip";
  /** Set when the output is in parts. */
  partBytes?: number;
}

export function outputOf({ source, output = {} }: Config): Output {
  const inParts = source.type === "very-large-file";
  const { format = inParts ? "jsonl" : "json", compression = "none", part_size = DEFAULT_PART_SIZE } = output;
  return { format, compression, partBytes: inParts ? bytesOf(part_size) : undefined };
}

export function readOptionsOf({ source }: Config): ReadOptions {
  const { format = "json", records_path, encoding, csv, xml, columns } = source as Partial<ReadOptions>;
  return { format, records_path, encoding, csv, xml, columns };
}

/** Any header or parameter of a call may be one, so such a config is never stored. */
export function holdsCredentials({ source, enrich }: Config): boolean {
  return ["api", "external-kafka", "sftp", "database"].includes(source.type) || enrich !== undefined;
}

export function isTopic(source: Source): source is TopicSource {
  return source.type === "kafka" || source.type === "external-kafka";
}

/** Whether a run goes on until its `end_date`, or until it is stopped. */
export function isEndless({ source }: Config): boolean {
  return isTopic(source) ? source.until === undefined : "mode" in source && source.mode === "polling";
}

/** A source that moves on whatever is rejected, since nothing could be corrected there and read again. */
export function neverFailsWhole({ source }: Config): boolean {
  return isTopic(source) || source.type === "database";
}

/** Whether a step needs more of a record than `fields` keeps. */
export function needsWholeRecords({ filter, enrich, transform }: Config): boolean {
  return Boolean(filter ?? enrich ?? transform);
}
