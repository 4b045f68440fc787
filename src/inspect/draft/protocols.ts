import { contentRangeOf } from "../../clients/http/message.js";
import type { Signs } from "../../clients/replies/signs.js";
import type { Envelope } from "../../clients/session/envelope.js";
import type { ApiSource, Pagination } from "../../schema/sources/api.js";

/** The keys that follow from an API's protocol, whose parameters need not be guessed. */
export type ProtocolKeys = Pick<ApiSource, "records_path" | "pagination" | "empty_when" | "query">;

const OAI_RECORDS: Partial<Record<string, string>> = {
  ListRecords: "record",
  ListIdentifiers: "header",
  ListSets: "set",
};
const SOCRATA_PAGE = 1000;

/** Undefined unless the reply shows a known protocol. `records_path` is set only where the protocol decides it. */
export function protocolOf(reply: Envelope, source: ApiSource, signs: Signs): ProtocolKeys | undefined {
  return oaiPmh(reply) ?? bucketListing(reply) ?? socrata(reply, source) ?? graphQl(source, signs) ?? postgRest(reply);
}

function oaiPmh({ top, url }: Envelope): ProtocolKeys | undefined {
  const verb = url.searchParams.get("verb") ?? "";
  if (top[0] !== "OAI-PMH" || !Object.hasOwn(OAI_RECORDS, verb)) return undefined;
  return {
    records_path: `OAI-PMH.${verb}.${OAI_RECORDS[verb]}`,
    empty_when: "`OAI-PMH`.error.`@code` = 'noRecordsMatch'",
    pagination: {
      type: "cursor",
      cursor_path: `OAI-PMH.${verb}.resumptionToken`,
      cursor_param: "resumptionToken",
      keep_params: ["verb"],
    },
  };
}

/** A listing with a delimiter has folders beside its objects, so its records are guessed as any other's. */
function bucketListing({ top, url }: Envelope): ProtocolKeys | undefined {
  if (top[0] !== "ListBucketResult") return undefined;
  const has_more_path = "ListBucketResult.IsTruncated";
  const byCursor = (element: string, cursor_param: string): Pagination => ({
    type: "cursor",
    cursor_path: `ListBucketResult.${element}`,
    cursor_param,
    has_more_path,
  });
  const isVersion2 = url.searchParams.get("list-type") === "2";
  const pagination = isVersion2
    ? byCursor("NextContinuationToken", "continuation-token")
    : byCursor("NextMarker", "marker");
  if (url.searchParams.get("delimiter")) return { pagination };
  return {
    records_path: "ListBucketResult.Contents",
    empty_when: "$exists(ListBucketResult) and $not($exists(ListBucketResult.Contents))",
    // Version 1 names a marker only under a delimiter.
    pagination: isVersion2 ? pagination : { type: "keyset", cursor_path: "Key", cursor_param: "marker", has_more_path },
  };
}

/** Socrata gives 1,000 rows with no sign of more, and in no fixed order unless one is asked for. */
function socrata({ headers, url }: Envelope, { query }: ApiSource): ProtocolKeys | undefined {
  const { searchParams } = url;
  if (headers["x-soda2-fields"] === undefined || searchParams.has("$query")) return undefined;
  const limit = Number(searchParams.get("$limit")) || SOCRATA_PAGE;
  const takesOrder = !["$order", "$group"].some((name) => searchParams.has(name));
  const isSummary = /\(|\bdistinct\b/i.test(searchParams.get("$select") ?? "");
  return {
    query: takesOrder && !isSummary ? { ...query, $order: ":id" } : query,
    pagination: { type: "offset", offset_param: "$offset", limit_param: "$limit", limit },
  };
}

function graphQl({ body }: ApiSource, { cursor, hasMore }: Signs): ProtocolKeys | undefined {
  const { query } = (body ?? {}) as { query?: unknown };
  const variable = typeof query === "string" ? /\bafter\s*:\s*\$(\w+)/.exec(query)?.[1] : undefined;
  if (variable === undefined || cursor === undefined) return undefined;
  const cursor_param = `variables.${variable}`;
  return { pagination: { type: "cursor", cursor_path: cursor, cursor_param, in: "body", has_more_path: hasMore } };
}

/** PostgREST answers `0-999/*` unless it is asked to count, and may have cut the rows at a limit of its own. */
function postgRest(reply: Envelope): ProtocolKeys | undefined {
  const range = contentRangeOf(reply);
  const isUncounted = range !== undefined && range.unit === undefined && range.total === undefined;
  if (!isUncounted || reply.headers.link !== undefined || reply.isOneObject) return undefined;
  const limit = Number(reply.url.searchParams.get("limit")) || undefined;
  return { pagination: { type: "offset", offset_param: "offset", limit_param: limit ? "limit" : undefined, limit } };
}
