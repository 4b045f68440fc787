import { type Static, Type } from "@sinclair/typebox";
import { oneOf, section } from "./building-blocks.js";
import { ExternalApiSource, FileSource, type ReadOptions } from "./file-source.js";

export const SOURCE_SCHEMAS = [FileSource, ExternalApiSource];
export type Source = Static<(typeof SOURCE_SCHEMAS)[number]>;

// An id becomes a key prefix and one word of a routing key, so it holds no slash or dot.
const PIPELINE_ID = /^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$/;

export function isPipelineId(value: unknown): value is string {
  return typeof value === "string" && PIPELINE_ID.test(value);
}

export const Config = section(
  {
    $schema: Type.Optional(Type.String({ description: "Where editors find this schema. Harvester ignores it." })),
    id: Type.String({
      pattern: PIPELINE_ID.source,
      description: "The pipeline's name: up to 100 letters, digits, `-` and `_`, starting with a letter or digit.",
      examples: ["meters"],
    }),
    // With a discriminator, errors cover only the branch that `type` names.
    source: Type.Unsafe<Source>({
      type: "object",
      required: ["type"],
      discriminator: { propertyName: "type" },
      oneOf: SOURCE_SCHEMAS,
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
        description: "A file with more rejects than this count or share fails whole. Default: 10%, and at least 10.",
        examples: [0, "25%"],
      }),
    ),
    output: Type.Optional(
      section(
        {
          format: Type.Optional(
            oneOf(["json", "jsonl"], {
              description: "An array with one record a line, or JSON Lines.",
              default: "json",
            }),
          ),
          compression: Type.Optional(oneOf(["none", "gzip"], { description: "`gzip` adds `.gz`.", default: "none" })),
        },
        { description: "How records are stored." },
      ),
    ),
  },
  { title: "Harvester pipeline" },
);

export type Config = Static<typeof Config>;
export type Output = Required<NonNullable<Config["output"]>>;

export function outputOf(config: Config): Output {
  return { format: config.output?.format ?? "json", compression: config.output?.compression ?? "none" };
}

export function readOptionsOf({ source: { type, ...options } }: Config): ReadOptions {
  return { ...options, format: options.format ?? "json" };
}
