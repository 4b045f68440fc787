import { scalarOf } from "../../formats/json/lookup.js";
import type { ApiSource } from "../../schema/api-source.js";
import { formatPath, pathKeys } from "../../schema/path.js";
import { quote } from "../../schema/words.js";
import type { Envelope } from "./envelope.js";
import { isYes, linkIn, nextInLinkHeader } from "./pagination.js";

/** Where a reply speaks of other pages, by the names that APIs commonly use. Each is a path, or `header:Name`. */
interface Signs {
  total?: string;
  hasMore?: string;
  nextUrl?: string;
  cursor?: string;
  linkHeader: boolean;
  /** A count or number of pages that is above one. */
  morePages?: string;
  pageCount?: string;
  page?: string;
  offset?: string;
}

const WRAPPER =
  /^(meta|metadata|links|paging|pagination|page|pages|pageinfo|info|responsemetadata|cursors?|hits|data|next|total)$/;
const TOTAL =
  /^(total|total(count|records|items|results|elements|entries|rows|size)|numfound|numbermatched|odatacount|recordstotal)$/;
/** Beside these, a total is of all records, whatever was asked for. */
const FILTERED_TOTAL = /^(filteredcount|recordsfiltered)$/;
const HAS_MORE = /^(has(more|next)(page|pages|results|items)?|more|exceededtransferlimit|istruncated)$/;
const NEXT = /^(next|next(page|url|link|uri|pageurl|pagelink|recordsurl)|odatanextlink|links?)$/;
const CURSOR =
  /^(next|next(cursor|token|pagetoken|pagecursor|marker)|endcursor|after|cursor|offset|continuationtoken|scrollid)$/;

export function plainName(key: string): string {
  return key.toLowerCase().replace(/[^a-z]/g, "");
}

export function signsIn(reply: Envelope, recordsPath: string | undefined, count: number): Signs {
  const records = recordsPath === undefined ? [] : pathKeys(recordsPath);
  const below = (path: string[]): string[][] =>
    (reply.document?.keys(path) ?? []).flatMap((key) => {
      const [here, isOnPath] = [[...path, key], key === records[path.length]];
      if (isOnPath && here.length === records.length) return [];
      return isOnPath || (path.length < records.length + 2 && WRAPPER.test(plainName(key)))
        ? [here, ...below(here)]
        : [here];
    });
  // Without records_path the reply is the data, and its fields say nothing of pages.
  const paths = records.length > 0 ? below([]) : [];
  const find = (name: RegExp, fits: (path: string) => boolean = () => true): string | undefined =>
    paths
      .filter((path) => name.test(plainName(path.at(-1)!)))
      .map(formatPath)
      .find(fits);
  const isCount = (path: string): boolean => countAt(reply, path) !== undefined;
  const nextUrl = find(NEXT, (path) => {
    const value = reply.get(path);
    const isOwnLink = /links?$/i.test(path) && !/next/i.test(path) && !Array.isArray(value);
    return !isOwnLink && /^(https?:\/\/|[/?])/.test(linkIn(value) ?? "");
  });
  return {
    total:
      find(FILTERED_TOTAL, isCount) ??
      find(TOTAL, isCount) ??
      find(/^value$/, (path) => /total\.value$/.test(path) && isCount(path)) ??
      find(/^count$/, (path) => countAt(reply, path)! > count) ??
      ["header:X-Total-Count", "header:X-Total", "header:X-WP-Total"].find(isCount),
    hasMore: find(HAS_MORE),
    nextUrl,
    cursor: find(
      CURSOR,
      (path) =>
        path !== nextUrl &&
        !(/offset$/i.test(path) && isCount(path)) &&
        /^"./.test(scalarOf(reply.get(path)) ? (reply.get(path) as string) : ""),
    ),
    linkHeader: nextInLinkHeader(reply) !== undefined,
    page: find(/^(page|currentpage|pagenumber|pageindex|number)$/, isCount),
    morePages: find(/^(totalpages|pagecount|pages|lastpage|nextpage)$/, (path) => countAt(reply, path)! > 1),
    pageCount: find(/^(totalpages|pagecount|pages)$/, isCount),
    offset: find(/^(offset|skip|start|startat|startindex)$/, isCount),
  };
}

/** What a first reply says about other pages that the config does not read. */
export interface Doubts {
  /** Why it looks like the first of several. */
  more?: string;
  /** The same, where the config says that an absent flag means no. */
  unread?: string;
  total?: Count;
  pages?: Count;
}

interface Count {
  path: string;
  count: number;
}

export function doubtsAbout(reply: Envelope, count: number, { pagination, records_path }: ApiSource): Doubts {
  if (pagination?.type === "none" || pagination?.total_path) return {};
  const signs = signsIn(reply, records_path, count);
  const [total, pages] = [signs.total, signs.pageCount].map((path) =>
    path === undefined ? undefined : { path, count: countAt(reply, path)! },
  );
  return { total, pages, ...doubtsOfMore(reply, count, signs, total, pagination?.has_more_path) };
}

function doubtsOfMore(reply: Envelope, count: number, signs: Signs, total?: Count, flag?: string): Doubts {
  if (flag !== undefined && reply.get(flag) !== undefined) return {};
  if (total && total.count > count) return { more: `it has ${count} of ${total.count} records, by ${total.path}` };
  if (signs.hasMore) return { more: isYes(reply.get(signs.hasMore)) ? `${signs.hasMore} is true` : undefined };
  const cursor = /next|offset/i.test(signs.cursor ?? "") ? signs.cursor : undefined;
  const next = signs.linkHeader ? "its Link header" : (signs.nextUrl ?? cursor ?? signs.morePages);
  if (!next || count === 0) return {};
  if (flag === undefined) return { more: `${next} speaks of a next page` };
  return {
    unread: `Only one page was read, since the reply has no ${quote(flag)}. Yet ${next} speaks of a next one: check pagination.has_more_path.`,
  };
}

export function countAt(reply: Pick<Envelope, "get">, path: string): number | undefined {
  const text = scalarOf(reply.get(path));
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : undefined;
}
