import { placeholderFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { fillTemplate } from "../config/template.js";
import { parseUrl } from "../tenancy/addresses.js";
import { DatabaseSource, SSL_MODES } from "./database-schema.js";
import { momentFaults, pollingFaults, timeoutFaults, tlsFaults } from "./shared-rules.js";
import type { SourceSpec } from "./spec.js";

export const URL_HINT = `Write postgres://USER:PASSWORD@HOST:5432/DATABASE, with marks in the password percent-encoded, and perhaps ?sslmode= and one of: ${SSL_MODES.join(", ")}.`;

export const databaseSpec: SourceSpec<typeof DatabaseSource> = {
  schema: DatabaseSource,
  check: databaseFaults,
  destinations: ({ url }, locate) => [[["url"], locate(url)]],
  credentialPaths: ["url", "tls.key"],
  scope: ({ url, table, cursor, where }, { key, filter }) => ({
    "source.url": withoutLoginAndQuery(url),
    "source.table": table,
    "source.cursor": cursor,
    "source.where": where,
    key,
    filter,
  }),
  isEndless: ({ mode }) => mode === "polling",
  takesUploads: false,
  extraKeys: ["key"],
  unstoppableStream: "table",
};

/** The URL as part of the scope: a new password or `sslmode` still reads the same rows. */
function withoutLoginAndQuery(url: string): string {
  return url.replace(/\/\/.*@/, "//").replace(/\?.*/, "");
}

function* databaseFaults(source: DatabaseSource, { schedule }: PipelineKeys): Generator<Fault> {
  const { url, tls, timeout } = source;
  yield* pollingFaults(source, schedule);
  yield* momentFaults(source, ["end_date"]);
  yield* placeholderFaults({ url, tls }, ["source"], []);
  if (!url.startsWith("${") && !databaseUrl(fillTemplate(url, () => "1")))
    yield { at: ["source", "url"], message: "is not the address of a database", hint: URL_HINT };
  yield* tlsFaults(tls, ["source", "tls"]);
  yield* timeoutFaults(timeout, ["source", "timeout"]);
}

/**
 * Parses a PostgreSQL URL. Only `sslmode` is allowed as a parameter, since others could name a local file or another
 * host.
 */
export function databaseUrl(text: string): URL | undefined {
  const url = parseUrl(text);
  const isWhole =
    url &&
    /^postgres(ql)?:$/.test(url.protocol) &&
    url.hostname &&
    url.username &&
    /^\/[^/@]+$/.test(url.pathname) &&
    !url.hash;
  return isWhole && [...url.searchParams].every(([name, value]) => name === "sslmode" && SSL_MODES.includes(value))
    ? url
    : undefined;
}
