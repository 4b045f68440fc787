import { type Static, Type } from "@sinclair/typebox";
import { duration, section, size, text } from "../config/building-blocks.js";
import { CALL_CREDENTIAL_PATHS, callDestinations, callFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import { type Call, CALL_DEFAULTS, callKeys } from "../config/http-call.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { readingKeys } from "./read-options.js";
import { headerScope, parameterScope, urlScope } from "./request-scope.js";
import { selectionKeys } from "./selection.js";
import { lookingKeys, momentFaults, pollingFaults } from "./shared-rules.js";
import type { Scope, SourceSpec } from "./spec.js";
import { FileSource } from "./uploads.js";

export const DEFAULT_MAX_COPY_SIZE = "10GB";

const RANGE_HEADER = /^(range|if-(range|match|none-match|modified-since|unmodified-since))$/i;

export const UrlSource = section(
  {
    type: Type.Literal("url"),
    ...callKeys,
    url: text("The file's address, with `http://` or `https://`.", "https://data.example.com/readings.csv"),
    timeout: Type.Optional(duration("The longest that the server may be silent.", CALL_DEFAULTS.timeout)),
    max_reply_size: Type.Optional(
      size(
        "The largest file that is copied into `TMPDIR`. One that is read in place has no limit.",
        DEFAULT_MAX_COPY_SIZE,
      ),
    ),
    format: FileSource.properties.format,
    ...selectionKeys,
    ...readingKeys,
    ...lookingKeys,
  },
  {
    description:
      "One [file at a URL](remote-files.md#a-url), read once or polled. It takes the keys of an [HTTP call](#http-calls) too.",
  },
);

export type UrlSource = Static<typeof UrlSource>;

export const urlSpec: SourceSpec<typeof UrlSource> = {
  schema: UrlSource,
  check: urlFaults,
  destinations: callDestinations,
  credentialPaths: CALL_CREDENTIAL_PATHS,
  scope: fileScope,
  isEndless: ({ mode }) => mode === "polling",
  takesUploads: false,
  extraKeys: ["documents", "output.part_size"],
};

/** The source as an HTTP call. Its `max_reply_size` is about the file, and not about the replies that give tokens. */
export function fileCallOf({ max_reply_size, ...call }: UrlSource): Call {
  return call;
}

/** The parts of the request that choose the file. */
export function fileScope({ url, headers, query, body }: UrlSource): Scope {
  return {
    "source.url": urlScope(url),
    "source.headers": headerScope(headers),
    "source.query": parameterScope(query),
    "source.body": parameterScope(body),
  };
}

function* urlFaults(source: UrlSource, { schedule }: PipelineKeys): Generator<Fault> {
  yield* callFaults(fileCallOf(source), ["source"], []);
  yield* pollingFaults(source, schedule);
  yield* momentFaults(source, ["end_date"]);
  for (const name of Object.keys(source.headers ?? {})) {
    if (RANGE_HEADER.test(name))
      yield { at: ["source", "headers", name], message: "is set by Harvester itself", hint: "Remove it." };
  }
}
