import { createHash } from "node:crypto";
import { type Static, Type } from "@sinclair/typebox";
import { oneOf, section, textOrList } from "../config/building-blocks.js";
import { BUCKET_NAME } from "../settings/settings.js";

const CsvOptions = section(
  {
    delimiter: Type.Optional(
      Type.String({
        pattern: "^[\\t -~]?$",
        description: 'The character between cells, or `""` for one column. Default: comma, semicolon, tab or pipe.',
        examples: [";", "\t"],
      }),
    ),
    quote: Type.Optional(
      Type.String({
        pattern: "^[!-~]?$",
        description: 'The character around cells, or `""` for none. Default: found in the file.',
        examples: ['"', "'"],
      }),
    ),
    escape: Type.Optional(
      oneOf(["double", "backslash"], {
        description: "How a quote is written inside a quoted cell. Default: found in the file.",
      }),
    ),
    trim: Type.Optional(
      Type.Boolean({ description: "Remove spaces around unquoted text. Default: only when every row is padded." }),
    ),
    header: Type.Optional(
      Type.Unsafe<boolean | string[]>({
        type: ["boolean", "array"],
        items: { type: "string", minLength: 1 },
        minItems: 1,
        uniqueItems: true,
        description: "Whether the file has a header, or the names for a file without one. Default: found in the file.",
      }),
    ),
    header_rows: Type.Optional(
      Type.Integer({
        minimum: 1,
        maximum: 20,
        description: "Rows that make up the header. Each column's cells are joined with a space.",
      }),
    ),
    skip_rows: Type.Optional(
      Type.Integer({
        minimum: 0,
        description: "Lines above the header, blank ones included. Default: titles and comments are found.",
      }),
    ),
    skip_footer: Type.Optional(
      Type.Integer({
        minimum: 0,
        maximum: 1000,
        description: "Rows below the data, blank ones not counted. Default: totals and closing notes are found.",
      }),
    ),
    one_table: Type.Optional(
      Type.Boolean({
        description: "Read every row as part of the first table, and never as a second one's header.",
        default: false,
      }),
    ),
    comment: Type.Optional(
      Type.String({
        description: 'Lines that start with this are passed over; `""` turns that off. Default: `#` above the header.',
      }),
    ),
    decimal: Type.Optional(oneOf([".", ","], { description: "The decimal mark. Default: found for each column." })),
    thousands: Type.Optional(
      oneOf([",", ".", " ", "'", ""], {
        description: 'The thousands mark, or `""` for none. Default: found for each column.',
      }),
    ),
    date_order: Type.Optional(
      oneOf(["dmy", "mdy", "ymd"], { description: "How to read `01/02/2024`. Default: found for each column." }),
    ),
    null_values: Type.Optional(
      Type.Array(Type.String(), {
        description:
          "Cells that mean null, in any column. Default: `NA`, `N/A`, `NaN`, `NULL` and `#N/A`, in typed columns only.",
      }),
    ),
  },
  { description: "Settings for CSV. Each replaces a guess." },
);

const XmlOptions = section(
  {
    arrays: Type.Optional(
      Type.Array(Type.String({ minLength: 1 }), {
        description: "Elements that are always arrays, as paths from the record or from the root element.",
      }),
    ),
    objects: Type.Optional(
      Type.Array(Type.String({ minLength: 1 }), {
        description: "Elements that are always objects, with their text under `#text`.",
      }),
    ),
  },
  { description: "Settings for XML." },
);

const ColumnOptions = section({
  type: Type.Optional(
    oneOf(["string", "integer", "number", "boolean", "date", "datetime"], {
      description: "The type that every value must have. A record that breaks it is rejected.",
    }),
  ),
  format: Type.Optional(
    textOrList({
      description:
        "Date formats, tried in order: a pattern such as `DD/MM/YYYY HH:mm`, or `iso`, `excel`, `excel-1904`, `unix`, `unix-ms`.",
    }),
  ),
  strict: Type.Optional(
    Type.Boolean({
      description: "Reject values that only the pin would convert, such as `007` for a number or `yes` for a boolean.",
      default: false,
    }),
  ),
  strip: Type.Optional(
    textOrList({ description: "Marks to remove from the start or end of each value, such as `£`." }),
  ),
});

/** The keys that say how a file's bytes become records. */
export const readingKeys = {
  records_path: Type.Optional(
    Type.String({
      minLength: 1,
      description: "Where the records are in a JSON or XML document. An XML path starts at the root element.",
      examples: ["data.items", "feed.entry"],
    }),
  ),
  encoding: Type.Optional(
    Type.String({
      minLength: 1,
      description: "The encoding of text that is not UTF-8. Default: UTF-16 or a common code page, found in the file.",
      examples: ["windows-1250", "shift_jis"],
    }),
  ),
  csv: Type.Optional(CsvOptions),
  xml: Type.Optional(XmlOptions),
  columns: Type.Optional(
    Type.Unsafe<Record<string, ColumnOptions>>({
      type: "object",
      additionalProperties: ColumnOptions,
      description: "Pinned types, by column name or by path in the record.",
    }),
  ),
};

export const FileSource = section(
  {
    type: Type.Literal("file"),
    format: oneOf(["csv", "json", "xml", "parquet", "other"], {
      description: "What every upload holds. `json` covers JSON Lines; `other` is stored byte for byte.",
    }),
    ...readingKeys,
  },
  { description: "Every file under `upload/<id>/`." },
);

export const VeryLargeFileSource = section(
  {
    type: Type.Literal("very-large-file"),
    format: oneOf(["csv", "parquet", "json", "xml"], {
      description: "What every upload holds. `json` covers JSON Lines.",
    }),
    bucket: Type.Optional(
      Type.String({
        pattern: BUCKET_NAME.source,
        description:
          "The bucket that users upload to, created on first use. Default: `harvester-<id>`. A folder store uses `upload/<id>/`.",
        examples: ["meter-exports"],
      }),
    ),
    engine: Type.Optional(oneOf(["local", "spark"], { description: "Where files are converted.", default: "local" })),
    ...readingKeys,
  },
  {
    description:
      "Every file in a bucket of the pipeline's own. Output is in parts, and a killed run resumes inside a file.",
  },
);

export const ExternalApiSource = section(
  {
    type: Type.Literal("external-api"),
    format: Type.Optional(oneOf(["json"], { description: "Always JSON or JSON Lines.", default: "json" })),
    records_path: readingKeys.records_path,
    encoding: readingKeys.encoding,
    columns: readingKeys.columns,
  },
  { description: "The JSON files that the platform's own API stored under `upload/<id>/`." },
);

export type CsvOptions = Static<typeof CsvOptions>;
export type ColumnOptions = Static<typeof ColumnOptions>;
export type ReadOptions = Omit<Static<typeof FileSource>, "type">;
export type Format = ReadOptions["format"];

/**
 * The pipeline's default bucket. An id that cannot be used in a bucket name gets a hash suffix, so that `Meters` and
 * `meters` do not collide, and the prefix `harvester0-`, so that it cannot collide with an id that is used unchanged.
 */
export function bucketFor(id: string): string {
  if (BUCKET_NAME.test(`harvester-${id}`)) return `harvester-${id}`;
  const digest = createHash("sha256").update(id).digest("hex").slice(0, 12);
  return `harvester0-${id.toLowerCase().replaceAll("_", "-").slice(0, 39)}-${digest}`;
}
