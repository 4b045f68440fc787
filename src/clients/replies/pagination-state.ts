import { countAt } from "./signs.js";
import { DEFAULT_MAX_REQUESTS, type Pagination } from "../../schema/config/pagination.js";
import { firstToken, isByNumber, nextPage, type PageFacts, type PageToken } from "./pagination.js";

// The pagination state of one pass through an API's pages. The functions in this file are pure.

export interface PaginationState {
  /** The page to ask for next. */
  token: PageToken;
  pages: number;
  /** The pages of this run or poll, which `max_requests` limits. */
  requests: number;
  records: number;
  largestPage: number;
  /** Whether the last page was smaller than one before it. */
  endsShort: boolean;
  /**
   * Whether the last page had fewer records than `limit`, or a null `next`. That alone does not prove that it is the
   * last.
   */
  looksLast?: boolean;
  emptyPages: number;
  /** Under `source.job`: the id of the export whose result these pages are. */
  exportId?: string;
  /** The first and the greatest total that a page stated. Records may be added during a walk. */
  total?: { first: number; greatest: number };
  end?: { kind: "done" | "capped" } | { kind: "stuck"; why: string };
}

const MAX_EMPTY_PAGES = 1000;

export function newPaginationState(pagination: Pagination): PaginationState {
  return {
    token: firstToken(pagination),
    pages: 0,
    requests: 0,
    records: 0,
    largestPage: 0,
    endsShort: false,
    emptyPages: 0,
  };
}

export function afterPage(
  walk: PaginationState,
  pagination: Pagination,
  page: PageFacts,
  wasAsked: (token: string) => boolean,
): PaginationState {
  const { count } = page;
  const stated = pagination.total_path === undefined ? undefined : countAt(page.reply, pagination.total_path);
  const now: PaginationState = {
    token: walk.token,
    exportId: walk.exportId,
    pages: walk.pages + 1,
    requests: walk.requests + 1,
    records: walk.records + count,
    largestPage: Math.max(walk.largestPage, count),
    endsShort: count < walk.largestPage,
    looksLast: ("limit" in pagination && count < pagination.limit!) || page.reply.get("next") === "null",
    emptyPages: count === 0 ? walk.emptyPages + 1 : 0,
    total:
      stated === undefined
        ? walk.total
        : { first: walk.total?.first ?? stated, greatest: Math.max(walk.total?.greatest ?? 0, stated) },
  };
  const step = nextPage(pagination, walk.token, page);
  if (step.kind !== "next") return { ...now, end: step };
  const isAtCap = now.requests >= maxRequestsOf(pagination);
  // Reaching the total is not enough to stop, since some APIs understate it, or give the page size under that name.
  if (isByNumber(pagination) && now.records === now.total?.greatest && (now.endsShort || isAtCap))
    return { ...now, end: { kind: "done" } };
  if (wasAsked(step.token)) {
    // An inclusive keyset API ends by returning the record that the page was to start after.
    if (pagination.type === "keyset" && (now.endsShort || count === 1)) return { ...now, end: { kind: "done" } };
    return { ...now, end: { kind: "stuck", why: `page ${now.pages} leads to a page that was read already` } };
  }
  if (now.emptyPages >= MAX_EMPTY_PAGES)
    return { ...now, end: { kind: "stuck", why: `${MAX_EMPTY_PAGES} pages in a row are empty` } };
  return { ...now, token: step.token, end: isAtCap ? { kind: "capped" } : undefined };
}

/** The state after the server has sent an earlier page again. Some servers do that for any page past their last. */
export function afterRepeat(walk: PaginationState, { type }: Pagination): PaginationState {
  const isLastRecord = type === "keyset" && walk.largestPage === 1;
  const isPastEnd = isLastRecord || (walk.endsShort && (type === "page" || type === "offset" || type === "keyset"));
  return {
    ...walk,
    end: isPastEnd ? { kind: "done" } : { kind: "stuck", why: `page ${walk.pages + 1} repeats an earlier page` },
  };
}

/** Whether an HTTP error status for the next page only means that there is no such page. */
export function isPastLastPage(walk: PaginationState, pagination: Pagination, status: number | undefined): boolean {
  if (!isByNumber(pagination) || walk.pages === 0) return false;
  if (status === 416 && !walk.total) return true;
  return walk.total
    ? walk.records === walk.total.greatest && [400, 404, 416].includes(status!)
    : (walk.endsShort || walk.looksLast === true) && status === 404;
}

/** Whether the pages so far are all there are, by the total or since the last one was short. */
export function seemsAtEnd({ total, records, endsShort }: PaginationState, pagination: Pagination): boolean {
  if (total) return records >= total.greatest;
  return endsShort && (isByNumber(pagination) || pagination.type === "keyset");
}

export function maxRequestsOf(pagination: Pagination): number {
  return pagination.type === "none" ? 1 : (pagination.max_requests ?? DEFAULT_MAX_REQUESTS);
}
