import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { Client, errors, HttpConnection, Transport } from "@elastic/elasticsearch";
import { HarvesterError, messageOf } from "../lib/problem.js";
import type { SearchSettings } from "../schema/settings/settings.js";
import { Outage } from "./outage.js";

const SETTING = "HARVESTER_ELASTICSEARCH_URL";
export const BULK_PATH = "/_bulk";
export const TOO_LARGE = 413;

/** Without the product check and the vendor's media types, the client speaks to OpenSearch and to any recent Elasticsearch. */
class PlainTransport extends Transport {
  signal?: AbortSignal;

  constructor(options: ConstructorParameters<typeof Transport>[0]) {
    super({ ...options, productCheck: undefined, vendoredHeaders: undefined });
  }

  /** The client takes an empty reply for a success, and a server that is going down may give one. */
  override async request(...[params, options]: Parameters<Transport["request"]>): Promise<never> {
    const reply = await super.request(params, { ...options, signal: this.signal });
    if (typeof reply !== "object") throw incomplete();
    return reply as never;
  }
}

type RequestArguments = Parameters<HttpConnection["request"]>;

/**
 * A server refuses a bulk that is too large by its `Content-Length`, while the body is still being sent. The client's
 * own connection reports such an early reply as a lost connection, so a bulk's reply is read here.
 */
class BulkConnection extends HttpConnection {
  override async request(params: RequestArguments[0], options: RequestArguments[1]): Promise<never> {
    if (params.path !== BULK_PATH) return (await super.request(params, options)) as never;
    const { statusCode, headers, body } = await super.request(params, { ...options, asStream: true });
    if (statusCode === TOO_LARGE) {
      // This also stops the upload.
      body.destroy();
      return { statusCode, headers: {}, body: "" } as never;
    }
    try {
      return { statusCode, headers, body: await text(body) } as never;
    } catch (error) {
      throw new errors.ConnectionError(messageOf(error));
    }
  }
}

/** The signal ends the requests that are under way, which `close` would wait for. */
export function openElasticsearch({ url, apiKey, caFile }: SearchSettings, signal: AbortSignal): Client {
  const client = new Client({
    node: url,
    auth: apiKey === undefined ? undefined : { apiKey },
    tls: caFile === undefined ? undefined : { ca: readFileSync(caFile) },
    Transport: PlainTransport,
    Connection: BulkConnection,
    requestTimeout: 120_000,
    maxRetries: 0,
  });
  // Every request listens to the signal, which Node would warn of as a listener leak.
  setMaxListeners(0, signal);
  (client.transport as PlainTransport).signal = signal;
  return client;
}

export function incomplete(): Outage {
  return new Outage("Elasticsearch", "its reply was incomplete", SETTING);
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof errors.ResponseError ? error.statusCode : undefined;
}

/**
 * Converts the client's errors to Harvester's. The originals must not escape: they carry the request and its
 * credentials.
 */
export function searchFailure(error: unknown): unknown {
  if (!(error instanceof errors.ElasticsearchClientError)) return error;
  const status = statusOf(error);
  const reason = messageOf(error).replace(/\s+/g, " ").slice(0, 300);
  if (/certificate/i.test(reason))
    return new HarvesterError(
      "SEARCH_REFUSED",
      `Elasticsearch failed in TLS: ${reason}`,
      "Name its CA in HARVESTER_ELASTICSEARCH_CA.",
    );
  if (status === undefined || status === 429 || status >= 500) return new Outage("Elasticsearch", reason, SETTING);
  return new HarvesterError(
    "SEARCH_REFUSED",
    `Elasticsearch answered ${status}: ${reason}`,
    `Check the credentials in ${SETTING}, and their rights.`,
  );
}
