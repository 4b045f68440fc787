import { type Static, Type } from "@sinclair/typebox";
import { section, text } from "../config/building-blocks.js";
import { placeholderFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { solePlaceholder } from "../config/template.js";
import { BUCKET_NAME } from "../settings/settings.js";
import { parseUrl } from "../tenancy/addresses.js";
import { readingKeys } from "./read-options.js";
import { selectionKeys } from "./selection.js";
import { lookingKeys, momentFaults, pollingFaults } from "./shared-rules.js";
import type { SourceSpec } from "./spec.js";
import { FileSource } from "./uploads.js";

export const DEFAULT_S3_URL = "https://s3.amazonaws.com";

export const S3Source = section(
  {
    type: Type.Literal("s3"),
    url: Type.Optional(
      Type.String({
        description: "The S3 server, without the bucket.",
        default: DEFAULT_S3_URL,
        examples: ["https://minio.example.com:9000"],
      }),
    ),
    bucket: Type.String({ pattern: BUCKET_NAME.source, description: "The bucket.", examples: ["partner-exports"] }),
    prefix: Type.Optional(
      Type.String({
        description: "What the keys start with. End a folder with `/`. Default: the whole bucket.",
        examples: ["outgoing/"],
      }),
    ),
    region: Type.Optional(
      Type.String({
        pattern: "^[A-Za-z0-9_-]+$",
        description: "The bucket's region. Default: the server is asked.",
        examples: ["eu-west-1"],
      }),
    ),
    access_key: Type.Optional(text("The access key. Without one, requests are not signed.", "${secret:S3_ACCESS_KEY}")),
    secret_key: Type.Optional(text("Its secret key.", "${secret:S3_SECRET_KEY}")),
    session_token: Type.Optional(text("The token of temporary keys.")),
    format: FileSource.properties.format,
    ...selectionKeys,
    ...readingKeys,
    ...lookingKeys,
  },
  { description: "The files under a prefix in [someone else's bucket](remote-files.md#a-bucket)." },
);

export type S3Source = Static<typeof S3Source>;

export const s3Spec: SourceSpec<typeof S3Source> = {
  schema: S3Source,
  check: s3Faults,
  destinations: ({ url = DEFAULT_S3_URL }, locate) => [[["url"], locate(url)]],
  credentialPaths: ["access_key", "secret_key", "session_token"],
  // A harvested file is remembered by its name within this folder.
  scope: (source) => ({
    "source.url": s3ServerIn(source.url ?? DEFAULT_S3_URL)?.origin ?? source.url,
    "source.bucket": source.bucket,
    "source.prefix": folderOf(source),
  }),
  isEndless: ({ mode }) => mode === "polling",
  takesUploads: false,
  extraKeys: ["documents", "output.part_size"],
};

/** The prefix up to its last `/`. Files are named by what follows it in their keys. */
export function folderOf({ prefix = "" }: S3Source): string {
  return prefix.slice(0, prefix.lastIndexOf("/") + 1);
}

/** Undefined unless the text is an HTTP origin and nothing more. */
export function s3ServerIn(text: string): URL | undefined {
  const url = parseUrl(text);
  return url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` ? url : undefined;
}

function* s3Faults(source: S3Source, { schedule }: PipelineKeys): Generator<Fault> {
  const { url, prefix, access_key, secret_key, session_token } = source;
  yield* pollingFaults(source, schedule);
  yield* momentFaults(source, ["end_date"]);
  yield* placeholderFaults({ url, access_key, secret_key, session_token }, ["source"], []);
  if (url !== undefined && !solePlaceholder(url) && !s3ServerIn(url)) {
    const hint = "Give only the scheme, host and port, as in https://minio.example.com:9000.";
    yield { at: ["source", "url"], message: "is not the address of an S3 server", hint };
  }
  if (prefix?.startsWith("/")) yield { at: ["source", "prefix"], message: "starts with a slash", hint: "Remove it." };
  if ((access_key ?? secret_key ?? session_token) === undefined) return;
  for (const key of ["access_key", "secret_key"] as const) {
    if (source[key] === undefined)
      yield { at: ["source", key], message: "is missing", hint: "Give both keys, or none for a public bucket." };
  }
}
