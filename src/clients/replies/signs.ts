import LinkHeader from "http-link-header";
import { scalarOf } from "../../formats/json/lookup.js";
import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { EACH, formatPath, indexedKey, listName, type PathStep } from "../../lib/path.js";
import { contentRangeOf } from "../http/message.js";
import type { Envelope } from "../session/envelope.js";
import { plainName } from "./wording.js";

/** Where a reply has pagination hints, found by the names that APIs commonly use. Each is a path, or `header:Name`. */
export interface Signs {
  total?: string;
  hasMore?: string;
  /** A flag such as `isLast` that is false. */
  notLast?: string;
  nextUrl?: string;
  cursor?: string;
  linkHeader: boolean;
  /** A count or number of pages that is above one. */
  morePages?: string;
  /** A sign of a next page from which no pagination config can be drafted. */
  otherNext?: string;
  pageCount?: string;
  page?: string;
  offset?: string;
}

const WRAPPER =
  /^(meta|metadata|links|paging|pagination|pager|page|pages|page(info|context|details)|info|(result|response)(info|metadata|header)|header|additionaldata|cursors?|hits|data|next|total)$/;
const TOTAL =
  /^(total|total(count|records|recordcount|items|results|resultcount|elements|entries|rows|size|hits)|numfound|nbhits|number(matched|ofrecords)|odatacount|recordstotal)$/;
/** These take precedence: where a reply has one, its plain total counts all records, ignoring the query. */
const FILTERED_TOTAL = /^(filteredcount|recordsfiltered)$/;
const HAS_MORE =
  /^(has(more|next)(page|pages|results|items|records|data)?|more(records|results|available|itemsincollection)|exceededtransferlimit|istruncated)$/;
const IS_LAST = /^((is)?last(page)?|endofstream)$/;
const NEXT = /^(next|next(page|url|link|uri|href|pageurl|pageuri|pagelink|recordsurl)|odatanextlink|links?)$/;
const NEXT_CURSOR =
  /^(next(cursor|token|pagetoken|pagecursor|marker|page|key)?|(next)?continuation(token)?|continue|resumptiontoken)$/;
const OTHER_CURSOR = /^(endcursor|after|cursor|offset|scrollid)$/;
const OTHER_NEXT = /^(next(offset|start|startindex|record|recordposition|pagenumber|id)?|lastevaluatedkey|continue)$/;
const PAGE_COUNT = /^(totalpages|pagecount|pages|nbpages|numpages|numberofpages)$/;
const NEXT_HEADER = /^(next(page|cursor|token|pagetoken|url|link|offset|range)?|continuation(token)?|sforcelocator)$/;
const DEFAULT_LIMIT = 1000;
const MAX_ENVELOPE_ELEMENTS = 3;
const CONTENT_RANGE = "header:Content-Range";

export function isMoreFlag(key: string): boolean {
  return HAS_MORE.test(plainName(key));
}

export function signsIn(reply: Envelope, recordsPath: string | undefined, count: number): Signs {
  const inBody = finderOf(pathsAround(reply, recordsPath));
  const inHeaders = finderOf(headersOf(reply));
  const isCount = (path: string): boolean => countAt(reply, path) !== undefined;
  const isAboveOne = (path: string): boolean => countAt(reply, path)! > 1;
  const isSet = (path: string): boolean => isYes(reply.get(path)) && !/^"?(null|none|-1)"?$/i.test(textAt(reply, path));
  const nextUrl = inBody(NEXT, (path) => isNextLink(reply, path));
  const isCursor = (path: string): boolean =>
    path !== nextUrl && !(/(offset|page)$/i.test(path) && isCount(path)) && /^"[^"]/.test(textAt(reply, path));
  return {
    total:
      inBody(FILTERED_TOTAL, isCount) ??
      inBody(TOTAL, isCount) ??
      inBody(/^value$/, (path) => /total\.value$/.test(path) && isCount(path)) ??
      inBody(/^count$/, (path) => countAt(reply, path)! > count) ??
      ["header:X-Total-Count", "header:X-Total", "header:X-WP-Total", CONTENT_RANGE].find(isCount) ??
      inHeaders(TOTAL, isCount),
    hasMore: inBody(HAS_MORE) ?? inBody(/^more$/) ?? inBody(/^truncated$/, isSet) ?? inHeaders(HAS_MORE),
    notLast: inBody(IS_LAST, (path) => /^"?false"?$/i.test(textAt(reply, path))),
    nextUrl,
    // A bucket's listing repeats the token that it was asked with, before the next one.
    cursor:
      inBody(NEXT_CURSOR, (path) => /next/i.test(path) && isCursor(path)) ??
      inBody(NEXT_CURSOR, isCursor) ??
      inBody(OTHER_CURSOR, isCursor),
    linkHeader: nextInLinkHeader(reply) !== undefined,
    page: inBody(/^(page|currentpage|pagenumber|pageindex|number)$/, isCount),
    morePages:
      inBody(PAGE_COUNT, isAboveOne) ??
      inBody(/^(lastpage|nextpage)$/, isAboveOne) ??
      inHeaders(PAGE_COUNT, isAboveOne),
    otherNext:
      inBody(OTHER_NEXT, (path) => countAt(reply, path)! > 0 || (/(key|continue)$/i.test(path) && isSet(path))) ??
      inHeaders(NEXT_HEADER, isSet) ??
      inHeaders(/^pagination$/, (path) => /"has_?next\w*":\s*true/i.test(scalarOf(reply.get(path)) ?? "")) ??
      (isPartialContent(reply) ? "its status, 206," : undefined) ??
      (isAtDefaultLimit(reply, count) ? `its size, ${DEFAULT_LIMIT} rows,` : undefined),
    pageCount: inBody(PAGE_COUNT, isCount) ?? inHeaders(PAGE_COUNT, isCount),
    offset: inBody(/^(offset|skip|start|startat|startindex)$/, isCount),
  };
}

/** A field's or header's `plainName`, and its path in the reply. */
type Named = [name: string, path: string];

function finderOf(places: Named[]): (name: RegExp, fits?: (path: string) => boolean) => string | undefined {
  return (name, fits = () => true) => places.find(([own, path]) => name.test(own) && fits(path))?.[1];
}

/** Without records_path the reply is the data, and its fields say nothing of pages. */
function pathsAround(reply: Envelope, recordsPath: string | undefined): Named[] {
  if (recordsPath === undefined) return [];
  const steps = reply.stepsOf(recordsPath);
  const records = steps.filter((step) => step !== EACH);
  const start: PathStep[] = steps[0] === EACH ? [EACH] : [];
  const below = (path: string[]): string[][] =>
    (reply.document?.keys([...start, ...path]) ?? []).flatMap((key) => {
      const step = records[path.length];
      const isOnPath = step !== undefined && (key === step || key === listName(step));
      const here = [...path, isOnPath ? step : key];
      if (isOnPath && here.length === records.length) return [];
      const isWrapper = path.length < records.length + 2 && WRAPPER.test(plainName(key));
      return isOnPath || isWrapper ? [here, ...below(here)] : [here];
    });
  // With a path such as `[].lines`, each element's fields describe that element, not the page, unless it is the only
  // one.
  if (records.length === 0 || (start.length > 0 && reply.document?.elementMarks(2).length !== 1)) return [];
  const named = (path: string[]): Named => [plainName(path.at(-1)!), formatPath([...start, ...path])];
  const isInTopList = start.length === 0 && indexedKey(records[0]!) !== undefined && !reply.document?.isObject;
  if (!isInTopList) return below([]).map(named);
  // As in `[{"total": 12}, [records]]` and `[[records], 12]`.
  return (reply.document?.elementMarks(MAX_ENVELOPE_ELEMENTS) ?? []).flatMap((mark, position): Named[] => {
    const element = `[${position}]`;
    if (element === records[0]) return records.length > 1 ? below([element]).map(named) : [];
    return mark === "{" ? below([element]).map(named) : [["count", element]];
  });
}

function headersOf({ headers }: Envelope): Named[] {
  return Object.keys(headers).map((name) => [
    plainName(name.replace(/^(x-)?(wp-|ms-)?(pagination-|paging-)?/, "")),
    `header:${name}`,
  ]);
}

function isPartialContent(reply: Envelope): boolean {
  const { first, last = 0, total } = contentRangeOf(reply) ?? {};
  return reply.status === 206 && !(first === 0 && last + 1 === total);
}

/** Socrata, and PostgREST as it is often hosted, cut a reply at this size with no other sign. */
function isAtDefaultLimit(reply: Envelope, count: number): boolean {
  const range = contentRangeOf(reply);
  const mayCut = reply.headers["x-soda2-fields"] !== undefined || (range !== undefined && range.total === undefined);
  const hasOwnLimit = ["limit", "$limit"].some((name) => Number(reply.url.searchParams.get(name)) === count);
  return mayCut && count === DEFAULT_LIMIT && !hasOwnLimit;
}

/** A `link` with no relation is the reply's own address. */
function isNextLink(reply: Envelope, path: string): boolean {
  const value = reply.get(path);
  const hasRelation = Array.isArray(value) || (value instanceof Map && (value.has("rel") || value.has("@rel")));
  const isOwnLink = /links?$/i.test(path) && !/next/i.test(path) && !hasRelation;
  return !isOwnLink && /^(https?:\/\/|[/?])/.test(linkIn(value) ?? "");
}

/** The JSON text of the scalar at `path`, or "" if there is none. */
function textAt(reply: Envelope, path: string): string {
  const value = reply.get(path);
  return typeof value === "string" ? value : "";
}

export function countAt(reply: Pick<Envelope, "get" | "headers">, path: string): number | undefined {
  if (/^header:\s*content-range$/i.test(path)) {
    const range = contentRangeOf(reply);
    return range?.unit === "bytes" ? undefined : range?.total;
  }
  const text = scalarOf(reply.get(path));
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : undefined;
}

export function isYes(value: JsonTree | undefined): boolean {
  return value !== undefined && !/^(null|"?(false|no|n|0|)"?|\[\]|\{\})$/i.test(stringifyTree(value));
}

export function nextInLinkHeader({ headers }: Pick<Envelope, "headers">): string | undefined {
  return headers.link === undefined ? undefined : LinkHeader.parse(headers.link).rel("next")[0]?.uri;
}

/** Extracts the next page's URL from a string, a link object such as `{rel, href}`, or a list of link objects. */
export function linkIn(value: JsonTree | undefined): string | undefined {
  if (Array.isArray(value)) return value.map(linkIn).find(Boolean);
  if (!(value instanceof Map)) return value === "false" ? undefined : scalarOf(value);
  const member = (...keys: string[]): string | undefined => keys.map((key) => scalarOf(value.get(key))).find(Boolean);
  return (member("rel", "relation", "@rel") ?? "next") === "next" ? member("href", "url", "uri", "@href") : undefined;
}
