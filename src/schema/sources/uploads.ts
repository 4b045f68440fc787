import { bucketFor, ExternalApiSource, FileSource, VeryLargeFileSource } from "./file-schema.js";
import type { SourceSpec } from "./spec.js";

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
  fixedForTenants: (pipelineId) => ({ bucket: bucketFor(pipelineId) }),
  uploadBucket: ({ bucket }, pipelineId) => bucket ?? bucketFor(pipelineId),
  usesSpark: ({ engine }) => engine === "spark",
  guessesFrom: "upload",
};

export const externalApiSpec: SourceSpec<typeof ExternalApiSource> = {
  ...uploads,
  schema: ExternalApiSource,
  extraKeys: [],
};
