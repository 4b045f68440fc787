import { createHash } from "node:crypto";
import { Type } from "@sinclair/typebox";
import { oneOf, section } from "../config/building-blocks.js";
import { BUCKET_NAME } from "../settings/settings.js";
import { readingKeys, RECORD_FORMATS } from "./read-options.js";
import { selectionKeys } from "./selection.js";
import type { SourceSpec } from "./spec.js";

const MAX_BUCKET_LENGTH = 63;

export const FileSource = section(
  {
    type: Type.Literal("file"),
    format: oneOf([...RECORD_FORMATS, "other"], {
      description: "What every upload holds. `json` covers JSON Lines; `other` is stored byte for byte.",
    }),
    ...selectionKeys,
    ...readingKeys,
  },
  { description: "Every file under `upload/<id>/`." },
);

export const VeryLargeFileSource = section(
  {
    type: Type.Literal("very-large-file"),
    format: oneOf(RECORD_FORMATS, {
      description: "What every upload holds. `json` covers JSON Lines.",
    }),
    bucket: Type.Optional(
      Type.String({
        pattern: BUCKET_NAME.source,
        description:
          "The bucket that users upload to, created on first use. Default: `harvester-<id>`, or as `HARVESTER_BUCKET_PREFIX` says. A folder store uses `upload/<id>/`.",
        examples: ["meter-exports"],
      }),
    ),
    engine: Type.Optional(oneOf(["local", "spark"], { description: "Where files are converted.", default: "local" })),
    ...selectionKeys,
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
    ...selectionKeys,
    records_path: readingKeys.records_path,
    encoding: readingKeys.encoding,
    columns: readingKeys.columns,
  },
  { description: "The JSON files that the platform's own API stored under `upload/<id>/`." },
);

/**
 * The pipeline's default bucket. An id that cannot be used in a bucket name gets a hash suffix, so that `Meters` and
 * `meters` do not collide, and a `0` after the prefix, so that it cannot collide with an id that is used unchanged.
 */
export function bucketFor(id: string, prefix = "harvester"): string {
  if (BUCKET_NAME.test(`${prefix}-${id}`)) return `${prefix}-${id}`;
  const digest = createHash("sha256").update(id).digest("hex").slice(0, 12);
  const room = MAX_BUCKET_LENGTH - `${prefix}0--${digest}`.length;
  return `${prefix}0-${id.toLowerCase().replaceAll("_", "-").slice(0, room)}-${digest}`;
}

/** Uploads are in the platform's own store. They have no position: an edit of the config converts them again. */
const uploads = {
  check: () => [],
  destinations: () => [],
  credentialPaths: [],
  scope: () => ({}),
  isEndless: () => false,
  takesUploads: true,
} satisfies Partial<SourceSpec>;

export const fileSpec: SourceSpec<typeof FileSource> = {
  ...uploads,
  schema: FileSource,
  extraKeys: ["documents"],
  guessesFrom: "upload",
};

export const veryLargeFileSpec: SourceSpec<typeof VeryLargeFileSource> = {
  ...uploads,
  schema: VeryLargeFileSource,
  extraKeys: ["output.part_size"],
  fixedForTenants: (pipelineId, bucketPrefix) => ({ bucket: bucketFor(pipelineId, bucketPrefix) }),
  uploadBucket: ({ bucket }, pipelineId, bucketPrefix) => bucket ?? bucketFor(pipelineId, bucketPrefix),
  usesSpark: ({ engine }) => engine === "spark",
  guessesFrom: "upload",
};

export const externalApiSpec: SourceSpec<typeof ExternalApiSource> = {
  ...uploads,
  schema: ExternalApiSource,
  extraKeys: [],
};
